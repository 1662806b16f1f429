#include "policy/govern/governor.h"

#include "include/check.h"
#include "policy/govern/crowd.h"
#include "policy/govern/futility.h"
#include "policy/govern/mechanism.h"
#include "policy/govern/reason.h"
#include "policy/govern/requests.h"
#include "policy/govern/saving.h"
#include "policy/govern/tuning.h"

static bool is_only_fetcher(const struct step *step)
{
    return !step->governor->read->host_hints && !step->scan->benefit.readahead_bytes;
}

static struct view view_of(const struct step *step)
{
    return (struct view){step->device,
                         step->estimate.latency_ns,
                         step->scan->held.ns,
                         step->governor->read->waited,
                         step->plan.tactic == TACTIC_THROUGH,
                         is_only_fetcher(step),
                         step->governor->read->now_ns};
}

static void replan(struct scan_state *scan)
{
    scan->cursor = scan->closed_parts = scan->misses = 0;
    ledger_clear(&scan->ledger);
}

/* Requests that were only imagined must not pass for made, nor the other way round. */
static void follow_mode(struct scan_state *scan, bool observing)
{
    if (scan->imagined == observing)
        return;
    scan->imagined = observing;
    scan->tactic = TACTIC_NOTHING;
    replan(scan);
}

static struct step begin_step(const struct governor *governor, struct scan_state *scan,
                              const struct prediction *prediction)
{
    const struct read_event *read = governor->read;
    struct step step = {.governor = governor, .prediction = prediction, .scan = scan};
    follow_mode(scan, governor->observing);
    step.device = device_find(governor->devices,
                              prediction ? prediction->device : read->file.device, read->now_ns);
    step.estimate = device_estimate(step.device, read->now_ns);
    if (prediction) {
        INVARIANT(prediction->next && prediction->locate && prediction->density <= CERTAIN);
        INVARIANT(prediction->evidence.basis < BASIS_KINDS);
        const struct scan_history history = {(enum tactic)scan->tactic, scan->waited_ns,
                                             scan->benefit.readahead_bytes};
        step.plan = tactic_plan(prediction, read, &step.estimate, governor->limits, &history);
    }
    step.crowd = crowd_size(step.device, step.estimate.latency_ns, read->now_ns);
    return step;
}

/* What a wait for a hinted page says about the device and about memory. */
static void learn_from_wait(const struct step *step, const struct arrival *arrival)
{
    const struct read_event *read = step->governor->read;
    struct scan_state *scan = step->scan;
    const uint64_t age_ns = excess(read->now_ns, scan->ledger.reached.issued_ns);
    const uint64_t latency_ns = step->estimate.latency_ns;
    if (read->fetched_bytes > 0 && !read->unaccounted && read->duration_ns > latency_ns / 2 &&
        excess(age_ns, read->duration_ns) >
            ROUND_TRIP_LATENCIES * window_target_ns(&scan->window, latency_ns)) {
        scan->window.round.evictions++;
        step->governor->outcome->tally.counts[COUNT_EVICTED_BYTES] += arrival->used_bytes;
    } else if (arrival->sum.requests == 1 && read->duration_ns > age_ns / STALL_LATENCIES &&
               is_only_fetcher(step) && step->crowd == 1 &&
               !futility_doubts(&step->governor->reader->futility, step->prediction->device) &&
               scan->ledger.reached.queue_bytes <= LONE_REQUEST_BYTES) {
        device_learn_from_lone_hint(step->device, age_ns);
    }
}

/* Where input is counted, a hinted read that asks the device itself shows an eviction instead. */
static enum hint_fate fate_of_hint(const struct step *step)
{
    const struct read_event *read = step->governor->read;
    const uint64_t latency_ns = step->estimate.latency_ns;
    if (!read->unaccounted || read->duration_ns < percent_of(latency_ns, CLEAR_GAIN_PERCENT))
        return HINT_HELPED;
    const bool too_late = excess(read->now_ns, step->scan->ledger.reached.issued_ns) <
                          read->duration_ns + latency_ns / 2;
    /* The transfer of a large read takes that long with or without a hint. */
    return too_late || read->length >= USUAL_READAHEAD_BYTES ? HINT_UNTOLD : HINT_IN_VAIN;
}

/* A device that serves one request at a time looks the same, until gaps have been tried. */
static bool is_last_resort(const struct step *step)
{
    return step->plan.tactic == TACTIC_THROUGH || step->plan.measured ||
           !step->prediction->in_file_order;
}

/* Returns whether the read may be credited to its hint. */
static bool judge_hint(const struct step *step)
{
    struct futility *futility = &step->governor->reader->futility;
    futility_note(futility, step->prediction->device, fate_of_hint(step), is_last_resort(step));
    return !futility_doubts(futility, step->prediction->device);
}

/* When the reader keeps waiting behind the cursor, the predictor may know better by now. */
static void count_miss(struct scan_state *scan, bool foreseen, bool waited)
{
    scan->misses = foreseen ? 0 : scan->misses + waited;
    if (scan->misses >= (scan->ledger.count > 0 ? MISSES_TO_REPLAN : 1) &&
        mechanism_is_on(MECHANISM_REPLAN))
        replan(scan);
}

static bool has_opened_a_part(const struct step *step)
{
    const struct platform *platform = step->governor->platform;
    const struct read_event *read = step->governor->read;
    struct open_file file;
    return (step->scan->closed_parts >> read->file.part % 64 & 1) &&
           platform->find_part(platform, read->file.fd, read->file.part, read->now_ns, &file);
}

static void review(const struct step *step)
{
    struct scan_state *scan = step->scan;
    if (step->crowd > 1 && step->plan.frugal && window_is_least(&scan->window) &&
        !benefit_is_clear(&scan->benefit) && mechanism_is_on(MECHANISM_SATURATION))
        crowd_note_saturation(step->device, step->crowd, step->governor->read->now_ns);
    benefit_review(&scan->benefit, step->governor->read, &step->plan, step->estimate.latency_ns);
}

/* A wait for one of a thread's scans holds all of them back. A pool hands a scan from one to
 * another. */
static void count_waiting(const struct step *step, uint64_t waited_ns)
{
    struct reader *reader = step->governor->reader;
    struct holdup *held = &step->scan->held;
    reader->waited_ns += waited_ns;
    held->ns += held->reader == reader->id ? reader->waited_ns - held->reader_ns : waited_ns;
    held->reader = reader->id;
    held->reader_ns = reader->waited_ns;
}

static struct arrival move_along_route(const struct step *step)
{
    struct scan_state *scan = step->scan;
    const struct arrival arrival =
        ledger_advance(&scan->ledger, step->prediction->reader, step->governor->read->now_ns);
    scan->reached_bytes += arrival.foreseen ? arrival.sum.bytes : 0;
    return arrival;
}

/* Moves the reader along the route, and learns from what it came to. */
static void settle(const struct step *step)
{
    const struct read_event *read = step->governor->read;
    struct outcome *outcome = step->governor->outcome;
    struct scan_state *scan = step->scan;
    const struct arrival arrival = move_along_route(step);
    outcome->foreseen = arrival.foreseen;
    if (arrival.foreseen && judge_hint(step)) {
        outcome->tally.counts[COUNT_USED_BYTES] += arrival.used_bytes;
        saving_note_hinted(step);
    }
    if (scan->tactic == TACTIC_NOTHING)
        return;
    count_waiting(step, arrival.foreseen && read->waited ? read->duration_ns : 0);
    if (arrival.foreseen && read->waited)
        learn_from_wait(step, &arrival);
    const struct view view = view_of(step);
    if (window_advance(&scan->window, &view, &arrival.sum, scan->ledger.reached.issued_ns) &&
        scan->window.rounds % ROUNDS_TO_JUDGE == 0)
        review(step);
    count_miss(scan, arrival.foreseen, read->waited);
    if (has_opened_a_part(step))
        replan(scan);
}

/* A wait for a guide holds the reader back as one on the route does. */
static void settle_guide(const struct step *step)
{
    const struct read_event *read = step->governor->read;
    if (step->prediction->role != READ_OF_HINTED_GUIDE)
        return;
    step->governor->outcome->foreseen = true;
    step->governor->outcome->tally.counts[COUNT_USED_BYTES] += page_ceiling(read->length);
    saving_note_lone_page(step);
    count_waiting(step, read->waited ? read->duration_ns : 0);
}

static uint64_t trusted_bytes_of(const struct step *step, const struct caution *caution)
{
    return scale(trust_distance(step->prediction, caution), step->plan.spread, CERTAIN);
}

/* In observe mode no guide is fetched, so a route that needs them is known only as it is read. */
static void settle_imagined(const struct step *step, const struct caution *caution)
{
    const struct prediction *prediction = step->prediction;
    bool foreseen = prediction->guide && step->scan->tactic != TACTIC_NOTHING &&
                    trust_is_beyond_chance(prediction);
    if (prediction->role == READ_ON_ROUTE) {
        const struct arrival arrival = move_along_route(step);
        step->governor->outcome->tally.counts[COUNT_EXTRA_BYTES] -= arrival.used_bytes;
        foreseen |= arrival.foreseen;
    }
    step->governor->outcome->explained |= foreseen;
    if (foreseen)
        saving_note_imagined(step, trusted_bytes_of(step, caution));
}

static void record_progress(const struct step *step)
{
    const struct governor *governor = step->governor;
    struct scan_state *scan = step->scan;
    const bool hinting = step->prediction && scan->tactic != TACTIC_NOTHING && !governor->observing;
    if (hinting || governor->outcome->foreseen)
        benefit_add_hinted_read(&scan->benefit, governor->read, &step->plan,
                                step->estimate.latency_ns);
    else
        benefit_add_plain_read(&scan->benefit, governor->read, step->estimate.latency_ns);
}

static void start_tactic(const struct step *step)
{
    struct scan_state *scan = step->scan;
    const struct plan *plan = &step->plan;
    /* An unknown limit is approached from what the device is known to deliver. */
    uint64_t bytes_per_second = 0;
    if (plan->measured)
        bytes_per_second = plan->bytes_per_second / step->crowd;
    else if (plan->tactic == TACTIC_THROUGH && scan->tactic == TACTIC_EXACT)
        bytes_per_second = scan->window.bytes_per_second;
    else if (plan->tactic == TACTIC_THROUGH)
        bytes_per_second =
            least(scale(scan->benefit.readahead_bytes, SECOND, step->estimate.latency_ns),
                  FASTEST_LINK_BYTES_PER_SECOND);
    if (!plan->measured && plan->tactic == TACTIC_THROUGH)
        bytes_per_second =
            most(bytes_per_second, SLOWEST_LINK_BYTES_PER_SECOND / WINDOW_GAIN_TIMES / step->crowd);
    const struct view view = view_of(step);
    window_open(&scan->window, &view, bytes_per_second, plan->measured);
    scan->benefit.hinted = (struct record_of_progress){0};
    scan->tactic = plan->tactic;
}

static enum restraint rule(const struct step *step, uint64_t trusted_bytes)
{
    struct scan_state *scan = step->scan;
    if (step->plan.tactic == TACTIC_NOTHING)
        return RESTRAINT_TOO_THIN;
    if (step->plan.frugal && crowd_saturates(step->device, step->crowd, step->estimate.latency_ns,
                                             step->governor->read->now_ns))
        return RESTRAINT_CROWDED;
    if (futility_forbids(&step->governor->reader->futility, step->prediction->device))
        return step->crowd > 1 ? RESTRAINT_CROWDED : RESTRAINT_NO_GAIN;
    const enum restraint restraint =
        benefit_rule(&scan->benefit, &step->plan, step->crowd, step->estimate.latency_ns,
                     (enum tactic)scan->tactic);
    if (restraint != RESTRAINT_NONE)
        return restraint;
    scan->held_by_caution |= trusted_bytes == 0;
    return trusted_bytes == 0 ? RESTRAINT_UNPROVEN : RESTRAINT_NONE;
}

static enum restraint act(const struct step *step, const struct caution *caution)
{
    struct scan_state *scan = step->scan;
    const uint64_t trusted_bytes = trusted_bytes_of(step, caution);
    const enum restraint restraint = rule(step, trusted_bytes);
    if (restraint != RESTRAINT_NONE) {
        scan->tactic = TACTIC_NOTHING;
        return restraint;
    }
    if (scan->tactic != step->plan.tactic)
        start_tactic(step);
    if (!requests_fill(step, trusted_bytes))
        return RESTRAINT_RATE;
    if (step->governor->observing)
        return RESTRAINT_MODE;
    return scan->window.ceiling_bytes ? RESTRAINT_MEMORY : RESTRAINT_NONE;
}

static void leave_route(struct scan_state *scan, struct caution *caution)
{
    trust_learn(caution, scan->reached_bytes, ledger_ahead(&scan->ledger), scan->held_by_caution);
    scan->route = scan->reached_bytes = scan->sequel_end = scan->held_by_caution = 0;
    scan->tactic = TACTIC_NOTHING;
    replan(scan);
}

void governor_end_scan(struct scan_state *scan, struct caution *caution)
{
    leave_route(scan, caution);
    scan->benefit = (struct benefit){0};
    scan->plain = (struct counterfactual){0};
    scan->waited_ns = scan->window.ceiling_bytes = 0;
}

void governor_step(const struct governor *governor, struct scan_state *scan,
                   struct caution *caution, const struct prediction *prediction)
{
    if (prediction && scan->route != prediction->route) {
        leave_route(scan, caution);
        scan->route = prediction->route;
    }
    const struct step step = begin_step(governor, scan, prediction);
    scan->waited_ns += governor->read->waited ? governor->read->duration_ns : 0;
    governor->outcome->in_a_scan |= step.plan.tactic != TACTIC_NOTHING;
    governor->outcome->explained |=
        prediction && step.plan.tactic != TACTIC_NOTHING && trust_is_beyond_chance(prediction);
    if (prediction && governor->observing)
        settle_imagined(&step, caution);
    else if (prediction)
        (prediction->role == READ_ON_ROUTE ? settle : settle_guide)(&step);
    record_progress(&step);
    if (prediction)
        reason_note(&step, act(&step, caution));
}

void governor_extend(const struct governor *governor, struct scan_state *scan,
                     const struct caution *caution, const struct prediction *prediction)
{
    const struct read_event *read = governor->read;
    const bool is_sequel = scan->sequel_end == read->offset + read->length;
    if (is_sequel) {
        governor->outcome->foreseen = true;
        governor->outcome->tally.counts[COUNT_USED_BYTES] += read->length;
    }
    scan->sequel_end = 0;
    if (prediction && scan->route == prediction->route) {
        const struct step step = begin_step(governor, scan, prediction);
        if (is_sequel)
            saving_note_lone_page(&step);
        reason_note(&step, act(&step, caution));
    }
}

void governor_measure(const struct governor *governor)
{
    const struct read_event *read = governor->read;
    if (!read->waited)
        return;
    futility_pass_wait(&governor->reader->futility, read->file.device);
    if (read->fetched_bytes > 0)
        device_learn_from_read(device_find(governor->devices, read->file.device, read->now_ns),
                               read);
}

void governor_account(const struct governor *governor)
{
    const struct read_event *read = governor->read;
    if (!read->waited)
        return;
    struct device *device = device_find(governor->devices, read->file.device, read->now_ns);
    if (governor->outcome->in_a_scan)
        crowd_add_wait(device, read, device_estimate(device, read->now_ns).latency_ns);
    saving_learn_overlap(governor, device);
}
