/*
 * Each predictor is asked in turn which of its scans the read belongs to and what comes next, and
 * the governor acts on the answer. Once one has claimed the read, later ones only note it, or
 * lengthen a sequence that it lies outside. What none explains may be a reason to warm the file.
 *
 * The governor's state for each scan is kept here, beside the predictor's.
 */
#include "policy/engine.h"

#include "policy/govern/governor.h"
#include "policy/lease.h"
#include "policy/predict/table.h"

/*
 * The engine's part of one copy of a predictor's state. The predictor's own follows it. What is
 * used most comes last, next to that, so that a reader with no requests touches few pages.
 */
struct scan_table {
    struct request_ring rings[MAX_SCANS];
    struct scan_state scans[MAX_SCANS];
    struct progress progress[MAX_SCANS];
    uint64_t generations[MAX_SCANS];
    struct caution caution;
    struct lease lease;
};

/* What earlier predictors have left to the later ones. */
enum claim { CLAIM_NOTHING, CLAIM_READ, CLAIM_SCAN };

/* That suits the alignment of any type. */
static size_t in_cache_lines(size_t bytes)
{
    enum { CACHE_LINE_BYTES = 64 };
    return (bytes + CACHE_LINE_BYTES - 1) / CACHE_LINE_BYTES * CACHE_LINE_BYTES;
}

static size_t start_of_own_state(void)
{
    return in_cache_lines(sizeof(struct scan_table)) + MOAT_BYTES;
}

static size_t bytes_of_copy(const struct predictor *predictor)
{
    return start_of_own_state() + in_cache_lines(predictor->state_bytes) + MOAT_BYTES;
}

/* Where the two parts of a copy lie. Both are NULL if it is not to be had. */
struct copy {
    struct scan_table *state;
    void *own;
};

static bool is_enabled(const struct predictor *predictor, const struct settings *settings)
{
    return !predictor->is_enabled || predictor->is_enabled(settings);
}

static struct copy find_copy(const struct engine *engine, const struct predictor *predictor,
                             uint64_t number, bool create)
{
    const size_t bytes = bytes_of_copy(predictor);
    struct buffer all = engine->relay;
    if (predictor->state_kind != STATE_RELAYED) {
        all.length = predictor->copies * bytes;
        all.start = engine->platform->state(engine->platform, INDEX_OF(predictor, predictors),
                                            all.length, create);
    }
    if (!all.start)
        return (struct copy){0};
    const struct buffer copy = buffer_part(all, number % predictor->copies * bytes, bytes);
    POISON(buffer_part(copy, start_of_own_state() - MOAT_BYTES, MOAT_BYTES).start, MOAT_BYTES);
    POISON(buffer_part(copy, bytes - MOAT_BYTES, MOAT_BYTES).start, MOAT_BYTES);
    return (struct copy){(struct scan_table *)copy.start,
                         buffer_part(copy, start_of_own_state(), predictor->state_bytes).start};
}

/* Inlined, because trusted state is held in the name of its user's stack frame. */
static inline __attribute__((always_inline)) bool
enter(const struct predictor *predictor, struct copy copy, struct reader *reader, uint64_t now_ns)
{
    const bool trusted = predictor->state_kind == STATE_TRUSTED;
    const enum lease_grant grant = lease_take(
        &copy.state->lease, trusted ? (uintptr_t)__builtin_frame_address(0) : reader->id);
    if (grant == LEASE_REFUSED) {
        if (!trusted)
            lease_contest(&copy.state->lease, now_ns);
        return false;
    }
    reader->held = predictor->state_kind == STATE_RELAYED ? NULL : &copy.state->lease;
    if (grant == LEASE_INHERITED && predictor->reset)
        predictor->reset(copy.own);
    return true;
}

static void leave(struct copy copy, struct reader *reader)
{
    reader->held = NULL;
    lease_return(&copy.state->lease);
}

/* Returns whether the scan is being fetched for, so that the read is spoken for. */
static bool govern(struct governor *governor, struct scan_table *state, const struct answer *answer)
{
    struct scan_state *scan = &AT(state->scans, answer->scan);
    governor->ring = &AT(state->rings, answer->scan);
    if (state->generations[answer->scan] != answer->generation) {
        governor_end_scan(scan, &state->caution);
        state->generations[answer->scan] = answer->generation;
    }
    const struct prediction *prediction = answer->predicted ? &answer->prediction : NULL;
    if (answer->out_of_sequence)
        governor_extend(governor, scan, &state->caution, prediction);
    else
        governor_step(governor, scan, &state->caution, prediction);

    const bool fetching = scan->tactic != TACTIC_NOTHING;
    struct progress *progress = &AT(state->progress, answer->scan);
    progress->cursor = scan->cursor;
    progress->fetching = fetching;
    copy_bytes(BUFFER_OF(progress->indirect_cursor), BYTES_OF(scan->indirect_cursor));
    governor->context->outcome->scan_is_live |= fetching || answer->claims;
    return governor->context->outcome->foreseen ||
           (prediction && !answer->out_of_sequence && scan->inflight.count > 0);
}

static enum claim consult(const struct engine *engine, struct reader *reader,
                          const struct predictor *predictor, struct governor *governor,
                          enum claim claim)
{
    const struct read_event *read = governor->context->read;
    const bool relay = predictor->state_kind == STATE_RELAYED;
    const bool predicting = relay ? read->relayed : read->cold;
    const bool recognised = predictor->recognises && predictor->recognises(read->data);
    if ((!predicting && !(recognised && predictor->keep)) ||
        (predictor->find_delegated && !read->delegated))
        return claim;
    const bool knows_host =
        predictor->knows_host && predictor->knows_host(engine->settings, engine->platform);
    /*
     * A predictor that knows the host can find a scan in its memory once a read has waited. It need
     * not keep cached pages until then, so a session that never waits pays for no state.
     */
    if (knows_host && !reader->has_been_cold)
        return claim;
    const struct copy copy =
        find_copy(engine, predictor, read->file.id + (relay ? 0 : reader->copy_shift),
                  recognised || knows_host || !predictor->recognises);
    if (!copy.state || !enter(predictor, copy, reader, read->now_ns))
        return claim;

    const struct question question = {
        .read = read,
        .reader = reader->id,
        .latency_ns = governor->context->estimate.latency_ns,
        .claimed = claim != CLAIM_NOTHING,
        .observing = governor->context->observing,
        .knows_host = knows_host,
        .progress = &copy.state->progress,
        .platform = engine->platform,
    };
    struct answer answer;
    fill_bytes(buffer_part(BUFFER_OF(answer), 0, offsetof(struct answer, prediction.notes)), 0);
    answer.scan = NO_SCAN;
    if (predicting)
        predictor->predict(copy.own, &question, &answer);
    else
        predictor->keep(copy.own, &question);
    INVARIANT(answer.scan == NO_SCAN || answer.scan < predictor->scans);
    const bool fetching = answer.scan != NO_SCAN &&
                          claim <= (answer.out_of_sequence ? CLAIM_READ : CLAIM_NOTHING) &&
                          govern(governor, copy.state, &answer);
    reader->copy_shift += answer.overfull && !relay;
    leave(copy, reader);
    if (claim == CLAIM_SCAN || (fetching && answer.takes_over))
        return CLAIM_SCAN;
    return fetching || answer.claims ? CLAIM_READ : claim;
}

static struct context begin(const struct engine *engine, const struct read_event *read,
                            bool observing, struct outcome *outcome)
{
    fill_bytes(buffer_part(BUFFER_OF(*outcome), 0, offsetof(struct outcome, hints)), 0);
    return (struct context){.limits = &engine->settings->limits,
                            .platform = engine->platform,
                            .devices = engine->devices,
                            .rate_clock = engine->rate_clock,
                            .observing = observing,
                            .read = read,
                            .outcome = outcome};
}

void engine_read(const struct engine *engine, struct reader *reader, const struct read_event *read,
                 bool observing, struct outcome *outcome)
{
    struct context context = begin(engine, read, observing, outcome);
    outcome->tally.reason = read->waited ? REASON_NO_PATTERN : REASON_CACHED;
    if (read->cold || read->relayed || read->sampled_reads)
        governor_measure(&context, &reader->waits);
    if (read->for_others && context.device) {
        if (read->waited) {
            POKE(context.device->last_worker_wait_ns, read->now_ns);
            outcome->tally.reason = REASON_WORKER;
        }
        return;
    }
    reader->has_been_cold |= read->cold;
    struct governor governor = {&context, reader->id, &reader->waits, NULL};
    enum claim claim = CLAIM_NOTHING;
    FOR_EACH (predictor, predictors)
        if (is_enabled(predictor, engine->settings))
            claim = consult(engine, reader, predictor, &governor, claim);
    governor_account(&governor);
    if (reader->scouting && read->cold)
        scouting_note_read(&context, reader->scouting, engine->settings->scout);
    if (engine->settings->warm && (read->cold || read->sampled_reads))
        warm_read(&context, engine->warm, &reader->room);
    INVARIANT(outcome->hint_count <= (observing ? 0 : MAX_HINTS_PER_READ));
}

void engine_hint_find(const struct engine *engine, struct reader *reader, uint64_t now_ns,
                      struct outcome *outcome)
{
    const struct read_event none = {.now_ns = now_ns};
    const struct context context = begin(engine, &none, false, outcome);
    scouting_fill(&context, reader->scouting);
}

void engine_find_delegated(const struct engine *engine, struct reader *reader, uint64_t queue,
                           uint64_t now_ns, struct delegated_reads *reads)
{
    reads->count = 0;
    FOR_EACH (predictor, predictors) {
        if (!predictor->find_delegated || !is_enabled(predictor, engine->settings))
            continue;
        const struct copy copy = find_copy(engine, predictor, 0, true);
        if (copy.state && enter(predictor, copy, reader, now_ns)) {
            predictor->find_delegated(copy.own, engine->platform, queue, reads);
            leave(copy, reader);
        }
    }
}

bool engine_workers_wait(const struct engine *engine, uint64_t now_ns)
{
    FOR_EACH (device, *engine->devices) {
        if (PEEK(device->id) == 0)
            break;
        if (distance(now_ns, PEEK(device->last_worker_wait_ns)) < SECOND)
            return true;
    }
    return false;
}

bool engine_recognises(const struct settings *settings, struct bytes data)
{
    FOR_EACH (predictor, predictors)
        if (predictor->recognises && is_enabled(predictor, settings) && predictor->recognises(data))
            return true;
    return false;
}

void engine_abandon(struct reader *reader)
{
    if (reader->held)
        lease_orphan(reader->held);
    reader->held = NULL;
}
