/*
 * Hints can lose: they defeat the kernel's readahead, and their pages cost more CPU. So a scan is
 * first timed without them. Hinting begins when it promises a clear gain, and rests, for twice as
 * long each time, when it turns out slower. Where the kernel's readahead might have done better
 * had it been left to grow, hinting also pauses now and then to time the scan afresh.
 */
#include "policy/govern/benefit.h"

#include "include/arithmetic.h"

enum {
    WAITS_TO_JUDGE = 2,
    WAITS_TO_JUDGE_TREND = 4,
    WAITS_TO_JUDGE_KERNEL = 8, /* its readahead needs some steps to reach full size */
    WAITS_REMEMBERED = 16,
    ROUNDS_TO_JUDGE = 8,
    LONGEST_WAIT_LATENCIES = 8, /* one stall must not decide */
    AUDIT_EVERY_LATENCIES = 64 * WAITS_REMEMBERED,
    MOST_DOUBLINGS = 8,
};

#define LONG_TRIAL_NS (200 * MILLISECOND)
#define BYTES_REMEMBERED (32 * MIB)
#define GROWING_READAHEAD (64 * KIB)
/* On a fast device the kernel's readahead is hard to beat, and a long look at it costs little. */
#define WATCH_NS (3 * MILLISECOND)

static uint64_t cost_of(const struct meter *meter)
{
    return scale(meter->ns, MIB, meter->bytes);
}

static void fade(struct meter *meter)
{
    *meter = (struct meter){meter->ns / 2, meter->bytes / 2, meter->waits / 2, meter->wait_ns / 2};
}

/* While the reader gets farther on each wait, the kernel's readahead is growing: start afresh. */
static void end_stride(struct referee *referee, uint64_t wait_ns)
{
    const uint64_t bytes = referee->stride_bytes;
    if (bytes >= GROWING_READAHEAD && bytes / 3 > referee->longest_stride_bytes / 2) {
        referee->plain = (struct meter){wait_ns, bytes,
                                        least(referee->plain.waits, WAITS_TO_JUDGE_KERNEL - 3), 0};
        referee->longest_stride_bytes = bytes;
    }
    referee->stride_bytes = 0;
    referee->watched_ns += wait_ns;
    referee->plain.wait_ns += wait_ns;
}

void referee_time_read(struct referee *referee, const struct read_event *event,
                       enum read_company company, uint64_t latency_ns)
{
    const bool hinted = company == READ_HINTED;
    struct meter *meter = hinted ? &referee->hinted : &referee->plain;
    /* A wait that others' hints made longer must not become the reason to join them. */
    const uint64_t longest_ns =
        (company == READ_BEHIND_HINTS ? 1 : LONGEST_WAIT_LATENCIES) * latency_ns +
        8 * event->length;
    meter->ns += least(event->duration_ns, longest_ns);
    referee->hint_ns += hinted ? event->hint_ns : 0;
    /* The device moves whole pages, so a small read that waited is credited with one. */
    const uint64_t bytes =
        event->coasted + (event->waited ? most(event->length, PAGE_BYTES) : event->length);
    meter->bytes += bytes;
    if (hinted)
        return;
    referee->stride_bytes += bytes;
    if (event->waited)
        end_stride(referee, least(event->duration_ns, longest_ns));
    meter->waits += event->waited;
    referee->waits_to_rest = excess(referee->waits_to_rest, event->waited);
    if ((meter->waits > WAITS_REMEMBERED && meter->wait_ns > 2 * WATCH_NS) ||
        meter->bytes > BYTES_REMEMBERED + WAITS_REMEMBERED * event->length)
        fade(meter);
}

uint64_t referee_waiting(const struct referee *referee)
{
    return scale(referee->plain.wait_ns, MIB, referee->plain.bytes);
}

static bool has_seen_enough(const struct referee *referee, const struct plan *plan)
{
    if (plan->tactic == TACTIC_EXACT && !plan->kernel_may_help)
        return referee->plain.waits >= WAITS_TO_JUDGE;
    const uint64_t trend_waits =
        plan->kernel_may_help ? WAITS_TO_JUDGE_KERNEL : WAITS_TO_JUDGE_TREND;
    return referee->watched_ns >= (referee->audits ? 2 * WATCH_NS : WATCH_NS) &&
           referee->plain.waits >= (plan->foretold ? WAITS_TO_JUDGE : trend_waits);
}

static uint64_t doubled(uint64_t value, uint32_t times)
{
    return value << least(times, MOST_DOUBLINGS);
}

enum restraint referee_rule(struct referee *referee, const struct plan *plan, uint64_t scans,
                            bool hinting)
{
    if (referee->waits_to_rest > 0)
        return referee->crowded_out ? RESTRAINT_CROWDED : RESTRAINT_NO_GAIN;
    if (!has_seen_enough(referee, plan))
        return referee->plain.waits ? RESTRAINT_UNPROVEN : RESTRAINT_CACHED;

    const uint64_t affordable = scale(referee_waiting(referee), hinting ? 7 : 6, 8);
    if (plan->cost > affordable)
        return RESTRAINT_NO_GAIN;
    /* A plan that adds to the device's work is judged as if every scan followed it. */
    if (plan->frugal || scale(plan->cost, scans, 1) <= affordable)
        return RESTRAINT_NONE;
    /* The count of scans wavers, and each scan that joins in a dip makes the others wait longer. */
    referee->crowded_out = true;
    referee->waits_to_rest =
        hinting ? doubled(WAITS_REMEMBERED, referee->losses++) : WAITS_REMEMBERED;
    return RESTRAINT_CROWDED;
}

void referee_hinting_began(struct referee *referee, uint64_t latency_ns, uint64_t now_ns)
{
    referee->hinted = (struct meter){0};
    referee->rounds = referee->hint_ns = 0;
    /* Hinted pages behind the reader start the kernel's readahead at once. If it is cheap, try. */
    const bool cheap = referee->audits == 0 && WAITS_REMEMBERED * latency_ns <= 3 * WATCH_NS;
    referee->audit_at_ns =
        now_ns +
        (cheap ? WATCH_NS / 2 : doubled(AUDIT_EVERY_LATENCIES * latency_ns, referee->audits));
}

static void rest(struct referee *referee, uint64_t waits)
{
    referee->waits_to_rest = waits;
    referee->crowded_out = false;
    referee->plain = (struct meter){0};
    referee->longest_stride_bytes = referee->watched_ns = 0;
}

void referee_round_ended(struct referee *referee, const struct plan *plan, uint64_t now_ns)
{
    if (plan->kernel_may_help && now_ns > referee->audit_at_ns) {
        referee->audits++;
        rest(referee, WAITS_REMEMBERED);
    } else if (++referee->rounds % ROUNDS_TO_JUDGE == 0 || referee->hinted.ns > LONG_TRIAL_NS) {
        /* A hint for just what will be read only does early what the read would have done. */
        const uint64_t added_ns = plan->frugal && !plan->kernel_may_help ? 0 : referee->hint_ns;
        if (scale(referee->hinted.ns + added_ns, MIB, referee->hinted.bytes) >
            cost_of(&referee->plain))
            rest(referee, doubled(2 * (uint64_t)WAITS_REMEMBERED, referee->losses++));
        fade(&referee->hinted);
        referee->hint_ns /= 2;
    }
}
