/*
 * Drives the engine with arbitrary reads, leaves and scouts, and holds each outcome to the limits.
 * Between events it scribbles over all shared memory, as any process that shares it might.
 */
#include <stddef.h>
#include <stdlib.h>

#include "include/arithmetic.h"
#include "policy/engine.h"
#include "policy/queue/tuning.h"
#include "tests/sim/btree_builder.h"
#include "tests/sim/fake_platform.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

struct fuzz_order {
    uint8_t kind;
    uint8_t repeats;
    uint16_t small;
    uint32_t medium;
    uint64_t large;
};

/* Bits of `kind` and of `repeats`. */
enum { RESUMED = 0x08, RELAYED = 0x10, SAID_RANDOM = 0x20, HOST_HINTS = 0x40, WAITED = 0x80 };
enum { TURNS = 0x1f, WARM = 0x20, OBSERVING = 0x40, SECOND_PART = 0x80 };

enum { READERS = 3, MOST_READS = 3000, TIMED_PAGES = 1 << 12 };

#define LARGEST_FILE_BYTES (2048 * MIB)

/*
 * The engine lays the relay out as a lease and a queue, and then the copies of the relayed source.
 * Each copy has a table of streams that ends with a lease, and then the source's own state.
 */
enum {
    LEASE_BYTES = 16,
    QUEUE_END = LEASE_BYTES + sizeof(struct queue),
    STREAMS_BYTES = MAX_STREAMS * sizeof(struct stream),
    PROGRESS_BYTES = MAX_STREAMS * sizeof(struct progress),
    RELAY_ROOM_BYTES = 512 << 10,
};

static _Alignas(64) uint8_t relay[RELAY_ROOM_BYTES];
static struct device devices[STATE_DEVICES];
static struct traffic traffic[STATE_DEVICES];
static struct warm_state warm;
static _Atomic uint64_t rate_clock;
static struct settings settings;
static struct fake_platform fake;
static struct reader readers[READERS];
static struct scouting scouting; /* of the first reader */
static uint64_t now_ns;
static uint32_t reads;
static uint64_t rate_spent_until_ns; /* by the hints that have been given at the present rate */
static bool traffic_is_damaged;
static struct engine engine = {&settings,   &fake.platform, &devices, &traffic,
                               &rate_clock, {relay, 0},     &warm};

/* Enough of a disk for the window to find a latency, a queue and evictions. */
static struct {
    uint64_t latency_ns;
    uint64_t turn_ns; /* that each request keeps it busy */
    uint64_t work_ns; /* of the reader, between reads */
    uint64_t free_at_ns;
    uint64_t crowd; /* of readers whose waits overlap */
    uint32_t evicts_one_in;
    bool unaccounted;
    uint64_t arrivals_ns[TIMED_PAGES];
} disk;

static uint64_t *arrival_of(uint64_t offset)
{
    return &disk.arrivals_ns[offset / PAGE_BYTES % TIMED_PAGES];
}

static void request(uint64_t offset, uint64_t length)
{
    disk.free_at_ns = most(disk.free_at_ns, now_ns) + disk.turn_ns;
    for (uint64_t done = 0; done < length; done += PAGE_BYTES)
        *arrival_of(offset + done) = disk.free_at_ns + disk.latency_ns;
}

static void time_read(struct read_event *read, const struct fuzz_order *order)
{
    now_ns += disk.work_ns;
    if (read->waited && (!*arrival_of(read->offset) || reads % disk.evicts_one_in == 0)) {
        read->fetched_bytes = page_ceiling(read->length)
                              << (order->small % 16 == 0 ? 5 : order->small % 16 == 1);
        request(read->offset, PAGE_BYTES);
    }
    read->duration_ns =
        MICROSECOND + (read->waited ? excess(*arrival_of(read->offset), now_ns) : 0);
    read->waited = read->duration_ns > MICROSECOND;
    read->unaccounted = read->waited && disk.unaccounted;
    read->now_ns = now_ns += read->duration_ns / most(disk.crowd, 1);
    *arrival_of(read->offset) = 0;
}

/* ---- Shared memory ---- */

static size_t in_cache_lines(size_t bytes)
{
    return (bytes + 63) / 64 * 64;
}

static const struct source *relayed_source(void)
{
    FOR_EACH (source, sources)
        if ((*source)->state_kind == STATE_RELAYED)
            return *source;
    abort();
}

static size_t own_state_start(void)
{
    return in_cache_lines(STREAMS_BYTES + PROGRESS_BYTES + LEASE_BYTES) + MOAT_BYTES;
}

/* With the number of copies, it gives the end of the relay. */
static uint8_t *relay_copy(uint32_t number)
{
    return relay + in_cache_lines(QUEUE_END) +
           number *
               (own_state_start() + in_cache_lines(relayed_source()->state_bytes) + MOAT_BYTES);
}

static uint64_t next_random(uint64_t *state)
{
    const uint64_t mixed = (*state += GOLDEN_RATIO) * GOLDEN_RATIO;
    return (mixed ^ mixed >> 32) * GOLDEN_RATIO;
}

/* The value may be wild, small, nearly right, or just short of wrapping around. */
static uint64_t damaged(uint64_t word, uint64_t *state)
{
    const uint64_t wild = next_random(state), choice = next_random(state) >> 32;
    const uint64_t small = wild >> (32 + choice / 8 % 32);
    const uint64_t values[] = {wild,   small, word + small,       word - small,
                               ~small, 0,     word ^ small << 32, wild >> choice / 8 % 64};
    return values[choice % COUNT_OF(values)];
}

/* Most orders damage one word, and prefer one that is in use. Some damage many words, or all. */
static void scribble(void *target, size_t bytes, const struct fuzz_order *order)
{
    uint64_t *const words = target, state = order->large;
    const size_t count = bytes / sizeof *words;
    const uint32_t manner = order->repeats & TURNS;
    if (manner < 4) {
        for (size_t i = 0; i < count; i++)
            if (manner < 2 || next_random(&state) >> 61 == 0)
                words[i] = manner == 0 ? next_random(&state) : damaged(words[i], &state);
        return;
    }
    size_t at = order->medium % count;
    for (size_t tried = 0; manner % 4 && words[at] == 0 && tried < count; tried++)
        at = (at + 1) % count;
    words[at] = damaged(words[at], &state);
}

static void scribble_on_relayed_streams(const struct fuzz_order *order)
{
    uint8_t *const copy = relay_copy(order->small / 8U % relayed_source()->copies);
    if (order->small % 8 < 4)
        scribble(copy + own_state_start(), relayed_source()->state_bytes, order);
    else if (order->small % 8 < 6)
        scribble(copy, STREAMS_BYTES, order);
    else if (order->small % 8 < 7)
        scribble(copy + STREAMS_BYTES, PROGRESS_BYTES, order);
    else
        scribble(copy + STREAMS_BYTES + PROGRESS_BYTES, LEASE_BYTES, order);
}

/* Every place is taken, although the counts may say that some requests have been dropped. */
static void fill_queue(struct queue *queue, uint32_t dropped)
{
    FOR_EACH (request, queue->requests)
        request->bytes |= PAGE_BYTES;
    queue->first = 0;
    queue->end = QUEUE_CAPACITY;
    queue->dropped = dropped;
}

static void scribble_on_relayed_queue(const struct fuzz_order *order)
{
    struct queue *const queue = (struct queue *)(relay + LEASE_BYTES);
    uint32_t *const counts[] = {&queue->first, &queue->end, &queue->dropped};
    if (order->small % 8 == 0)
        scribble(relay, LEASE_BYTES, order);
    else if (order->small % 8 < 6)
        scribble(queue, sizeof *queue, order);
    else if (order->small % 8 == 6)
        fill_queue(queue, order->medium % 4);
    /* Wild counts mostly make the queue look empty, so some are set near their range. */
    for (uint32_t i = 0; i < COUNT_OF(counts) && order->small % 8 >= 4; i++)
        if (order->small >> (3 + i) & 1)
            *counts[i] = (uint32_t)(order->large >> 16 * i) %
                         (order->small >> (6 + i) & 1 ? 2 : 2 * QUEUE_CAPACITY);
}

static void scribble_on_records(const struct fuzz_order *order)
{
    const size_t records = order->small % 8 ? 2 : STATE_DEVICES;
    struct file_region *const region = region_find(&warm, DATA_FD, 0);
    if (order->small & 0x08)
        scribble(devices, records * sizeof *devices, order);
    if (order->small & 0x10) {
        scribble(traffic, records * sizeof *traffic, order);
        traffic_is_damaged = true;
    }
    /* Traffic whose tag is wrong is partly reset, so some orders put the tags right. */
    for (size_t i = 0; i < records && order->small % 2; i++)
        traffic[i].tag = devices[i].id * GOLDEN_RATIO;
    if (order->small & 0x20)
        scribble(region ? region : warm.regions, sizeof *region, order);
    if (order->small & 0x40)
        scribble(&warm.refaults, sizeof warm.refaults, order);
    if (order->small & 0x80) {
        scribble(&rate_clock, sizeof rate_clock, order);
        rate_spent_until_ns = 0;
    }
    if (order->small % 16 == 0)
        scribble(&warm, sizeof warm, order);
}

/* ---- What every outcome must be like ---- */

static uint64_t hash_of_device_ids(void)
{
    uint64_t hash = 0;
    FOR_EACH (device, devices)
        hash = (hash + device->id) * GOLDEN_RATIO;
    return hash;
}

static bool was_just_hinted(uint64_t number)
{
    FOR_EACH (device, devices)
        if (device->id == number + 1 && device->last_hint_ns == now_ns)
            return true;
    return false;
}

/*
 * Some reads claim another size or device than the platform gives their file. Warming goes by the
 * read, and the other sources go by the platform. The hint must count on that file's device, which
 * shows unless a record has passed to another device during the event.
 */
static void check_hint(const struct hint *hint, const struct file *read, bool devices_changed)
{
    REQUIRE(hint->fd >= DATA_FD && hint->fd < FAKE_FDS);
    REQUIRE(hint->length > 0 && hint->length <= MAX_HINT_BYTES);
    REQUIRE(hint->offset < LARGEST_FILE_BYTES);
    REQUIRE(hint->pattern > PATTERN_NONE && hint->pattern < PATTERN_KINDS);

    struct open_file file;
    fake.platform.find_part(&fake.platform, hint->fd, hint->fd == SECOND_PART_FD, now_ns, &file);
    const bool as_read = read && hint->fd == read->fd && hint->pattern == PATTERN_WARM;
    REQUIRE(hint->offset + hint->length <= most(file.bytes, as_read ? read->bytes : 0));
    REQUIRE(devices_changed || was_just_hinted(file.device) ||
            (as_read && was_just_hinted(read->device)));
}

static void check_rate(const struct hint *hint)
{
    if (settings.limits.rate == 0)
        return;
    REQUIRE(rate_spent_until_ns <= now_ns + RATE_BURST_NS);
    rate_spent_until_ns =
        most(rate_spent_until_ns, now_ns) + scale(hint->length, SECOND, settings.limits.rate);
}

/* The hints that go by offsets in one event are all for one stream, and all lie ahead of it. */
static void check_limits(const struct outcome *outcome)
{
    const struct limits *limits = &settings.limits;
    uint64_t stream_hints = 0, stream_bytes = 0, scouted_hints = 0;
    for (uint32_t i = 0; i < outcome->hint_count; i++) {
        const struct hint *hint = &outcome->hints[i];
        check_rate(hint);
        REQUIRE(hint->pattern != PATTERN_WARM || (settings.warm && limits->overread > 1));
        stream_hints += hint->pattern <= PATTERN_PERIODIC;
        stream_bytes += hint->pattern <= PATTERN_PERIODIC ? hint->length : 0;
        scouted_hints += hint->pattern == PATTERN_SCOUT;
    }
    REQUIRE(stream_hints <= limits->depth && stream_bytes <= limits->window);
    /* Only the traffic tells which of a scout's requests are still in flight. */
    REQUIRE(scouted_hints <= limits->depth || traffic_is_damaged);
    REQUIRE(outcome->orders.finds <= (settings.scout ? least(MOST_FINDS, 2 * limits->depth) : 0));
    REQUIRE((uint64_t)outcome->orders.finds * SCOUTED_BLOCK_BYTES <= limits->window);
}

/* Hands the engine an event, checks what comes out, and passes the hints to the disk. */
static void handle(struct reader *reader, struct event event, struct outcome *outcome)
{
    const uint64_t device_ids = hash_of_device_ids();
    event.now_ns = now_ns;
    engine_handle(&engine, reader, &event, outcome);

    REQUIRE(!reader->held_queue && !reader->held_source && !fake.memory_is_open);
    REQUIRE(outcome->hint_count <= (event.observing ? 0 : MAX_HINTS_PER_READ));
    REQUIRE(outcome->orders.finds == 0 || (reader->scouting && !event.observing));
    REQUIRE(outcome->tally.pattern < PATTERN_KINDS && outcome->tally.reason < REASON_KINDS);
    REQUIRE(scouting.next <= scouting.found && scouting.found <= MOST_FINDS);
    REQUIRE(!outcome->awaited.due_ns ||
            (outcome->awaited.fd >= DATA_FD && outcome->awaited.fd < FAKE_FDS &&
             outcome->awaited.offset < LARGEST_FILE_BYTES));
    check_limits(outcome);
    for (uint32_t i = 0; i < outcome->hint_count; i++) {
        check_hint(&outcome->hints[i], event.kind == EVENT_READ ? &event.read->file : NULL,
                   hash_of_device_ids() != device_ids);
        request(outcome->hints[i].offset, outcome->hints[i].length);
    }
}

/* ---- Events ---- */

/* Some arrivals are reported although nothing is awaited. */
static void attend_to_finds(uint32_t turns, bool scout_is_out)
{
    struct outcome outcome;
    for (uint32_t turn = 0; turn < turns; turn++) {
        handle(readers, (struct event){.kind = EVENT_SCOUT_POLL, .scout_is_out = scout_is_out},
               &outcome);
        if (!outcome.awaited.due_ns && turn % 7 != 6)
            continue;
        const uint64_t wait_ns = turn % 3 ? excess(*arrival_of(outcome.awaited.offset), now_ns) : 0;
        now_ns += wait_ns + disk.turn_ns;
        handle(
            readers,
            (struct event){EVENT_ARRIVAL, .scout_is_out = scout_is_out, .arrival_wait_ns = wait_ns},
            &outcome);
    }
}

/*
 * A scout names the blocks of a stride. Some name none, far more than they may, or blocks that lie
 * in no file.
 */
static void send_scout(const struct read_event *read, uint32_t allowed,
                       const struct fuzz_order *order)
{
    const uint32_t finds = order->medium % 16 == 0   ? 2 * MOST_FINDS
                           : order->medium % 16 == 1 ? 0
                                                     : allowed;
    struct outcome outcome;
    for (uint64_t i = 1; i <= finds; i++) {
        const bool is_wild = order->medium / 16 % 8 == 0 && i % 3 == 0;
        const struct find find = {read->file.fd, is_wild ? (uint32_t)(i / 3 % 3) : read->file.part,
                                  is_wild ? DATA_FD + i % 2 : read->file.id,
                                  is_wild ? order->large << i % 64
                                          : (read->offset + i * order->small * PG_PAGE_BYTES) %
                                                LARGEST_FILE_BYTES};
        handle(readers, (struct event){EVENT_FIND, .scout_is_out = true, .find = {find, i == 1}},
               &outcome);
    }
    attend_to_finds(order->large % 16, true);
    handle(readers,
           (struct event){EVENT_SCOUT_END,
                          .scout_end = {order->medium >> order->large / 16 % 16, finds == allowed}},
           &outcome);
}

static void read_at(int32_t fd, uint64_t offset, uint64_t length, struct bytes data,
                    const struct fuzz_order *order)
{
    struct read_event read = {
        .file = {fd, fd == SECOND_PART_FD, fd == INDEX_FD,
                 order->small % 32 == 7 ? reads % 5 : (uint64_t)fd,
                 order->small % 64 == 9 ? reads % 5 : fake_device_of(&fake, fd),
                 least(((uint64_t)PAGE_BYTES << order->small % 20) + order->small % 3 * MIB,
                       LARGEST_FILE_BYTES)},
        .offset = offset & INT64_MAX,
        .length = length,
        .data = data,
        .statement = 1 + reads / 512,
        .cold = !(order->repeats & WARM),
        .relayed = order->kind & RELAYED,
        .unseen_reads = order->kind & RESUMED ? order->small : 0,
        .said_random = (order->kind & SAID_RANDOM) && order->small % 4 == 0,
        .threads_per_processor = order->medium % 8 ? 1 : 1 + order->small % 16U,
        .waited = order->kind & WAITED,
        .host_hints = order->kind & HOST_HINTS,
    };
    read.host_lead = read.host_hints ? order->small : 0;
    read.for_others = order->small % 64 == 11;
    read.sampled_reads = !read.cold && !read.waited && order->small % 2 ? 64 : 0;
    read.in_order = order->medium % 2;
    reads++;
    time_read(&read, order);

    struct outcome outcome;
    engine_recognises(&settings, data);
    handle(&readers[order->small / 64 % READERS],
           (struct event){EVENT_READ,
                          .observing = (order->repeats & OBSERVING) && order->small % 4 < 2,
                          .read = &read},
           &outcome);
    if (outcome.orders.has_finds)
        attend_to_finds(1 + order->medium % 2, false);
    if (outcome.orders.finds > 0)
        send_scout(&read, outcome.orders.finds, order);
}

static void read_data(uint64_t offset, uint64_t length, const struct fuzz_order *order)
{
    read_at(order->repeats & SECOND_PART ? SECOND_PART_FD : DATA_FD, offset, length,
            (struct bytes){0}, order);
}

static void read_leaf(const struct fuzz_order *order, uint32_t number)
{
    static uint8_t page[PG_PAGE_BYTES];
    build_leaf(page, number - 1, number + 1);
    for (uint32_t item = 0; item < 40; item++)
        build_item(page,
                   (struct built_item){item / 2, 1, order->medium % 4096 + item * order->small,
                                       (uint32_t)(1 + order->large % 30), false});
    read_at(INDEX_FD, (uint64_t)number * PG_PAGE_BYTES, sizeof page, BYTES_OF(page), order);
}

static void change_surroundings(const struct fuzz_order *order)
{
    disk.latency_ns = 20 * MICROSECOND << order->medium % 10;
    disk.turn_ns = disk.latency_ns >> order->medium / 16 % 8;
    disk.work_ns = order->medium / 128 % 4 ? 0 : disk.latency_ns / 2;
    disk.evicts_one_in = order->medium / 512 % 4 ? UINT32_MAX : 1 + order->small % 3U;
    disk.crowd = order->medium / 8192 % 4 ? 1 : 2 + order->small % 16U;
    disk.unaccounted = order->medium / 2048 % 4 == 0;
    settings.limits.rate = order->large % 8 ? 0 : order->large >> 40;
    rate_spent_until_ns = 0;
    settings.limits.window =
        order->large >> 20 & 3 ? DEFAULT_WINDOW : (uint64_t)PAGE_BYTES << order->small % 12;
    settings.warm = order->large >> 22 & 7;
    settings.scout = order->large >> 25 & 7 ? SCOUT_ON : SCOUT_OFF;
    settings.limits.depth = order->large / 8 % 4 ? 1000 : 1 + order->small % 16U;
    settings.limits.overread = order->large / 32 % 8 ? 1000 : 1;
    settings.sqlite = order->large / 256 % 2;
    fake.free_bytes = order->large / 512 % 4 ? 1024 * MIB : order->small % 2 * MIB;
    fake.absence = (enum absence)(order->large / 2048 % 4 ? 0 : order->small % 3);
    fake.data_bytes = order->large / 8192 % 2 * 32 * KIB;
    fake.second_part_closed = order->large / 16384 % 4 == 0;
    now_ns += order->large / 65536 % 8 ? 0 : order->medium * MICROSECOND;
}

/* At random in a few regions, or in bands and lanes that recur. */
static uint64_t offset_in_pattern(const struct fuzz_order *order, uint32_t turn)
{
    const uint64_t chance = hash_of(BYTES_OF(reads)) >> 20;
    const uint32_t lanes = 1 + order->medium / 4 % 4;
    if (order->medium % 4 < 2)
        return (order->large % 24 * 4096 + chance % (4096U << order->medium % 4)) * PG_PAGE_BYTES /
               (1 + order->medium / 16 % 2 * 24);
    return (order->large % 4096 + (uint64_t)(turn / lanes) * (order->small % 256) +
            (uint64_t)(turn % lanes) * (1 + order->medium / 16 % 4) +
            (order->medium % 4 == 3 && chance % 4 == 0)) *
           PG_PAGE_BYTES;
}

/* The backend reads what its last scout has found, and now and then an unforeseen block. */
static void read_for_join(const struct fuzz_order *order, uint32_t turn)
{
    struct fuzz_order backend = *order;
    backend.kind = WAITED;
    backend.repeats &= OBSERVING;
    backend.small = (uint16_t)(order->small / (64 * READERS) * (64 * READERS) + order->small % 64);
    const uint64_t chance = hash_of(BYTES_OF(reads)) >> 20;
    const uint64_t offset = scouting.found > 0 && chance % 8
                                ? AT(scouting.finds, turn % scouting.found).offset
                                : chance / 8 * PG_PAGE_BYTES;
    read_data(offset % LARGEST_FILE_BYTES, PG_PAGE_BYTES, &backend);
}

static void obey(const struct fuzz_order *order, uint32_t turn)
{
    const uint64_t start = order->large >> (order->small % 4 ? 34 : 0),
                   step = order->medium >> order->medium % 32;
    /* Few orders scribble, or nothing that is learnt would last. */
    switch (order->kind % 8 < 3 && order->large >> 62 ? 8 + order->kind % 8 : order->kind % 8) {
    case 8:
        if (turn == 0)
            change_surroundings(order);
        break;
    case 9:
    case 10:
        read_data(offset_in_pattern(order, turn),
                  (uint64_t)PG_PAGE_BYTES << (order->small % 8 ? 0 : 4), order);
        break;
    case 0:
        scribble_on_relayed_streams(order);
        break;
    case 1:
        scribble_on_relayed_queue(order);
        break;
    case 2:
        scribble_on_records(order);
        break;
    case 3:
        read_leaf(order, turn + 2);
        break;
    case 4:
        read_data(start + turn * step, 1 + order->small, order);
        break;
    case 5:
        read_data(start - turn * step, 1 + order->small, order);
        break;
    default:
        if (order->kind % 8 == 7 && order->large >> 63)
            read_for_join(order, turn);
        else
            read_data((order->medium % 4096 + (uint64_t)turn * order->small) * PG_PAGE_BYTES,
                      (1 + order->large % 3) * PG_PAGE_BYTES, order);
    }
}

static void start_afresh(void)
{
    UNPOISON(relay, sizeof relay);
    engine.relay.length = (size_t)(relay_copy(relayed_source()->copies) - relay);
    fill_bytes(buffer_part(BUFFER_OF(relay), 0, engine.relay.length), 0);
    POISON(relay + engine.relay.length, sizeof relay - engine.relay.length);
    /* The padding after the queue serves as its moat. */
    POISON(relay + QUEUE_END, in_cache_lines(QUEUE_END) - QUEUE_END);
    memset(&disk, 0, sizeof disk);
    disk.latency_ns = 3 * MILLISECOND;
    disk.evicts_one_in = UINT32_MAX;
    memset(devices, 0, sizeof devices);
    memset(traffic, 0, sizeof traffic);
    memset(&warm, 0, sizeof warm);
    fake_platform_free(&fake);
    fake = (struct fake_platform){.platform = fake_platform_functions,
                                  .split = true,
                                  .index_bytes = MIB,
                                  .free_bytes = 1024 * MIB,
                                  .two_devices = true};
    settings.postgres = POSTGRES_ON;
    settings.warm = true;
    settings.scout = SCOUT_ON;
    settings.sqlite = false;
    settings.limits = (struct limits){DEFAULT_DEPTH, DEFAULT_WINDOW, DEFAULT_OVERREAD, 0};
    for (uint64_t i = 0; i < READERS; i++)
        readers[i] = (struct reader){.id = 2 * i + 1};
    memset(&scouting, 0, sizeof scouting);
    readers[0].scouting = &scouting;
    reads = 0;
    rate_clock = rate_spent_until_ns = 0;
    traffic_is_damaged = false;
    now_ns = SECOND;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    start_afresh();
    for (struct fuzz_order order; size >= sizeof order && reads < MOST_READS;
         data += sizeof order, size -= sizeof order) {
        memcpy(&order, data, sizeof order);
        for (uint32_t turn = 0; turn <= (order.repeats & TURNS) *
                                            (order.kind % 8 < 3 && !(order.large >> 62) ? 0U : 8U);
             turn++)
            obey(&order, turn);
    }
    return 0;
}
