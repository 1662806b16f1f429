/*
 * The window: how many bytes all sessions together may have in flight on one device.
 *
 * A device serves some number of requests at once. Fewer leave it idle. More only queue up, in
 * front of everybody else's reads. The age of a request when it arrives tells the two apart:
 *
 *     age  |            /        throughput  |     ________
 *          |           /                     |    /
 *   latency|__________/                      |   /
 *          +---------+------ in flight       +--+-+--------- in flight
 *                   knee                         knee
 *
 * Ages are taken in rounds. A round ends when a request that was made during it has arrived. The
 * device is full when readers mostly wait, ages are above the latency, and throughput has stopped
 * growing. At the end of each round, Little's law gives
 *
 *     window = max(gain x throughput x target age,  throughput x latency + 2 requests)
 *
 * The gain is 1 on a full device, and otherwise 2, so that the window doubles until it finds the
 * knee. The target age is the latency plus the short queue that we allow ourselves.
 *
 * A device has two limits, on requests and on bytes a second, and can reach both at once. So the
 * window has two sides, which follow this law separately: single blocks go by the limit on
 * requests, and large requests go by the limit on bytes.
 *
 * The kernel does not say when a hint has arrived. We learn it only when somebody reads the page,
 * and then take all older requests to have arrived as well. What is in flight is thus the
 * difference of two running totals, and a session that is killed leaves nothing to clean up.
 *
 * Sessions update the window without a lock. A lost update spoils one round, and no more.
 */
#include "policy/queue/queue.h"
#include "policy/queue/tuning.h"

/* The means of a round that has ended. */
struct summary {
    uint64_t queue_bytes;
    uint64_t request_bytes;
    uint64_t age_ns;
    uint64_t bytes_per_second;
    uint64_t link_bytes_per_second; /* leaving out the time for which the link stood idle */
    uint64_t latency_ns;
    bool alone;   /* the other side was not in use */
    bool crowded; /* several streams were waiting for the device */
    bool ages_are_sure;
    bool waited;    /* some reader did, at all */
    bool held_back; /* the device set the pace, and not the readers' own work */
};

/* What one arrival shows of one side. */
struct sample {
    uint64_t request_bytes;
    uint64_t queue_bytes;
    uint64_t issued_ns;
    uint64_t idle_ns; /* the part of its age in which the link had nothing to carry */
    bool waited;
    bool may_be_older;
};

static struct window *side_of(const struct device_state *device, enum limit_kind side)
{
    return &AT(device->traffic->sides, side);
}

static enum limit_kind other_side(enum limit_kind side)
{
    return side == LIMIT_BYTES ? LIMIT_REQUESTS : LIMIT_BYTES;
}

/* The totals wrap around. A request is in flight if its total lies ahead of that of the arrived. */
static uint64_t bytes_beyond_arrived(const struct window *window, uint32_t submitted_bytes)
{
    const uint32_t beyond = submitted_bytes - PEEK(window->arrived_bytes);
    return beyond <= INT32_MAX ? beyond : 0;
}

static uint64_t in_flight(const struct window *window)
{
    return bytes_beyond_arrived(window, PEEK(window->submitted_bytes));
}

static void note_arrived(struct window *window, uint32_t submitted_bytes, uint64_t now_ns)
{
    if (bytes_beyond_arrived(window, submitted_bytes) == 0)
        return;
    POKE(window->arrived_bytes, submitted_bytes);
    POKE(window->arrived_ns, now_ns);
}

bool window_has_arrived(const struct device_state *device, const struct request *request)
{
    const enum limit_kind side = request->side % LIMIT_KINDS;
    const struct window *window = side_of(device, side);
    const uint64_t beyond = bytes_beyond_arrived(window, request->stamp.submitted_bytes[side]);
    return beyond == 0 || beyond > in_flight(window);
}

/*
 * Where latency is uneven, a reader waits for the slowest request, and ages rise well before the
 * knee. So the target is never less than an age at which a deeper queue still paid in full.
 */
static uint64_t target_ns(const struct window *window, uint64_t latency_ns)
{
    return most(latency_ns + allowed_queue_ns(latency_ns),
                least(PEEK(window->tolerated_age_ns), STALL_LATENCIES * latency_ns));
}

uint64_t window_target_ns(const struct device_state *device, enum limit_kind side)
{
    return target_ns(side_of(device, side), device->estimate.latency_ns);
}

static uint64_t fitting_bytes(const struct window *window, uint64_t latency_ns,
                              uint64_t bytes_per_second, uint64_t request_bytes, uint64_t gain)
{
    return most(scale(bytes_per_second, gain * target_ns(window, latency_ns), SECOND),
                scale(bytes_per_second, latency_ns, SECOND) + LEAST_REQUESTS * request_bytes);
}

/* ---- The size of large requests ---- */

/* Devices split and count requests by powers of two. */
static uint64_t usual_size_from(uint64_t bytes)
{
    uint64_t size = USUAL_READAHEAD_BYTES;
    while (size < least(bytes, MAX_HINT_BYTES))
        size *= 2;
    return size;
}

/* A device may serve few requests at once, so they grow with the window until it is full. */
static void widen(struct window *window, uint64_t bytes)
{
    bytes = most(PEEK(window->bytes), bytes);
    POKE(window->bytes, bytes);
    POKE(window->request_bytes,
         page_floor(clamp(bytes / 2, USUAL_READAHEAD_BYTES, MAX_HINT_BYTES)));
    POKE(window->rounds_to_trim, ROUNDS_TO_JUDGE);
}

/*
 * Other reads wait behind each large request. So on a full device requests are halved now and then,
 * down to `harmless_bytes`, and doubled again if that has cost any throughput.
 */
static void trim_requests(struct window *window, const struct summary *round,
                          uint64_t harmless_bytes)
{
    const uint64_t bytes = PEEK(window->request_bytes);
    const bool odd = bytes != usual_size_from(bytes);
    POKE(window->rounds_to_trim, (uint32_t)excess(PEEK(window->rounds_to_trim), 1));
    if ((PEEK(window->rounds_to_trim) > 0 && !odd) || !mechanism_is_on(MECHANISM_TRIM))
        return;
    const uint64_t before = odd ? 0 : PEEK(window->untrimmed_bytes_per_second);
    POKE(window->untrimmed_bytes_per_second, 0);
    if (round->bytes_per_second < percent_of(before, SLIGHT_GAIN_PERCENT)) {
        POKE(window->request_bytes, usual_size_from(2 * bytes));
        POKE(window->rounds_to_trim, ROUNDS_PER_TRIM * ROUNDS_PER_PROBE);
    } else if (odd || bytes > most(harmless_bytes, USUAL_READAHEAD_BYTES)) {
        POKE(window->request_bytes, usual_size_from(bytes) / 2);
        POKE(window->untrimmed_bytes_per_second, round->bytes_per_second);
        POKE(window->rounds_to_trim, ROUNDS_PER_TRIM);
    }
}

/* ---- What a round leads to ---- */

static void teach_device(const struct device_state *device, enum limit_kind side,
                         const struct summary *round, uint64_t now_ns)
{
    const struct window *window = side_of(device, side);
    /* At worst, the device served the requests one after another, over the slowest link. */
    const uint64_t turn_ns =
        excess(scale(round->age_ns, round->request_bytes, round->queue_bytes),
               scale(round->request_bytes, SECOND, SLOWEST_LINK_BYTES_PER_SECOND));
    device_bound_latency(device->record, turn_ns,
                         round->ages_are_sure ? round->age_ns : UINT64_MAX);

    const uint64_t bytes_per_second = PEEK(window->bytes_per_second);
    const bool full_of_bytes = PEEK(window->full) && side == LIMIT_BYTES;
    const bool full_of_requests = PEEK(window->full) && side == LIMIT_REQUESTS;
    device_learn_limit(device->record, LIMIT_BYTES,
                       most(bytes_per_second, full_of_bytes ? round->link_bytes_per_second : 0),
                       full_of_bytes, now_ns);
    device_learn_limit(device->record, LIMIT_REQUESTS,
                       quotient(bytes_per_second, round->request_bytes), full_of_requests, now_ns);
}

static bool met_a_queue(const struct window *window, const struct summary *round)
{
    /* Until the device has been full, a large request's own transfer must not pass for a queue. */
    const uint64_t transfer_ns =
        PEEK(window->full) ? 0 : scale(round->request_bytes, SECOND, round->bytes_per_second);
    return round->age_ns >
           round->latency_ns + most(allowed_queue_ns(round->latency_ns) / 2, transfer_ns);
}

/* Whether the round was clearly faster than those before, by most of what it was deeper. */
static bool grew(const struct window *window, const struct summary *round)
{
    const uint64_t before = PEEK(window->bytes_per_second);
    const uint64_t last_queue_bytes = PEEK(window->last_queue_bytes);
    const uint64_t in_full =
        last_queue_bytes ? scale(before, round->queue_bytes, last_queue_bytes) : 0;
    return clearly_exceeds(round->bytes_per_second, before) &&
           round->bytes_per_second >= before / 2 + in_full / 2;
}

static uint64_t faded(uint64_t value)
{
    return value - value / FADE_ROUNDS;
}

/* Takes a deeper round that met a queue. Larger requests would explain a gain by themselves. */
static void learn_tolerance(struct window *window, const struct summary *round)
{
    const uint64_t tolerated_ns = PEEK(window->tolerated_age_ns);
    if (PEEK(window->full))
        POKE(window->tolerated_age_ns, faded(tolerated_ns));
    else if (!round->crowded && mechanism_is_on(MECHANISM_TOLERANCE) &&
             !clearly_exceeds(round->request_bytes, PEEK(window->last_request_bytes)))
        POKE(window->tolerated_age_ns, most(tolerated_ns, round->age_ns));
}

/* Decides whether the device is full. Returns false if the round says nothing new about that. */
static bool judge_round(struct window *window, const struct summary *round)
{
    const bool queued = met_a_queue(window, round);
    const bool deeper = clearly_exceeds(round->queue_bytes, PEEK(window->last_queue_bytes));
    /* The round after a widening still consists of requests that were made before it. */
    const bool stale = PEEK(window->widened) && queued && !deeper;
    POKE(window->widened, false);
    if (queued)
        POKE(window->opening, false);
    if (stale)
        return false;

    const uint64_t full_for = queued ? ROUNDS_TO_EMPTY : excess(PEEK(window->full), 1);
    POKE(window->full, (uint8_t)(grew(window, round) ? 0 : full_for));
    if (queued && deeper && PEEK(window->last_queue_bytes))
        learn_tolerance(window, round);
    POKE(window->last_queue_bytes, round->queue_bytes);
    POKE(window->last_request_bytes, round->request_bytes);
    POKE(window->bytes_per_second,
         most(round->bytes_per_second, faded(PEEK(window->bytes_per_second))));
    return true;
}

/* The device set the pace of this round, so the round shows what the device can do. */
static void fit_to_device(const struct device_state *device, enum limit_kind side,
                          const struct summary *round, uint64_t now_ns)
{
    struct window *window = side_of(device, side);
    if (!judge_round(window, round))
        return;
    teach_device(device, side, round, now_ns);

    const uint64_t rate = PEEK(window->bytes_per_second);
    const uint64_t full_rate = PEEK(window->full_bytes_per_second);
    /*
     * Rounds that several sessions share are uneven, and one that looks empty may well be chance.
     */
    const bool stays_full = round->crowded && !clearly_exceeds(rate, full_rate);
    if (PEEK(window->full))
        POKE(window->full_bytes_per_second, most(rate, full_rate - full_rate / ROUNDS_PER_PROBE));
    if (!PEEK(window->full) && !stays_full) {
        const uint64_t bytes =
            fitting_bytes(window, round->latency_ns, rate, round->request_bytes, WINDOW_GAIN_TIMES);
        POKE(window->widened, clearly_exceeds(bytes, PEEK(window->bytes)));
        widen(window, bytes);
        return;
    }
    trim_requests(window, round, scale(rate, allowed_queue_ns(round->latency_ns), SECOND));
    const uint64_t request_bytes =
        side == LIMIT_BYTES ? PEEK(window->request_bytes) : round->request_bytes;
    /* Now and then the window is doubled for one round, in case the device has changed. */
    const bool probes =
        PEEK(window->rounds) % ROUNDS_PER_PROBE == 0 && mechanism_is_on(MECHANISM_PROBE);
    uint64_t bytes = fitting_bytes(window, round->latency_ns, rate, request_bytes, 1);
    /*
     * A lone reader needs the queue that we allow, to bridge its own pauses. In a crowd another
     * session fills each pause, and all their misses feel the queue, so half of it will do.
     */
    if (round->crowded)
        bytes -= excess(bytes, scale(rate, round->latency_ns, SECOND)) / 2;
    POKE(window->bytes, probes ? WINDOW_GAIN_TIMES * bytes : bytes);
}

/* Sessions set the pace themselves by giving way, so only the knee tells of the device. */
static void fit_to_knee(const struct device_state *device, struct window *window,
                        const struct summary *round, uint64_t now_ns)
{
    const uint64_t limit = quotient(knee_bytes_per_second(&window->knee), round->request_bytes);
    POKE(window->bytes, most(PEEK(window->bytes), knee_allowed_bytes(&window->knee)));
    POKE(window->bytes_per_second,
         most(round->bytes_per_second, faded(PEEK(window->bytes_per_second))));
    if (limit)
        device_learn_limit(device->record, LIMIT_REQUESTS, limit, true, now_ns);
}

/* The readers' own work set the pace, or their pages were cached, so the device showed nothing. */
static void fit_to_readers(struct window *window, const struct summary *round)
{
    const uint64_t rate = most(round->bytes_per_second, PEEK(window->bytes_per_second));
    const uint64_t bytes =
        fitting_bytes(window, round->latency_ns, rate, round->request_bytes, WINDOW_GAIN_TIMES);
    POKE(window->last_queue_bytes, 0);
    if (round->age_ns > target_ns(window, round->latency_ns))
        POKE(window->opening, false);
    POKE(window->bytes,
         round->waited && !PEEK(window->full) ? bytes : least(PEEK(window->bytes), bytes));
}

/*
 * While both sides are in use, each one's ages include the other's queue, and depth always buys
 * throughput at the other's cost. So the device is shared by a fixed rule. Single blocks keep the
 * window that suited them alone. Large requests may then double the age, and so take about half.
 */
static void fit_beside_other_side(const struct device_state *device, enum limit_kind side,
                                  const struct summary *round, uint64_t now_ns)
{
    struct window *window = side_of(device, side);
    const bool large = side == LIMIT_BYTES;
    POKE(window->last_queue_bytes, 0);
    POKE(window->opening, false);
    /* Unless readers were waiting, much of what seemed to be in flight may have arrived unseen. */
    if (large && !round->held_back)
        return;
    const uint64_t before = PEEK(window->bytes_per_second);
    const uint64_t rate = most(round->bytes_per_second, large ? faded(before) : before);
    POKE(window->bytes_per_second, rate);
    POKE(window->bytes, fitting_bytes(window, round->latency_ns, rate, round->request_bytes,
                                      large ? WINDOW_GAIN_TIMES : 1));
    if (large)
        device_learn_limit(device->record, LIMIT_BYTES, rate,
                           round->age_ns > target_ns(window, round->latency_ns) * 3 / 2, now_ns);
}

/* ---- Rounds ---- */

static void begin_round(const struct device_state *device, enum limit_kind side, uint64_t now_ns)
{
    struct round *round = &side_of(device, side)->round;
    POKE(round->started_ns, now_ns);
    POKE(round->samples, 0);
    POKE(round->request_bytes, 0);
    POKE(round->queue_bytes, 0);
    POKE(round->age_ns, 0);
    POKE(round->idle_ns, 0);
    POKE(round->waited_ns, 0);
    POKE(round->doubtful, false);
}

/* Little's law. A request that took less than the latency was on its way already, or cached. */
static uint64_t throughput(uint64_t queue_bytes, uint64_t age_ns, uint64_t latency_ns)
{
    return scale(queue_bytes, SECOND, most(age_ns, latency_ns));
}

static struct summary summarise(const struct device_state *device, enum limit_kind side,
                                uint64_t samples, uint64_t now_ns)
{
    const struct round *round = &side_of(device, side)->round;
    const uint64_t latency_ns = device->estimate.latency_ns, waited_ns = PEEK(round->waited_ns);
    struct summary summary = {
        .queue_bytes = quotient(PEEK(round->queue_bytes), samples),
        .request_bytes = quotient(PEEK(round->request_bytes), samples),
        .age_ns = quotient(PEEK(round->age_ns), samples),
        .alone = distance(now_ns, PEEK(side_of(device, other_side(side))->submitted_ns)) >
                 excess(now_ns, PEEK(round->started_ns)) + ROUND_TRIP_LATENCIES * latency_ns,
        .crowded = device_crowd(device, now_ns) > 1,
        .latency_ns = latency_ns,
        .ages_are_sure = !PEEK(round->doubtful),
        .waited = waited_ns > 0,
        .held_back = waited_ns > excess(now_ns, PEEK(round->started_ns)) / 2,
    };
    summary.bytes_per_second = throughput(summary.queue_bytes, summary.age_ns, latency_ns);
    summary.link_bytes_per_second =
        throughput(summary.queue_bytes,
                   excess(summary.age_ns, quotient(PEEK(round->idle_ns), samples)), latency_ns / 2);
    return summary;
}

static void add_sample(const struct device_state *device, enum limit_kind side,
                       struct sample sample, uint64_t now_ns)
{
    struct window *window = side_of(device, side);
    struct round *round = &window->round;
    const uint64_t latency_ns = device->estimate.latency_ns;
    const uint64_t age_ns = excess(now_ns, sample.issued_ns);
    if (sample.issued_ns < PEEK(window->opened_ns)) {
        begin_round(device, side, now_ns);
        return;
    }
    /* A round's means lag behind its window, so a window that is opening follows each arrival. */
    if (sample.waited && PEEK(window->opening))
        widen(window,
              fitting_bytes(window, latency_ns, throughput(sample.queue_bytes, age_ns, latency_ns),
                            sample.request_bytes, WINDOW_GAIN_TIMES));

    ADD(round->queue_bytes, sample.queue_bytes);
    ADD(round->age_ns, age_ns);
    if (sample.idle_ns)
        ADD(round->idle_ns, sample.idle_ns);
    if (sample.may_be_older)
        POKE(round->doubtful, true);
    const uint64_t bytes = ADD(round->request_bytes, sample.request_bytes) + sample.request_bytes;
    uint32_t samples = ADD(round->samples, 1) + 1;
    const bool ends = sample.issued_ns >= PEEK(round->started_ns) &&
                      (samples >= ROUND_REQUESTS || bytes > MAX_HINT_BYTES);
    /* Of several sessions that see the round end, only one gets to take its samples. */
    if (!ends || !atomic_compare_exchange_strong(&round->samples, &samples, 0))
        return;

    const struct summary summary = summarise(device, side, samples, now_ns);
    begin_round(device, side, now_ns);
    ADD(window->rounds, 1);
    POKE(window->slack, !summary.held_back);
    const bool gave_way =
        summary.held_back && knee_take_round(&window->knee, summary.queue_bytes, summary.age_ns);
    if (!summary.alone)
        fit_beside_other_side(device, side, &summary, now_ns);
    else if (gave_way)
        fit_to_knee(device, window, &summary, now_ns);
    else if (summary.held_back)
        fit_to_device(device, side, &summary, now_ns);
    else
        fit_to_readers(window, &summary);
}

/* ---- Requests, arrivals and misses ---- */

void window_open(const struct device_state *device, enum limit_kind side, uint64_t bytes_per_second,
                 bool measured, uint64_t now_ns)
{
    struct window *window = side_of(device, side);
    const uint64_t latency_ns = device->estimate.latency_ns;
    if (distance(now_ns, PEEK(window->submitted_ns)) <
        IDLE_TARGET_AGES * target_ns(window, latency_ns))
        return;
    POKE(window->arrived_bytes, PEEK(window->submitted_bytes));
    POKE(window->opened_ns, now_ns);
    POKE(window->bytes, measured ? 0 : USUAL_READAHEAD_BYTES);
    POKE(window->bytes_per_second, 0);
    POKE(window->full_bytes_per_second, 0);
    POKE(window->last_queue_bytes, 0);
    POKE(window->tolerated_age_ns, 0);
    POKE(window->untrimmed_bytes_per_second, 0);
    POKE(window->rounds, 0);
    POKE(window->opening, true);
    POKE(window->widened, false);
    POKE(window->slack, false);
    POKE(window->full, 0);
    widen(window,
          fitting_bytes(window, latency_ns, bytes_per_second, 0, measured ? 1 : WINDOW_GAIN_TIMES));
    begin_round(device, side, now_ns);
}

struct stamp window_note_request(const struct device_state *device, enum limit_kind side,
                                 uint64_t bytes, uint64_t now_ns)
{
    if (in_flight(side_of(device, side)) == 0)
        POKE(side_of(device, side)->arrived_ns, now_ns);
    struct stamp stamp = {
        .stale_ns = (uint32_t)least(excess(now_ns, PEEK(side_of(device, LIMIT_BYTES)->arrived_ns)),
                                    SECOND)};
    ADD(side_of(device, side)->submitted_bytes, (uint32_t)bytes);
    POKE(side_of(device, side)->submitted_ns, now_ns);
    POKE(device->record->last_hint_ns, now_ns);
    for (enum limit_kind each = 0; each < LIMIT_KINDS; each++) {
        stamp.submitted_bytes[each] = PEEK(side_of(device, each)->submitted_bytes);
        stamp.queue_bytes[each] = (uint32_t)in_flight(side_of(device, each));
    }
    return stamp;
}

void window_note_arrival(const struct device_state *device, const struct request *request,
                         uint64_t wait_ns, uint64_t now_ns)
{
    const enum limit_kind side = request->side % LIMIT_KINDS;
    const uint64_t age_ns = excess(now_ns, request->issued_ns);
    const bool waited = wait_ns > 0;
    /*
     * A page that was cached all along seems to arrive at once. That cannot mislead a lone reader,
     * who has read all earlier requests by then, but it says nothing of those of other sessions.
     * The scout and warming name only pages that they have found to be absent.
     */
    const bool was_absent = waited || request->owner < OWNER_FIRST_STREAM;
    const bool is_news = !window_has_arrived(device, request) &&
                         (was_absent || PEEK(device->record->scans_before) <= 1 ||
                          age_ns >= window_target_ns(device, side));
    POKE(device->record->last_hint_ns, now_ns);
    for (enum limit_kind each = 0; each < LIMIT_KINDS; each++) {
        struct window *window = side_of(device, each);
        if (request->stamp.queue_bytes[each] == 0)
            continue;
        if (is_news)
            note_arrived(window, request->stamp.submitted_bytes[each], now_ns);
        if (waited)
            ADD(window->round.waited_ns, wait_ns);
    }
    /* A request that came long ago, and is only now being read, says nothing of the device. */
    if (request->read_to > 0 || (!is_news && !waited))
        return;

    const uint64_t large_bytes = request->stamp.queue_bytes[LIMIT_BYTES];
    if (wait_ns > age_ns / STALL_LATENCIES && !request->may_be_older &&
        large_bytes + request->stamp.queue_bytes[LIMIT_REQUESTS] <= LONE_REQUEST_BYTES)
        device_learn_from_lone_request(device->record, age_ns);
    add_sample(device, side,
               (struct sample){request->bytes, request->stamp.queue_bytes[side], request->issued_ns,
                               0, waited, request->may_be_older},
               now_ns);
    /* Few warmed pieces are read while in flight, so the blocks behind them must show their age. */
    if (side == LIMIT_REQUESTS && waited && large_bytes > 0)
        add_sample(device, LIMIT_BYTES,
                   (struct sample){least(large_bytes, PIECE_BYTES), large_bytes,
                                   excess(request->issued_ns, request->stamp.stale_ns), 0, true,
                                   true},
                   now_ns);
}

/* The most that the requests in flight can have kept another read waiting. */
static uint64_t backlog_ns(const struct device_state *device)
{
    const uint64_t link = device->estimate.per_second[LIMIT_BYTES];
    const uint64_t requests = device->estimate.per_second[LIMIT_REQUESTS];
    const struct window *small = side_of(device, LIMIT_REQUESTS);
    const uint64_t blocks =
        in_flight(small) / most(PEEK(small->last_request_bytes), UINT64_C(2) * PAGE_BYTES);
    return scale(in_flight(side_of(device, LIMIT_BYTES)), SECOND,
                 link ? link : SLOWEST_LINK_BYTES_PER_SECOND) +
           (requests ? scale(blocks, SECOND, requests) : 0);
}

/*
 * A miss feels the whole queue in front of it, and the reader can do nothing meanwhile. So warming
 * may hold misses up for half of the time at most. Beyond that it rests.
 */
static void charge_warming(struct traffic *traffic, uint64_t delay_ns, uint64_t now_ns)
{
    const uint64_t until_ns = PEEK(traffic->warming_rests_until_ns);
    const uint64_t from_ns = distance(until_ns, now_ns) > LONGEST_LIFETIME_NS ? 0 : until_ns;
    POKE(traffic->warming_rests_until_ns,
         most(from_ns, excess(now_ns, delay_ns + WARMING_BURST_NS)) +
             WARMING_REST_TIMES * delay_ns);
}

uint64_t window_note_miss(const struct device_state *device, const struct read_event *read)
{
    const uint64_t latency_ns = device->estimate.latency_ns, now_ns = read->now_ns;
    const uint64_t began_ns = excess(now_ns, read->duration_ns);
    const uint64_t delay_ns = device_read_is_lone(read)
                                  ? least(excess(read->duration_ns, latency_ns), backlog_ns(device))
                                  : 0;
    for (enum limit_kind side = 0; side < LIMIT_KINDS; side++) {
        struct window *window = side_of(device, side);
        const uint64_t queue_bytes = in_flight(window), submitted_ns = PEEK(window->submitted_ns);
        /* The read proves nothing about requests that were made after it had begun. */
        if (queue_bytes == 0 || (submitted_ns > began_ns && submitted_ns < now_ns + SECOND))
            continue;
        const uint64_t known_ns = PEEK(window->arrived_ns);
        note_arrived(window, PEEK(window->submitted_bytes), now_ns);
        if (side != LIMIT_BYTES || !device_read_is_lone(read))
            continue;
        charge_warming(device->traffic, delay_ns, now_ns);
        ADD(window->round.waited_ns, read->duration_ns);
        if (began_ns < known_ns + target_ns(window, latency_ns))
            add_sample(device, side,
                       (struct sample){least(queue_bytes, PIECE_BYTES), queue_bytes, known_ns,
                                       latency_ns, true, true},
                       now_ns);
    }
    return delay_ns;
}

/* ---- Admission ---- */

uint64_t window_in_flight(const struct device_state *device, enum limit_kind side)
{
    return in_flight(side_of(device, side));
}

/* One block, and as many more as the device delivers in that part of its latency. */
static uint64_t blocks_within(const struct device_state *device, const struct window *window,
                              uint64_t latency_percent)
{
    const uint64_t ns = percent_of(device->estimate.latency_ns, latency_percent);
    return 1 + scale(PEEK(window->bytes_per_second), ns, SECOND) / SCOUTED_BLOCK_BYTES;
}

/* As much as arrives within a latency and a quarter is enough to keep the device busy. */
static uint64_t bytes_at(const struct device_state *device, struct window *window, enum pace pace)
{
    if (pace == PACE_USUAL)
        return PEEK(window->bytes);
    if (pace == PACE_CONSIDERATE)
        return knee_heed(&window->knee, PEEK(window->bytes_per_second));
    return (PEEK(window->bytes_per_second) ? blocks_within(device, window, 100 + QUEUE_PERCENT)
                                           : FIRST_SCOUTED_DEPTH) *
           SCOUTED_BLOCK_BYTES;
}

/* A lookup waits behind all requests that are made at once, even if the device was idle. */
static uint64_t considerate_burst(const struct device_state *device, const struct window *window)
{
    return most(blocks_within(device, window, QUEUE_PERCENT / 2), LEAST_REQUESTS);
}

/*
 * Each source may have a few requests whatever the others have, so that none is starved. Beside
 * lookups that is one, which takes the place of the read that it would have waited for.
 */
bool window_admits(const struct device_state *device, struct admission admission)
{
    struct window *window = side_of(device, admission.side);
    const bool is_considerate = admission.pace == PACE_CONSIDERATE;
    if (admission.own_requests < (is_considerate ? 1 : LEAST_REQUESTS) || in_flight(window) == 0)
        return true;
    return in_flight(window) + admission.bytes <=
               bytes_at(device, window, admission.pace) + admission.extra_bytes &&
           (!is_considerate || admission.burst < considerate_burst(device, window));
}

/*
 * Lookups come by chance, and busy sessions are watched only in bursts, so a pause does not mean
 * that they have ended. The longer they have gone on, the longer a pause must be to show that.
 */
static bool lookups_go_on(const struct traffic *traffic, uint64_t missed_ns, uint64_t now_ns)
{
    const uint64_t lasted_ns = excess(missed_ns, PEEK(traffic->lookups_began_ns));
    return distance(now_ns, missed_ns) <
           clamp(lasted_ns / 2, JOB_PAUSE_NS, LONGEST_LOOKUP_PAUSE_NS);
}

/* All sessions share the record, so it is written no more often than it must be. */
void window_note_lookup(const struct device_state *device, uint64_t session, uint64_t now_ns)
{
    if (distance(now_ns, PEEK(device->traffic->lookup_missed_ns)) <= SCHEDULER_NOISE_NS)
        return;
    if (!lookups_go_on(device->traffic, PEEK(device->traffic->lookup_missed_ns), now_ns))
        POKE(device->traffic->lookups_began_ns, now_ns);
    if (PEEK(device->traffic->lookup_session) != session)
        POKE(device->traffic->other_lookup_missed_ns, PEEK(device->traffic->lookup_missed_ns));
    POKE(device->traffic->lookup_missed_ns, now_ns);
    POKE(device->traffic->lookup_session, session);
}

bool window_has_lookups(const struct step *step, const struct device_state *device)
{
    const struct traffic *traffic = device->traffic;
    const uint64_t missed_ns = PEEK(traffic->lookup_session) == step->session
                                   ? PEEK(traffic->other_lookup_missed_ns)
                                   : PEEK(traffic->lookup_missed_ns);
    return missed_ns >= step->thread->job_began_ns &&
           lookups_go_on(traffic, missed_ns, step->now_ns);
}

bool window_rests_from_warming(const struct device_state *device, uint64_t now_ns)
{
    const uint64_t rest_ns = excess(PEEK(device->traffic->warming_rests_until_ns), now_ns);
    return rest_ns > 0 && rest_ns < LONGEST_LIFETIME_NS && mechanism_is_on(MECHANISM_WARM_REST);
}
