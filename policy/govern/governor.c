/*
 * For each read of a scan the governor settles its account (ledger.c), prices exact fetching
 * against reading through the gaps (tactic.c), asks whether either beats doing nothing
 * (referee.c), and then fills the room ahead of the reader. That room is the least of:
 *
 *   - what keeps the device busy without a queue (pace.c);
 *   - as much as the pattern has been right about, so that waste never far exceeds use;
 *   - FOREREAD_WINDOW, FOREREAD_DEPTH and FOREREAD_RATE.
 */
#include "policy/govern/governor.h"

#include <stdatomic.h>

#include "include/arithmetic.h"

/* Requests are large, for devices that serve few at once, yet several fit in the window. */
#define SMALLEST_CHUNK (128 * KIB)
#define LARGEST_CHUNK MIB
#define SLOW_LINK_BYTES_PER_SECOND (100 * MIB)
#define RATE_BURST_NS (20 * MILLISECOND)

enum {
    CHUNKS_IN_WINDOW = 6,
    MOST_EXTENTS_PER_READ = 512,
    EMPTY_EXTENT_WEIGHT = 32, /* it stands for a search that found nothing */
    MISSES_TO_RECONSIDER = 6,
    MOST_CAUTION = 32,
    /* A request this many times older than it should get has long since arrived. */
    STALE_AFTER_TARGETS = 3,
};

/* One read's business. */
struct step {
    const struct governor *governor;
    const struct prediction *prediction;
    struct course *course;
    struct outcome *outcome;
    struct device_estimate estimate;
    struct plan plan;
    uint64_t now_ns;
    uint64_t scans; /* that share the device, this one included */
    uint64_t extents_seen;
};

static struct pace_view view_of(const struct step *step)
{
    return (struct pace_view){step->governor->device,
                              &step->estimate,
                              step->governor->reader->waited_ns,
                              step->scans,
                              step->plan.tactic == TACTIC_THROUGH,
                              step->now_ns};
}

/* One word says until when the budget is spent, so no process can die holding a part of it. */
static bool spend_rate(const struct governor *governor, uint64_t bytes, uint64_t now_ns)
{
    const uint64_t rate = governor->limits->rate;
    if (rate == 0 || governor->observing)
        return true;
    uint64_t spent_until = atomic_load(governor->rate_clock);
    const uint64_t possible = now_ns + SECOND + scale(LARGEST_CHUNK, SECOND, rate);
    const uint64_t from = spent_until > possible ? now_ns : most(spent_until, now_ns);
    return from <= now_ns + RATE_BURST_NS &&
           atomic_compare_exchange_strong(governor->rate_clock, &spent_until,
                                          from + scale(bytes, SECOND, rate));
}

static bool emit(const struct governor *governor, struct hint hint, uint64_t now_ns,
                 struct outcome *outcome)
{
    if (outcome->hint_count == MAX_HINTS_PER_READ)
        return false;
    if (!spend_rate(governor, hint.length, now_ns)) {
        outcome->tally.restraint = RESTRAINT_RATE;
        return false;
    }
    if (!governor->observing) {
        outcome->hints[outcome->hint_count++] = hint;
        device_note_hint(governor->device, now_ns);
    }
    return true;
}

static bool next_extent(struct step *step, uint64_t rank, struct extent *extent)
{
    return step->extents_seen++ < MOST_EXTENTS_PER_READ &&
           step->prediction->next(step->prediction, rank, extent);
}

/* The next request: an extent, with as many of its neighbours as fit. */
static bool next_request(struct step *step, uint64_t most_bytes, struct extent *request)
{
    uint64_t *cursor = &step->course->cursor;
    struct extent extent;
    do {
        if (!next_extent(step, *cursor, &extent))
            return false;
        *cursor = most(*cursor, extent.from);
        step->extents_seen += extent.to == extent.from ? EMPTY_EXTENT_WEIGHT : 0;
    } while (extent.to <= *cursor);

    const uint64_t limit = *cursor + most_bytes;
    *request = (struct extent){*cursor, least(extent.to, limit)};
    while (step->prediction->in_file_order && request->to < limit &&
           next_extent(step, request->to, &extent) && extent.to > extent.from &&
           extent.from < limit && excess(extent.from, request->to) <= step->plan.widest_gap)
        request->to = least(extent.to, limit);
    return request->to > request->from;
}

static uint64_t trusted_bytes(const struct step *step, const struct caution *caution)
{
    const struct prediction *prediction = step->prediction;
    const uint64_t proofs =
        excess(prediction->proofs, least(caution->sixteenths / 16, MOST_CAUTION));
    return scale(scale(prediction->proven_bytes, proofs, prediction->proofs), step->plan.spread,
                 CERTAIN);
}

/* A device may serve one request at a time, so none should be smaller than it has to be. */
static uint64_t chunk_bytes(const struct step *step)
{
    const uint64_t worth_a_seek =
        scale(SLOW_LINK_BYTES_PER_SECOND, step->estimate.latency_ns, SECOND);
    const uint64_t bytes = most(most(step->course->pace.window / CHUNKS_IN_WINDOW, worth_a_seek),
                                page_ceiling(step->prediction->event->length));
    return clamp(bytes, SMALLEST_CHUNK, LARGEST_CHUNK);
}

static void fill(struct step *step, uint64_t trusted)
{
    const struct prediction *prediction = step->prediction;
    const struct limits *limits = step->governor->limits;
    struct course *course = step->course;
    struct ledger *ledger = &course->ledger;
    const bool through = step->plan.tactic == TACTIC_THROUGH;

    /* Hints among the host's own would be cut into pieces by the pages that it has asked for. */
    const uint64_t host_lead =
        prediction->in_file_order && prediction->ascending ? prediction->event->host_lead : 0;
    course->cursor = most(course->cursor, page_ceiling(prediction->reader.to + host_lead));

    const uint64_t usual = most(prediction->extent_bytes, PAGE_BYTES);
    const uint64_t ceiling = course->pace.ceiling
                                 ? most(course->pace.ceiling, 4 * least(usual, SMALLEST_CHUNK))
                                 : UINT64_MAX;
    const uint64_t most_ahead = least(page_ceiling(least(trusted, ceiling)), limits->window);
    const uint64_t chunk =
        page_floor(least(chunk_bytes(step), clamp(most_ahead / 2, 2 * usual, most_ahead)));
    const uint64_t window = course->pace.window + (through ? host_lead : 0);

    const uint64_t depth = least(limits->depth, LEDGER_CAPACITY);
    const uint64_t full = through ? window : least(window, depth * usual);
    if (ledger->bytes + least(course->pace.batch, full / 4) > full)
        return;

    while (ledger->count < depth) {
        /* Wait for room for a whole request, or the route would be fetched in crumbs. */
        const uint64_t wanted = through ? chunk : least(usual, chunk);
        if (ledger_ahead(ledger) + wanted > most_ahead ||
            (ledger->count > 0 && ledger->bytes + wanted > window))
            return;
        struct extent request;
        if (!next_request(step, least(chunk, page_floor(most_ahead - ledger_ahead(ledger))),
                          &request))
            return;
        const struct hint hint = prediction->locate(prediction, request);
        if (hint.length == 0 || !emit(step->governor, hint, step->now_ns, step->outcome))
            return;
        course->cursor = request.to = request.from + hint.length;
        ledger_add(ledger, request, step->now_ns);
    }
}

static void start_tactic(struct step *step)
{
    struct course *course = step->course;
    const struct pace_view view = view_of(step);
    const uint64_t request_bytes =
        step->plan.tactic == TACTIC_THROUGH ? SMALLEST_CHUNK : step->prediction->extent_bytes;
    pace_start(&course->pace, &view, quotient(step->plan.bytes_per_second, step->scans),
               least(request_bytes, LARGEST_CHUNK));
    if (course->tactic == TACTIC_NOTHING)
        referee_hinting_began(&course->referee, step->estimate.latency_ns, step->now_ns);
    course->tactic = step->plan.tactic;
}

static enum restraint rule(struct step *step, uint64_t trusted)
{
    struct course *course = step->course;
    if (step->plan.tactic == TACTIC_NOTHING)
        return RESTRAINT_TOO_THIN;

    const enum restraint restraint =
        referee_rule(&course->referee, &step->plan, step->scans, course->tactic != TACTIC_NOTHING);
    if (restraint != RESTRAINT_NONE)
        return restraint;
    if (trusted == 0) {
        course->held_by_caution = true;
        return RESTRAINT_UNPROVEN;
    }
    if (course->tactic != step->plan.tactic)
        start_tactic(step);
    return RESTRAINT_NONE;
}

static void act(struct step *step, const struct caution *caution)
{
    const uint64_t trusted = trusted_bytes(step, caution);
    struct tally *tally = &step->outcome->tally;
    tally->pattern = step->prediction->pattern;
    tally->restraint = rule(step, trusted);
    if (tally->restraint != RESTRAINT_NONE) {
        step->course->tactic = TACTIC_NOTHING;
        return;
    }
    if (step->governor->observing)
        tally->restraint = RESTRAINT_MODE;
    else if (step->course->pace.ceiling)
        tally->restraint = RESTRAINT_MEMORY;
    fill(step, trusted);
}

/* What a read that had been hinted says about the device and about memory. */
static void learn_from_wait(struct step *step, const struct read_event *event,
                            const struct arrival *arrival)
{
    const struct request *request = &step->course->ledger.reached;
    const uint64_t age_ns = excess(step->now_ns, request->issued_ns);
    const uint64_t latency_ns = step->estimate.latency_ns;
    const bool had_no_queue = step->scans == 1 && request->queue_bytes <= 4 * PAGE_BYTES;
    step->governor->reader->waited_ns += event->duration_ns;
    if (excess(age_ns, event->duration_ns) >
            STALE_AFTER_TARGETS * pace_target_ns(&step->estimate) &&
        event->fetched && event->duration_ns > latency_ns / 2) {
        step->course->pace.evictions++;
        step->outcome->tally.counts[COUNT_EVICTED_BYTES] += arrival->used_bytes;
    } else if (arrival->requests == 1 && (age_ns < latency_ns * 7 / 8 || had_no_queue) &&
               !event->host_hints && event->duration_ns > latency_ns / 8) {
        device_learn_latency(step->governor->device, age_ns);
    } else if (step->scans == 1 && request->queue_bytes / 3 < request->bytes) {
        device_learn_from_long_wait(step->governor->device, event->duration_ns);
    }
}

/* When the reader keeps waiting behind the cursor, the predictor may know better by now. */
static void reconsider(struct course *course, const struct read_event *event,
                       const struct arrival *arrival)
{
    course->misses = arrival->foreseen ? 0 : course->misses + event->waited;
    if (course->misses >= (course->ledger.count > 0 ? MISSES_TO_RECONSIDER : 1)) {
        course->cursor = course->misses = 0;
        ledger_clear(&course->ledger);
    }
}

static void settle(struct step *step, const struct read_event *event)
{
    struct course *course = step->course;
    uint64_t *counts = step->outcome->tally.counts;
    const struct arrival arrival =
        ledger_advance(&course->ledger, step->prediction->reader, step->now_ns);
    course->reached_bytes += arrival.foreseen ? arrival.bytes : 0;
    if (step->governor->observing) {
        if (arrival.foreseen && event->waited)
            counts[COUNT_SAVABLE_NS] +=
                excess(event->duration_ns, scale(event->duration_ns, step->plan.cost,
                                                 referee_waiting(&course->referee)));
        return;
    }
    step->outcome->foreseen = arrival.foreseen;
    counts[COUNT_USED_BYTES] += arrival.used_bytes;
    if (course->tactic == TACTIC_NOTHING)
        return;
    if (arrival.foreseen && event->waited)
        learn_from_wait(step, event, &arrival);
    const struct pace_view view = view_of(step);
    if (pace_advance(&course->pace, &view, &arrival, course->ledger.reached.issued_ns))
        referee_round_ended(&course->referee, &step->plan, step->now_ns);
    reconsider(course, event, &arrival);
}

static void learn_caution(const struct course *course, struct caution *caution)
{
    const uint64_t unread = ledger_ahead(&course->ledger);
    const uint64_t sixteenths = least(caution->sixteenths, 16 * (uint64_t)MOST_CAUTION);
    if (unread * 4 > course->reached_bytes * 3)
        caution->sixteenths = sixteenths + sixteenths / 4 + 16;
    else if (course->reached_bytes > 2 * unread)
        caution->sixteenths = sixteenths / 2;
    else if (course->held_by_caution)
        caution->sixteenths = excess(sixteenths, 1 + sixteenths / 64);
}

static void leave_route(struct course *course, struct caution *caution)
{
    learn_caution(course, caution);
    course->route = course->cursor = course->reached_bytes = 0;
    course->misses = 0;
    course->tactic = TACTIC_NOTHING;
    course->held_by_caution = false;
    ledger_clear(&course->ledger);
}

void governor_abandon(struct course *course, struct caution *caution)
{
    leave_route(course, caution);
    course->referee = (struct referee){0};
    course->pace.ceiling = 0;
}

static struct step begin_step(const struct governor *governor, struct course *course,
                              const struct prediction *prediction, uint64_t now_ns,
                              struct outcome *outcome)
{
    struct step step = {
        .governor = governor,
        .prediction = prediction,
        .course = course,
        .outcome = outcome,
        .estimate = device_estimate(governor->device, now_ns),
        .now_ns = now_ns,
    };
    if (prediction)
        step.plan = tactic_plan(prediction, &step.estimate, governor->limits->overread,
                                (enum tactic)course->tactic);
    step.scans = !prediction || step.plan.tactic == TACTIC_NOTHING
                     ? 1 + device_scans(governor->device)
                     : device_census(governor->device, governor->reader, prediction->event);
    return step;
}

void governor_step(const struct governor *governor, struct course *course, struct caution *caution,
                   const struct read_event *event, const struct prediction *prediction,
                   struct outcome *outcome)
{
    struct step step = begin_step(governor, course, prediction, event->now_ns, outcome);
    if (prediction) {
        if (course->route != prediction->route)
            leave_route(course, caution);
        course->route = prediction->route;
        settle(&step, event);
    }
    const bool hinting = prediction && course->tactic != TACTIC_NOTHING && !governor->observing;
    enum read_company company = READ_HINTED;
    if (!hinting && !outcome->foreseen)
        company = step.scans > 1 && device_had_hints_queued(governor->device, event)
                      ? READ_BEHIND_HINTS
                      : READ_ALONE;
    referee_time_read(&course->referee, event, company, step.estimate.latency_ns);
    if (prediction)
        act(&step, caution);
}

void governor_extend(const struct governor *governor, struct course *course,
                     const struct caution *caution, const struct prediction *prediction,
                     struct outcome *outcome)
{
    if (course->route != prediction->route)
        return;
    struct step step = begin_step(governor, course, prediction, prediction->event->now_ns, outcome);
    act(&step, caution);
}

bool governor_aside(const struct governor *governor, const struct course *course, struct hint hint,
                    uint64_t now_ns, struct outcome *outcome)
{
    return course->tactic != TACTIC_NOTHING && !governor->observing &&
           emit(governor, hint, now_ns, outcome);
}
