/*
 * What hints save a scan's reads, for the operator to see. No decision rests on it.
 *
 *     on        the wait that the read would have had, less the one that it had
 *     observe   the wait that it had, less the one that it would have had
 *
 * What it would have had without hints comes from the model in readahead.h.
 */
#pragma once

#include "policy/govern/step.h"

/* Takes a read on the route that lay in a hinted range. */
void saving_note_hinted(const struct step *step);

/* Takes the read of a hinted page that lies apart from the route. */
void saving_note_lone_page(const struct step *step);

/* Takes a read that would have been hinted, by a window of at most `trusted_bytes`. */
void saving_note_imagined(const struct step *step, uint64_t trusted_bytes);

/* Time that the workers of one scan spend waiting side by side is saved only once. */
uint64_t saving_own_share(const struct governor *governor, uint64_t ns);
/* Takes every wait. */
void saving_learn_overlap(const struct governor *governor, const struct device *device);
