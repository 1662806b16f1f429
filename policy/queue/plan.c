/*
 * Decides for a stream whether hints pay, and which of two tactics is cheaper.
 *
 * Take a device that can serve B bytes and R requests a second, and a stream that reads extents of
 * e bytes which lie g bytes apart. A byte that is read then costs the device
 *
 *     exact blocks:   1 / min(B, R e)          through the gaps:   (e + g) / (e B)
 *
 * A limit that has not been seen yet is hoped to be high, so each tactic is tried before it is
 * ruled out. Exact blocks come first, because they waste nothing.
 *
 * Hints can also lose. They defeat the kernel's readahead, cost processor time, lengthen the queue
 * for other streams, and do nothing where reads bypass the cache. One test covers all of that:
 *
 *     what a byte costs with hints  <=  7/8 of what it waits without
 *
 * The cost is the worse of a forecast and a record. The forecast is the tactic's cost, as if each
 * stream that waits for the device did the same. The record is the time that the reader has really
 * spent, in its reads and in giving hints. A stream that fails the test backs off: it goes without
 * hints for a while, and for twice as long each time in a row.
 */
#include "policy/queue/queue.h"
#include "policy/queue/tuning.h"

/* ---- The tactic ---- */

static uint64_t cost_of_plan(const struct plan *plan, uint64_t density)
{
    return scale(scale(MIB, plan->spread, density), SECOND, plan->bytes_per_second);
}

static struct plan exact_plan(const struct prediction *prediction,
                              const struct device_estimate *device, const struct limits *limits)
{
    const uint64_t bytes = device->per_second[LIMIT_BYTES];
    const uint64_t requests = device->per_second[LIMIT_REQUESTS];
    const bool large = prediction->extent_bytes >= USUAL_READAHEAD_BYTES;
    struct plan plan = {
        .tactic = TACTIC_EXACT,
        .bytes_per_second =
            least(bytes ? bytes : FASTEST_LINK_BYTES_PER_SECOND,
                  scale(requests ? requests : scale(limits->depth, SECOND, device->latency_ns),
                        prediction->extent_bytes, 1)),
        .spread = CERTAIN,
        .measured = large ? bytes : requests,
        .frugal = prediction->density >= percent_of(CERTAIN, FRUGAL_DENSITY_PERCENT) && !large,
    };
    plan.cost = cost_of_plan(&plan, prediction->density);
    return plan;
}

static struct plan through_plan(const struct prediction *prediction,
                                const struct device_estimate *device, const struct limits *limits,
                                uint64_t hoped_bytes_per_second)
{
    const uint64_t bytes = device->per_second[LIMIT_BYTES];
    const uint64_t requests = device->per_second[LIMIT_REQUESTS];
    const uint64_t extent_bytes = most(prediction->extent_bytes, 1);
    struct plan plan = {
        .tactic = TACTIC_THROUGH,
        .bytes_per_second = bytes ? bytes : hoped_bytes_per_second,
        .spread = scale(extent_bytes + prediction->gap_bytes, CERTAIN, extent_bytes),
        .measured = bytes,
    };
    /* A gap is worth reading while that takes less of the device's time than a request does. */
    const uint64_t break_even = requests ? plan.bytes_per_second / requests : 0;
    plan.widest_gap = least(most(break_even, percent_of(prediction->gap_bytes, GROWTH_PERCENT)),
                            scale(extent_bytes, limits->overread - 1, 1));
    plan.cost = cost_of_plan(&plan, prediction->density);
    if (!prediction->in_file_order || plan.spread > scale(prediction->density, limits->overread, 1))
        plan.tactic = TACTIC_NOTHING;
    return plan;
}

/* Whether the kernel reads through the gaps, and the stream is too young to risk another way. */
static bool kernel_leads(const struct backoff *backoff, uint64_t latency_ns)
{
    return backoff->readahead_bytes >= USUAL_READAHEAD_BYTES &&
           backoff->waited_ns / LONG_STREAM_LATENCIES <= latency_ns &&
           mechanism_is_on(MECHANISM_AWAIT_READAHEAD);
}

static struct plan cheaper_plan(const struct prediction *prediction,
                                const struct device_estimate *device, const struct limits *limits,
                                const struct backoff *backoff, enum tactic in_force)
{
    if (prediction->extent_bytes == 0)
        return through_plan(prediction, device, limits, FASTEST_LINK_BYTES_PER_SECOND);

    const struct plan exact = exact_plan(prediction, device, limits);
    if (!exact.measured && (!kernel_leads(backoff, device->latency_ns) || in_force == TACTIC_EXACT))
        return exact;

    const struct plan through =
        through_plan(prediction, device, limits,
                     clamp(scale(exact.bytes_per_second, LINK_OPTIMISM_TIMES, 1),
                           SLOWEST_LINK_BYTES_PER_SECOND, FASTEST_LINK_BYTES_PER_SECOND));
    /* Bytes that nobody wants also fill the page cache, so starting to fetch them must gain. */
    const uint64_t bar =
        in_force == TACTIC_THROUGH ? exact.cost : percent_of(exact.cost, SLIGHT_GAIN_PERCENT);
    const bool is_cheaper = through.cost < bar || !exact.measured;
    return through.tactic != TACTIC_NOTHING && is_cheaper ? through : exact;
}

struct plan plan_choose(const struct step *step, const struct prediction *prediction,
                        const struct device_estimate *device, const struct backoff *backoff,
                        enum tactic in_force)
{
    const struct read_event *read = step->read;
    struct plan plan = cheaper_plan(prediction, device, step->limits, backoff, in_force);
    plan.foretold = prediction->extent_bytes > 0 || read->host_hints;
    /* Two adjacent reads start the kernel's readahead, and dense reading keeps it going. */
    const bool adjacent = prediction->extent_bytes == 0 ||
                          prediction->extent_bytes > page_ceiling(read->length) ||
                          backoff->readahead_bytes > 0;
    plan.kernel_may_help = !read->said_random && prediction->ascending && adjacent &&
                           prediction->gap_bytes / DENSE_GAP_EXTENTS <= prediction->extent_bytes;
    return plan;
}

/* ---- The back-off ---- */

static uint64_t cost_of(const struct progress_record *record)
{
    return scale(record->ns, MIB, record->bytes);
}

static void halve(struct progress_record *record)
{
    *record = (struct progress_record){record->ns / 2, record->bytes / 2};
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

/* Returns the time that it counted. That has a ceiling, so that one stall cannot decide. */
static uint64_t add_read(struct progress_record *record, const struct read_event *read,
                         uint64_t latency_ns)
{
    const uint64_t ns = least(read->duration_ns, lone_ns(read, STALL_LATENCIES * latency_ns));
    record->ns += ns;
    record->bytes += bytes_of(read);
    return ns;
}

static void forget_plain(struct backoff *backoff)
{
    backoff->plain = (struct progress_record){0};
    backoff->plain_wait_ns = 0;
}

/* While the kernel's readahead is still growing, the waits so far say nothing of those to come. */
static void note_readahead(struct backoff *backoff, const struct read_event *read)
{
    backoff->waited_ns += read->waited ? read->duration_ns : 0;
    if (read->host_hints || !clearly_exceeds(read->fetched_bytes, backoff->readahead_bytes) ||
        read->fetched_bytes <= 2 * (page_ceiling(read->length) + PAGE_BYTES))
        return;
    backoff->readahead_bytes = read->fetched_bytes;
    if (mechanism_is_on(MECHANISM_AWAIT_READAHEAD))
        forget_plain(backoff);
}

static void add_plain_read(struct backoff *backoff, const struct read_event *read,
                           uint64_t latency_ns)
{
    const uint64_t ns = add_read(&backoff->plain, read, latency_ns);
    if (read->waited) {
        /*
         * If reads wait for more than a latency each, the cause is somebody else's hints or a
         * passing readahead. That excess must not become our reason to hint.
         */
        const uint64_t most_ns =
            scale(backoff->plain.bytes, lone_ns(read, latency_ns), bytes_of(read));
        backoff->plain_wait_ns = least(backoff->plain_wait_ns + ns, most_ns);
        backoff->plain_waits++;
        backoff->waits_to_rest -= backoff->waits_to_rest > 0;
    }
    note_readahead(backoff, read);
    if (backoff->plain.bytes > RECORD_BYTES + REST_WAITS * read->length ||
        backoff->plain_wait_ns > REST_WAITS * most(latency_ns, WATCH_NS)) {
        halve(&backoff->plain);
        backoff->plain_wait_ns /= 2;
    }
}

/* A hint for just what will be read only does early what the read would have done. */
static bool cannot_lose(const struct plan *plan)
{
    return plan->frugal && !plan->kernel_may_help;
}

static void add_hinted_read(struct backoff *backoff, const struct step *step,
                            const struct plan *plan, uint64_t latency_ns)
{
    const struct read_event *read = step->read;
    const bool bypassed = step->lookup.bypassed;
    const uint64_t ns = add_read(&backoff->hinted, read, latency_ns);
    /* Without the hint, a small read would have waited for its whole page. */
    backoff->hinted.bytes += bypassed ? 0 : excess(step->lookup.used_bytes, bytes_of(read));
    /* If the read bypassed the cache, the device has done the work twice. */
    backoff->hinted.ns += bypassed ? ns : 0;
    /* Giving hints holds up every thread that queues for the processor. */
    backoff->hinted.ns += cannot_lose(plan) ? 0 : read->hint_ns * read->threads_per_processor;
    backoff->waited_ns += read->waited ? read->duration_ns : 0;
    const bool is_doubtful = read->unaccounted && read->length < USUAL_READAHEAD_BYTES;
    backoff->doubtful_reads = is_doubtful ? backoff->doubtful_reads + 1 : 0;
    /* A read that is plainly bad brings the verdict sooner. */
    backoff->hinted_steps +=
        bypassed || read->hint_ns > latency_ns ? 3 : read->waited || read->hint_ns > 0;
}

void backoff_add_read(struct backoff *backoff, const struct step *step, const struct plan *plan,
                      uint64_t latency_ns)
{
    if (step->lookup.was_behind)
        return;
    if (plan)
        add_hinted_read(backoff, step, plan, latency_ns);
    else
        add_plain_read(backoff, step->read, latency_ns);
}

uint64_t backoff_plain_cost(const struct backoff *backoff)
{
    return scale(backoff->plain_wait_ns, MIB, backoff->plain.bytes);
}

/*
 * Whether the stream has been watched without hints for long enough to compare. A plan that could
 * lose needs a longer look. If the plan of a hinted stream turns into such a one, its hints stop.
 */
static bool has_seen_enough(const struct backoff *backoff, const struct plan *plan,
                            uint64_t latency_ns, bool hinting)
{
    const bool safe = plan->tactic == TACTIC_EXACT && !plan->kernel_may_help;
    const uint64_t waits = safe || plan->foretold ? WAITS_TO_JUDGE : 2 * WAITS_TO_JUDGE;
    const bool may_be_a_stumble = backoff->readahead_bytes && latency_ns < SCHEDULER_NOISE_NS;
    return (hinting || backoff->plain_waits >= waits) &&
           (safe || backoff->plain_wait_ns >= (may_be_a_stumble ? WATCH_READAHEAD_NS : WATCH_NS));
}

/*
 * The first few reads may have been lucky, so a plan that cannot lose is held against a latency.
 * After a check, the stream's own record is the better one.
 */
static uint64_t cost_without_hints(const struct backoff *backoff, const struct read_event *read,
                                   const struct plan *plan, uint64_t latency_ns)
{
    const bool goes_by_latency = cannot_lose(plan) && backoff->checks == 0;
    return most(backoff_plain_cost(backoff),
                goes_by_latency ? scale(latency_ns, MIB, most(read->length, PAGE_BYTES)) : 0);
}

/* Returns 0 until the record is long enough. Copying is left out, since hints do not change it. */
static uint64_t take_recorded_cost(struct backoff *backoff)
{
    if (backoff->hinted_steps < STEPS_TO_JUDGE)
        return 0;
    backoff->hinted_steps = 0;
    const uint64_t copying = excess(cost_of(&backoff->plain), backoff_plain_cost(backoff));
    const uint64_t cost = excess(cost_of(&backoff->hinted), copying);
    halve(&backoff->hinted);
    return cost;
}

static enum reason rest(struct backoff *backoff, enum reason reason, uint64_t doublings)
{
    backoff->waits_to_rest = (uint32_t)REST_WAITS << least(doublings, MOST_REST_DOUBLINGS);
    backoff->rest_reason = (uint8_t)reason;
    backoff->doubtful_reads = 0;
    return reason;
}

/*
 * Where the kernel counts no input, a read that bypasses the cache looks like one whose page is on
 * its way, except that it takes a whole latency. If the stream's first reads fell into a stall, we
 * believe in too long a latency, and useless hints seem to gain. So a stream whose hinted reads all
 * wait goes without hints for a moment, which measures the latency anew. That is ever less often.
 */
static bool needs_a_check(const struct backoff *backoff)
{
    const uint64_t doublings = least(CHECK_DOUBLINGS * (uint64_t)backoff->checks, 16);
    return backoff->doubtful_reads >= (uint64_t)DOUBTFUL_READS_TO_CHECK << doublings;
}

enum reason backoff_rule(struct backoff *backoff, const struct read_event *read,
                         const struct plan *plan, uint64_t crowd, uint64_t latency_ns,
                         enum tactic in_force)
{
    const bool hinting = in_force != TACTIC_NOTHING;
    if (backoff->waits_to_rest > 0)
        return (enum reason)clamp(backoff->rest_reason, REASON_NONE + 1, REASON_KINDS - 1);
    if (needs_a_check(backoff)) {
        backoff->checks = (uint8_t)least(backoff->checks + 1U, UINT8_MAX);
        forget_plain(backoff);
        return rest(backoff, REASON_UNPROVEN, 0);
    }
    if (!has_seen_enough(backoff, plan, latency_ns, hinting))
        return backoff->plain_waits ? REASON_UNPROVEN : REASON_CACHED;

    /* A limit may have been learnt in a passing stall, and only more hints would correct it. */
    const bool goes_by_record =
        crowd == 1 && (cannot_lose(plan) || (in_force == plan->tactic && !plan->kernel_may_help));
    const uint64_t forecast = goes_by_record ? 0 : plan->cost;
    const uint64_t record =
        hinting ? percent_of(take_recorded_cost(backoff), SLIGHT_GAIN_PERCENT) : 0;
    const uint64_t affordable =
        percent_of(cost_without_hints(backoff, read, plan, latency_ns),
                   hinting || plan->measured ? SLIGHT_GAIN_PERCENT : CLEAR_GAIN_PERCENT);
    if (most(scale(forecast, crowd, 1), record) <= affordable ||
        !mechanism_is_on(MECHANISM_BACKOFF)) {
        /* A backend repeats a scan for days, so each pass forgives one of its rare failures. */
        backoff->rests = (uint16_t)excess(backoff->rests, record > 0);
        return REASON_NONE;
    }

    /*
     * The crowd wavers. A stream that is crowded out rests, or it would join again in each dip and
     * make the others wait longer.
     */
    const bool is_crowded_out = crowd > 1 && forecast <= affordable;
    if (!is_crowded_out && record <= affordable)
        return REASON_NO_GAIN;
    if (record > affordable)
        forget_plain(backoff);
    backoff->rests = (uint16_t)(backoff->rests + hinting);
    return rest(backoff, is_crowded_out ? REASON_CROWDED : REASON_NO_GAIN,
                hinting ? backoff->rests : 0);
}
