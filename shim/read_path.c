/*
 * What becomes of a read after the host's own call has returned. This is one straight line:
 *
 *     budget -> did it wait? -> what is the fd? -> engine -> hints -> counters -> scout
 *
 * read_path_end() is where it starts. The engine is shown the reads that waited for a device, and
 * all that a thread makes while it has a live stream. It also sees relayed reads, cached index
 * pages, and a sample of the other cached reads. The rest are only counted. Whatever may touch
 * shared state or the host's buffer runs under the guard, so that it can be abandoned.
 */

#include <unistd.h>

#include "include/os.h"
#include "shim/budget.h"
#include "shim/fd/fd.h"
#include "shim/follow.h"
#include "shim/guard/guard.h"
#include "shim/os/clock.h"
#include "shim/postgres.h"
#include "shim/process.h"
#include "shim/read_path.h"
#include "shim/scouting.h"
#include "shim/session_settings.h"
#include "shim/state/state.h"
#include "shim/stats.h"
#include "shim/wait.h"

/* A slow read this long pays for asking whether it waited, whatever has been spent. */
#define CHECKED_WAIT_NS (2 * MILLISECOND)

enum { READS_PER_LOOK = 64 }; /* this often, the kernel is asked again what an fd is */

static PER_THREAD struct thread {
    bool input_accounted; /* each slow read has been judged */
    uint64_t slow_ns;     /* of all its slow reads */
} thread;

void read_path_start(void)
{
    follow_start();
    budget_start();
    scouting_start();
    session_settings_start();
}

void read_path_forked(void)
{
    follow_forked();
    thread.slow_ns = 0;
    budget_forked();
    scouting_forked();
    wait_forked();
}

void read_path_abandon(void)
{
    struct outcome outcome;
    follow_event((struct event){.kind = EVENT_ABANDON}, &outcome);
}

struct fd_entry *read_path_consider(int fd, enum read_style style)
{
    if (!shim_active() || fd < 0)
        return NULL;
    struct fd_entry *const entry = fd_get(fd);
    if (PEEK(entry->kind) == FD_NO_FILE && style == READ_AT_OFFSET)
        return fd_claim(fd);
    const bool timed = PEEK(entry->kind) <= FD_FILE
                           ? budget_times_read()
                           : (PEEK(entry->reads) + 1) % READS_PER_LOOK == 0;
    return timed ? entry : read_path_pass(entry, style);
}

/* An index is often cached when its table is not. An fd's first reads show what it holds. */
static bool wants_content(const struct read_call *call)
{
    return (PEEK(call->entry->recognised) || PEEK(call->entry->reads) <= FIRST_READS) &&
           call->vectors && call->offset >= 0 && wait_was_recent() &&
           budget_has_surplus(PROSPECT_NONE);
}

/* The host may have unmapped either by now, or read its data over the array. */
static struct bytes first_buffer_of(const struct read_call *call)
{
    if (!call->vectors)
        return (struct bytes){0};
    fault_expect_in_host_buffer(BYTES_OF(*call->vectors));
    const volatile struct iovec *const vector = call->vectors;
    const struct bytes data = {vector->iov_base, least(vector->iov_len, call->length)};
    if (((uintptr_t)data.start | ((uintptr_t)data.start + data.length)) >> MACHINE_ADDRESS_BITS)
        return (struct bytes){0};
    fault_expect_in_host_buffer(data);
    return data;
}

/*
 * Following a first read takes some 0.1 ms, which a brief process on a fast disk never wins back.
 */
static bool has_waited_long(void)
{
    return thread.slow_ns >= LONG_WAIT_NS;
}

/* No stream can gain in a small file, but a scout can, where a statement reads many of them. */
static uint64_t least_file_bytes(void)
{
    return follower.reader.scouting && state_allows_scouts() ? 0 : SMALL_FILE_BYTES;
}

static void judge(struct fd_entry *entry, struct read_event *read)
{
    /* Waiting is what pipes and sockets do. Once known, they are seldom timed again. */
    if (PEEK(entry->kind) > FD_FILE || PEEK(entry->accounting) == ACCOUNTING_UNKNOWN)
        identity_confirm(entry, read->file.fd, has_waited_long() ? least_file_bytes() : UINT64_MAX,
                         read->now_ns);
    if (PEEK(entry->kind) > FD_FILE)
        return;
    POKE(entry->accounting,
         (uint8_t)wait_judge(read, PEEK(entry->accounting), thread.input_accounted));
    thread.input_accounted = true;
}

/* A file is asked about again before each hint for it, and now and then for its counters' sake. */
static bool is_file_to_follow(struct fd_entry *entry, const struct read_event *read,
                              bool recognised)
{
    /* A scout may have found a block of a file that the host has only now opened. */
    const struct scouting *scouting = follower.reader.scouting;
    const bool is_scouted = scouting && scouting->requested > scouting->used;
    const bool matters = read->waited || read->relayed || recognised || is_scouted;
    if (PEEK(entry->kind) == FD_FILE ? read->file_reads % READS_PER_LOOK == 0 : matters)
        identity_confirm(entry, read->file.fd, recognised ? 0 : least_file_bytes(), read->now_ns);
    return PEEK(entry->kind) == FD_FILE;
}

/* Writes, and reads through a shared or duplicated fd, move the position unseen. */
static bool find_offset(const struct read_call *call, struct read_event *read)
{
    if (call->style == READ_AT_POSITION &&
        (call->offset < 0 || (read->waited && !call->offset_sure))) {
        const int64_t position = OS_CALL(lseek, call->fd, 0, SEEK_CUR);
        POKE(call->entry->position, position);
        read->offset = (uint64_t)position - call->length;
    }
    return (int64_t)read->offset >= 0;
}

static void discount_hits(const struct read_call *call)
{
    POKE(call->entry->unseen_hits, (uint32_t)excess(PEEK(call->entry->unseen_hits), call->reads));
}

static void count_wait(const struct read_call *call, bool followed)
{
    const uint64_t duration_ns = call->ended_ns - call->started_ns;
    stats_add_waits(call->entry, call->reads, duration_ns, followed);
    discount_hits(call);
    if (!followed && wait_is_long(duration_ns) && PEEK(call->entry->kind) == FD_FILE &&
        call->offset >= 0)
        wait_add_unseen(PEEK(call->entry->id), (uint64_t)call->offset, call->length);
}

/*
 * A new session on a cold server waits for dozens of pages of the catalogs before its first query
 * reads a table. They must not use up the overdraft, or that query's scan would go unseen.
 */
static enum prospect prospect_in(const struct fd_entry *entry, bool is_promising)
{
    const bool in_catalog =
        PEEK(entry->kind) == FD_FILE && is_catalog(PEEK(entry->name)) && statement_can_be_known();
    return is_promising && !in_catalog ? PROSPECT_OF_GAIN : PROSPECT_NONE;
}

static void watch(const struct read_call *call, uint64_t earlier_hint_ns,
                  struct scout_orders *orders)
{
    struct fd_entry *const entry = call->entry;
    struct read_event read = {
        .file.fd = call->fd,
        .offset = (uint64_t)call->offset,
        .length = call->length,
        .data = first_buffer_of(call),
        .file_reads = PEEK(entry->reads),
        .thread_reads = follower.reads,
        .stack = (uintptr_t)call,
        .now_ns = call->ended_ns,
        .duration_ns = call->ended_ns - call->started_ns,
        .hint_ns = earlier_hint_ns,
        .cold = call->live,
        .may_search = budget_has_surplus(call->prospect),
    };
    if (call->slow)
        judge(entry, &read);
    const bool recognised = call->offset >= 0 && engine_recognises(&shim_settings, read.data);
    if (recognised)
        POKE(entry->recognised, true);
    const bool waited = read.waited && has_waited_long();
    /* If this is the fd's first wait, judging it has only now shown which file that is. */
    read.cold = (call->live || waited) &&
                budget_allows(prospect_in(entry, call->prospect == PROSPECT_OF_GAIN));
    read.relayed = relay_may_take(entry) && relay_takes(waited, read.now_ns);

    struct outcome outcome;
    const bool followed = (read.cold || read.relayed) &&
                          is_file_to_follow(entry, &read, recognised) && find_offset(call, &read);
    if (followed) {
        load_refresh(read.now_ns);
        follow_describe(entry, &read);
        read.unseen_waits = read.waited ? wait_take_unseen(&read) : 0;
        follow_read(entry, &read, &outcome);
        *orders = outcome.orders;
    } else if (recognised && wants_content(call) && PEEK(entry->kind) <= FD_FILE &&
               PEEK(entry->kind) != FD_EXCLUDED) {
        read.cold = read.relayed = false;
        follow_event((struct event){EVENT_READ, read.now_ns, .read = &read}, &outcome);
    }
    if (wait_is_sure(&read))
        count_wait(call, followed);
    else if (followed || read.waited)
        discount_hits(call);
}

/* Off mode still counts waits, or switching it off would seem to end all waiting. */
static void only_count(const struct read_call *call)
{
    struct read_event read = {.file.fd = call->fd,
                              .offset = (uint64_t)call->offset,
                              .length = call->length,
                              .now_ns = call->ended_ns,
                              .duration_ns = call->ended_ns - call->started_ns};
    if (call->slow)
        judge(call->entry, &read);
    if (wait_is_sure(&read))
        count_wait(call, false);
}

/* Reads of what has been warmed do not wait, so only a sample can tell what warming was worth. */
static void show_sample(const struct read_call *call)
{
    struct fd_entry *const entry = call->entry;
    const uint32_t hits = atomic_exchange(&entry->unseen_hits, 0);
    if (PEEK(entry->kind) == FD_UNKNOWN)
        identity_confirm(entry, call->fd, 0, call->ended_ns);
    if (!PEEK(shim_engine.warm->begun) || PEEK(entry->kind) != FD_FILE || call->offset < 0 ||
        state_mode() != MODE_ON || hits == 0)
        return;
    const uint32_t page = (uint32_t)(call->offset / PAGE_BYTES);
    const uint64_t climbed = (uint64_t)(page - PEEK(entry->sampled_page)) * PAGE_BYTES;
    POKE(entry->sampled_page, page);
    struct read_event read = {.file.fd = call->fd,
                              .offset = (uint64_t)call->offset,
                              .length = call->length,
                              .now_ns = call->ended_ns,
                              .sampled_reads = hits,
                              .in_order = climbed / 2 <= hits * call->length};
    follow_describe(entry, &read);
    struct outcome outcome;
    follow_read(entry, &read, &outcome);
}

struct attention {
    const struct read_call *call;
    bool watching;
    uint64_t earlier_hint_ns;
    struct scout_orders orders;
};

/* A signal handler or an allocator may read too, but from a pipe or from /proc, at no offset. */
static bool is_read_of_data(const struct read_call *call)
{
    return call->style == READ_AT_OFFSET || PEEK(call->entry->kind) == FD_FILE;
}

static void attend(void *argument)
{
    struct attention *const attention = argument;
    struct fd_entry *const entry = attention->call->entry;
    const bool has_state = state_refresh();
    if (has_state && attention->watching && is_read_of_data(attention->call))
        session_settings_refresh();
    if (!has_state)
        wait_cold_bytes = 0;
    else if (attention->watching && state_mode() == MODE_OFF)
        only_count(attention->call);
    else if (attention->watching)
        watch(attention->call, attention->earlier_hint_ns, &attention->orders);
    if (!stats_are_due(entry))
        return;
    if (has_state && stats_batch_is_full(entry))
        show_sample(attention->call);
    stats_report(entry);
}

static void move_position(struct read_call *call)
{
    struct fd_entry *const entry = call->entry;
    if (call->style == READ_AT_OFFSET) {
        POKE(entry->seekable, true);
        return;
    }
    call->offset = PEEK(entry->position);
    call->offset_sure = PEEK(entry->position_sure);
    POKE(entry->position_sure, false);
    if (call->offset >= 0)
        POKE(entry->position, (int64_t)((uint64_t)call->offset + call->length));
}

static void find_stream(struct read_call *call, uint64_t duration_ns)
{
    const uint8_t wanted = (uint8_t)excess(PEEK(call->entry->wanted_reads), call->reads);
    POKE(call->entry->wanted_reads, wanted);
    follower.stream_reads = (uint32_t)excess(follower.stream_reads, call->reads);
    const bool in_stream =
        follower.stream_reads > 0 || (wanted > 0 && PEEK(call->entry->has_stream));
    call->prospect = prospect_in(call->entry, in_stream || wait_is_long(duration_ns));
    call->live = (in_stream || wanted > 0) && budget_allows(call->prospect);
}

void read_path_end(struct read_call *call)
{
    /* Another thread may have confined the process during the read. */
    if (!shim_active())
        return;
    struct fd_entry *const entry = call->entry;
    call->ended_ns = most(clock_now_ns(), call->started_ns);
    call->reads = budget_earn(call->ended_ns);
    const uint64_t duration_ns = call->ended_ns - call->started_ns;
    call->slow = wait_is_likely(duration_ns, call->length);
    move_position(call);
    POKE(entry->reads, PEEK(entry->reads) + 1);
    POKE(entry->unseen_hits, PEEK(entry->unseen_hits) + call->reads);
    follower.reads += call->reads;
    thread.slow_ns += call->slow ? duration_ns : 0;
    wait_count_reads(call->reads, call->length);

    find_stream(call, duration_ns);

    /* With nothing to spend, a cold thread's short waits are taken on trust, and only counted. */
    const bool lacks_credit = call->slow && wait_is_cold() && !budget_allows(call->prospect);
    const bool unwatched = lacks_credit && duration_ns < CHECKED_WAIT_NS;
    if (unwatched && wait_is_plausible(duration_ns) && identity_is_likely_file(entry))
        count_wait(call, false);
    /* A wait that is judged only for being long must not pass for a sample of the usual ones. */
    thread.input_accounted &= !lacks_credit && call->reads == 1;

    struct attention attention = {call,
                                  !unwatched &&
                                      ((call->slow && (has_waited_long() || shim_reports())) ||
                                       call->live || wants_content(call) || relay_may_take(entry)),
                                  follower.hint_ns,
                                  {0}};
    follower.hint_ns = 0;
    if ((attention.watching || stats_are_due(entry)) && guard_run(attend, &attention) &&
        shim_active())
        budget_spend(excess(clock_now_ns(), call->ended_ns + follower.hint_ns));
    budget_choose_next(call->live || (call->slow && wait_is_cold()));
    if (attention.orders.finds > 0 || attention.orders.has_finds)
        scouting_run(call->fd, &attention.orders);
}

/*
 * ---- Reads that a worker makes ----
 *
 * The workers count the reads and their waits, so only what hints do is counted here.
 */

/* Waking a worker for a page that is cached takes less. */
#define LEAST_WAIT_NS (100 * MICROSECOND)

enum { WORKER_NS_PER_BYTE = 1 }; /* to copy it into a buffer that is new, and check it */

static enum prospect prospect_of(const struct delegated_wait *wait)
{
    return follower.stream_reads > 0 || wait_is_long(wait->ended_ns - wait->started_ns)
               ? PROSPECT_OF_GAIN
               : PROSPECT_NONE;
}

/* Returns the time that its hints took. */
static uint64_t show_delegated(const struct delegated_wait *wait,
                               const struct delegated_reads *reads, uint32_t place,
                               struct outcome *outcome)
{
    const struct delegated_read *const made = &AT(reads->each, place);
    const int fd = identity_find_named(reads->name, made->part, wait->ended_ns);
    if (fd < 0)
        return 0;
    struct fd_entry *const entry = fd_slot(fd);
    const bool awaited = place + 1 == reads->count;
    struct read_event read = {
        .file.fd = fd,
        .offset = made->offset,
        .length = made->length,
        .file_reads = PEEK(entry->reads),
        .thread_reads = ++follower.reads,
        .stack = (uintptr_t)wait,
        .cold = true,
        .delegated = true,
        .may_search = budget_has_surplus(prospect_of(wait)),
        .now_ns = wait->ended_ns,
        .duration_ns = awaited ? wait->ended_ns - wait->started_ns : 0,
        .hint_ns = follower.hint_ns,
    };
    follow_describe(entry, &read);
    read.waited = read.duration_ns >= LEAST_WAIT_NS + read.length * WORKER_NS_PER_BYTE;
    read.unseen_reads = awaited && reads->incomplete;
    read.host_hints = true;
    read.host_lead = 0;
    read.host_depth = io_workers_count();

    wait_count_reads(1, read.length);
    follower.stream_reads = (uint32_t)excess(follower.stream_reads, 1);
    follower.hint_ns = 0;
    follow_read(entry, &read, outcome);
    if (awaited && stats_are_due(entry))
        stats_report(entry);
    return follower.hint_ns;
}

struct worker_attention {
    const struct delegated_wait *wait;
    uint64_t hint_ns;
};

static void attend_to_worker(void *argument)
{
    struct worker_attention *const attention = argument;
    const struct delegated_wait *const wait = attention->wait;
    struct delegated_reads reads;
    struct outcome outcome;
    bool was_looked = false;
    if (state_refresh())
        session_settings_refresh();
    if (state_mode() != MODE_OFF)
        follow_event(
            (struct event){EVENT_WORKER_WAIT, wait->ended_ns,
                           .worker_wait = {wait->queue, wait_is_cold(), &was_looked, &reads}},
            &outcome);
    follower.stream_reads = was_looked ? (uint32_t)excess(follower.stream_reads, 1) : 0;
    if (!was_looked)
        return;
    load_refresh(wait->ended_ns);
    for (uint32_t place = 0; place < reads.count; place++)
        attention->hint_ns += show_delegated(wait, &reads, place, &outcome);
}

void delegation_end_wait(struct delegated_wait *wait)
{
    if (!shim_active())
        return;
    wait->ended_ns = most(clock_now_ns(), wait->started_ns);
    if (wait->ended_ns - wait->started_ns < LEAST_WAIT_NS && follower.stream_reads == 0)
        return;
    budget_earn_time(wait->ended_ns);
    struct worker_attention attention = {wait, 0};
    if (budget_allows(prospect_of(wait)) && guard_run(attend_to_worker, &attention) &&
        shim_active())
        budget_spend(excess(clock_now_ns(), wait->ended_ns + attention.hint_ns));
}
