/*
 * Drives the engine with arbitrary reads and leaves. Between reads it scribbles over the relay and
 * the records of devices and regions, as any process that shares them might.
 */
#include <stddef.h>
#include <stdlib.h>

#include "include/arithmetic.h"
#include "policy/engine.h"
#include "policy/govern/step.h"
#include "policy/predict/offsets/stream_set.h"
#include "policy/warm/region.h"
#include "tests/sim/btree_builder.h"
#include "tests/sim/fake_platform.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

struct order {
    uint8_t kind;
    uint8_t repeats;
    uint16_t small;
    uint32_t medium;
    uint64_t large;
};

/* Bits of `kind` and of `repeats`. */
enum { RESUMED = 0x08, RELAYED = 0x10, SAID_RANDOM = 0x20, HOST_HINTS = 0x40, WAITED = 0x80 };
enum { TURNS = 0x1f, WARM = 0x20, OBSERVING = 0x40, SECOND_PART = 0x80 };

/* The first copy of the relay's state: the governor's rings and scans, a header, and the streams.
 */
enum {
    HEADER_BYTES = 1536,
    RINGS_BYTES = SET_STREAMS * sizeof(struct request_ring),
    SCANS_BYTES = RINGS_BYTES + SET_STREAMS * sizeof(struct scan_state)
};
enum { READERS = 3, MOST_READS = 3000, TIMED_PAGES = 1 << 12 };

static _Alignas(64)
    uint64_t relay[4 * (HEADER_BYTES + SCANS_BYTES + sizeof(struct stream_set)) / sizeof(uint64_t)];
static struct device devices[STATE_DEVICES];
static struct warm_state warm;
static _Atomic uint64_t rate_clock;
static struct settings settings;
static struct fake_platform fake;
static struct reader readers[READERS];
static struct scouting scouting; /* of the first reader */
static uint64_t now_ns;
static uint32_t reads;
static const struct engine engine = {
    &settings, &fake.platform, &devices, &rate_clock, {(uint8_t *)relay, sizeof relay}, &warm};

/* Enough of a disk for the governor to find a latency, a queue and evictions. */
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

static void time_read(struct read_event *read, const struct order *order)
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

static void scribble(void *target, size_t bytes, const struct order *order)
{
    uint64_t *const word = (uint64_t *)target + order->medium % (bytes / sizeof(uint64_t));
    UNPOISON(word, sizeof *word);
    *word = order->large << order->small % 4;
}

/* Some reads claim another device than their file has, to fill the table of devices. */
static void check_hint(const struct hint *hint, const struct file *read)
{
    const bool as_read = hint->fd == read->fd && hint->device == read->device;
    if (hint->length == 0 || hint->length > MAX_HINT_BYTES || hint->offset >= 2048 * MIB ||
        hint->fd < DATA_FD || hint->fd >= FAKE_FDS ||
        (hint->device != fake_device_of(&fake, hint->fd) && !as_read))
        abort();
}

/* It names the blocks of a stride, and some scouts far more than they may. */
static void send_scout(const struct read_event *read, uint32_t allowed, const struct order *order)
{
    const uint32_t finds = order->medium % 16 ? allowed : 2 * FINDS_KEPT;
    for (uint64_t i = 1; i <= finds; i++)
        scouting_add_find(&scouting, &read->file,
                          (read->offset + i * order->small * PG_PAGE_BYTES) % (2048 * MIB), i == 1);
    if (scouting.found - scouting.arrived > FINDS_KEPT)
        abort();
    for (uint32_t turn = 0; turn < order->large % 64; turn++) {
        struct outcome outcome;
        engine_hint_find(&engine, readers, now_ns, &outcome);
        if (outcome.hint_count > 0 && outcome.hints[0].offset >= 2048 * MIB)
            abort();
        if (outcome.hint_count > 0 && turn % 7 == 0)
            scouting_note_idle_hint(&scouting);
        if (scouting_awaited(&scouting, &settings.limits))
            scouting_note_arrival(&scouting, now_ns += disk.turn_ns, turn % 2);
    }
    scouting_note_end(&scouting, order->medium, finds == allowed);
}

static void read_at(int32_t fd, uint64_t offset, uint64_t length, struct bytes data,
                    const struct order *order)
{
    struct read_event read = {
        .file = {fd, fd == SECOND_PART_FD, fd == INDEX_FD, 0,
                 order->small % 64 == 9 ? reads % 5 : fake_device_of(&fake, fd),
                 ((uint64_t)PAGE_BYTES << order->small % 20) + order->small % 3 * MIB},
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
    read.host_depth = read.host_hints ? order->small % 4U : 0;
    read.sampled_reads = !read.cold && !read.waited && order->small % 2 ? 64 : 0;
    read.file.id = order->small % 32 == 7 ? reads % 5 : 0;
    read.in_order = order->medium % 2;
    reads++;
    time_read(&read, order);

    struct outcome outcome;
    engine_recognises(&settings, data);
    engine_read(&engine, &readers[order->small / 64 % READERS], &read,
                (order->repeats & OBSERVING) && order->small % 4 < 2, &outcome);
    for (uint32_t i = 0; i < outcome.hint_count; i++) {
        check_hint(&outcome.hints[i], &read.file);
        request(outcome.hints[i].offset, outcome.hints[i].length);
    }
    if (outcome.orders.finds > MOST_FINDS)
        abort();
    if (outcome.orders.finds > 0)
        send_scout(&read, outcome.orders.finds, order);
}

static void read_data(uint64_t offset, uint64_t length, const struct order *order)
{
    read_at(order->repeats & SECOND_PART ? SECOND_PART_FD : DATA_FD, offset, length,
            (struct bytes){0}, order);
}

static void read_leaf(const struct order *order, uint32_t number)
{
    static uint8_t page[PG_PAGE_BYTES];
    build_leaf(page, number - 1, number + 1);
    for (uint32_t item = 0; item < 40; item++)
        build_item(page,
                   (struct built_item){item / 2, 1, order->medium % 4096 + item * order->small,
                                       (uint32_t)(1 + order->large % 30), false});
    read_at(INDEX_FD, (uint64_t)number * PG_PAGE_BYTES, sizeof page, BYTES_OF(page), order);
}

/* The record of the start of the data, as far as scribbling goes. */
static struct file_region *first_region(void)
{
    struct file_region *region = region_find(&warm, &(struct read_event){.now_ns = now_ns}, false);
    return region ? region : warm.regions;
}

static void change_surroundings(const struct order *order)
{
    disk.latency_ns = 20 * MICROSECOND << order->medium % 10;
    disk.turn_ns = disk.latency_ns >> order->medium / 16 % 8;
    disk.work_ns = order->medium / 128 % 4 ? 0 : disk.latency_ns / 2;
    disk.evicts_one_in = order->medium / 512 % 4 ? UINT32_MAX : 1 + order->small % 3U;
    disk.crowd = order->medium / 8192 % 4 ? 1 : 2 + order->small % 16U;
    disk.unaccounted = order->medium / 2048 % 4 == 0;
    settings.limits.rate = order->large % 8 ? 0 : order->large >> 40;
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
static uint64_t offset_in_pattern(const struct order *order, uint32_t turn)
{
    const uint64_t chance = hash_bytes(BYTES_OF(reads)) >> 20;
    const uint32_t lanes = 1 + order->medium / 4 % 4;
    if (order->medium % 4 < 2)
        return (order->large % 24 * 4096 + chance % (4096U << order->medium % 4)) * PG_PAGE_BYTES /
               (1 + order->medium / 16 % 2 * 24);
    return (order->large % 4096 + (uint64_t)(turn / lanes) * (order->small % 256) +
            (uint64_t)(turn % lanes) * (1 + order->medium / 16 % 4) +
            (order->medium % 4 == 3 && chance % 4 == 0)) *
           PG_PAGE_BYTES;
}

static void obey(const struct order *order, uint32_t turn)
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
        scribble((uint8_t *)relay + SCANS_BYTES, HEADER_BYTES + sizeof(struct stream_set), order);
        break;
    case 1:
        if (order->small < 128)
            scribble((uint8_t *)relay + RINGS_BYTES, SCANS_BYTES - RINGS_BYTES + HEADER_BYTES,
                     order);
        else
            scribble((uint8_t *)relay, SCANS_BYTES / 8, order);
        break;
    case 2:
        scribble(relay, 2 * sizeof *relay, order); /* the lease */
        scribble(devices, 2 * sizeof *devices, order);
        scribble(warm.paces, 2 * sizeof *warm.paces, order);
        scribble(first_region(), sizeof *warm.regions, order);
        rate_clock = order->large;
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
        read_data((order->medium % 4096 + (uint64_t)turn * order->small) * PG_PAGE_BYTES,
                  (1 + order->large % 3) * PG_PAGE_BYTES, order);
    }
}

static void start_afresh(void)
{
    UNPOISON(relay, sizeof relay);
    memset(relay, 0, sizeof relay);
    memset(&disk, 0, sizeof disk);
    disk.latency_ns = 3 * MILLISECOND;
    disk.evicts_one_in = UINT32_MAX;
    memset(devices, 0, sizeof devices);
    memset(&warm, 0, sizeof warm);
    fake_platform_free(&fake);
    fake = (struct fake_platform){.platform = fake_platform_functions,
                                  .split = true,
                                  .index_bytes = MIB,
                                  .free_bytes = 1024 * MIB,
                                  .two_devices = true};
    settings.postgres = POSTGRES_ON;
    settings.warm = settings.scout = true;
    settings.sqlite = false;
    settings.limits = (struct limits){DEFAULT_DEPTH, DEFAULT_WINDOW, DEFAULT_OVERREAD, 0};
    for (uint64_t i = 0; i < READERS; i++)
        readers[i] = (struct reader){.id = 2 * i + 1};
    memset(&scouting, 0, sizeof scouting);
    readers[0].scouting = &scouting;
    reads = 0;
    rate_clock = 0;
    now_ns = SECOND;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    start_afresh();
    for (struct order order; size >= sizeof order && reads < MOST_READS;
         data += sizeof order, size -= sizeof order) {
        memcpy(&order, data, sizeof order);
        for (uint32_t turn = 0; turn <= (order.repeats & TURNS) *
                                            (order.kind % 8 < 3 && !(order.large >> 62) ? 0U : 8U);
             turn++)
            obey(&order, turn);
    }
    return 0;
}
