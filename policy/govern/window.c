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
 * So each round sets the window to throughput x target age (Little's law), with the target a
 * little above the latency. Scans that compete all see the same queue, and all give way.
 *
 * Where latency is uneven, the reader waits for the slowest request, and age rises well before
 * the knee. Then throughput has the last word: if a deeper round was also faster, the device is
 * granted that age. An occasional deeper round finds this out.
 */
#include "policy/govern/window.h"

#include "include/arithmetic.h"

/* Queueing this short harms nobody, and a fast device needs it to batch its work. */
#define HARMLESS_QUEUE_NS (300 * MICROSECOND)

/* Below this, ages tell more about the scheduler than about the device. */
#define SHORTEST_TARGET_NS MILLISECOND
/* A reader that is mostly busy builds no queue, and may keep this much in hand for hiccups. */
#define RESERVE_NS MILLISECOND
#define LARGE_REQUEST (128 * KIB)

enum { LEAST_ROUND_REQUESTS = 8, ROUNDS_BETWEEN_PROBES = 16 };

struct round {
    uint64_t queue_bytes;
    uint64_t age_ns;
    uint64_t request_bytes;
    uint64_t bytes_per_second;
    uint64_t waiting_percent;
    uint64_t device_bytes; /* delivered to all who share the state */
};

static uint64_t even_target_ns(const struct device_estimate *estimate)
{
    return most(estimate->latency_ns * 5 / 4 + HARMLESS_QUEUE_NS, SHORTEST_TARGET_NS);
}

uint64_t pace_target_ns(const struct device_estimate *estimate)
{
    return most(even_target_ns(estimate), estimate->patience_ns);
}

static void begin_round(struct pace *pace, const struct pace_view *view)
{
    pace->started_ns = view->now_ns;
    pace->waited_ns_at_start = view->waited_ns;
    pace->delivered_at_start = device_bytes_delivered(view->device);
    pace->requests = pace->bytes = pace->queue_bytes = pace->age_ns = pace->evictions = 0;
}

void pace_start(struct pace *pace, const struct pace_view *view, uint64_t bytes_per_second,
                uint64_t request_bytes)
{
    pace->window = scale(bytes_per_second, pace_target_ns(view->estimate), SECOND) + request_bytes;
    pace->since_ns = view->now_ns;
    pace->best_rate = pace->batch = pace->last_queue_bytes = pace->last_age_ns =
        pace->rounds_since_probe = 0;
    begin_round(pace, view);
}

static struct round summarise(const struct pace *pace, const struct pace_view *view)
{
    return (struct round){
        .queue_bytes = quotient(pace->queue_bytes, pace->requests),
        .age_ns = quotient(pace->age_ns, pace->requests),
        .request_bytes = quotient(pace->bytes, pace->requests),
        .bytes_per_second = scale(pace->queue_bytes, SECOND, pace->age_ns),
        .waiting_percent = scale(excess(view->waited_ns, pace->waited_ns_at_start), 100,
                                 view->now_ns - pace->started_ns),
        .device_bytes = device_bytes_delivered(view->device) - pace->delivered_at_start,
    };
}

/* Of two rounds at clearly different depths, did the deeper turn most of its depth into speed? */
static void judge_depth(const struct pace *pace, const struct pace_view *view,
                        const struct round *round)
{
    const bool deeper_now = round->queue_bytes > pace->last_queue_bytes;
    const uint64_t deep_age_ns = deeper_now ? round->age_ns : pace->last_age_ns;
    const uint64_t shallow_age_ns = deeper_now ? pace->last_age_ns : round->age_ns;
    const uint64_t depth_percent = scale(most(round->queue_bytes, pace->last_queue_bytes), 100,
                                         least(round->queue_bytes, pace->last_queue_bytes));
    const bool alike =
        distance(round->request_bytes, pace->last_request_bytes) <= round->request_bytes / 2;
    if (pace->last_queue_bytes == 0 || depth_percent < 125 || !alike)
        return;
    const uint64_t speed_percent = scale(depth_percent, shallow_age_ns, deep_age_ns);
    const uint64_t patience_ns = view->estimate->patience_ns;
    if (excess(speed_percent, 100) * 5 >= (depth_percent - 100) * 3)
        device_learn_patience(view->device, most(patience_ns, deep_age_ns), view->now_ns);
    else if (patience_ns > shallow_age_ns / 2)
        device_learn_patience(view->device, patience_ns * 7 / 8, view->now_ns);
}

static void fit_window(struct pace *pace, const struct pace_view *view, const struct round *round)
{
    const struct device_estimate *estimate = view->estimate;
    const uint64_t target_ns = pace_target_ns(estimate);
    /* In company, more depth always pays: it takes the others' share. */
    const bool alone = round->device_bytes < pace->bytes + pace->bytes / 4;
    /* One stall of the device or the processor must not drain the queue for many rounds. */
    pace->best_rate =
        most(round->bytes_per_second, pace->best_rate - pace->best_rate / (alone ? 16 : 2));
    /* Room to refill by. A whole one of the largest requests would be a queue in itself. */
    const uint64_t spare =
        most(round->request_bytes / 2, least(round->request_bytes, LARGE_REQUEST));
    /* However large they are, one is in transfer and one being made while the others wait. */
    const uint64_t fitting =
        most(scale(pace->best_rate, target_ns, SECOND) + spare,
             scale(pace->best_rate, estimate->latency_ns, SECOND) + 2 * round->request_bytes);
    const bool queued = round->age_ns > (estimate->latency_ns + even_target_ns(estimate)) / 2;
    const bool held_back = round->waiting_percent >= 33;
    const bool saturated = round->waiting_percent >= 66 && round->age_ns >= target_ns;
    const enum bottleneck bottleneck =
        view->reading_through ? BOTTLENECK_THROUGH : BOTTLENECK_EXACT;

    device_learn_throughput(
        view->device,
        alone ? pace->best_rate : scale(round->bytes_per_second, round->device_bytes, pace->bytes),
        round->request_bytes, saturated ? bottleneck : BOTTLENECK_NONE, view->now_ns);
    if (held_back && alone)
        judge_depth(pace, view, round);
    pace->last_queue_bytes = held_back ? round->queue_bytes : 0;
    pace->last_age_ns = round->age_ns;
    pace->last_request_bytes = round->request_bytes;

    pace->batch = scale(pace->best_rate, held_back ? HARMLESS_QUEUE_NS : RESERVE_NS, SECOND);
    if (!held_back)
        pace->window =
            most(pace->window, fitting + scale(round->bytes_per_second, RESERVE_NS, SECOND));
    else if (!queued)
        pace->window = most(pace->window, most(2 * round->queue_bytes, fitting));
    else if (round->age_ns <= target_ns)
        pace->window = most(pace->window, fitting);
    else
        pace->window = fitting;

    if (held_back && queued && alone && ++pace->rounds_since_probe >= ROUNDS_BETWEEN_PROBES) {
        pace->rounds_since_probe = 0;
        pace->window = most(pace->window, round->queue_bytes * 3 / 2 + round->request_bytes);
    }
}

static void respect_memory(struct pace *pace, const struct round *round)
{
    if (pace->evictions * 4 >= pace->requests)
        pace->ceiling = most(round->queue_bytes / 2, PAGE_BYTES);
    else if (pace->ceiling > 2 * pace->window)
        pace->ceiling = 0;
    else
        pace->ceiling += pace->ceiling / 16;
    if (pace->ceiling)
        pace->window = least(pace->window, pace->ceiling);
}

bool pace_advance(struct pace *pace, const struct pace_view *view, const struct arrival *arrival,
                  uint64_t issued_ns)
{
    if (arrival->requests == 0)
        return false;
    device_note_delivery(view->device, arrival->bytes, arrival->requests);
    device_note_hint(view->device, view->now_ns);
    if (issued_ns < pace->since_ns) {
        begin_round(pace, view);
        return false;
    }
    pace->requests += arrival->requests;
    pace->bytes += arrival->bytes;
    pace->queue_bytes += arrival->queue_bytes;
    pace->age_ns += arrival->age_ns;

    /* In a crowd each scan gets few requests through, and there are many to learn from. */
    const uint64_t least_requests = most(quotient(LEAST_ROUND_REQUESTS, view->scans), 2);
    /* Each evicted page costs a full wait, so a round of them is cut short. */
    const bool thrashing = pace->evictions >= LEAST_ROUND_REQUESTS;
    if (!thrashing && (issued_ns < pace->started_ns || pace->requests < least_requests))
        return false;
    const struct round round = summarise(pace, view);
    if (!thrashing)
        fit_window(pace, view, &round);
    respect_memory(pace, &round);
    begin_round(pace, view);
    return true;
}
