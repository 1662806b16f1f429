#include "shim/hints.h"

#include "include/arithmetic.h"
#include "shim/backend/backend.h"
#include "shim/clock.h"
#include "shim/fd/identity.h"
#include "shim/lifecycle.h"
#include "shim/report.h"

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
};

static void flush(struct batch *batch)
{
    if (batch->count > 0)
        backend_advise(shim_settings.backend, batch->advice, batch->count);
    batch->count = 0;
}

static void add(struct batch *batch, int fd, uint64_t offset, uint64_t length)
{
    if (batch->count == BATCH)
        flush(batch);
    batch->advice[batch->count++] = (struct advice){fd, (uint32_t)length, offset};
}

static void add_in_pieces(struct batch *batch, int fd, uint64_t offset, uint64_t length,
                          struct tally *tally)
{
    add(batch, fd, offset, length);
    for (uint64_t done = SURE_LENGTH; done < length; done += SURE_LENGTH)
        add(batch, fd, offset + done, least(length - done, SURE_LENGTH));
    tally->counts[COUNT_HINTS] += (length + SURE_LENGTH - 1) / SURE_LENGTH;
    tally->counts[COUNT_HINTED_BYTES] += length;
}

void hints_issue(struct outcome *outcome, const struct read_event *event)
{
    struct batch batch;
    batch.count = 0;
    for (uint32_t i = 0; i < outcome->hint_count; i++) {
        const struct hint *hint = &outcome->hints[i];
        const int fd = identity_find_segment(hint->fd, hint->segment, event->now_ns);
        const uint64_t end = fd < 0 ? 0 : least(page_ceiling(PEEK(fd_slot(fd)->bytes)), INT64_MAX);
        const uint64_t length = least(least(hint->length, excess(end, hint->offset)), MIB);
        if (length == 0)
            continue;
        if (fd == event->fd) {
            add_in_pieces(&batch, fd, hint->offset, length, &outcome->tally);
        } else {
            struct tally elsewhere = {.pattern = outcome->tally.pattern};
            add_in_pieces(&batch, fd, hint->offset, length, &elsewhere);
            report_tally(fd_slot(fd), fd, &elsewhere);
        }
    }
    flush(&batch);
    outcome->tally.counts[COUNT_HINT_NS] += excess(clock_now_ns(), event->now_ns);
}
