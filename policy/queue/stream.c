/*
 * Turns what a source has named for a stream into requests.
 *
 * A stream is one reader's way through a sequence of blocks. At each of its reads, this file moves
 * the reader along, asks plan.c whether hints pay, and then requests blocks from the stream's
 * cursor on, until the stream is far enough ahead. That distance is the least of:
 *
 *     the window    what the device delivers in a little more than one latency (window.c)
 *     the trust     a small multiple of what the source has been right about so far
 *     the ceiling   half of the distance at which pages were last evicted before they were read
 *     the limits    FOREREAD_WINDOW and FOREREAD_DEPTH
 *
 * All streams share the window, but each may always have two requests ahead, so none is starved.
 *
 * In a tree, the sequence is known only as far as its indirect pages have been seen. Those are
 * requested one window sooner for each level that lies between them and the sequence. They count
 * against the window but do not wait for room in it, since the whole stream would stall on them.
 */
#include "policy/queue/queue.h"
#include "policy/queue/tuning.h"

/* The work on one stream for one read. */
struct turn {
    struct step *step;
    const struct prediction *prediction; /* NULL if the source has none */
    struct stream *stream;
    struct progress *progress;
    uint16_t owner;
    uint32_t source;
    struct device_state device; /* of the sequence, which need not be that of the read */
    struct plan plan;
    uint64_t crowd;

    uint64_t extents_seen;
    bool over_rate;
    struct place sought; /* the last place whose file was looked for; its length is 0 before any */
    bool found;
    struct open_file file;
};

/*
 * ---- Trust ----
 *
 * Any scan may end at its next read, as when a LIMIT is reached, and all that was fetched ahead of
 * it is then wasted. So a source earns its distance by the blocks that it has been right about.
 *
 * When its streams keep ending early, the source also gathers caution: a number of proofs that
 * count for nothing. Caution is kept with the device, so what one session has learnt serves the
 * next.
 */

_Static_assert(sizeof((struct traffic){0}.cautions) >= SOURCES * sizeof(uint32_t),
               "one for each source");

static _Atomic uint32_t *caution_of(const struct turn *turn)
{
    return &AT(turn->device.traffic->cautions, turn->source);
}

static uint64_t caution_steps(const struct turn *turn)
{
    return mechanism_is_on(MECHANISM_CAUTION)
               ? least(PEEK(*caution_of(turn)), (uint64_t)CAUTION_STEPS * MOST_CAUTION_PROOFS)
               : 0;
}

/* Whether the source has been right more often than reads in no order would make it. */
static bool is_beyond_chance(const struct prediction *prediction)
{
    return prediction->evidence.proofs > CHANCE_PROOFS;
}

static uint64_t proven_distance(const struct evidence *evidence, uint64_t doubted_proofs)
{
    static const uint64_t times[BASIS_KINDS] = {
        [BASIS_OPEN_LIST] = TRUST_OPEN_LIST_TIMES,
        [BASIS_HABIT] = TRUST_HABIT_TIMES,
        [BASIS_GATHERED_LIST] = TRUST_GATHERED_LIST_TIMES,
    };
    const uint64_t proofs = excess(evidence->proofs, doubted_proofs);
    const uint64_t by_chance = evidence->basis == BASIS_HABIT ? least(proofs, CHANCE_PROOFS) : 0;
    return scale(evidence->proven_bytes,
                 by_chance + scale(proofs - by_chance, times[evidence->basis], 1),
                 evidence->proofs);
}

/*
 * In bytes fetched. A scan is also trusted to go as far as earlier ones of its kind, and no
 * farther.
 */
static uint64_t trusted_distance(const struct turn *turn)
{
    const struct prediction *prediction = turn->prediction;
    const struct precedent *precedent = &prediction->precedent;
    const bool denied = turn->step->read->said_random && prediction->evidence.basis == BASIS_HABIT;
    uint64_t bytes =
        proven_distance(&prediction->evidence,
                        most(caution_steps(turn) / CAUTION_STEPS, denied ? RANDOM_PROOFS : 0));
    if (mechanism_is_on(MECHANISM_PRECEDENT))
        bytes = least(most(bytes, precedent->shortest_bytes),
                      precedent->ends_there ? precedent->longest_bytes : UINT64_MAX);
    return scale(bytes, turn->plan.spread, CERTAIN);
}

/* Takes the end of a sequence, and compares the bytes that were used with those that were not. */
static void learn_caution(const struct turn *turn)
{
    const struct stream *stream = turn->stream;
    const uint64_t used = excess(stream->reached_bytes, stream->bypassed_bytes);
    const uint64_t unused =
        stream->backlog.bytes + stream->backlog.begun_bytes + stream->bypassed_bytes;
    const uint64_t before = caution_steps(turn);
    uint64_t steps = before;
    if (unused > percent_of(used, CLEAR_GAIN_PERCENT))
        steps = percent_of(steps, GROWTH_PERCENT) + CAUTION_STEPS;
    else if (unused < used / 2)
        steps /= 2;
    else if (stream->held_by_caution)
        steps = excess(steps, 1);
    if (steps != before)
        POKE(*caution_of(turn), (uint32_t)steps);
}

/*
 * A scout's finds are trusted as an open list is: one more for each that was used. A scout sees one
 * level of an index at a time, so several may have to go before the first row has used anything.
 */
uint32_t trust_finds(const struct limits *limits, uint64_t requested, uint64_t used)
{
    const uint64_t trusted = least(FIRST_FINDS + TRUST_OPEN_LIST_TIMES * used,
                                   excess(UNPROVEN_FINDS + 2 * used, requested));
    const uint64_t allowed = least(2 * limits->depth, limits->window / SCOUTED_BLOCK_BYTES);
    return (uint32_t)least(least(trusted, allowed), MOST_FINDS);
}

/* ---- Making requests ---- */

static bool find_file(struct turn *turn, struct place place)
{
    const struct platform *platform = turn->step->platform;
    if (!turn->sought.length || turn->sought.fd != place.fd || turn->sought.part != place.part) {
        turn->sought = place;
        turn->found =
            platform->find_part(platform, place.fd, place.part, turn->step->now_ns, &turn->file);
    }
    return turn->found;
}

static enum limit_kind side_for(uint64_t bytes)
{
    return bytes >= USUAL_READAHEAD_BYTES ? LIMIT_BYTES : LIMIT_REQUESTS;
}

/* The place's file must have been found. It is cut to the length that was requested. */
static enum submission submit(struct turn *turn, struct place *place, uint64_t position,
                              enum role role)
{
    /* An indirect page may lie on another device than the sequence does. */
    const bool elsewhere = turn->file.device != turn->prediction->device;
    const struct device_state device =
        elsewhere ? device_find(turn->step, turn->file.device) : turn->device;
    struct order order = {
        .device = &device,
        .file = &turn->file,
        .offset = place->offset,
        .length = place->length,
        .side = role == ROLE_SEQUENCE ? turn->stream->side % LIMIT_KINDS : side_for(place->length),
        .owner = turn->owner,
        .pattern = turn->prediction->pattern,
        .position = position,
        .role = role,
        .may_be_older = turn->step->read->host_hints || turn->stream->backoff.readahead_bytes > 0,
    };
    const enum submission submission = queue_submit(turn->step, &order);
    place->length = order.length;
    turn->over_rate |= submission == SUBMISSION_OVER_RATE;
    if (submission == SUBMISSION_MADE && turn->prediction->from_host_memory)
        turn->step->outcome->tally.counts[COUNT_LISTED_BYTES] += order.length;
    return submission;
}

static bool next_extent(struct turn *turn, uint64_t position, struct extent *extent)
{
    return turn->extents_seen++ < MOST_EXTENTS_PER_READ &&
           turn->prediction->next(turn->prediction, position, extent);
}

/* Finds the stretch of the next request: an extent, with as many of its neighbours as fit. */
static bool next_stretch(struct turn *turn, uint64_t most_bytes, struct extent *stretch)
{
    uint64_t cursor = turn->progress->cursor;
    struct extent extent;
    do {
        if (!next_extent(turn, cursor, &extent))
            return false;
        turn->progress->cursor = cursor = most(cursor, extent.from);
        turn->extents_seen += extent.to == extent.from ? FRUITLESS_SEARCH_EXTENTS : 0;
    } while (extent.to <= cursor);

    const uint64_t limit = cursor + most_bytes;
    *stretch = (struct extent){cursor, least(extent.to, limit)};
    while (turn->prediction->in_file_order && stretch->to < limit &&
           next_extent(turn, stretch->to, &extent) && extent.to > extent.from &&
           extent.from < limit && excess(extent.from, stretch->to) <= turn->plan.widest_gap)
        stretch->to = least(extent.to, limit);
    return stretch->to > stretch->from;
}

/* Moves the cursor on by one request. Returns false if no more can be made for now. */
static bool request_next(struct turn *turn, uint64_t most_bytes)
{
    const struct prediction *prediction = turn->prediction;
    struct stream *stream = turn->stream;
    struct extent stretch;
    if (!next_stretch(turn, most_bytes, &stretch))
        return false;
    const struct place wanted = prediction->locate(prediction, stretch);
    INVARIANT(wanted.length <= most_bytes);
    if (wanted.length == 0)
        return false;

    struct place place = wanted;
    const bool is_open = find_file(turn, place);
    const enum submission submission =
        is_open ? submit(turn, &place, stretch.from, ROLE_SEQUENCE) : SUBMISSION_NEEDLESS;
    if (submission == SUBMISSION_MADE) {
        stream->backlog.requests++;
        stream->backlog.bytes += place.length;
    } else if (submission != SUBMISSION_NEEDLESS) {
        return false;
    } else if (!is_open || place.length == 0) {
        /* A stream that goes up a file waits at its end, since the file may yet grow. */
        if (prediction->in_file_order && prediction->ascending)
            return false;
        place.length = wanted.length;
        stream->closed_parts |= (uint64_t)!is_open << place.part % 64;
        turn->extents_seen += FRUITLESS_SEARCH_EXTENTS;
    }
    turn->progress->cursor = stretch.from + place.length;
    return true;
}

/* Once all of a list has been requested, the reader's next wait would be for the next leaf. */
static void request_next_leaf(struct turn *turn)
{
    const struct prediction *prediction = turn->prediction;
    struct place place = prediction->next_leaf;
    const uint64_t end = place.offset + place.length;
    if (place.length > 0 && turn->progress->cursor >= prediction->next_leaf_position &&
        turn->stream->next_leaf_end != end && find_file(turn, place) &&
        submit(turn, &place, prediction->next_leaf_position, ROLE_INDIRECT) <= SUBMISSION_NEEDLESS)
        turn->stream->next_leaf_end = end;
}

/* The highest levels go first, since all that lies below depends on them. */
static void request_indirect_pages(struct turn *turn, uint64_t most_ahead, uint64_t window)
{
    const struct prediction *prediction = turn->prediction;
    for (uint32_t level = INDIRECT_LEVELS; level-- > 0;) {
        uint64_t *const cursor = &AT(turn->progress->indirect_cursor, level);
        struct indirect_page page;
        while (prediction->next_indirect(prediction, level, *cursor, &page) &&
               page.queue_bytes < window &&
               page.lead_bytes < least(most_ahead, scale(window, page.height + 1, 1)) &&
               find_file(turn, page.place)) {
            /* The lead is a rough guess, so the request is kept until the reader is well past. */
            const uint64_t passed_at = prediction->reader.to + 2 * (page.lead_bytes + window);
            if (submit(turn, &page.place, passed_at, ROLE_INDIRECT) > SUBMISSION_NEEDLESS)
                return;
            *cursor = page.number + 1;
        }
    }
}

/*
 * Whether to make no request until a quarter of the backlog has been read. Waking a device costs
 * more than a request does, so a reader with time to spare makes several requests at once.
 */
static bool awaits_batch(const struct turn *turn, const struct window *window, uint64_t bytes,
                         uint64_t depth)
{
    const struct backlog *backlog = &turn->stream->backlog;
    return PEEK(window->slack) && mechanism_is_on(MECHANISM_BATCH) &&
           (backlog->bytes > percent_of(bytes, REFILL_PERCENT) ||
            backlog->requests > percent_of(depth, REFILL_PERCENT));
}

/*
 * Each stream in a crowd gets two requests whatever the window says, so those must fit its share.
 */
static uint64_t largest_request(const struct turn *turn, const struct window *window)
{
    const uint64_t share =
        turn->crowd > 1 ? PEEK(window->bytes) / LEAST_REQUESTS / turn->crowd : MAX_HINT_BYTES;
    const uint64_t bytes = most(least(PEEK(window->request_bytes), share), USUAL_READAHEAD_BYTES);
    return least(most(bytes, page_ceiling(turn->step->read->length)), MAX_HINT_BYTES);
}

/* Single blocks give way to the lookups of other sessions. Large requests are trimmed instead. */
static struct admission admission_of(const struct turn *turn, enum limit_kind side, uint64_t bytes,
                                     enum pace alone)
{
    const struct step *step = turn->step;
    const bool gives_way = side == LIMIT_REQUESTS && mechanism_is_on(MECHANISM_GIVE_WAY) &&
                           turn->device.estimate.latency_ns >= GIVE_WAY_LATENCY_NS &&
                           window_has_lookups(step, &turn->device);
    return (struct admission){.side = side,
                              .bytes = bytes,
                              .pace = gives_way ? PACE_CONSIDERATE : alone,
                              .burst = step->outcome->hint_count};
}

static uint64_t usual_bytes(const struct turn *turn)
{
    return most(turn->prediction->extent_bytes, PAGE_BYTES);
}

/* What the stream may have ahead of its reader in all, however far it is trusted. */
static uint64_t allowed_distance(const struct turn *turn)
{
    const uint64_t ceiling = turn->stream->ceiling_bytes;
    const uint64_t least_ceiling = ROUND_REQUESTS * least(usual_bytes(turn), USUAL_READAHEAD_BYTES);
    return least(ceiling ? most(ceiling, least_ceiling) : UINT64_MAX,
                 page_floor(turn->step->limits->window));
}

static void fill(struct turn *turn, uint64_t trusted_bytes)
{
    const struct prediction *prediction = turn->prediction;
    const struct limits *limits = turn->step->limits;
    const struct stream *stream = turn->stream;
    const enum limit_kind side = stream->side % LIMIT_KINDS;
    const struct window *window = &AT(turn->device.traffic->sides, side);
    const bool through = turn->plan.tactic == TACTIC_THROUGH;

    /* Hints among the host's own would be cut into pieces by the pages that it has asked for. */
    const uint64_t host_lead =
        prediction->in_file_order && prediction->ascending ? turn->step->read->host_lead : 0;
    turn->progress->cursor =
        most(turn->progress->cursor, page_ceiling(prediction->reader.to + host_lead));

    const uint64_t usual = usual_bytes(turn), allowed = allowed_distance(turn);
    const uint64_t most_ahead = page_ceiling(
        least(trusted_bytes, allowed - least(stream->backlog.offered_bytes, allowed / 2)));
    const uint64_t largest = page_floor(
        least(largest_request(turn, window), clamp(most_ahead / 2, 2 * usual, most_ahead)));
    /* We wait for room for a whole request, or the sequence would be fetched in crumbs. */
    const uint64_t wanted = through ? largest : least(usual, largest);
    const uint64_t extra_room = through ? host_lead : 0;
    const uint64_t turns = side == LIMIT_REQUESTS ? most(stream->turns, 1) : 1;
    const uint64_t window_bytes = PEEK(window->bytes) / turns + extra_room;
    const uint64_t depth = least(limits->depth, MOST_STREAM_REQUESTS);

    if (prediction->next_indirect)
        request_indirect_pages(turn, most_ahead, least(window_bytes, depth * usual));
    if (awaits_batch(turn, window, window_bytes, depth))
        return;
    for (const struct backlog *backlog = &stream->backlog; backlog->requests < depth;) {
        const uint64_t room = page_floor(excess(most_ahead, backlog->bytes + backlog->begun_bytes));
        struct admission admission = admission_of(turn, side, wanted, PACE_USUAL);
        admission.own_requests = backlog->requests;
        admission.extra_bytes = extra_room;
        /* What has arrived no longer counts against the window, but it is distance all the same. */
        const bool is_far_enough =
            backlog->requests >= LEAST_REQUESTS && backlog->bytes + wanted > window_bytes;
        const bool is_admitted =
            window_admits(&turn->device, admission) || !mechanism_is_on(MECHANISM_SHARED_WINDOW);
        if (room < wanted || is_far_enough || !is_admitted ||
            !request_next(turn, least(largest, room)))
            break;
    }
    request_next_leaf(turn);
}

/*
 * ---- Offers ----
 *
 * What a source offers keeps to the window, as its sequence does. A guess is made only when all of
 * the sequence has been requested, and only to keep the device from standing idle. So a device that
 * is full, from its own limit or from other sessions, gets next to none.
 *
 * Guesses are also paid for from a credit. Each block that the stream uses adds a part of its size,
 * and a guess that is used pays itself back. That part is thus the most that guesses can waste.
 */

static void earn_guesses(struct stream *stream, const struct lookup *lookup)
{
    const uint64_t earned_bytes = percent_of(lookup->used_bytes, GUESS_WASTE_PERCENT) +
                                  (lookup->role == ROLE_GUESS ? lookup->used_bytes : 0);
    stream->guess_credit_bytes =
        least(stream->guess_credit_bytes + earned_bytes, GUESS_CREDIT_BYTES);
}

/*
 * What is offered may be read much later, so FOREREAD_DEPTH bounds only what is in flight. What has
 * yet to be read may take up half of the stream's distance, and half of the queue.
 */
static bool admits_offered(const struct turn *turn, const struct offered *offered)
{
    const struct backlog *backlog = &turn->stream->backlog;
    const uint64_t bytes = offered->place.length, allowed = allowed_distance(turn);
    struct admission admission =
        admission_of(turn, side_for(bytes), bytes, offered->is_guess ? PACE_ATTENDED : PACE_USUAL);
    admission.own_requests = offered->is_guess ? UINT64_MAX : backlog->offered_requests;
    window_open(&turn->device, admission.side, 0, false, turn->step->now_ns);
    const uint64_t in_flight = quotient(window_in_flight(&turn->device, admission.side), bytes);
    return (!offered->is_guess || turn->stream->guess_credit_bytes >= bytes) &&
           backlog->offered_bytes + bytes <= least(allowed / 2, excess(allowed, backlog->bytes)) &&
           backlog->offered_requests < QUEUE_CAPACITY / 2 &&
           least(backlog->requests + backlog->offered_requests, in_flight) <
               turn->step->limits->depth &&
           window_admits(&turn->device, admission);
}

static void take_offer(struct turn *turn)
{
    const struct prediction *prediction = turn->prediction;
    struct stream *stream = turn->stream;
    struct extent unrequested;
    const bool has_unrequested = prediction->next(prediction, turn->progress->cursor, &unrequested);
    for (uint32_t taken = 0; taken < prediction->offer->count; taken++) {
        struct offered offered = AT(prediction->offer->each, taken);
        if ((offered.is_guess && has_unrequested) || !admits_offered(turn, &offered))
            return;
        const enum submission submission =
            find_file(turn, offered.place) ? submit(turn, &offered.place, offered.position,
                                                    offered.is_guess ? ROLE_GUESS : ROLE_OFFERED)
                                           : SUBMISSION_NEEDLESS;
        if (submission > SUBMISSION_NEEDLESS)
            return;
        turn->progress->offer_cursor++;
        if (submission == SUBMISSION_NEEDLESS)
            continue;
        stream->backlog.offered_requests++;
        stream->backlog.offered_bytes += offered.place.length;
        stream->guess_credit_bytes -= offered.is_guess ? offered.place.length : 0;
    }
}

/* ---- Deciding ---- */

/* A limit that is not known yet is approached from what the device is known to deliver. */
static uint64_t first_throughput(const struct turn *turn)
{
    const struct stream *stream = turn->stream;
    if (turn->plan.measured)
        return turn->plan.bytes_per_second;
    if (turn->plan.tactic != TACTIC_THROUGH)
        return 0;
    const uint64_t known =
        stream->tactic == TACTIC_EXACT
            ? PEEK(turn->device.traffic->sides[stream->side % LIMIT_KINDS].bytes_per_second)
            : least(
                  scale(stream->backoff.readahead_bytes, SECOND, turn->device.estimate.latency_ns),
                  FASTEST_LINK_BYTES_PER_SECOND);
    return most(known, SLOWEST_LINK_BYTES_PER_SECOND / WINDOW_GAIN_TIMES);
}

static void adopt_plan(struct turn *turn)
{
    struct stream *stream = turn->stream;
    const enum limit_kind side = turn->plan.tactic == TACTIC_THROUGH
                                     ? LIMIT_BYTES
                                     : side_for(turn->prediction->extent_bytes);
    if (stream->tactic != turn->plan.tactic || stream->side != side)
        window_open(&turn->device, side, first_throughput(turn), turn->plan.measured,
                    turn->step->now_ns);
    if (stream->tactic != turn->plan.tactic) {
        stream->backoff.hinted = (struct progress_record){0};
        stream->backoff.hinted_steps = 0;
    }
    stream->tactic = (uint8_t)turn->plan.tactic;
    stream->side = (uint8_t)side;
}

static enum reason find_objection(const struct turn *turn, uint64_t trusted_bytes)
{
    struct stream *stream = turn->stream;
    if (turn->plan.tactic == TACTIC_NOTHING)
        return REASON_TOO_THIN;
    const enum reason reason =
        backoff_rule(&stream->backoff, turn->step->read, &turn->plan, turn->crowd,
                     turn->device.estimate.latency_ns, (enum tactic)stream->tactic);
    if (reason != REASON_NONE)
        return reason;
    stream->held_by_caution |= trusted_bytes == 0;
    return trusted_bytes == 0 ? REASON_UNPROVEN : turn->step->observing ? REASON_MODE : REASON_NONE;
}

/* Fetches ahead, or returns the reason why not. */
static enum reason act(struct turn *turn)
{
    const uint64_t trusted_bytes = trusted_distance(turn);
    const enum reason reason = find_objection(turn, trusted_bytes);
    if (reason != REASON_NONE) {
        turn->stream->tactic = TACTIC_NOTHING;
        return reason;
    }
    adopt_plan(turn);
    fill(turn, trusted_bytes);
    if (turn->prediction->offer)
        take_offer(turn);
    return turn->over_rate               ? REASON_RATE
           : turn->stream->ceiling_bytes ? REASON_MEMORY
                                         : REASON_NONE;
}

/*
 * Reads in no order also make thin streams, but short ones, whose gaps cost more than their waits.
 */
static bool overread_is_to_blame(const struct turn *turn)
{
    const uint64_t cost = scale(turn->plan.cost, turn->plan.measured ? 1 : LINK_DOUBT_TIMES, 1);
    return turn->prediction->evidence.proofs > MOST_CAUTION_PROOFS &&
           cost <= percent_of(backoff_plain_cost(&turn->stream->backoff), CLEAR_GAIN_PERCENT);
}

/*
 * Several streams may have a verdict on one read, and any reads fall into some pattern for a while.
 * The operator is told the verdict of the stream that fetches, or else that of the first stream
 * whose evidence is more than chance would give.
 */
static void tell_operator(const struct turn *turn, enum reason reason, bool own_request)
{
    struct outcome *outcome = turn->step->outcome;
    const bool fetches = turn->stream->tactic != TACTIC_NOTHING &&
                         (turn->stream->backlog.requests > 0 || outcome->hint_count > 0);
    const bool convinces =
        reason == REASON_TOO_THIN ? overread_is_to_blame(turn) : is_beyond_chance(turn->prediction);
    if (own_request || fetches || reason == REASON_RATE ||
        (outcome->tally.pattern == PATTERN_NONE && convinces)) {
        outcome->tally.pattern = turn->prediction->pattern;
        outcome->tally.reason =
            reason == REASON_CACHED && turn->step->read->waited ? REASON_UNPROVEN : reason;
    }
}

/* ---- Following the reader ---- */

/* Sends the cursor back to the reader, and gives up the requests that lay ahead. */
static void replan(struct turn *turn)
{
    struct stream *stream = turn->stream;
    if (turn->progress->cursor > 0)
        queue_drop_all(turn->step->queue, turn->owner);
    turn->progress->cursor = stream->closed_parts = stream->misses = 0;
    stream->backlog = (struct backlog){0};
}

static void leave_sequence(struct turn *turn)
{
    struct stream *stream = turn->stream;
    learn_caution(turn);
    stream->sequence = stream->reached_bytes = stream->bypassed_bytes = stream->next_leaf_end = 0;
    stream->held_by_caution = false;
    stream->tactic = TACTIC_NOTHING;
    replan(turn);
}

/*
 * Pages that are fetched too far ahead can be evicted before they are read. A few such reads in a
 * row halve the stream's distance. It then creeps up again, until the window is the lower limit.
 */
static void heed_evictions(struct turn *turn)
{
    const struct lookup *lookup = &turn->step->lookup;
    struct stream *stream = turn->stream;
    const uint64_t window_bytes =
        PEEK(turn->device.traffic->sides[stream->side % LIMIT_KINDS].bytes);
    if (!lookup->evicted) {
        stream->evictions = (uint8_t)excess(stream->evictions, 1);
        stream->ceiling_bytes += stream->ceiling_bytes ? lookup->used_bytes / ROUNDS_PER_PROBE : 0;
        if (stream->ceiling_bytes / WINDOW_GAIN_TIMES > window_bytes)
            stream->ceiling_bytes = 0;
    } else if (lookup->issued_ns >= stream->ceiling_ns &&
               ++stream->evictions >= EVICTIONS_TO_HALVE &&
               mechanism_is_on(MECHANISM_MEMORY_CEILING)) {
        stream->ceiling_bytes =
            most((stream->backlog.bytes + stream->backlog.begun_bytes) / 2, PAGE_BYTES);
        stream->ceiling_ns = turn->step->now_ns;
        stream->evictions = 0;
    }
}

/* The host opens the next file of a series only when it comes to it, and so may we. */
static bool has_opened_a_part(const struct turn *turn)
{
    const struct platform *platform = turn->step->platform;
    const struct read_event *read = turn->step->read;
    struct open_file file;
    return (turn->stream->closed_parts >> read->file.part % 64 & 1) &&
           platform->find_part(platform, read->file.fd, read->file.part, read->now_ns, &file);
}

/*
 * A thread may read several streams in turn, and then stalls on whichever is least far ahead. So
 * each keeps to its share of the window: a stream that has every third hit gets a third.
 */
static void count_turns(struct turn *turn)
{
    struct stream *stream = turn->stream;
    const uint32_t hit = ++AT(turn->step->thread->hits, turn->source);
    const uint8_t gap = (uint8_t)least(hit - stream->last_hit, MOST_TURNS);
    stream->turns = (uint8_t)least(gap, stream->last_gap);
    stream->last_gap = gap;
    stream->last_hit = hit;
}

/* Takes a read that lies in the sequence. */
static void move_reader(struct turn *turn, bool own_request)
{
    const struct step *step = turn->step;
    struct stream *stream = turn->stream;
    const uint64_t bytes_before = stream->backlog.bytes;
    if (turn->progress->cursor > 0)
        stream->backlog = queue_advance(step->queue, turn->owner, turn->prediction->reader);
    if (own_request) {
        stream->reached_bytes += excess(bytes_before, stream->backlog.bytes);
        stream->bypassed_bytes += step->lookup.bypassed ? step->lookup.used_bytes : 0;
        earn_guesses(stream, &step->lookup);
        heed_evictions(turn);
        count_turns(turn);
    }
    if (stream->tactic == TACTIC_NOTHING)
        return;

    /* When the reader keeps missing behind the cursor, the source may know better by now. */
    stream->misses =
        (uint8_t)(step->lookup.verdict == VERDICT_MISS ? stream->misses + step->read->waited : 0);
    const bool is_lost = turn->progress->cursor > turn->prediction->reader.from &&
                         stream->misses >= (stream->backlog.requests > 0 ? MISSES_TO_REPLAN : 1);
    if ((is_lost && mechanism_is_on(MECHANISM_REPLAN)) || has_opened_a_part(turn))
        replan(turn);
}

/* A stream that passes through its file once gains nothing from what is warmed behind it. */
static bool is_dense(const struct turn *turn)
{
    const struct prediction *prediction = turn->prediction;
    const uint64_t extent_bytes = most(prediction->extent_bytes, 1);
    const uint64_t share =
        scale(prediction->density, extent_bytes, extent_bytes + prediction->gap_bytes);
    return prediction->in_file_order &&
           scale(share, 2 * turn->step->limits->overread, 1) >= CERTAIN;
}

/* Tells the later parts of the step what this stream has made of the read. */
static void describe_read(const struct turn *turn, bool own_request)
{
    struct step *step = turn->step;
    const bool can_be_fetched = turn->plan.tactic != TACTIC_NOTHING;
    const bool explains = can_be_fetched && is_beyond_chance(turn->prediction);
    step->in_a_stream |= can_be_fetched;
    step->explained |= explains;
    step->in_a_dense_stream |= (explains || own_request) && is_dense(turn);
    /* If several streams explain a miss, the first is the most exact. */
    const bool is_passed_over =
        explains && step->lookup.verdict == VERDICT_MISS && !step->is_priced;
    if ((own_request || is_passed_over) && !turn->prediction->read_is_indirect)
        accounts_price_read(step, turn->stream, turn->prediction->in_file_order);
}

/* Starts afresh if the source has given the stream's number to another, or begun a new sequence. */
static void keep_up_with_source(struct turn *turn, const struct answer *answer)
{
    struct stream *stream = turn->stream;
    if (stream->generation != answer->generation) {
        leave_sequence(turn);
        *stream = (struct stream){.generation = answer->generation};
    }
    if (turn->prediction && stream->sequence != turn->prediction->sequence) {
        if (answer->out_of_sequence) {
            turn->prediction = NULL;
            return;
        }
        leave_sequence(turn);
        stream->sequence = turn->prediction->sequence;
    }
}

bool stream_follow(struct step *step, struct stream_ref ref, const struct answer *answer)
{
    struct stream *stream = ref.stream;
    struct turn turn = {.step = step,
                        .prediction = answer->predicted ? &answer->prediction : NULL,
                        .stream = stream,
                        .progress = ref.progress,
                        .owner = ref.owner,
                        .source = ref.source,
                        .device = step->device};
    if (turn.prediction && turn.prediction->device != step->read->file.device)
        turn.device = device_find(step, turn.prediction->device);
    keep_up_with_source(&turn, answer);

    const struct prediction *prediction = turn.prediction;
    const bool hinted = step->lookup.verdict != VERDICT_MISS;
    const bool own_request = hinted && step->lookup.owner == ref.owner;
    if (prediction) {
        INVARIANT(prediction->next && prediction->locate && prediction->density <= CERTAIN);
        INVARIANT(prediction->evidence.basis < BASIS_KINDS);
        turn.plan = plan_choose(step, prediction, &turn.device.estimate, &stream->backoff,
                                (enum tactic)stream->tactic);
        turn.crowd = device_crowd(&turn.device, step->now_ns);
    }
    if (answer->out_of_sequence) {
        stream->next_leaf_end = 0;
        if (own_request && step->lookup.role == ROLE_OFFERED)
            heed_evictions(&turn);
    } else {
        if (prediction)
            describe_read(&turn, own_request);
        if (prediction && !prediction->read_is_indirect)
            move_reader(&turn, own_request);
        const bool helped = hinted || (prediction && stream->tactic != TACTIC_NOTHING);
        backoff_add_read(&stream->backoff, step, helped ? &turn.plan : NULL,
                         turn.device.estimate.latency_ns);
    }
    if (prediction)
        tell_operator(&turn, act(&turn), own_request);

    ref.progress->fetching = stream->tactic != TACTIC_NOTHING;
    step->outcome->stream_is_live |= ref.progress->fetching || answer->claims || step->explained;
    return own_request || (prediction && !answer->out_of_sequence && stream->backlog.requests > 0);
}
