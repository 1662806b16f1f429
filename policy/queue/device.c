/*
 * What a device is like, as learnt from the reads of all processes that share the state.
 *
 * Three things are estimated. The latency is what a lone small read takes. The limits are the bytes
 * and the requests a second at which the window has seen the device full. The crowd is the number
 * of streams that wait for the device at once. Nothing here asks the kernel about the device: what
 * it says of a cloud volume or of an array has little to do with how that behaves.
 */
#include "policy/queue/queue.h"
#include "policy/queue/tuning.h"

/* ---- The records ---- */

static void forget(struct device *device)
{
    _Atomic uint64_t(*words)[sizeof *device / sizeof(uint64_t)] = (__typeof__(words))device;
    for (size_t i = offsetof(struct device, latency_ns) / sizeof(uint64_t); i < COUNT_OF(*words);
         i++)
        POKE(AT(*words, i), 0);
}

static struct device *find_record(struct device (*devices)[STATE_DEVICES], uint64_t id,
                                  uint64_t now_ns)
{
    struct device *stalest = *devices;
    uint64_t longest_unused_ns = 0;
    FOR_EACH (device, *devices) {
        uint64_t found = device->id;
        if (found == 0 && atomic_compare_exchange_strong(&device->id, &found, id))
            found = id;
        if (found == id) {
            if (distance(now_ns, PEEK(device->last_seen_ns)) > SECOND)
                POKE(device->last_seen_ns, now_ns);
            return device;
        }
        /* A time far ahead is from before a reboot. One just ahead is from a racing process. */
        const uint64_t unused_ns = distance(PEEK(device->last_seen_ns), now_ns);
        if (unused_ns > longest_unused_ns) {
            longest_unused_ns = unused_ns;
            stalest = device;
        }
    }
    POKE(stalest->last_seen_ns, now_ns);
    if (atomic_exchange(&stalest->id, id) != id)
        forget(stalest);
    return stalest;
}

/*
 * The room for the traffic may hold anything at first, or what was left there for another device.
 */
static void claim_traffic(struct traffic *traffic, uint64_t id)
{
    const uint64_t tag = id * GOLDEN_RATIO;
    if (PEEK(traffic->tag) == tag)
        return;
    POKE(traffic->tag, tag);
    POKE(traffic->warming_rests_until_ns, 0);
    FOR_EACH (caution, traffic->cautions)
        POKE(*caution, 0);
    FOR_EACH (window, traffic->sides) {
        POKE(window->submitted_ns, 0);
        POKE(window->arrived_bytes, PEEK(window->submitted_bytes));
    }
}

struct device_state device_find(const struct step *step, uint64_t number)
{
    struct device *record = find_record(step->devices, number + 1, step->now_ns);
    struct traffic *traffic = &AT(*step->traffic, INDEX_OF(record, *step->devices));
    claim_traffic(traffic, number + 1);
    return (struct device_state){record, traffic, device_estimate(record, step->now_ns)};
}

/* ---- Latency ---- */

static uint64_t latency_of(const struct device *device)
{
    const uint64_t latency_ns = PEEK(device->latency_ns);
    return latency_ns ? least(latency_ns, LONGEST_LATENCY_NS) : SCHEDULER_NOISE_NS;
}

/*
 * The latency is a median, because a stall makes a read too slow, and a page on its way too quick.
 */
static void add_latency_sample(struct device *device, uint64_t latency_ns)
{
    POKE(AT(device->latency_samples, ADD(device->samples_taken, 1) % LATENCY_SAMPLES), latency_ns);

    uint64_t sorted[LATENCY_SAMPLES];
    uint32_t count = 0;
    FOR_EACH (stored, device->latency_samples) {
        const uint64_t sample = PEEK(*stored);
        if (sample == 0)
            continue;
        uint32_t place = count++;
        for (; place > 0 && sorted[place - 1] > sample; place--)
            sorted[place] = sorted[place - 1];
        sorted[place] = sample;
    }
    if (count > 0)
        POKE(device->latency_ns, sorted[(count - 1) / 2]);
}

/* Whether the read may have queued behind hints, of any process that shares the state. */
static bool had_hints_queued(const struct device *device, const struct read_event *read)
{
    return distance(read->now_ns, PEEK(device->last_hint_ns)) <
           read->duration_ns + ROUND_TRIP_LATENCIES * most(latency_of(device), SCHEDULER_NOISE_NS);
}

bool device_read_is_lone(const struct read_event *read)
{
    const uint64_t pages = pages_of(read);
    return read->fetched_bytes > 0 && read->fetched_bytes <= pages &&
           pages < USUAL_READAHEAD_BYTES && !read->host_hints;
}

void device_learn_from_read(struct device *device, const struct read_event *read)
{
    const bool first = PEEK(device->latency_ns) == 0;
    /* All processes share the record, so those on a fast device take turns to write to it. */
    if (PEEK(device->samples_taken) >= LATENCY_SAMPLES &&
        distance(read->now_ns, PEEK(device->last_seen_ns)) < SCHEDULER_NOISE_NS)
        return;
    POKE(device->last_seen_ns, read->now_ns);

    const bool lone = device_read_is_lone(read);
    /*
     * If we took a queue of our own making for the latency, that queue would grow without end. So
     * a read among hints can only lower the latency. A slow one still counts, as a vote for the
     * present value, or a few stray quick ones would decide.
     */
    if (!first && had_hints_queued(device, read)) {
        if (lone && !read->unaccounted)
            add_latency_sample(device, least(read->duration_ns, latency_of(device)));
        return;
    }
    if (lone) {
        add_latency_sample(device, read->duration_ns);
        return;
    }
    /* The page may have been on its way already, so the latency can be longer than this wait. */
    if (first)
        POKE(device->latency_ns, read->duration_ns);
    else if (clearly_exceeds(read->duration_ns, latency_of(device)) &&
             read->fetched_bytes <= USUAL_READAHEAD_BYTES &&
             mechanism_is_on(MECHANISM_LATENCY_CORRECTION))
        add_latency_sample(device, read->duration_ns);
}

void device_learn_from_lone_request(struct device *device, uint64_t age_ns)
{
    if (mechanism_is_on(MECHANISM_LATENCY_CORRECTION))
        add_latency_sample(device, age_ns);
}

/* Only the means of a round will do. Picking out single ages would drag an uneven latency along. */
void device_bound_latency(struct device *device, uint64_t least_ns, uint64_t most_ns)
{
    if (!mechanism_is_on(MECHANISM_LATENCY_CORRECTION))
        return;
    if (clearly_exceeds(least_ns, latency_of(device)))
        add_latency_sample(device, least_ns);
    else if (most_ns < percent_of(latency_of(device), CLEAR_GAIN_PERCENT))
        add_latency_sample(device, most_ns);
}

/* ---- Limits ---- */

static uint64_t lifetime_of(const struct device *device, enum limit_kind kind)
{
    return least(PEEK(AT(device->limit_lifetimes_ns, kind)), LONGEST_LIFETIME_NS);
}

/* A limit that is too low stops the very reading that would correct it, so each one lapses. */
static uint64_t known_limit(const struct device *device, enum limit_kind kind, uint64_t now_ns)
{
    const struct device_limit *limit = &AT(device->limits, kind);
    const bool lapsed = distance(now_ns, PEEK(limit->at_ns)) >= lifetime_of(device, kind) &&
                        mechanism_is_on(MECHANISM_LIMITS_LAPSE);
    return lapsed ? 0 : PEEK(limit->per_second);
}

struct device_estimate device_estimate(const struct device *device, uint64_t now_ns)
{
    struct device_estimate estimate = {.latency_ns = latency_of(device)};
    for (enum limit_kind kind = 0; kind < LIMIT_KINDS; kind++)
        estimate.per_second[kind] = known_limit(device, kind, now_ns);
    return estimate;
}

void device_learn_limit(struct device *device, enum limit_kind kind, uint64_t per_second, bool full,
                        uint64_t now_ns)
{
    struct device_limit *limit = &AT(device->limits, kind);
    const uint64_t before = PEEK(limit->per_second);
    if (full) {
        /* Each round that shows a limit lengthens its life, unless it contradicts the last. */
        const uint64_t earned_ns = per_second < before / 2 ? 0 : lifetime_of(device, kind);
        const uint64_t added_ns = LIFETIME_LATENCIES * most(latency_of(device), SCHEDULER_NOISE_NS);
        POKE(AT(device->limit_lifetimes_ns, kind), earned_ns + added_ns);
        POKE(limit->at_ns, now_ns);
    }
    if (full || (before > 0 && per_second > before))
        POKE(limit->per_second, per_second);
}

/*
 * ---- The crowd ----
 *
 * The crowd is the waits of all streams together, over the time in which those fell. It is counted
 * afresh in each period, so a process that is killed drops out by itself.
 */

static uint64_t period_ns(const struct device_state *device)
{
    return ROUND_TRIP_LATENCIES * most(device->estimate.latency_ns, SCHEDULER_NOISE_NS);
}

/* Workers that wait side by side at one place in a file are one scan, and count once. */
static uint64_t own_part(struct last_wait *last, const struct read_event *read)
{
    const uint64_t place = read->file.id * GOLDEN_RATIO + read->offset;
    const bool same_scan = distance(place, atomic_exchange(&last->place, place)) < SAME_SCAN_BYTES;
    const uint64_t since_last_ns =
        excess(read->now_ns, atomic_exchange(&last->ended_ns, read->now_ns));
    return same_scan ? least(read->duration_ns, since_last_ns) : read->duration_ns;
}

uint64_t device_count_wait(const struct device_state *device, const struct read_event *read)
{
    struct device *record = device->record;
    const uint64_t own_ns = own_part(&record->last_wait, read);
    ADD(record->census_wait_ns, own_ns);

    uint64_t started_ns = PEEK(record->census_started_ns);
    const uint64_t elapsed_ns = distance(read->now_ns, started_ns);
    /* A period lasts at least as long as this wait, or others could not have added theirs yet. */
    if (elapsed_ns > most(period_ns(device), read->duration_ns) &&
        atomic_compare_exchange_strong(&record->census_started_ns, &started_ns, read->now_ns)) {
        const uint64_t wait_ns = atomic_exchange(&record->census_wait_ns, 0);
        POKE(record->scans_before, most((wait_ns + elapsed_ns / 2) / elapsed_ns, 1));
    }
    return own_ns;
}

uint64_t device_crowd(const struct device_state *device, uint64_t now_ns)
{
    const struct device *record = device->record;
    /* A crowd that has only just gathered shows in the period under way. */
    const uint64_t elapsed_ns =
        most(distance(now_ns, PEEK(record->census_started_ns)), period_ns(device));
    return clamp(most(PEEK(record->scans_before), PEEK(record->census_wait_ns) / elapsed_ns), 1,
                 UINT16_MAX);
}

/*
 * ---- What a read waits without a hint ----
 *
 * The time saved rests on this, so it must not be too long. The device's latency will not do: on a
 * fast disk, our own queue makes that several times as long as a reader without hints ever waits.
 * So each thread goes by the quickest of its own last few lone reads.
 */

/* A read that finds its page on the way, and sets off a readahead of its own size, looks lone. */
static bool is_stray(const struct thread_record *thread, uint32_t ns)
{
    uint64_t far_slower = 0;
    FOR_EACH (other_ns, thread->lone_ns)
        far_slower += *other_ns / STRAY_TIMES > ns;
    return 2 * far_slower > least(thread->lone_count, LONE_WAITS_KEPT);
}

static void add_lone_wait(struct thread_record *thread, const struct read_event *read,
                          uint64_t latency_ns)
{
    if (thread->lone_device != read->file.device) {
        thread->lone_device = read->file.device;
        thread->lone_count = thread->quickest_lone_ns = 0;
        fill_bytes(BUFFER_OF(thread->lone_ns), 0);
    }
    if (!device_read_is_lone(read)) {
        /* The latency may then rest on a file's first read, which also waited for its extents. */
        const uint64_t known_ns = thread->quickest_lone_ns ? thread->quickest_lone_ns : latency_ns;
        if (thread->lone_count == 0 && read->duration_ns > latency_ns / FIRST_READ_LATENCIES)
            thread->quickest_lone_ns = least(read->duration_ns, known_ns);
        return;
    }
    thread->lone_ns[thread->lone_count++ % LONE_WAITS_KEPT] =
        (uint32_t)least(read->duration_ns, LONGEST_LATENCY_NS);
    thread->quickest_lone_ns = LONGEST_LATENCY_NS;
    FOR_EACH (ns, thread->lone_ns)
        if (*ns > 0 && *ns < thread->quickest_lone_ns && !is_stray(thread, *ns))
            thread->quickest_lone_ns = *ns;
}

static uint64_t least_lone_wait(const struct thread_record *thread, const struct read_event *read,
                                uint64_t latency_ns)
{
    const bool known = thread->quickest_lone_ns > 0 && thread->lone_device == read->file.device;
    const uint64_t ns = known ? least(thread->quickest_lone_ns, latency_ns) : latency_ns;
    /*
     * A thread's first reads find the device asleep, so the fewer there were, the more comes off.
     */
    return ns - least(ns, WAKING_NS) / (1 + clamp(known * thread->lone_count, 1, LONE_WAITS_KEPT));
}

void device_measure(struct step *step)
{
    const struct read_event *read = step->read;
    struct device_state *device = &step->device;
    *device = device_find(step, read->file.device);
    if (read->waited && read->fetched_bytes > 0) {
        device_learn_from_read(device->record, read);
        device->estimate.latency_ns = latency_of(device->record);
        add_lone_wait(step->thread, read, device->estimate.latency_ns);
    }
    step->lone_wait_ns = least_lone_wait(step->thread, read, device->estimate.latency_ns);
}
