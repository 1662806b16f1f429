#include "shim/hints.h"

#include "include/arithmetic.h"
#include "include/prediction.h"
#include "shim/backend/backend.h"
#include "shim/clock.h"
#include "shim/cold_detector.h"
#include "shim/process.h"
#include "shim/report.h"

enum { BATCH = 16 };

struct batch {
    struct advice advice[BATCH];
    uint32_t count;
    uint64_t *fallbacks;
};

/* Of the thread's last few batches. */
static PER_THREAD struct {
    uint64_t hinted_bytes;
    uint64_t fetched_bytes;
} recent;

static void flush(struct batch *batch)
{
    /* Another thread may confine the process at any time. A filter may well kill for a ring. */
    if (batch->count > 0 && !sandbox_forbids_us()) {
        const bool wants_ring = shim_settings.backend == BACKEND_IO_URING;
        const uint32_t by_fadvise =
            backend_advise(wants_ring && !sandbox_has_filter() ? BACKEND_IO_URING : BACKEND_FADVISE,
                           batch->advice, batch->count);
        *batch->fallbacks += wants_ring ? by_fadvise : 0;
    }
    batch->count = 0;
}

static void add(struct batch *batch, int fd, uint64_t offset, uint64_t length)
{
    if (batch->count == BATCH)
        flush(batch);
    batch->advice[batch->count++] = (struct advice){fd, (uint32_t)length, offset};
}

/*
 * Linux cuts one hint to the larger of the device's readahead and request sizes, and says nothing.
 * Few devices have both below the usual readahead. A longer hint is therefore followed by pieces
 * of that size: they fetch the rest if it was cut, and find it on its way if not.
 */
static void add_in_pieces(struct batch *batch, int fd, uint64_t offset, uint64_t length,
                          struct tally *tally)
{
    add(batch, fd, offset, length);
    for (uint64_t done = USUAL_READAHEAD_BYTES; done < length; done += USUAL_READAHEAD_BYTES)
        add(batch, fd, offset + done, least(length - done, USUAL_READAHEAD_BYTES));
    tally->counts[COUNT_HINTS] += (length + USUAL_READAHEAD_BYTES - 1) / USUAL_READAHEAD_BYTES;
    tally->counts[COUNT_HINTED_BYTES] += length;
}

/* Whether the thread's count of input will show what the hints have fetched. */
static bool input_tells(int fd)
{
    return shim_settings.backend == BACKEND_FADVISE &&
           PEEK(fd_slot(fd)->accounting) <= ACCOUNTING_BORNE_OUT;
}

uint64_t hints_idle_share(void)
{
    return scale(excess(recent.hinted_bytes, recent.fetched_bytes), CERTAIN, recent.hinted_bytes);
}

void hints_issue(struct outcome *outcome, const struct read_event *read)
{
    const bool measured = shim_reports() && input_tells(read->file.fd);
    const uint64_t input = measured ? cold_detector_input_bytes() : 0;
    uint64_t bytes = 0;
    struct batch batch;
    batch.count = 0;
    batch.fallbacks = &outcome->tally.fallback_hints;
    for (uint32_t i = 0; i < outcome->hint_count; i++) {
        const struct hint *hint = &outcome->hints[i];
        bytes += hint->length;
        if (hint->fd == read->file.fd) {
            add_in_pieces(&batch, hint->fd, hint->offset, hint->length, &outcome->tally);
        } else {
            struct tally elsewhere = {.pattern = outcome->tally.pattern};
            add_in_pieces(&batch, hint->fd, hint->offset, hint->length, &elsewhere);
            report_tally(fd_slot(hint->fd), hint->fd, &elsewhere);
        }
    }
    flush(&batch);
    recent.hinted_bytes = recent.hinted_bytes / 2 + bytes;
    recent.fetched_bytes =
        recent.fetched_bytes / 2 +
        (measured && !sandbox_forbids_us() ? cold_detector_input_bytes() - input : bytes);
    const uint64_t spent_ns = excess(clock_now_ns(), read->now_ns);
    outcome->tally.counts[COUNT_HINT_NS] += spent_ns;
    outcome->tally.counts[COUNT_SAVED_NS] -= spent_ns;
}
