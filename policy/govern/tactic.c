#include "policy/govern/tactic.h"

#include "include/arithmetic.h"

/* The kernel's usual readahead: it catches up with runs longer than this by itself. */
#define LONG_RUN (128 * KIB)

enum { DENSE_GAP = 6 };

static uint64_t cost_of(const struct plan *plan, uint64_t density)
{
    return scale(scale(MIB, plan->spread, density), SECOND, plan->bytes_per_second);
}

static struct plan exact_plan(const struct prediction *prediction,
                              const struct device_estimate *device)
{
    const bool frugal =
        prediction->density >= CERTAIN * 3 / 4 && prediction->extent_bytes <= LONG_RUN;
    /* What wastes nothing is always worth a try, or one bad spell would end hinting for good. */
    const uint64_t requests_per_second =
        most(device->requests_per_second, frugal ? quotient(2 * SECOND, device->latency_ns) : 0);
    struct plan plan = {
        .tactic = TACTIC_EXACT,
        .bytes_per_second = least(device->bytes_per_second,
                                  scale(requests_per_second, prediction->extent_bytes, 1)),
        .spread = CERTAIN,
        .frugal = frugal,
    };
    plan.cost = cost_of(&plan, prediction->density);
    return plan;
}

static struct plan through_plan(const struct prediction *prediction,
                                const struct device_estimate *device, uint64_t overread)
{
    const uint64_t extent_bytes = most(prediction->extent_bytes, 1);
    /* A gap is worth reading while that takes less of the device's time than a request does. */
    const uint64_t break_even = quotient(device->bytes_per_second, device->requests_per_second);
    struct plan plan = {
        .tactic = TACTIC_THROUGH,
        .bytes_per_second = device->bytes_per_second,
        .widest_gap = least(most(break_even, prediction->gap_bytes * 5 / 4),
                            scale(extent_bytes, overread - 1, 1)),
        .spread = scale(extent_bytes + prediction->gap_bytes, CERTAIN, extent_bytes),
    };
    plan.cost = cost_of(&plan, prediction->density);
    if (!prediction->in_file_order || plan.spread > scale(prediction->density, overread, 1))
        plan.tactic = TACTIC_NOTHING;
    return plan;
}

struct plan tactic_plan(const struct prediction *prediction, const struct device_estimate *device,
                        uint64_t overread, enum tactic present)
{
    struct plan plan = through_plan(prediction, device, overread);
    if (prediction->extent_bytes > 0) {
        const struct plan exact = exact_plan(prediction, device);
        /* Bytes that nobody wants also fill the page cache, so they must buy a clear gain. */
        const uint64_t eighths = present == TACTIC_THROUGH ? 8 : 7;
        if (plan.tactic == TACTIC_NOTHING || plan.cost > scale(exact.cost, eighths, 8))
            plan = exact;
    }
    plan.foretold = prediction->extent_bytes > 0 || prediction->event->host_hints;
    /* Two adjacent reads start the kernel's readahead, and dense reading keeps it going. */
    const bool adjacent = prediction->pattern != PATTERN_PERIODIC ||
                          prediction->extent_bytes >= 2 * page_ceiling(prediction->event->length);
    plan.kernel_may_help = prediction->in_file_order && prediction->ascending && adjacent &&
                           prediction->gap_bytes / DENSE_GAP <= prediction->extent_bytes;
    return plan;
}
