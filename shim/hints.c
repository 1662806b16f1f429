#include "shim/hints.h"

#include "shim/backend/backend.h"
#include "shim/os/clock.h"
#include "shim/process.h"
#include "shim/stats.h"
#include "shim/wait.h"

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
        /* A ring's workers are threads, and a process that has threads sends no scout. */
        const bool uses_ring = wants_ring && !shim_settings.scout && !sandbox_has_filter();
        const uint32_t by_fadvise = backend_advise(uses_ring, batch->advice, batch->count);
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

uint64_t hints_idle_share(void)
{
    return scale(excess(recent.hinted_bytes, recent.fetched_bytes), CERTAIN, recent.hinted_bytes);
}

uint64_t hints_issue(struct outcome *outcome, int32_t read_fd)
{
    const uint64_t started_ns = clock_now_ns();
    uint64_t bytes = 0;
    struct batch batch;
    batch.count = 0;
    batch.fallbacks = &outcome->tally.counts[COUNT_FALLBACK_HINTS];
    for (uint32_t i = 0; i < outcome->hint_count; i++) {
        const struct hint *hint = &outcome->hints[i];
        bytes += hint->length;
        if (hint->fd == read_fd) {
            add_in_pieces(&batch, hint->fd, hint->offset, hint->length, &outcome->tally);
        } else {
            struct tally elsewhere = {.pattern = outcome->tally.pattern};
            add_in_pieces(&batch, hint->fd, hint->offset, hint->length, &elsewhere);
            stats_add(fd_slot(hint->fd), &elsewhere);
        }
    }
    flush(&batch);
    if (sandbox_forbids_us())
        return 0;
    const uint64_t spent_ns = excess(clock_now_ns(), started_ns);
    recent.hinted_bytes = recent.hinted_bytes / 2 + bytes;
    const uint64_t fetched_bytes = wait_note_hints(bytes, PEEK(fd_slot(read_fd)->accounting));
    recent.fetched_bytes = recent.fetched_bytes / 2 + fetched_bytes;
    outcome->was_idle = fetched_bytes == 0;
    outcome->tally.counts[COUNT_HINT_NS] += spent_ns;
    outcome->tally.counts[COUNT_SAVED_NS] -= spent_ns;
    return spent_ns;
}
