#include "shim/hints.h"

#include "policy/arithmetic.h"
#include "shim/backend.h"
#include "shim/clock.h"
#include "shim/identity.h"
#include "shim/lifecycle.h"

/*
 * Linux cuts one hint to the larger of the device's readahead and request sizes, and says nothing.
 * Few devices have both below this. A longer hint is therefore followed by pieces of this size:
 * they fetch the rest if it was cut, and find it on its way if not.
 */
#define SURE_LENGTH (128 * KIB)

enum { BATCH = 16 };

struct batch {
    struct advice advice[BATCH];
    uint32_t count;
    uint64_t total;
};

static void flush(struct batch *batch)
{
    if (batch->count > 0)
        backend_advise(shim_settings.backend, batch->advice, batch->count);
    batch->total += batch->count;
    batch->count = 0;
}

static void add(struct batch *batch, int fd, uint64_t offset, uint64_t length)
{
    if (batch->count == BATCH)
        flush(batch);
    batch->advice[batch->count++] = (struct advice){fd, (uint32_t)length, offset};
}

void hints_issue(struct outcome *outcome, uint64_t now_ns)
{
    uint64_t *counts = outcome->tally.counts;
    struct batch batch;
    batch.count = 0;
    batch.total = 0;
    for (uint32_t i = 0; i < outcome->hint_count; i++) {
        const struct hint *hint = &outcome->hints[i];
        const int fd = identity_find_segment(hint->fd, hint->segment, now_ns);
        const uint64_t end = fd < 0 ? 0 : least(page_ceiling(PEEK(fd_slot(fd)->bytes)), INT64_MAX);
        const uint64_t length = least(least(hint->length, excess(end, hint->offset)), MIB);
        if (length == 0)
            continue;
        add(&batch, fd, hint->offset, length);
        for (uint64_t done = SURE_LENGTH; done < length; done += SURE_LENGTH)
            add(&batch, fd, hint->offset + done, least(length - done, SURE_LENGTH));
        counts[COUNT_HINTED_BYTES] += length;
    }
    flush(&batch);
    counts[COUNT_HINTS] += batch.total;
    counts[COUNT_HINT_NS] += excess(clock_now_ns(), now_ns);
}
