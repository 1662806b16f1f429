/*
 * The engine takes each event through the queue and the sources. For a read, that is:
 *
 *     1. Measure the device by the read, and look the read up in the queue: hit, late or miss.
 *     2. Ask each source in sources/table.c which of its streams the read belongs to and what
 *        comes next. The queue fetches ahead for the stream. Once a source has claimed the read,
 *        the later ones only note it.
 *     3. Count what the read was spared.
 *     4. Tell the scout's source. If the statement keeps missing, order a scout.
 *     5. Add the read to its region's demand. If the region is worth it, request some pieces.
 *
 * The engine also owns the memory of the queue and of the sources, and sees to it that only one
 * thread uses each part at a time.
 */
#include "policy/engine.h"

enum { QUEUES = MOST_COPIES };

/*
 * ---- Leases ----
 *
 * A lease is a lock that nobody waits for, and that outlives a holder who vanishes. A holder can
 * vanish by jumping out of a signal handler or, in shared memory, by being killed. A caller who
 * finds its own name in a lease inherits it.
 */

struct lease {
    _Atomic uint64_t holder;
    _Atomic uint64_t contested_ns; /* when someone first found it held; 0 if nobody has */
};

/* No holder has this name. */
#define LEASE_ORPHANED UINT64_C(2)

enum lease_grant { LEASE_REFUSED, LEASE_GRANTED, LEASE_INHERITED };

static enum lease_grant take_lease(struct lease *lease, uint64_t name)
{
    enum { ATTEMPTS = 512 }; /* about as long as one read's bookkeeping */
    for (uint32_t attempt = 0; attempt < ATTEMPTS; attempt++) {
        uint64_t holder = PEEK(lease->holder);
        if (holder == name)
            return LEASE_INHERITED;
        if ((holder == 0 || holder == LEASE_ORPHANED) &&
            atomic_compare_exchange_strong(&lease->holder, &holder, name)) {
            POKE(lease->contested_ns, 0);
            return holder ? LEASE_INHERITED : LEASE_GRANTED;
        }
    }
    return LEASE_REFUSED;
}

static void return_lease(struct lease *lease, uint64_t next_holder)
{
    atomic_store_explicit(&lease->holder, next_holder, memory_order_release);
}

/*
 * Takes a lease on data that is safe with any contents. One that has been held for implausibly long
 * is freed, although its holder may merely be stopped.
 */
static bool take_contested_lease(struct lease *lease, const struct reader *reader, uint64_t now_ns)
{
    if (take_lease(lease, reader->id) != LEASE_REFUSED)
        return true;
    const uint64_t since_ns = PEEK(lease->contested_ns);
    if (since_ns == 0)
        POKE(lease->contested_ns, now_ns);
    else if (distance(now_ns, since_ns) > SECOND)
        return_lease(lease, 0);
    return false;
}

static void orphan_lease(void *volatile *held)
{
    if (*held)
        return_lease(*held, LEASE_ORPHANED);
    *held = NULL;
}

/* ---- The memory of the queue ---- */

struct leased_queue {
    struct lease lease;
    struct queue queue;
};

/*
 * A process with one reading thread has one queue. Several threads would contend for that, so they
 * divide the files among several queues.
 */
struct process_queues {
    _Atomic uint64_t first_reader;
    _Atomic bool has_threads;
    struct leased_queue each[QUEUES];
};

static struct process_queues *find_queues(const struct engine *engine, bool create)
{
    return engine->platform->state(engine->platform, QUEUE_AREA, sizeof(struct process_queues),
                                   create);
}

/* It also gives the process's first reader, by which other sessions tell this one apart. */
static struct leased_queue *own_queue(const struct engine *engine, const struct reader *reader,
                                      uint64_t file, uint64_t *session)
{
    struct process_queues *queues = find_queues(engine, true);
    if (!queues)
        return NULL;
    if (!PEEK(queues->first_reader))
        POKE(queues->first_reader, reader->id);
    *session = PEEK(queues->first_reader);
    if (*session != reader->id && !PEEK(queues->has_threads))
        POKE(queues->has_threads, true);
    const bool is_divided = PEEK(queues->has_threads) && !reader->scouting;
    return &AT(queues->each, is_divided ? (file + reader->copy_shift) % QUEUES : 0);
}

static size_t in_cache_lines(size_t bytes)
{
    enum { CACHE_LINE_BYTES = 64 }; /* which suits the alignment of any type */
    return (bytes + CACHE_LINE_BYTES - 1) / CACHE_LINE_BYTES * CACHE_LINE_BYTES;
}

/* The relay has a queue of its own, since one short-lived process reads what another asked for. */
static struct leased_queue *relay_queue(const struct engine *engine)
{
    return (struct leased_queue *)buffer_part(engine->relay, 0, sizeof(struct leased_queue)).start;
}

/* ---- The memory of the sources ---- */

/* What the queue keeps for one copy of a source's state. The source's own part follows it. */
struct stream_table {
    struct stream streams[MAX_STREAMS];
    struct progress progress[MAX_STREAMS];
    struct lease lease;
};

/* Where the two parts of a copy lie. Both are NULL if it is not to be had. */
struct copy {
    struct stream_table *table;
    void *own;
    uint32_t number;
};

static bool is_enabled(const struct source *source, const struct settings *settings)
{
    return !source->is_enabled || source->is_enabled(settings);
}

static struct copy find_copy(const struct engine *engine, uint32_t place, uint64_t file,
                             bool create)
{
    const struct source *source = AT(sources, place);
    const size_t own_start = in_cache_lines(sizeof(struct stream_table)) + MOAT_BYTES;
    const size_t bytes = own_start + in_cache_lines(source->state_bytes) + MOAT_BYTES;
    struct buffer all = {NULL, source->copies * bytes};
    if (source->state_kind == STATE_RELAYED)
        all = buffer_part(engine->relay, in_cache_lines(sizeof(struct leased_queue)), all.length);
    else
        all.start = engine->platform->state(engine->platform, place, all.length, create);
    if (!all.start)
        return (struct copy){0};

    const uint32_t number = (uint32_t)(file % source->copies);
    const struct buffer copy = buffer_part(all, number * bytes, bytes);
    POISON(buffer_part(copy, own_start - MOAT_BYTES, MOAT_BYTES).start, MOAT_BYTES);
    POISON(buffer_part(copy, bytes - MOAT_BYTES, MOAT_BYTES).start, MOAT_BYTES);
    return (struct copy){(struct stream_table *)copy.start,
                         buffer_part(copy, own_start, source->state_bytes).start, number};
}

/*
 * Trusted state is leased in the name of the caller's stack frame, which is why this is inlined. A
 * later call from the same frame thus knows that the holder is gone, and was not just interrupted.
 */
static inline __attribute__((always_inline)) bool
enter_copy(const struct source *source, struct copy copy, struct reader *reader, uint64_t now_ns)
{
    struct lease *lease = &copy.table->lease;
    enum lease_grant grant = LEASE_GRANTED;
    if (source->state_kind == STATE_TRUSTED)
        grant = take_lease(lease, (uintptr_t)__builtin_frame_address(0));
    else if (!take_contested_lease(lease, reader, now_ns))
        grant = LEASE_REFUSED;
    if (grant == LEASE_REFUSED)
        return false;
    reader->held_source = source->state_kind == STATE_RELAYED ? NULL : lease;
    if (grant == LEASE_INHERITED && source->reset)
        source->reset(copy.own);
    return true;
}

static void leave_copy(struct copy copy, struct reader *reader)
{
    reader->held_source = NULL;
    return_lease(&copy.table->lease, 0);
}

/*
 * ---- Dormancy ----
 *
 * The sources' memory comes out of the same allowance as the page cache. Where the data is larger
 * than that, it causes misses of its own. A session of small transactions gains nothing in return,
 * so its sources go dormant and their memory is given back. They wake for any statement that keeps
 * missing, and now and then in case a pattern runs across statements.
 */

enum {
    MISSES_UNTIL_DORMANT = 256,
    MISSES_FOR_A_HIT = 32, /* one hit in this many reads is worth the memory */
    MISSES_THAT_WAKE = 8,  /* in one statement; it doubles after each that woke them in vain */
    MOST_DOUBLINGS = 5,
    MISSES_WHILE_DORMANT = 2048,
    MISSES_WHILE_ON_TRIAL = 64,
};

static bool statement_keeps_missing(const struct dormancy *dormancy)
{
    return dormancy->statement_misses >= (uint64_t)MISSES_THAT_WAKE << dormancy->doublings;
}

static bool is_dormant(const struct dormancy *dormancy)
{
    return dormancy->fruitless_misses >= MISSES_UNTIL_DORMANT && !statement_keeps_missing(dormancy);
}

static void update_dormancy(struct dormancy *dormancy, const struct step *step)
{
    const struct read_event *read = step->read;
    const bool missed = step->lookup.verdict == VERDICT_MISS;
    /* Where nothing is fetched, there can be no hit to show what the sources are worth. */
    if (step->observing) {
        *dormancy = (struct dormancy){0};
        return;
    }
    if (!missed && step->lookup.owner >= OWNER_FIRST_STREAM)
        dormancy->fruitless_misses =
            excess(least(dormancy->fruitless_misses, MISSES_UNTIL_DORMANT), MISSES_FOR_A_HIT);
    if (dormancy->fruitless_misses == 0)
        dormancy->doublings = 0;
    if (!missed || !read->waited)
        return;
    if (read->statement != 0 && read->statement != dormancy->statement) {
        if (dormancy->fruitless_misses >= MISSES_UNTIL_DORMANT && statement_keeps_missing(dormancy))
            dormancy->doublings = least(dormancy->doublings + 1, MOST_DOUBLINGS);
        dormancy->statement = read->statement;
        dormancy->statement_misses = 0;
    }
    dormancy->statement_misses++;
    /* Where statements cannot be told apart, nothing would wake the sources in time. */
    dormancy->fruitless_misses += read->statement != 0;
    if (dormancy->fruitless_misses > MISSES_UNTIL_DORMANT + MISSES_WHILE_DORMANT)
        dormancy->fruitless_misses = MISSES_UNTIL_DORMANT - MISSES_WHILE_ON_TRIAL;
}

/* ---- The sources that follow streams ---- */

/* What earlier sources have left to the later ones. */
enum claim {
    CLAIM_NOTHING,
    CLAIM_READ, /* the read is spoken for, but may still lengthen a sequence that it lies outside */
    CLAIM_ALL,
};

static enum claim consult(const struct engine *engine, struct reader *reader, struct step *step,
                          uint32_t place, enum claim claim)
{
    const struct source *source = AT(sources, place);
    const struct read_event *read = step->read;
    const bool relay = source->state_kind == STATE_RELAYED;
    const bool predicting = step->queue && (relay ? read->relayed : read->cold);
    const bool recognised = source->recognises && source->recognises(read->data);
    if ((!predicting && !(recognised && source->keep)) || !is_enabled(source, engine->settings) ||
        (source->find_delegated && !read->delegated))
        return claim;
    /*
     * A source that knows the host can find a scan in its memory once a read has waited. It need
     * not keep cached pages until then, so a session that never waits pays for no state.
     */
    const bool knows_host =
        source->knows_host && source->knows_host(engine->settings, engine->platform);
    if (knows_host && !reader->has_been_cold)
        return claim;
    const struct copy copy =
        find_copy(engine, place, read->file.id + (relay ? 0 : reader->copy_shift),
                  recognised || knows_host || !source->recognises);
    if (!copy.table || !enter_copy(source, copy, reader, read->now_ns))
        return claim;

    const struct question question = {
        .read = read,
        .reader = reader->id,
        .latency_ns = step->device.estimate.latency_ns,
        .claimed = claim != CLAIM_NOTHING,
        .observing = step->observing,
        .knows_host = knows_host,
        .progress = &copy.table->progress,
        .platform = engine->platform,
    };
    struct answer answer;
    fill_bytes(buffer_part(BUFFER_OF(answer), 0, offsetof(struct answer, prediction.notes)), 0);
    answer.stream = NO_STREAM;
    if (predicting)
        source->predict(copy.own, &question, &answer);
    else
        source->keep(copy.own, &question);

    bool fetching = false;
    if (answer.stream != NO_STREAM &&
        claim <= (answer.out_of_sequence ? CLAIM_READ : CLAIM_NOTHING)) {
        const uint32_t number = (place * MOST_COPIES + copy.number) * MAX_STREAMS + answer.stream;
        fetching =
            stream_follow(step,
                          (struct stream_ref){&AT(copy.table->streams, answer.stream),
                                              &AT(copy.table->progress, answer.stream), place,
                                              (uint16_t)(OWNER_FIRST_STREAM + number)},
                          &answer);
    }
    reader->copy_shift += answer.overfull && !relay;
    leave_copy(copy, reader);
    if (claim == CLAIM_ALL || (fetching && answer.takes_over))
        return CLAIM_ALL;
    return fetching || answer.claims ? CLAIM_READ : claim;
}

static void consult_all(const struct engine *engine, struct reader *reader, struct step *step)
{
    enum claim claim = CLAIM_NOTHING;
    for (uint32_t place = 0; place < SOURCES; place++) {
        /* A relayed read goes by the relay's queue, so it is only history to the other sources. */
        const bool is_history =
            step->read->relayed && AT(sources, place)->state_kind != STATE_RELAYED;
        const enum claim left =
            consult(engine, reader, step, place, is_history ? CLAIM_ALL : claim);
        claim = is_history ? claim : left;
    }
}

/* ---- Warming ---- */

/* The step of an event, with what the engine needs when the queue calls back. */
struct engine_step {
    struct step step;
    const struct engine *engine;
    struct reader *reader;
};

static struct demand demand_of(const struct step *step, const struct read_event *read,
                               const struct device_state *device)
{
    const struct engine_step *whole = (const struct engine_step *)step;
    return (struct demand){
        .state = whole->engine->warm,
        .memory = &whole->reader->memory,
        .platform = step->platform,
        .read = read,
        .device = device->estimate,
        .overread = step->limits->overread,
        .job_ns = excess(step->thread->job_seen_ns, step->thread->job_began_ns),
    };
}

/*
 * A piece is not made smaller to fit, so half of one may stick out of the window. One that a reader
 * is about to need goes before those that merely fill the window, and may exceed it by two more.
 */
static bool admits_piece(const struct step *step, const struct device_state *device, bool is_needed)
{
    const struct limits *limits = step->limits;
    const uint64_t in_flight = window_in_flight(device, LIMIT_BYTES);
    const struct admission admission = {.side = LIMIT_BYTES,
                                        .bytes = PIECE_BYTES / 2,
                                        .own_requests = UINT64_MAX,
                                        .extra_bytes = is_needed ? 2 * PIECE_BYTES : 0};
    return window_admits(device, admission) &&
           (in_flight == 0 || in_flight + admission.bytes <=
                                  least(limits->window, scale(limits->depth, PIECE_BYTES, 1)));
}

/* Requests the piece of the region that is nearest to the demand's read, or returns why not. */
static enum reason request_piece(const struct step *step, const struct device_state *device,
                                 const struct demand *demand, struct file_region *region,
                                 bool is_needed)
{
    const struct file *of_read = &demand->read->file;
    const struct open_file file = {of_read->fd, of_read->id, of_read->device, of_read->bytes};
    const uint64_t link = device->estimate.per_second[LIMIT_BYTES];
    window_open(device, LIMIT_BYTES, link, link > 0, step->now_ns);
    struct piece piece;
    if (!admits_piece(step, device, is_needed) || !warm_take_piece(demand, region, &piece))
        return REASON_CROWDED;

    enum submission submission = SUBMISSION_MADE;
    while (submission == SUBMISSION_MADE && warm_next_blocks(demand, &piece)) {
        struct order order = {.device = device,
                              .file = &file,
                              .offset = piece.blocks.from,
                              .length = piece.blocks.to - piece.blocks.from,
                              .side = LIMIT_BYTES,
                              .owner = OWNER_WARMING,
                              .pattern = PATTERN_WARM};
        submission = queue_submit(step, &order);
        piece.requested_bytes += submission == SUBMISSION_MADE ? order.length : 0;
    }
    step->outcome->tally.counts[COUNT_USED_BYTES] += warm_end_piece(demand, region, &piece);
    if (piece.finished || piece.requested_bytes > 0)
        return REASON_NONE;
    return submission == SUBMISSION_OVER_RATE  ? REASON_RATE
           : submission == SUBMISSION_DEFERRED ? REASON_CROWDED
                                               : REASON_NO_ROOM;
}

/*
 * In a region that is being warmed, a block that a source names is fetched with its whole piece.
 * The pieces then come in the order in which they are needed, and no single blocks compete with
 * them.
 */
static bool offer_to_warming(const struct step *step, const struct order *order,
                             enum submission *result)
{
    const struct open_file *file = order->file;
    const struct read_event block = {
        .file = {.fd = file->fd, .id = file->id, .device = file->device, .bytes = file->bytes},
        .offset = order->offset,
        .length = order->length,
        .now_ns = step->now_ns};
    struct demand demand = demand_of(step, &block, order->device);
    demand.hinted = true;
    const struct warm_answer answer = warm_note_block(&demand);
    if (!answer.was_warmed && !answer.region)
        return false;
    const enum reason reason =
        answer.region ? request_piece(step, order->device, &demand, answer.region, true)
                      : REASON_NONE;
    *result = reason == REASON_NONE ? SUBMISSION_NEEDLESS : SUBMISSION_DEFERRED;
    return reason == REASON_NONE || reason == REASON_CROWDED;
}

/* Fills the window with pieces around the read. Returns REASON_NONE if it has requested any. */
static enum reason request_pieces(const struct step *step, const struct demand *demand,
                                  struct file_region *region)
{
    /* Only a reader that misses feels the queue in full, and so has to heed the rest. */
    if (demand->missed && window_rests_from_warming(&step->device, step->now_ns))
        return REASON_CROWDED;
    const enum reason reason = request_piece(step, &step->device, demand, region, false);
    for (uint32_t more = 1; reason == REASON_NONE && more < MOST_PIECES_PER_READ; more++)
        if (request_piece(step, &step->device, demand, region, false) != REASON_NONE)
            break;
    return reason;
}

static void consider_warming(const struct reader *reader, const struct step *step)
{
    const struct read_event *read = step->read;
    const struct lookup *lookup = &step->lookup;
    struct tally *tally = &step->outcome->tally;
    const bool requested = lookup->verdict != VERDICT_MISS && lookup->owner != OWNER_WARMING;
    const bool is_spoken_for = requested || step->outcome->hint_count > 0;

    struct demand demand = demand_of(step, read, &step->device);
    demand.hinted = requested || (read->host_hints && read->waited);
    demand.missed = !demand.hinted && lookup->verdict == VERDICT_MISS && read->waited &&
                    read->duration_ns > step->device.estimate.latency_ns / 2;
    demand.counts = !step->in_a_dense_stream && (!requested || lookup->used_bytes > 0);
    demand.finding_ns =
        step->outcome->scouted && reader->scouting ? reader->scouting->ns_per_find : 0;
    struct warm_answer answer = warm_note_read(&demand);
    if (!answer.was_warmed && !answer.region)
        return;

    if (answer.was_warmed && !step->observing)
        accounts_settle_warmed(step, answer.used_bytes, answer.spared_waits);
    if (answer.region && answer.reason == REASON_NONE)
        answer.reason =
            step->observing ? REASON_MODE : request_pieces(step, &demand, answer.region);
    if (answer.region)
        POKE(answer.region->reason, (uint8_t)answer.reason);

    /* Until the demand has shown a hot region, its reads are just reads with no pattern. */
    const bool is_unproven = answer.reason == REASON_UNPROVEN || answer.reason == REASON_TOO_THIN;
    /* Where a file cannot be warmed, the operator had better hear what else could help. */
    const bool has_better_news =
        (tally->reason == REASON_ROW_BY_ROW || tally->reason == REASON_MODE) &&
        (answer.reason == REASON_NO_ROOM || answer.reason == REASON_MEMORY ||
         answer.reason == REASON_NO_GAIN);
    if (!is_spoken_for && !is_unproven && !has_better_news) {
        tally->pattern = PATTERN_WARM;
        tally->reason = answer.was_warmed ? REASON_NONE : answer.reason;
    }
}

/* ---- The scout ---- */

static void consider_scout(const struct engine *engine, struct scouting *scouting,
                           struct step *step)
{
    const struct read_event *read = step->read;
    const struct lookup *lookup = &step->lookup;
    struct outcome *outcome = step->outcome;
    const bool used = lookup->verdict != VERDICT_MISS && lookup->owner == OWNER_SCOUT &&
                      !lookup->evicted && !lookup->bypassed;
    const bool left_to_a_stream = step->explained || outcome->hint_count > 0;
    /* At a file's first page the kernel always reads ahead, whether or not a scan follows. */
    const bool is_lone = device_read_is_lone(read) || read->offset == 0;
    const enum scout_need need = scout_note_read(
        scouting, (struct scouted_read){read, used ? lookup->used_bytes / SCOUTED_BLOCK_BYTES : 0,
                                        lookup->verdict == VERDICT_MISS && read->waited &&
                                            is_lone && !left_to_a_stream,
                                        step->lone_wait_ns});

    outcome->scouted = used;
    outcome->orders.find_price_ns = scout_find_price_ns(step->device.estimate.latency_ns);
    outcome->stream_is_live |= used;
    if (outcome->hint_count == 0 && (used || need != SCOUT_NOT_NEEDED)) {
        outcome->tally.pattern = used ? PATTERN_SCOUT : PATTERN_NONE;
        outcome->tally.reason = used ? REASON_NONE : REASON_ROW_BY_ROW;
    }
    if (step->observing)
        return;
    if (need == SCOUT_IS_DUE && !left_to_a_stream && engine->settings->scout &&
        !read->scouts_withheld)
        outcome->orders =
            scout_orders(scouting, trust_finds(step->limits, scouting->requested, scouting->used),
                         step->device.estimate.latency_ns);
    if (outcome->orders.finds > 0)
        window_open(&step->device, LIMIT_REQUESTS, 0, false, step->now_ns);
    outcome->orders.has_finds = scouting->next < scouting->found;
}

/* Requests as many finds as the window has room for. If some are left, it says what to wait for. */
static void request_finds(struct scouting *scouting, const struct step *step, bool is_attended)
{
    const struct platform *platform = step->platform;
    struct outcome *outcome = step->outcome;
    for (; scouting->next < scouting->found; scouting->next++) {
        const struct find *find = &AT(scouting->finds, scouting->next);
        struct open_file file;
        if (!platform->find_part(platform, find->fd, find->part, step->now_ns, &file) ||
            file.id != find->file)
            continue;
        const struct device_state device = device_find(step, file.device);
        struct order order = {.device = &device,
                              .file = &file,
                              .offset = find->offset,
                              .length = SCOUTED_BLOCK_BYTES,
                              .side = LIMIT_REQUESTS,
                              .owner = OWNER_SCOUT,
                              .pattern = PATTERN_SCOUT};
        uint64_t in_flight;
        queue_oldest_in_flight(step, &device, &in_flight);
        const enum pace pace = window_has_lookups(step, &device) ? PACE_CONSIDERATE
                               : is_attended                     ? PACE_ATTENDED
                                                                 : PACE_USUAL;
        const struct admission admission = {order.side, order.length, in_flight, 0, pace, 0};
        const bool is_admitted =
            in_flight < step->limits->depth && window_admits(&device, admission);
        const enum submission submission =
            is_admitted ? queue_submit(step, &order) : SUBMISSION_DEFERRED;
        if (submission > SUBMISSION_NEEDLESS) {
            const struct request *oldest = queue_oldest_in_flight(step, &device, &in_flight);
            if (oldest && submission == SUBMISSION_DEFERRED)
                outcome->awaited =
                    (struct awaited_request){oldest->fd, oldest->file, oldest->offset,
                                             oldest->issued_ns + device.estimate.latency_ns};
            return;
        }
        scouting->requested += submission == SUBMISSION_MADE;
        scouting->device = file.device;
    }
}

static void take_scout_event(struct scouting *scouting, const struct step *step,
                             const struct event *event)
{
    const struct device_state device = device_find(step, scouting->device);
    if (event->kind == EVENT_SCOUT_END) {
        scout_note_end(scouting, event->scout_end.spent_ns, device.estimate.latency_ns,
                       event->scout_end.had_more);
        return;
    }
    if (event->kind == EVENT_FIND)
        scout_add_find(scouting, event->find.block, event->find.is_first);
    if (event->kind == EVENT_ARRIVAL)
        queue_note_arrival_of_oldest(step, &device, event->arrival_wait_ns);
    step->outcome->tally.pattern = PATTERN_SCOUT;
    /* The operator may have switched to observe mode since the scout was sent. */
    if (!step->observing)
        request_finds(scouting, step, event->scout_is_out);
}

/* ---- Events ---- */

/*
 * Tells the window if the read is a lookup: a miss that nothing fetches for. A statement that
 * hints are helping has some such misses too, and so has the start of the next. Those do not count,
 * or sessions that all gain would hold one another back.
 */
static void note_lookup(const struct step *step, const struct scouting *scouting)
{
    enum { THIS_AND_THE_NEXT = 2 };
    const struct read_event *read = step->read;
    struct thread_record *thread = step->thread;
    if (read->statement != 0 && read->statement != thread->statement) {
        thread->statement = read->statement;
        thread->helped_statements -= thread->helped_statements > 0;
    }
    if (step->outcome->hit && thread->statement != 0)
        thread->helped_statements = THIS_AND_THE_NEXT;
    if (read->waited && !step->outcome->hit && !step->outcome->stream_is_live &&
        thread->helped_statements == 0 && !(scouting && scouting->requested > 0))
        window_note_lookup(&step->device, step->session, step->now_ns);
}

static void take_read(const struct engine *engine, struct reader *reader, struct step *step)
{
    const struct read_event *read = step->read;
    struct scouting *scouting = read->cold && !read->relayed ? reader->scouting : NULL;
    reader->has_been_cold |= read->cold;
    if (step->queue) {
        if (scouting && scout_note_statement(scouting, read->statement))
            queue_drop_all(step->queue, OWNER_SCOUT);
        queue_look_up(step);
        step->outcome->hit = step->lookup.verdict != VERDICT_MISS;
        update_dormancy(&reader->dormancy, step);
    }
    if (!is_dormant(&reader->dormancy))
        consult_all(engine, reader, step);
    if (step->queue) {
        accounts_settle(step);
        note_lookup(step, scouting);
    }
    if (scouting)
        consider_scout(engine, scouting, step);
    if (engine->settings->warm && (read->cold || read->sampled_reads))
        consider_warming(reader, step);
}

/* A wait for a worker may be a wait for a processor, unless some worker has waited for a device. */
static bool workers_wait(const struct engine *engine, uint64_t now_ns)
{
    FOR_EACH (device, *engine->devices) {
        if (PEEK(device->id) == 0)
            break;
        if (distance(now_ns, PEEK(device->last_worker_wait_ns)) < SECOND)
            return true;
    }
    return false;
}

static void take_worker_wait(const struct engine *engine, struct reader *reader,
                             const struct event *event)
{
    event->worker_wait.reads->count = 0;
    *event->worker_wait.was_looked =
        event->worker_wait.is_cold || workers_wait(engine, event->now_ns);
    for (uint32_t place = 0; place < SOURCES && *event->worker_wait.was_looked; place++) {
        const struct source *source = AT(sources, place);
        if (!source->find_delegated || !is_enabled(source, engine->settings))
            continue;
        const struct copy copy = find_copy(engine, place, 0, true);
        if (copy.table && enter_copy(source, copy, reader, event->now_ns)) {
            source->find_delegated(copy.own, engine->platform, event->worker_wait.queue,
                                   event->worker_wait.reads);
            leave_copy(copy, reader);
        }
    }
}

/* Takes an event that may lead to hints, and so needs a queue to itself. */
static void take_with_queue(const struct engine *engine, struct reader *reader, struct step *step,
                            const struct event *event)
{
    const struct read_event *read = step->read;
    const bool relayed = read && read->relayed;
    /* An event that a signal handler has interrupted still needs the memory. */
    const bool may_release =
        !is_dormant(&reader->dormancy) && !reader->held_queue && !reader->held_source;
    struct leased_queue *leased =
        relayed ? relay_queue(engine)
                : own_queue(engine, reader, read ? read->file.id : 0, &step->session);
    if (!leased || !take_contested_lease(&leased->lease, reader, step->now_ns))
        return;
    reader->held_queue = relayed ? NULL : &leased->lease;
    step->queue = &leased->queue;
    if (read)
        take_read(engine, reader, step);
    else
        take_scout_event(reader->scouting, step, event);
    reader->held_queue = NULL;
    return_lease(&leased->lease, 0);
    if (may_release && is_dormant(&reader->dormancy))
        engine->platform->release_state(engine->platform);
}

/* An I/O worker sees too few of any scan's reads to follow it, so it only measures the device. */
static void take_read_for_others(const struct step *step)
{
    if (!step->read->waited)
        return;
    POKE(step->device.record->last_worker_wait_ns, step->now_ns);
    step->outcome->tally.reason = REASON_WORKER;
}

void engine_handle(const struct engine *engine, struct reader *reader, const struct event *event,
                   struct outcome *outcome)
{
    fill_bytes(buffer_part(BUFFER_OF(*outcome), 0, offsetof(struct outcome, hints)), 0);
    struct engine_step whole = {
        {.limits = &engine->settings->limits,
         .platform = engine->platform,
         .devices = engine->devices,
         .traffic = engine->traffic,
         .rate_clock = engine->rate_clock,
         .offer_to_warming = engine->settings->warm ? offer_to_warming : NULL,
         .thread = &reader->record,
         .outcome = outcome,
         .observing = event->observing,
         .now_ns = event->now_ns},
        engine,
        reader};
    struct step *step = &whole.step;
    if (event->kind == EVENT_ABANDON) {
        orphan_lease(&reader->held_source);
        orphan_lease(&reader->held_queue);
    } else if (event->kind == EVENT_WORKER_WAIT) {
        take_worker_wait(engine, reader, event);
    } else if (event->kind != EVENT_READ) {
        take_with_queue(engine, reader, step, event);
    } else {
        const struct read_event *read = step->read = event->read;
        const bool is_followed = read->cold || read->relayed;
        outcome->tally.reason = read->waited ? REASON_NO_PATTERN : REASON_CACHED;
        if (is_followed || read->sampled_reads)
            device_measure(step);
        if (read->for_others && step->device.record)
            take_read_for_others(step);
        else if (is_followed)
            take_with_queue(engine, reader, step, event);
        else
            take_read(engine, reader, step);
    }
    INVARIANT(outcome->hint_count <= (event->observing ? 0 : MAX_HINTS_PER_READ));
}

bool engine_recognises(const struct settings *settings, struct bytes data)
{
    FOR_EACH (source, sources)
        if ((*source)->recognises && is_enabled(*source, settings) && (*source)->recognises(data))
            return true;
    return false;
}

bool engine_has_requested(const struct engine *engine, uint64_t file, uint64_t offset)
{
    const struct process_queues *queues = find_queues(engine, false);
    return queues && queue_holds(&queues->each[0].queue, file, offset);
}
