/*
 * Hints can lose: they defeat the kernel's readahead, and their pages cost more CPU. So a scan is
 * first timed without them. Hinting begins when it promises a clear gain, and rests, for twice as
 * long each time, when it turns out slower.
 */
#include "policy/govern/benefit.h"

#include "policy/govern/mechanism.h"
#include "policy/govern/tuning.h"

static uint64_t cost_of(const struct record_of_progress *record)
{
    return scale(record->ns, MIB, record->bytes);
}

static void halve(struct record_of_progress *record)
{
    *record = (struct record_of_progress){record->ns / 2, record->bytes / 2};
}

/* What the read would take as one request to an idle device. */
static uint64_t lone_ns(const struct read_event *read, uint64_t latency_ns)
{
    return latency_ns + scale(read->length, SECOND, SLOWEST_LINK_BYTES_PER_SECOND);
}

/* The device moves whole pages, so a small read that waited is credited with one. */
static uint64_t bytes_of(const struct read_event *read)
{
    return read->waited ? most(read->length, PAGE_BYTES) : read->length;
}

/* Returns the time that it counted: one stall must not decide. */
static uint64_t add_read(struct record_of_progress *record, const struct read_event *read,
                         uint64_t latency_ns)
{
    const uint64_t ns = least(read->duration_ns, lone_ns(read, STALL_LATENCIES * latency_ns));
    record->ns += ns;
    record->bytes += read->coasted + bytes_of(read);
    return ns;
}

static void forget_plain(struct benefit *benefit)
{
    benefit->plain = (struct record_of_progress){0};
    benefit->plain_wait_ns = 0;
}

void benefit_add_plain_read(struct benefit *benefit, const struct read_event *read,
                            uint64_t latency_ns)
{
    const uint64_t ns = add_read(&benefit->plain, read, latency_ns);
    if (read->waited) {
        /* More than a latency a read is the work of others' hints or of a passing readahead. It
         * must not become the reason to hint. */
        const uint64_t most_ns =
            scale(benefit->plain.bytes, lone_ns(read, latency_ns), bytes_of(read));
        benefit->plain_wait_ns = least(benefit->plain_wait_ns + ns, most_ns);
        benefit->plain_waits++;
        benefit->waits_to_rest = excess(benefit->waits_to_rest, 1);
    }
    /* While the kernel's readahead is growing, what it has done so far says nothing of it. */
    if (clearly_exceeds(read->fetched_bytes, benefit->readahead_bytes) &&
        read->fetched_bytes > 2 * (page_ceiling(read->length) + PAGE_BYTES)) {
        benefit->readahead_bytes = read->fetched_bytes;
        if (mechanism_is_on(MECHANISM_AWAIT_READAHEAD))
            forget_plain(benefit);
    }
    if (benefit->plain.bytes > RECORD_BYTES + REST_WAITS * read->length ||
        benefit->plain_wait_ns > REST_WAITS * most(latency_ns, WATCH_NS)) {
        halve(&benefit->plain);
        benefit->plain_wait_ns /= 2;
    }
}

/* A hint for just what will be read only does early what the read would have done. */
static bool cannot_lose(const struct plan *plan)
{
    return plan->frugal && !plan->kernel_may_help;
}

void benefit_add_hinted_read(struct benefit *benefit, const struct read_event *read,
                             const struct plan *plan, uint64_t latency_ns)
{
    add_read(&benefit->hinted, read, latency_ns);
    benefit->hinted.ns += cannot_lose(plan) ? 0 : read->hint_ns;
}

uint64_t benefit_plain_cost(const struct benefit *benefit)
{
    return scale(benefit->plain_wait_ns, MIB, benefit->plain.bytes);
}

/* A scan that is being hinted must also stop and be watched when its plan turns into a risk. */
static bool has_seen_enough(const struct benefit *benefit, const struct plan *plan,
                            uint64_t latency_ns, bool hinting)
{
    const bool safe = plan->tactic == TACTIC_EXACT && !plan->kernel_may_help;
    const uint64_t waits = safe || plan->foretold ? WAITS_TO_JUDGE : 2 * WAITS_TO_JUDGE;
    const bool may_be_a_stumble = benefit->readahead_bytes && latency_ns < SCHEDULER_NOISE_NS;
    return (hinting || benefit->plain_waits >= waits) &&
           (safe || benefit->plain_wait_ns >= (may_be_a_stumble ? WATCH_READAHEAD_NS : WATCH_NS));
}

static void rest(struct benefit *benefit, bool after_a_loss)
{
    benefit->rests += after_a_loss;
    benefit->waits_to_rest = (uint64_t)REST_WAITS
                             << (after_a_loss ? least(benefit->rests, MOST_REST_DOUBLINGS) : 0);
}

/*
 * A plan's cost may rest on a limit that was learnt in a passing stall, and only more hints would
 * correct that. The scan's own record is the better guide, unless the cost without hints may have
 * changed too: the kernel might do better by now, or other scans might have joined.
 */
static uint64_t likely_cost(const struct benefit *benefit, const struct plan *plan, uint64_t crowd,
                            enum tactic in_force)
{
    return in_force == plan->tactic && benefit->hinted.bytes > 0 && !plan->kernel_may_help &&
                   crowd == 1 && mechanism_is_on(MECHANISM_OWN_RECORD)
               ? least(plan->cost, cost_of(&benefit->hinted))
               : plan->cost;
}

enum restraint benefit_rule(struct benefit *benefit, const struct plan *plan, uint64_t crowd,
                            uint64_t latency_ns, enum tactic in_force)
{
    const bool hinting = in_force != TACTIC_NOTHING;
    if (benefit->waits_to_rest > 0)
        return benefit->crowded_out ? RESTRAINT_CROWDED : RESTRAINT_NO_GAIN;
    if (!has_seen_enough(benefit, plan, latency_ns, hinting))
        return benefit->plain_waits ? RESTRAINT_UNPROVEN : RESTRAINT_CACHED;
    if (cannot_lose(plan))
        return RESTRAINT_NONE;

    const uint64_t affordable =
        percent_of(benefit_plain_cost(benefit),
                   hinting || plan->measured ? SLIGHT_GAIN_PERCENT : CLEAR_GAIN_PERCENT);
    const uint64_t cost = likely_cost(benefit, plan, crowd, in_force);
    if (cost > affordable)
        return RESTRAINT_NO_GAIN;
    if (plan->frugal || scale(cost, crowd, 1) <= affordable || !mechanism_is_on(MECHANISM_CROWD))
        return RESTRAINT_NONE;
    /* The count of scans wavers, and each scan that joins in a dip makes the others wait longer. */
    benefit->crowded_out = true;
    rest(benefit, hinting);
    return RESTRAINT_CROWDED;
}

bool benefit_is_clear(const struct benefit *benefit)
{
    return cost_of(&benefit->hinted) <= percent_of(benefit_plain_cost(benefit), CLEAR_GAIN_PERCENT);
}

void benefit_review(struct benefit *benefit, const struct read_event *read, const struct plan *plan,
                    uint64_t latency_ns)
{
    /* What cannot lose beats any read that waits, though the first few may have been lucky. */
    const uint64_t waiting_cost =
        cannot_lose(plan) ? scale(latency_ns, MIB, most(read->length, PAGE_BYTES)) : 0;
    if (cost_of(&benefit->hinted) > most(cost_of(&benefit->plain), waiting_cost) &&
        mechanism_is_on(MECHANISM_GIVE_UP)) {
        benefit->crowded_out = false;
        rest(benefit, true);
        forget_plain(benefit);
    }
    halve(&benefit->hinted);
}
