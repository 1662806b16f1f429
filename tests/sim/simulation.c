/*
 * All simulated processes run in this one. The linker gathers the shim's variables in two sections,
 * of which each process and each thread has a copy that is put in place when its turn comes.
 */
#include "tests/sim/simulation.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/settings.h"
#include "policy/engine.h"
#include "shim/lifecycle.h"
#include "shim/process.h"
#include "shim/read_path.h"
#include "tests/sim/kernel.h"

const struct disk cloud_disk = {3 * MILLISECOND, 32, 500000000, 0, 0, 0};
const struct disk capped_disk = {MILLISECOND, 32, 125000000, 3000, 0, 0};
const struct disk array_disk = {8 * MILLISECOND, 6, 200000000, 0, 0, 0};
const struct disk fast_disk = {80 * MICROSECOND, 64, 2000000000, 0, 0, 0};

enum {
    /* The engine's work on a small virtual machine, whose caches are cold after a wait. */
    ENGINE_HIT_NS = 200,
    ENGINE_MISS_NS = 2000,
    ORACLE_READS_AHEAD = 128,
    ORACLE_BLOCKS_AHEAD = 1024,
    PROCESS_BYTES = 32 << 10,
    THREAD_BYTES = 1 << 10,
};

extern uint8_t __start_shim_processes[], __stop_shim_processes[];
extern uint8_t __start_shim_threads[], __stop_shim_threads[];

struct host {
    struct process process;
    const struct script *script;
    size_t done;
    bool in_read;
    struct read_call call; /* its entry is NULL unless the read is timed */
    uint64_t oracle_done;
    uint8_t variables[PROCESS_BYTES];
    uint8_t thread_variables[POOL_THREADS][THREAD_BYTES];
};

static struct host *running;
static uint64_t evicted_ns;
static uint32_t mechanisms_off;

bool mechanism_is_on(enum mechanism mechanism)
{
    return !(mechanisms_off >> mechanism & 1);
}

void script_append(struct script *script, struct access access)
{
    if ((script->count & (script->count - 1)) == 0) {
        struct access *grown = realloc(script->accesses, (2 * script->count + 1) * sizeof *grown);
        if (!grown)
            abort();
        script->accesses = grown;
    }
    script->accesses[script->count++] = access;
}

void script_add(struct script *script, uint32_t block, const uint8_t *leaf)
{
    script_append(script, (struct access){.block = block, .leaf = leaf});
}

void script_free(struct script *script)
{
    free(script->accesses);
    *script = (struct script){0};
}

static uint64_t offset_of(struct access access)
{
    return (uint64_t)access.block * SIM_BLOCK + access.skew;
}

static uint64_t length_of(struct access access)
{
    return access.length ? access.length : SIM_BLOCK;
}

typeof(engine_handle) __real_engine_handle, __wrap_engine_handle;

void __wrap_engine_handle(const struct engine *engine, struct reader *reader,
                          const struct event *event, struct outcome *outcome)
{
    if (kernel && event->kind == EVENT_READ) {
        kernel->result.engine_reads++;
        kernel->current->now_ns += event->read->waited ? ENGINE_MISS_NS : ENGINE_HIT_NS;
    }
    __real_engine_handle(engine, reader, event, outcome);
}

static void copy_variables(struct host *host, bool into_place)
{
    const struct buffer sections[] = {
        {__start_shim_processes, (size_t)(__stop_shim_processes - __start_shim_processes)},
        {__start_shim_threads, (size_t)(__stop_shim_threads - __start_shim_threads)}};
    const struct buffer copies[] = {BUFFER_OF(host->variables),
                                    BUFFER_OF(host->thread_variables[host->process.thread])};
    for (size_t i = 0; i < COUNT_OF(sections); i++)
        if (into_place)
            copy_from(sections[i], as_bytes(copies[i]), 0);
        else
            copy_bytes(copies[i], as_bytes(sections[i]));
}

static void switch_to(struct host *host, uint32_t thread)
{
    if (host == running && thread == host->process.thread)
        return;
    if (running)
        copy_variables(running, false);
    running = host;
    kernel->current = &host->process;
    host->process.thread = thread;
    copy_variables(host, true);
}

static int32_t fd_for(const struct process *process, struct access access)
{
    if (access.leaf || access.other_file)
        return access.leaf ? INDEX_FD : OTHER_FD;
    return process->split && offset_of(access) >= PART_BYTES ? SECOND_PART_FD : DATA_FD;
}

static void hint_exactly(struct host *host)
{
    const struct access *accesses = host->script->accesses;
    uint64_t *next = &host->oracle_done;
    while (*next < least(host->script->count, host->done + ORACLE_READS_AHEAD)) {
        const uint64_t offset = offset_of(accesses[*next]);
        uint64_t length = length_of(accesses[(*next)++]);
        while (*next < host->script->count && length < USUAL_READAHEAD_BYTES &&
               offset_of(accesses[*next]) == offset + length)
            length += length_of(accesses[(*next)++]);
        kernel_hint(DATA_FD, offset, length);
    }
}

static void hint_range(struct host *host)
{
    enum { BLOCKS = USUAL_READAHEAD_BYTES / SIM_BLOCK };
    const struct access *accesses = host->script->accesses;
    const uint64_t first = accesses[0].block, last = accesses[host->script->count - 1].block;
    const uint64_t reach = distance(accesses[host->done].block, first) + ORACLE_BLOCKS_AHEAD;
    for (uint64_t *done = &host->oracle_done; *done <= least(distance(first, last), reach);
         *done += BLOCKS)
        kernel_hint(DATA_FD,
                    SIM_BLOCK * (last < first ? excess(first + 1, *done + BLOCKS) : first + *done),
                    USUAL_READAHEAD_BYTES);
}

static void change_surroundings(uint64_t now_ns)
{
    const struct scenario *scenario = kernel->scenario;
    const uint64_t changed_ns = excess(now_ns, START_NS + scenario->change_after_ns);
    if (scenario->later_disk && changed_ns > 0)
        kernel->queues[0].disk = scenario->change_for_ns && changed_ns > scenario->change_for_ns
                                     ? scenario->disk
                                     : scenario->later_disk;
    if (scenario->evict_every_ns && now_ns > evicted_ns + scenario->evict_every_ns) {
        memset(kernel->files[0].pages, 0, scenario->file_bytes / PAGE_BYTES * sizeof(struct page));
        evicted_ns = now_ns;
    }
}

/* The first half of the hook for pread. Other processes move on before the second. */
static void begin_read(struct host *host)
{
    const struct scenario *scenario = kernel->scenario;
    const struct access access = host->process.access = host->script->accesses[host->done];
    const int32_t fd = fd_for(&host->process, access);
    change_surroundings(host->process.now_ns);
    if (scenario->helper == HELPER_EXACT_ORACLE)
        hint_exactly(host);
    if (scenario->helper == HELPER_RANGE_ORACLE)
        hint_range(host);
    host->call = (struct read_call){
        .fd = fd,
        .offset = (int64_t)(offset_of(access) - (fd == SECOND_PART_FD ? PART_BYTES : 0)),
        .length = length_of(access)};
    if (fd != SECOND_PART_FD || !scenario->second_part_unseen)
        host->call.entry = read_path_begin(fd, READ_AT_OFFSET);
    if (host->call.entry)
        host->call.started_ns = clock_now_ns();
    kernel_read(fd, offset_of(access), length_of(access));
    if (scenario->preempted_every && host->done % scenario->preempted_every == 1)
        host->process.now_ns += scenario->preempted_ns;
}

static __attribute__((noinline)) void end_hook(struct host *host)
{
    static uint8_t pages[2][SIM_BLOCK];
    const struct access access = host->process.access;
    build_heap_header(pages[true]);
    const struct iovec data = {access.leaf ? (void *)access.leaf : pages[access.of_table],
                               SIM_BLOCK};
    struct read_call call = host->call;
    call.vectors = &data;
    host->process.scan_on_stack = page_floor((uintptr_t)&call) + PAGE_BYTES - 64;
    read_path_end(&call);
}

static void end_read(struct host *host)
{
    if (host->call.entry) {
        /* The hook lies in the middle of a page, wherever this program's stack has been put. */
        volatile uint8_t frames[(uintptr_t)__builtin_frame_address(0) % PAGE_BYTES +
                                PAGE_BYTES / 2 + 64 * (size_t)host->process.access.plan_depth];
        frames[0] = 0;
        end_hook(host);
        (void)frames[0];
        for (uint32_t i = 0; i < 2; i++)
            kernel->result.largest_crowd =
                most(kernel->result.largest_crowd, kernel->state->core.devices[i].scans_before);
    }
    host->process.now_ns += kernel->scenario->work_ns + host->process.access.pause_seconds * SECOND;
    host->done++;
}

static void set_number(const char *name, uint64_t value)
{
    char digits[24] = "";
    if (value)
        snprintf(digits, sizeof digits, "%lu", value);
    setenv(name, digits, true);
}

static bool watch_forks(void)
{
    return true;
}

static void start_shim(const struct scenario *scenario)
{
    FOR_EACH (setting, settings_table)
        unsetenv(setting->variable);
    setenv("FOREREAD_STATE", STATE_PATH, true);
    setenv("FOREREAD_MODE", scenario->observing ? "observe" : "on", true);
    setenv("FOREREAD_WARM", scenario->file_bytes ? "on" : "off", true);
    set_number("FOREREAD_DEPTH", scenario->limits.depth);
    set_number("FOREREAD_WINDOW", scenario->limits.window);
    set_number("FOREREAD_OVERREAD", scenario->limits.overread);
    set_number("FOREREAD_RATE", scenario->limits.rate);
    lifecycle_start(watch_forks);
    REQUIRE(shim_active());
    struct device *device = &kernel->state->core.devices[0];
    device->id = 1;
    device->latency_ns = scenario->believed_latency_ns;
    FOR_EACH (sample, device->latency_samples)
        *sample = scenario->believed_latency_ns;
}

/* As the child of a process in which the shim has started. */
static void start_host(struct host *host, struct host *parent, size_t number)
{
    const struct scenario *scenario = kernel->scenario;
    struct process *process = &host->process;
    switch_to(parent, 0);
    copy_variables(host, false);
    switch_to(host, 0);
    host->script = &scenario->scripts[number];
    process->pid = (int32_t)number + 2;
    for (size_t i = 0; i < host->script->count; i++)
        if (host->script->accesses[i].leaf)
            process->index_bytes =
                most(process->index_bytes, offset_of(host->script->accesses[i]) + SIM_BLOCK);
    process->split = process->index_bytes > 0 || scenario->program;
    process->threads[0].input_bytes = scenario->stray_input_bytes;
    process->now_ns = START_NS;
    lifecycle_forked();
    process->now_ns = START_NS;
    if (process->split && !scenario->program && !scenario->second_part_unseen)
        fd_note_position(fd_get(SECOND_PART_FD), PART_BYTES);
    if (scenario->says_random)
        fd_note_advice(fd_get(DATA_FD), POSIX_FADV_RANDOM, 0);
    for (process->thread = POOL_THREADS; process->thread > 0;) {
        process->thread--;
        copy_variables(host, false);
    }
}

/* The reader whose clock is the earliest moves next. NULL when all are done. */
static struct host *next_to_move(struct host *hosts, size_t count)
{
    struct host *next = NULL;
    for (struct host *host = hosts; host < hosts + count; host++)
        if (host->done < host->script->count &&
            (!next || host->process.now_ns < next->process.now_ns))
            next = host;
    return next;
}

static void read_state_file(const struct state *state, struct result *result)
{
    const struct state_core *core = &state->core;
    const struct state_header *header = &core->header;
    REQUIRE(header->internal_faults == 0);
    memcpy(result->devices, core->devices, sizeof result->devices);
    for (size_t i = 0; i < COUNT_OF(result->requested_bytes); i++)
        FOR_EACH (window, state->traffic[i].sides)
            result->requested_bytes[i] += window->submitted_bytes;
    memcpy(result->counts, header->totals, COUNTER_KINDS * sizeof(uint64_t));
    memcpy(result->waits_by_reason, header->waits_by_reason, sizeof result->waits_by_reason);
    result->counts[COUNT_WATCH_NS] = header->watch_ns;
    for (enum pattern pattern = 0; pattern < PATTERN_KINDS; pattern++)
        if (header->hinted_bytes_by_pattern[pattern] >
            header->hinted_bytes_by_pattern[result->pattern])
            result->pattern = pattern;
}

struct result simulate(const struct scenario *scenario)
{
    static struct host unstarted;
    static bool saved;
    if (!saved)
        copy_variables(&unstarted, false);
    saved = true;
    struct host *hosts = calloc(scenario->readers + 1, sizeof *hosts);
    REQUIRE(hosts);
    struct host *parent = &hosts[scenario->readers];
    *parent = unstarted;
    parent->process = (struct process){.pid = 1, .now_ns = START_NS};
    running = NULL;
    evicted_ns = 0;
    mechanisms_off = scenario->mechanisms_off;
    kernel_start(scenario);
    switch_to(parent, 0);
    if (scenario->helper == HELPER_SHIM)
        start_shim(scenario);
    for (size_t i = 0; i < scenario->readers; i++)
        start_host(&hosts[i], parent, i);
    kernel->result.calls = 0;

    for (struct host *host; (host = next_to_move(hosts, scenario->readers));) {
        switch_to(host, scenario->pooled ? host->done % POOL_THREADS : 0);
        (host->in_read ? end_read : begin_read)(host);
        host->in_read = !host->in_read;
    }

    struct result result = kernel->result;
    result.first_reader_ns = hosts[0].process.now_ns - START_NS;
    result.device_bytes = kernel->queues[0].bytes + kernel->queues[1].bytes;
    result.mean_request_ns = quotient(kernel->queues[0].request_ns, kernel->queues[0].requests);
    for (struct host *host = hosts; host < parent; host++) {
        result.ns = most(result.ns, host->process.now_ns - START_NS);
        switch_to(host, 0);
        lifecycle_finish();
    }
    if (kernel->state)
        read_state_file(kernel->state, &result);
    kernel_stop();
    free(hosts);
    return result;
}
