/* The record is the reader's and not a scan's, so that short scans add up to a verdict. */
#include "policy/govern/futility.h"

#include "policy/govern/mechanism.h"
#include "policy/govern/tuning.h"

void futility_note(struct futility *futility, uint64_t device, enum hint_fate fate, bool counts)
{
    if (!mechanism_is_on(MECHANISM_FUTILITY))
        return;
    if (fate == HINT_IN_VAIN && futility->device != device && futility->waits_to_rest == 0)
        *futility = (struct futility){.device = device};
    if (futility->device != device || fate == HINT_UNTOLD)
        return;
    if (fate == HINT_HELPED) {
        *futility = (struct futility){.device = device};
        return;
    }
    futility->in_doubt = true;
    if (counts && futility->waits_to_rest == 0 && ++futility->vain_hints % VAIN_HINTS == 0)
        futility->waits_to_rest = (uint64_t)REST_WAITS
                                  << least(futility->vain_hints / VAIN_HINTS, MOST_REST_DOUBLINGS);
}

bool futility_doubts(const struct futility *futility, uint64_t device)
{
    return futility->device == device && futility->in_doubt;
}

void futility_pass_wait(struct futility *futility, uint64_t device)
{
    if (futility->device == device)
        futility->waits_to_rest = excess(futility->waits_to_rest, 1);
}

bool futility_forbids(const struct futility *futility, uint64_t device)
{
    return futility->device == device && futility->waits_to_rest > 0;
}
