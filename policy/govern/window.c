/*
 * A device serves some number of requests at once. Fewer leave it idle; more only queue, in front
 * of everybody else's. The age of a request when the reader gets it tells the two apart:
 *
 *     age  |            /        throughput  |     ________
 *          |           /                     |    /
 *   latency|__________/                      |   /
 *          +---------+------ in flight       +--+-+--------- in flight
 *                   knee                         knee
 *
 * The device is full when the reader is mostly waiting, ages are above the latency and throughput
 * has stopped growing. Each round sets, by Little's law,
 *
 *     window = gain x throughput x target age + one request        gain: 1 if full, or else 2
 *
 * Scans that compete all see the same queue, and all give way. Where latency is uneven, the reader
 * waits for the slowest request, and age rises well before the knee: the target is therefore never
 * less than an age at which a deeper queue still paid in full.
 */
#include "policy/govern/window.h"

#include "include/check.h"
#include "include/relaxed.h"
#include "policy/govern/mechanism.h"
#include "policy/govern/tuning.h"

static uint64_t allowed_queue_ns(uint64_t latency_ns)
{
    return most(percent_of(latency_ns, QUEUE_PERCENT), SCHEDULER_NOISE_NS);
}

uint64_t window_target_ns(const struct window *window, uint64_t latency_ns)
{
    return most(latency_ns + allowed_queue_ns(latency_ns),
                least(window->tolerated_age_ns, STALL_LATENCIES * latency_ns));
}

static uint64_t fitting_bytes(const struct window *window, const struct window_view *view,
                              uint64_t bytes_per_second, uint64_t request_bytes, uint64_t gain)
{
    /* However large they are, one is in transfer and one being made while the others wait. */
    return most(scale(bytes_per_second, gain * window_target_ns(window, view->latency_ns), SECOND),
                scale(bytes_per_second, view->latency_ns, SECOND) + 2 * request_bytes);
}

static void widen(struct window *window, uint64_t bytes)
{
    window->bytes = most(window->bytes, bytes);
}

/* Devices split and count requests by powers of two. */
static uint64_t usual_size_from(uint64_t bytes)
{
    uint64_t size = USUAL_READAHEAD_BYTES;
    while (size < least(bytes, MAX_HINT_BYTES))
        size *= 2;
    return size;
}

/* A device may serve few requests at once, so they grow with the window until it is full. */
static void enlarge_requests(struct window *window)
{
    window->request_bytes =
        page_floor(clamp(window->bytes / 2, USUAL_READAHEAD_BYTES, MAX_HINT_BYTES));
}

static void begin_round(struct window *window, const struct window_view *view)
{
    window->round = (struct round){.started_ns = view->now_ns,
                                   .waited_ns_at_start = view->waited_ns,
                                   .delivered_at_start = PEEK(view->device->bytes_delivered)};
}

void window_open(struct window *window, const struct window_view *view, uint64_t bytes_per_second,
                 bool measured)
{
    *window = (struct window){.ceiling_bytes = window->ceiling_bytes,
                              .opened_ns = view->now_ns,
                              .opening = !window->ceiling_bytes};
    window->bytes =
        fitting_bytes(window, view, bytes_per_second, 0, measured ? 1 : WINDOW_GAIN_TIMES);
    widen(window, measured ? 0 : USUAL_READAHEAD_BYTES);
    enlarge_requests(window);
    begin_round(window, view);
}

/* Little's law. A request that took less than the latency was on its way already, or cached. */
static uint64_t throughput_of(const struct arrivals *sum, const struct window_view *view)
{
    return scale(sum->queue_bytes, SECOND, most(sum->age_ns, sum->requests * view->latency_ns));
}

/* The means of a round. */
struct summary {
    uint64_t queue_bytes;
    uint64_t request_bytes;
    uint64_t age_ns;
    uint64_t bytes_per_second;
    uint64_t device_bytes; /* delivered meanwhile to all who share the state */
    bool held_back;        /* by the device, and not by the reader's own work */
};

static struct summary summarise(const struct round *round, const struct window_view *view)
{
    const struct arrivals *sum = &round->arrivals;
    const uint64_t elapsed_ns = excess(view->now_ns, round->started_ns);
    return (struct summary){
        .queue_bytes = quotient(sum->queue_bytes, sum->requests),
        .request_bytes = quotient(sum->bytes, sum->requests),
        .age_ns = quotient(sum->age_ns, sum->requests),
        .bytes_per_second = throughput_of(sum, view),
        .device_bytes = PEEK(view->device->bytes_delivered) - round->delivered_at_start,
        .held_back = excess(view->waited_ns, round->waited_ns_at_start) > elapsed_ns / 2,
    };
}

static void teach_device(const struct window *window, const struct window_view *view,
                         const struct summary *round, bool alone)
{
    const uint64_t bytes_per_second =
        alone ? window->bytes_per_second
              : scale(round->bytes_per_second, round->device_bytes, window->round.arrivals.bytes);
    const bool by_bytes = view->reading_through || round->request_bytes >= USUAL_READAHEAD_BYTES;
    device_learn_limit(view->device, LIMIT_BYTES, bytes_per_second, window->full && by_bytes,
                       view->now_ns);
    device_learn_limit(view->device, LIMIT_REQUESTS,
                       quotient(bytes_per_second, round->request_bytes), window->full && !by_bytes,
                       view->now_ns);
}

/* Whether the round was clearly faster than those before, by most of what it was deeper. */
static bool grew(const struct window *window, const struct summary *round)
{
    const uint64_t before = window->bytes_per_second;
    const uint64_t in_full =
        window->last_queue_bytes ? scale(before, round->queue_bytes, window->last_queue_bytes) : 0;
    return round->bytes_per_second >=
           most(percent_of(before, GROWTH_PERCENT), before / 2 + in_full / 2);
}

/* Larger requests explain a gain by themselves, and in company depth always pays. */
static void learn_tolerance(struct window *window, const struct window_view *view,
                            const struct summary *round, bool alone)
{
    if (window->last_queue_bytes == 0 ||
        round->queue_bytes < percent_of(window->last_queue_bytes, GROWTH_PERCENT))
        return;
    if (window->full)
        window->tolerated_age_ns -= window->tolerated_age_ns / RATE_FADE_ROUNDS;
    else if (alone && !view->reading_through && mechanism_is_on(MECHANISM_TOLERANCE))
        window->tolerated_age_ns = most(window->tolerated_age_ns, round->age_ns);
}

/* Others wait for each of our requests, so these shrink for as long as that costs nothing. */
static void trim_requests(struct window *window, const struct window_view *view,
                          const struct summary *round, bool alone)
{
    const bool odd = window->request_bytes != usual_size_from(window->request_bytes);
    if ((window->rounds < window->trim_at_round && !odd) || !mechanism_is_on(MECHANISM_TRIM))
        return;
    const uint64_t before = odd ? 0 : window->untrimmed_bytes_per_second;
    const uint64_t harmless =
        scale(window->bytes_per_second, allowed_queue_ns(view->latency_ns), SECOND);
    window->untrimmed_bytes_per_second = 0;
    if (alone && round->bytes_per_second < percent_of(before, SLIGHT_GAIN_PERCENT)) {
        window->request_bytes = usual_size_from(2 * window->request_bytes);
        window->trim_at_round = window->rounds + ROUNDS_PER_TRIM * ROUNDS_PER_PROBE;
    } else if (odd || window->request_bytes > most(harmless, USUAL_READAHEAD_BYTES)) {
        window->request_bytes = usual_size_from(window->request_bytes) / 2;
        window->untrimmed_bytes_per_second = round->bytes_per_second;
        window->trim_at_round = window->rounds + ROUNDS_PER_TRIM;
    }
}

static void fit_to_device(struct window *window, const struct window_view *view,
                          const struct summary *round)
{
    const bool alone =
        round->device_bytes < percent_of(window->round.arrivals.bytes, GROWTH_PERCENT);
    /* Until the device has been full, a large request's own transfer must not pass for a queue. */
    const uint64_t transfer_ns =
        window->full ? 0 : scale(round->request_bytes, SECOND, round->bytes_per_second);
    const bool queued =
        round->age_ns >
        view->latency_ns + most(allowed_queue_ns(view->latency_ns) / 2, transfer_ns);
    window->opening &= !queued;
    /* The round after a widening still consists of requests that were made before it. */
    const bool stale =
        window->widened && round->queue_bytes < percent_of(window->last_queue_bytes, GROWTH_PERCENT);
    window->widened = false;
    if (stale && queued)
        return;
    if (view->only_fetcher)
        device_bound_latency(view->device, round->age_ns);
    window->full = queued && !grew(window, round);
    if (queued)
        learn_tolerance(window, view, round, alone);
    window->last_queue_bytes = round->queue_bytes;
    window->bytes_per_second =
        most(round->bytes_per_second,
             window->bytes_per_second - window->bytes_per_second / RATE_FADE_ROUNDS);
    teach_device(window, view, round, alone);
    if (!window->full)
        window->trim_at_round = window->rounds + ROUNDS_TO_JUDGE;

    const bool probing =
        window->rounds % ROUNDS_PER_PROBE == 0 && alone && mechanism_is_on(MECHANISM_PROBE);
    if (window->full)
        trim_requests(window, view, round, alone);
    const uint64_t bytes = fitting_bytes(
        window, view, window->bytes_per_second,
        view->reading_through && window->full ? window->request_bytes : round->request_bytes,
        window->full && !probing ? 1 : WINDOW_GAIN_TIMES);
    window->widened = !window->full && bytes > percent_of(window->bytes, GROWTH_PERCENT);
    window->bytes = window->full ? bytes : most(window->bytes, bytes);
    if (!window->full)
        enlarge_requests(window);
}

/* The reader's own work set the pace, or its pages were cached: the device has shown nothing. */
static void fit_to_reader(struct window *window, const struct window_view *view,
                          const struct summary *round)
{
    window->last_queue_bytes = 0;
    const uint64_t bytes =
        fitting_bytes(window, view, most(round->bytes_per_second, window->bytes_per_second),
                      round->request_bytes, WINDOW_GAIN_TIMES);
    window->opening &= round->age_ns <= window_target_ns(window, view->latency_ns);
    window->bytes = view->waited_ns > window->round.waited_ns_at_start && !window->full
                        ? bytes
                        : least(window->bytes, bytes);
}

static void fit_to_memory(struct window *window, const struct summary *round)
{
    if (window->round.evictions * 100 >= window->round.arrivals.requests * EVICTED_PERCENT &&
        mechanism_is_on(MECHANISM_MEMORY_CEILING))
        window->ceiling_bytes = most(round->queue_bytes / 2, PAGE_BYTES);
    else if (window->ceiling_bytes / WINDOW_GAIN_TIMES > window->bytes)
        window->ceiling_bytes = 0;
    else
        window->ceiling_bytes += window->ceiling_bytes / ROUNDS_PER_PROBE;
    if (window->ceiling_bytes) {
        window->bytes = least(window->bytes, window->ceiling_bytes);
        window->opening = false;
    }
}

bool window_advance(struct window *window, const struct window_view *view,
                    const struct arrivals *arrivals, uint64_t issued_ns)
{
    if (arrivals->requests == 0)
        return false;
    ADD(view->device->bytes_delivered, arrivals->bytes);
    POKE(view->device->last_hint_ns, view->now_ns);
    if (issued_ns < window->opened_ns) {
        begin_round(window, view);
        return false;
    }
    struct round *round = &window->round;
    round->arrivals.requests += arrivals->requests;
    round->arrivals.bytes += arrivals->bytes;
    round->arrivals.queue_bytes += arrivals->queue_bytes;
    round->arrivals.age_ns += arrivals->age_ns;
    /* A round's means lag behind its window, so an opening window follows each arrival. */
    if (view->waited && window->opening) {
        widen(window, fitting_bytes(window, view, throughput_of(arrivals, view),
                                    arrivals->bytes / arrivals->requests, WINDOW_GAIN_TIMES));
        enlarge_requests(window);
    }

    /* Each evicted page costs a full wait, so a round of them is cut short. */
    const bool thrashing = round->evictions >= ROUND_REQUESTS;
    if (!thrashing &&
        (issued_ns < round->started_ns ||
         (round->arrivals.requests < ROUND_REQUESTS && round->arrivals.bytes <= MAX_HINT_BYTES)))
        return false;
    const struct summary summary = summarise(round, view);
    window->rounds++;
    if (!thrashing)
        (summary.held_back ? fit_to_device : fit_to_reader)(window, view, &summary);
    fit_to_memory(window, &summary);
    begin_round(window, view);
    return true;
}
