#include "tests/unit/simulation.h"

#include <stdlib.h>

const struct disk cloud_disk = {3 * MILLISECOND, 32, 500000000, 0, 0};
const struct disk capped_disk = {MILLISECOND, 32, 125000000, 3000, 0};
const struct disk array_disk = {8 * MILLISECOND, 6, 200000000, 0, 0};
const struct disk fast_disk = {80 * MICROSECOND, 64, 2000000000, 0, 0};

enum { HEAP_FD = 3, INDEX_FD = 4, COPY_NS = 1000, HINT_NS = 2000, WAIT_NS = 10000 };

struct process {
    size_t done;
    uint64_t now_ns;
    uint64_t hint_ns;
    uint64_t read_began_ns; /* 0 unless it is in a read */
    bool fetched;
    struct reader reader;
    struct stream_set streams;
    struct postgres postgres;
};

struct page {
    uint64_t ready_ns; /* 0 if it is not cached */
    uint64_t hint_number;
};

struct world {
    const struct scenario *scenario;
    struct limits limits;
    struct result result;
    struct device device;
    _Atomic uint64_t rate_clock;
    uint64_t seed, requests, request_ns, blocks_hinted, ahead_bytes;
    uint64_t slot_free_ns[SIM_MOST_DEPTH], link_free_ns, budget_free_ns;
    struct page pages[2][SIM_FILE_BLOCKS];
};

uint64_t sim_random(uint64_t *seed)
{
    *seed = *seed * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (*seed ^ *seed >> 29) * UINT64_C(0xbf58476d1ce4e5b9) >> 32;
}

void script_add(struct script *script, uint32_t block, const uint8_t *leaf)
{
    if ((script->count & (script->count - 1)) == 0) {
        struct access *grown = realloc(script->accesses, (2 * script->count + 1) * sizeof *grown);
        if (!grown)
            abort();
        script->accesses = grown;
    }
    script->accesses[script->count++] = (struct access){block, leaf};
}

void script_free(struct script *script)
{
    free(script->accesses);
    *script = (struct script){0};
}

static uint64_t request(struct world *world, uint64_t bytes, uint64_t now_ns)
{
    const struct disk *disk = world->scenario->disk;
    uint64_t *slot = &world->slot_free_ns[0];
    for (uint64_t i = 1; i < disk->depth; i++)
        if (world->slot_free_ns[i] < *slot)
            slot = &world->slot_free_ns[i];
    uint64_t start_ns = most(now_ns, *slot);
    if (disk->requests_per_second) {
        start_ns = most(start_ns, world->budget_free_ns);
        world->budget_free_ns = start_ns + SECOND / disk->requests_per_second;
    }
    const uint64_t percent =
        100 - disk->jitter_percent + sim_random(&world->seed) % (2 * disk->jitter_percent + 1);
    world->link_free_ns =
        most(start_ns, world->link_free_ns) + scale(bytes, SECOND, disk->bytes_per_second);
    *slot = world->link_free_ns + disk->latency_ns * percent / 100;
    world->result.device_bytes += bytes;
    world->requests++;
    world->request_ns += *slot - now_ns;
    return *slot;
}

static bool is_cached(const struct world *world, const struct page *page)
{
    const uint64_t room = world->scenario->cache_blocks;
    return page->ready_ns &&
           !(room && page->hint_number && world->blocks_hinted - page->hint_number > room);
}

static void apply_hint(struct world *world, const struct hint *hint, uint64_t now_ns)
{
    struct page *pages = world->pages[hint->fd == INDEX_FD];
    const uint64_t first = hint->offset / SIM_BLOCK + (uint64_t)hint->segment * PG_SEGMENT_BLOCKS;
    const uint64_t end = least(first + (hint->length + SIM_BLOCK - 1) / SIM_BLOCK, SIM_FILE_BLOCKS);
    if (hint->length == 0)
        abort();
    world->result.hints++;
    world->result.hinted_bytes += hint->length;
    for (uint64_t block = first; block < end; block++) {
        uint64_t last = block;
        while (last < end && !is_cached(world, &pages[last]))
            last++;
        const uint64_t ready_ns =
            last > block ? request(world, (last - block) * SIM_BLOCK, now_ns) : 0;
        for (; block < last; block++) {
            pages[block] = (struct page){ready_ns, ++world->blocks_hinted};
            world->ahead_bytes += SIM_BLOCK;
        }
    }
    world->result.most_ahead_bytes = most(world->result.most_ahead_bytes, world->ahead_bytes);
}

static void begin_read(struct world *world, struct process *process, struct access access)
{
    struct page *page = &world->pages[access.leaf != NULL][access.block];
    process->fetched = !is_cached(world, page);
    if (process->fetched)
        page->ready_ns = request(world, SIM_BLOCK, process->now_ns);
    if (page->hint_number)
        world->ahead_bytes -= SIM_BLOCK;
    page->hint_number = 0;
    process->read_began_ns = process->now_ns;
    process->now_ns = most(process->now_ns, page->ready_ns) + COPY_NS;
}

static void consult_postgres(struct process *process, const struct governor *governor,
                             struct access access, const struct read_event *event,
                             struct outcome *outcome)
{
    struct postgres *postgres = &process->postgres;
    if (!access.leaf) {
        struct read_event in_segment = *event;
        in_segment.segment = access.block / PG_SEGMENT_BLOCKS;
        in_segment.offset = (uint64_t)(access.block % PG_SEGMENT_BLOCKS) * SIM_BLOCK;
        postgres_heap_read(postgres, governor, &in_segment, outcome);
        return;
    }
    if (postgres_wants_room(postgres))
        postgres->many_rows = calloc(1, sizeof *postgres->many_rows);
    const struct leaf_read read = {access.leaf, INDEX_FD, event->offset, event->now_ns, false};
    struct index_watch *watch = postgres_leaf(postgres, &read, outcome);
    if (!watch)
        abort();
    postgres_resume(postgres, watch, governor, event, outcome);
}

static void end_read(struct world *world, struct process *process, struct access access)
{
    const uint64_t duration_ns = process->now_ns - process->read_began_ns;
    const int32_t fd = access.leaf ? INDEX_FD : HEAP_FD;
    const struct read_event event = {
        .file = (uint64_t)fd,
        .family = (uint64_t)fd,
        .fd = fd,
        .file_bytes = (uint64_t)SIM_FILE_BLOCKS * SIM_BLOCK,
        .offset = (uint64_t)access.block * SIM_BLOCK,
        .length = SIM_BLOCK,
        .now_ns = process->now_ns,
        .duration_ns = duration_ns,
        .hint_ns = process->hint_ns,
        .waited = duration_ns > WAIT_NS,
        .fetched = process->fetched,
    };
    process->read_began_ns = 0;
    process->done++;

    if (world->scenario->without_shim)
        return;

    const struct governor governor = {&world->limits, &world->device, &world->rate_clock,
                                      &process->reader, world->scenario->observing};
    struct outcome outcome = {0};
    consult_postgres(process, &governor, access, &event, &outcome);
    stream_set_read(&process->streams, &governor, &event, &outcome);
    for (uint32_t i = 0; i < outcome.hint_count; i++)
        apply_hint(world, &outcome.hints[i], process->now_ns);
    process->hint_ns = (uint64_t)outcome.hint_count * HINT_NS;
    process->now_ns += process->hint_ns;
    world->result.pattern = outcome.tally.pattern;
    for (uint32_t i = 0; i < COUNTER_KINDS; i++)
        world->result.counts[i] += outcome.tally.counts[i];
}

static struct limits limits_of(const struct scenario *scenario)
{
    const struct limits *given = &scenario->limits;
    return (struct limits){given->depth ? given->depth : DEFAULT_DEPTH,
                           given->window ? given->window : DEFAULT_WINDOW,
                           given->overread ? given->overread : DEFAULT_OVERREAD, given->rate};
}

/* The reader whose clock is the earliest moves next. Returns `readers` when all are done. */
static size_t next_to_move(const struct scenario *scenario, const struct process *processes)
{
    size_t next = scenario->readers;
    for (size_t i = 0; i < scenario->readers; i++)
        if (processes[i].done < scenario->scripts[i].count &&
            (next == scenario->readers || processes[i].now_ns < processes[next].now_ns))
            next = i;
    return next;
}

struct result simulate(const struct scenario *scenario)
{
    const uint64_t start_ns = 1000 * SECOND;
    struct world *world = calloc(1, sizeof *world);
    struct process *processes = calloc(scenario->readers, sizeof *processes);
    if (!world || !processes)
        abort();
    world->scenario = scenario;
    world->limits = limits_of(scenario);
    for (uint32_t i = 0; scenario->believed_latency_ns && i < LATENCY_SAMPLES; i++)
        device_learn_latency(&world->device, scenario->believed_latency_ns);
    for (size_t i = 0; i < scenario->readers; i++)
        processes[i].now_ns = start_ns;

    for (size_t i; (i = next_to_move(scenario, processes)) < scenario->readers;) {
        const struct access access = scenario->scripts[i].accesses[processes[i].done];
        (processes[i].read_began_ns ? end_read : begin_read)(world, &processes[i], access);
    }

    struct result result = world->result;
    result.mean_request_ns = quotient(world->request_ns, world->requests);
    for (size_t i = 0; i < scenario->readers; i++) {
        result.ns = most(result.ns, processes[i].now_ns - start_ns);
        free(processes[i].postgres.many_rows);
    }
    free(processes);
    free(world);
    return result;
}
