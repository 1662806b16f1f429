/*
 * What prefetching has gained, for the operator to see and to refill the budget.
 *
 * All of it follows from the queue's verdict on each read, whichever source was behind the request:
 *
 *     hit    its bytes are used, and it saves the wait that it would have had
 *     late   its bytes are used, and it saves that wait less the one that it had
 *     miss   it saves nothing, and loses any time that it spent behind our requests
 *
 * Nobody can know what a read would have waited. Where there is doubt, the figure here is the lower
 * one, so that work which has become slower is never said to have gained.
 */
#include "policy/queue/queue.h"
#include "policy/queue/tuning.h"

/*
 * ---- What a read would have waited without its hint ----
 *
 * For a scattered read that is one lone wait. But the kernel reads ahead by itself for a reader
 * that goes up a file, and hints save such a reader far less. The queue's counts cannot show that,
 * since our hints keep the kernel's readahead from starting. So this is a small model of it.
 *
 * A read that misses just above the last one opens a window. A read of the window's first folio
 * starts the next, which is twice as large and has larger folios, so two are under way while the
 * reader works. Any other miss is fetched alone, and leaves the window open.
 */

#define LARGEST_WINDOW_BYTES (64 * MIB)

enum { WINDOWS_UNDER_WAY = 2, FOLIO_GROWTH_TIMES = 4 };

struct readahead_device {
    uint64_t latency_ns;
    uint64_t bytes_per_second;
    uint64_t largest_window;
};

static void set_readahead(struct readahead_run *run, uint64_t bytes,
                          const struct readahead_device *device)
{
    run->window_bytes = (uint32_t)least(bytes, least(device->largest_window, LARGEST_WINDOW_BYTES));
}

/* A window that is small for the device grows faster. */
static uint64_t grown(uint64_t bytes, uint64_t small_bytes)
{
    return scale(bytes, bytes < small_bytes ? 4 : 2, 1);
}

/* The reader works while the kernel reads ahead, and waits only for the rest of the time. */
static uint64_t beside_work(struct readahead_model *model, uint64_t fetch_ns)
{
    const uint64_t wait_ns = excess(fetch_ns, model->work_ns);
    model->work_ns = 0;
    return wait_ns;
}

static uint64_t miss(struct readahead_run *run, struct extent pages, bool adjacent,
                     const struct readahead_device *device)
{
    const uint64_t bytes = pages.to - pages.from;
    set_readahead(run, adjacent ? grown(bytes, device->largest_window / 32 + 1) - bytes : 0,
                  device);
    run->from = pages.from;
    run->to = pages.to + run->window_bytes;
    run->folio_bytes = PAGE_BYTES;
    return device->latency_ns +
           scale(excess(bytes, USUAL_READAHEAD_BYTES), SECOND, device->bytes_per_second);
}

/* The first window includes the read that opened it. A large read passes through several. */
static uint64_t read_on(struct readahead_run *run, struct extent pages,
                        const struct readahead_device *device)
{
    const uint64_t last_bytes =
        run->folio_bytes == PAGE_BYTES ? run->to - run->from : run->window_bytes;
    set_readahead(run, grown(last_bytes, device->largest_window / 16), device);
    const uint64_t windows = 1 + quotient(excess(pages.to, run->to), run->window_bytes);
    run->to += windows * run->window_bytes;
    run->folio_bytes =
        (uint32_t)least((uint64_t)run->folio_bytes * FOLIO_GROWTH_TIMES, run->window_bytes);
    const uint64_t transfer_ns = scale(run->window_bytes, SECOND, device->bytes_per_second);
    return scale(most((device->latency_ns + transfer_ns) / WINDOWS_UNDER_WAY, transfer_ns), windows,
                 1);
}

static bool goes_on(const struct readahead_run *run, struct extent pages)
{
    return run->from <= pages.from && pages.from <= run->to;
}

/* A read that goes on with neither run takes the place of one without a window, or of the older. */
static struct readahead_run *run_of(struct readahead_model *model, struct extent pages)
{
    if (!goes_on(&model->latest, pages) &&
        (goes_on(&model->other, pages) || model->latest.window_bytes)) {
        const struct readahead_run latest = model->latest;
        model->latest = model->other;
        model->other = latest;
    }
    return &model->latest;
}

/* Takes the next read, and returns the waiting that it would have caused. */
static uint64_t follow_readahead(struct readahead_model *model, const struct read_event *read,
                                 const struct readahead_device *device)
{
    /* Each file has its own readahead, so the model lays the files out far from one another. */
    const uint64_t start = page_floor(read->file.id * GOLDEN_RATIO / 4) + read->offset;
    const struct extent pages = {page_floor(start), page_ceiling(start + read->length)};
    model->work_ns += excess(read->now_ns, model->last_ns + read->duration_ns + read->hint_ns);
    model->last_ns = read->now_ns;
    /* The host's own requests share one latency, and keep the kernel from reading ahead. */
    if (read->host_depth > 1)
        return beside_work(model, device->latency_ns / read->host_depth);

    struct readahead_run *const run = run_of(model, pages);
    const bool adjacent = excess(run->last_end, PAGE_BYTES) <= pages.from &&
                          pages.from <= run->last_end && !read->host_hints;
    run->last_end = pages.to;
    const uint64_t window_from = run->to - run->window_bytes;
    if (run->window_bytes && pages.from >= run->from && pages.to > window_from &&
        pages.from < window_from + run->folio_bytes)
        return beside_work(model, read_on(run, pages, device));
    if (pages.from >= run->from && pages.to <= run->to)
        return 0;
    model->work_ns = 0;
    return miss(run, pages, adjacent, device);
}

/* Asking the system costs as much as a fast read, so that waits until the model opens a window. */
static uint64_t largest_window(const struct step *step, const struct readahead_model *model,
                               uint64_t fetched_bytes)
{
    /* A wait is charged with the window before its own too, which a hit has started. */
    const uint64_t seen_bytes = fetched_bytes / 2;
    uint64_t bytes;
    if ((model->latest.window_bytes || model->other.window_bytes) &&
        step->platform->readahead_size(step->platform, step->read->file.device, &bytes))
        return most(seen_bytes, bytes);
    return seen_bytes > USUAL_READAHEAD_BYTES ? scale(seen_bytes, UNSEEN_GROWTH_TIMES, 1)
                                              : USUAL_READAHEAD_BYTES;
}

/*
 * Where the kernel or the host has been fetching ahead too, the model is rough. A stream is then
 * said to save no more than its reads really waited before it had hints. Waits come in lumps, so
 * that bound is held over the whole stream, and not read by read.
 */
static uint64_t within_own_record(struct stream *stream, const struct read_event *read,
                                  uint64_t wait_ns)
{
    if (!read->host_hints && stream->backoff.readahead_bytes < USUAL_READAHEAD_BYTES)
        return wait_ns;
    stream->unclaimed_ns += scale(backoff_plain_cost(&stream->backoff), read->length, MIB);
    const uint64_t claimed_ns = least(wait_ns, stream->unclaimed_ns);
    stream->unclaimed_ns -= claimed_ns;
    return claimed_ns;
}

/*
 * The share of the stretch that a stream has read in its first file. Other files are taken alike.
 * A stream that has read more than the stretch holds has lost pages since, so the count starts
 * anew.
 */
static uint64_t cached_share(struct stream *stream, const struct read_event *read)
{
    struct coverage *coverage = &stream->coverage;
    if (!coverage->file ||
        coverage->bytes > page_ceiling(coverage->stretch.to) - page_floor(coverage->stretch.from))
        *coverage = (struct coverage){.file = read->file.id, .stretch.from = read->offset};
    if (coverage->file == read->file.id) {
        coverage->stretch =
            (struct extent){least(coverage->stretch.from, read->offset),
                            most(coverage->stretch.to, read->offset + read->length)};
        coverage->bytes += page_ceiling(read->length);
    }
    return scale(coverage->bytes, CERTAIN, excess(coverage->stretch.to, coverage->stretch.from));
}

/* `fetched_bytes` is the most that one read of the model's stream has been seen to fetch. */
static uint64_t modelled_wait_ns(const struct step *step, struct readahead_model *model,
                                 uint64_t fetched_bytes)
{
    const uint64_t link = step->device.estimate.per_second[LIMIT_BYTES];
    const struct readahead_device device = {step->lone_wait_ns,
                                            link ? link : FASTEST_LINK_BYTES_PER_SECOND,
                                            largest_window(step, model, fetched_bytes)};
    return least(follow_readahead(model, step->read, &device),
                 STALL_LATENCIES * LONGEST_LATENCY_NS);
}

void accounts_price_read(struct step *step, struct stream *stream, bool in_file_order)
{
    const uint64_t wait_ns =
        modelled_wait_ns(step, &stream->readahead, stream->backoff.readahead_bytes);
    const uint64_t cached = in_file_order ? 0 : cached_share(stream, step->read);
    step->is_priced = true;
    step->follows_hints = stream->reached_bytes > 0 && in_file_order;
    step->unhinted_wait_ns =
        within_own_record(stream, step->read, scale(wait_ns, chance_of_missing(cached), CERTAIN));
}

/* ---- The accounts ---- */

/* Workers on one scan wait side by side, so only a part of each one's wait holds the scan up. */
static uint64_t own_share(const struct thread_record *thread, uint64_t ns)
{
    return thread->own_ns < thread->recent_ns ? scale(ns, thread->own_ns, thread->recent_ns) : ns;
}

static void count_use(const struct step *step)
{
    const struct read_event *read = step->read;
    const struct lookup *lookup = &step->lookup;
    struct tally *tally = &step->outcome->tally;
    if (lookup->evicted)
        tally->counts[COUNT_EVICTED_BYTES] += lookup->used_bytes;
    if (lookup->evicted || lookup->bypassed)
        return;
    const uint64_t unhinted_ns = step->is_priced
                                     ? step->unhinted_wait_ns
                                     : modelled_wait_ns(step, &step->thread->readahead, 0);
    /* A hint for a page that was cached already has saved nothing. */
    const uint64_t plain_ns = scale(unhinted_ns, excess(CERTAIN, read->idle_hint_share), CERTAIN);
    /* Even a hit takes time to copy, which the wait that it was spared included. */
    const uint64_t taken_ns = read->waited ? read->duration_ns : least(read->duration_ns, plain_ns);
    tally->counts[COUNT_USED_BYTES] += lookup->used_bytes;
    tally->counts[COUNT_SAVED_NS] +=
        own_share(step->thread, plain_ns) - own_share(step->thread, taken_ns);
}

/*
 * Counts the loss on a stream's read that had no hint. Earlier hints have stopped the kernel's
 * readahead, so where they pause, the stream may wait longer than it would have without any.
 */
static void count_passed_over(const struct step *step)
{
    const uint64_t plain_ns = step->unhinted_wait_ns;
    if (step->read->waited && step->follows_hints)
        step->outcome->tally.counts[COUNT_SAVED_NS] -= own_share(
            step->thread, excess(step->read->duration_ns, plain_ns + step->lookup.delay_ns));
}

static void count_wait(const struct step *step)
{
    const struct read_event *read = step->read;
    struct thread_record *thread = step->thread;
    if (!step->in_a_stream)
        return;
    const uint64_t own_ns = device_count_wait(&step->device, read);
    if (step->lookup.verdict == VERDICT_MISS && read->fetched_bytes > 0) {
        thread->recent_ns += read->duration_ns - thread->recent_ns / OVERLAP_REMEMBERS_WAITS;
        thread->own_ns += own_ns - thread->own_ns / OVERLAP_REMEMBERS_WAITS;
    }
}

static void time_job(struct thread_record *thread, const struct read_event *read)
{
    if (distance(read->now_ns, thread->job_seen_ns) > read->duration_ns + JOB_PAUSE_NS)
        thread->job_began_ns = excess(read->now_ns, read->duration_ns);
    thread->job_seen_ns = read->now_ns;
}

void accounts_settle(struct step *step)
{
    if (step->read->waited || step->lookup.verdict != VERDICT_MISS)
        time_job(step->thread, step->read);
    /* Most reads of warmed pages come after their request has left the queue, and are not seen. */
    if (step->lookup.verdict != VERDICT_MISS && step->lookup.owner != OWNER_WARMING)
        count_use(step);
    else if (step->is_priced)
        count_passed_over(step);
    step->outcome->tally.counts[COUNT_SAVED_NS] -= step->lookup.delay_ns;
    if (step->read->waited)
        count_wait(step);
}

void accounts_settle_warmed(const struct step *step, uint64_t used_bytes, uint64_t waits)
{
    const struct read_event *read = step->read;
    struct tally *tally = &step->outcome->tally;
    tally->counts[COUNT_USED_BYTES] += used_bytes;
    tally->counts[COUNT_SAVED_NS] +=
        scale(step->lone_wait_ns, waits, CERTAIN) - (read->waited ? read->duration_ns : 0);
}
