/*
 * The story of one scout, from its backend's side.
 *
 * The engine has ordered a scout, at the end of a hook. If the budget allows it and the server has
 * room, the backend clones itself. The clone is confined (scout/confinement.c), returns from the
 * hook with the library off, and runs the statement on. Its system calls are emulated
 * (scout/emulation.c), and each block that it would have waited for is a find.
 *
 * Meanwhile the backend stays in the hook, so the scout sees its memory stand still. It takes each
 * find from the one page that the two share, and hands it to the engine, which requests as many as
 * the window has room for. When the window is full, the backend learns that the oldest request has
 * arrived by reading one byte of it. It also opens the files that the scout asks for
 * (scout/loans.c), and has given it a copy of the input that is waiting in the client's socket.
 *
 * The scout ends when it has found all that it may, has got nowhere for a while, or makes a call
 * that has no answer. The backend then reads on, and the remaining finds are requested as it goes.
 */
#include "shim/scouting.h"

#include <sys/socket.h>

#include "include/os.h"
#include "shim/budget.h"
#include "shim/fd/fd.h"
#include "shim/follow.h"
#include "shim/guard/guard.h"
#include "shim/os/clock.h"
#include "shim/postgres.h"
#include "shim/process.h"
#include "shim/scout/launch.h"
#include "shim/scout/loans.h"
#include "shim/scout/permits.h"
#include "shim/session_settings.h"
#include "shim/state/state.h"
#include "shim/stats.h"
#include "shim/wait.h"

/* After a clone, the backend's first write to each of its own pages faults. */
#define REFAULT_NS MICROSECOND

/* The backend may hold a lock while it waits for requests, so it begins no wait after this long. */
#define CATCHING_UP_NS (10 * MILLISECOND)

/* As much as a socket usually holds. */
#define MOST_INPUT_BYTES (256 * KIB)

static uint64_t server_mark;
static BULKY struct loans loans;

void scouting_start(void)
{
    if (statement_can_be_known())
        follower.reader.scouting = mapping_make(sizeof(struct scouting), &private_mapping);
    server_mark = clock_now_ns() << 8;
    machine_start();
}

void scouting_forked(void)
{
    struct scouting *scouting = follower.reader.scouting;
    if (shim_settings.scout && scouting && scouting->found > 0)
        fill_bytes(BUFFER_OF(*scouting), 0);
}

void scouting_finish(void)
{
    const int saved_errno = errno;
    scout_reap_straggler(true);
    errno = saved_errno;
}

/* ---- What the scout asks of the library ---- */

/* A file that the host has only opened or sought in is asked about when the scout names a block. */
static struct file_facts describe(int32_t fd)
{
    const struct fd_entry *const entry = fd_find(fd);
    if (!entry || PEEK(entry->kind) != FD_FILE)
        return (struct file_facts){.is_foreign = !entry || PEEK(entry->kind) != FD_UNKNOWN};
    return (struct file_facts){PEEK(entry->id), PEEK(entry->part), PEEK(entry->page_kind), false,
                               is_catalog(PEEK(entry->name))};
}

/* A scout may have run on past a SET that switches scouts off for what follows. */
static bool is_wanted(void)
{
    session_settings_refresh();
    return state_mode() == MODE_ON && state_allows_scouts();
}

static bool is_requested(uint64_t file, uint64_t offset)
{
    return engine_has_requested(&shim_engine, file, offset);
}

/* ---- The backend's side ---- */

struct outing {
    int32_t fd; /* of the read that led to it */
    struct scout_brief brief;
    struct scout scout;
    struct permit permit;
    bool is_out; /* the scout is running */
    struct awaited_request awaited;
    uint64_t hint_ns;
};

/*
 * Hands the engine an event, and gives all the hints that it then has room for. Returns their
 * count.
 */
static uint32_t tell_engine(struct outing *outing, struct event event)
{
    struct outcome outcome;
    uint32_t hints = 0;
    do {
        event.now_ns = clock_now_ns();
        event.scout_is_out = outing->is_out;
        follow_event(event, &outcome);
        outing->awaited = outcome.awaited;
        if (outcome.hint_count > 0) {
            outing->hint_ns += follow_hints(&outcome, outcome.hints[0].fd);
            stats_add(fd_slot(outcome.hints[0].fd), &outcome.tally);
        }
        hints += outcome.hint_count;
        event.kind = EVENT_SCOUT_POLL;
    } while (outcome.hint_count == MAX_HINTS_PER_READ);
    return hints;
}

/* The host may have closed the fd since, or given its number to a socket. */
static struct fd_entry *open_file_of(int32_t fd)
{
    struct fd_entry *const entry = fd_find(fd);
    return entry && identity_confirm(entry, fd, 0, clock_now_ns()) ? entry : NULL;
}

/* A file that was lent to an earlier scout is closed by now, so its request is only given time. */
static void await_arrival(struct outing *outing)
{
    uint8_t unused;
    const uint64_t started_ns = clock_now_ns();
    const struct fd_entry *const entry = open_file_of(outing->awaited.fd);
    if (entry && PEEK(entry->id) == outing->awaited.file)
        OS_CALL(pread64, outing->awaited.fd, &unused, 1, outing->awaited.offset);
    else if (outing->awaited.due_ns > started_ns)
        scout_sleep(least(outing->awaited.due_ns - started_ns, CATCHING_UP_NS));
    const uint64_t wait_ns = excess(clock_now_ns(), started_ns);
    tell_engine(
        outing,
        (struct event){EVENT_ARRIVAL, .arrival_wait_ns = wait_is_likely(wait_ns, 1) ? wait_ns : 0});
}

/* Returns whether any find has led to a hint. */
static bool take_finds(struct outing *outing)
{
    uint32_t hints = 0;
    for (struct block block; scout_take_find(&outing->scout, &block);) {
        const struct fd_entry *const entry = open_file_of(block.fd);
        if (entry)
            hints += tell_engine(
                outing, (struct event){EVENT_FIND, .find = {{block.fd, PEEK(entry->part),
                                                             PEEK(entry->id), block.offset},
                                                            outing->scout.taken == 1}});
    }
    return hints > 0;
}

/* On NFS and FUSE even opening and closing a file has effects, so nothing is lent there. */
static bool lend_file(struct outing *outing)
{
    char path[LOAN_PATH_BYTES];
    if (!scout_asks_for_loan(&outing->scout, &path))
        return false;
    const struct fd_entry *const known = fd_slot(outing->fd);
    const int32_t fd = PEEK(known->accounting) == ACCOUNTING_EXACT
                           ? loans_open(&loans, path, PEEK(known->device))
                           : -1;
    if (fd >= 0)
        identity_confirm(fd_claim(fd), fd, 0, clock_now_ns());
    scout_answer_loan(&outing->scout, (struct loan){fd, describe(fd)});
    return true;
}

static void forget_loans(void)
{
    for (uint32_t i = 0; i < loans.count; i++) {
        struct fd_entry *const entry = fd_find(AT(loans.fds, i));
        if (entry)
            fd_forget(entry);
    }
}

/*
 * Requests the finds that are left, as far as earlier requests were due to have arrived by this
 * time. Each wait may be long on a disk that has slowed down, so a signal for the host ends it.
 */
static void catch_up(struct outing *outing, uint64_t until_ns)
{
    tell_engine(outing, (struct event){.kind = EVENT_SCOUT_POLL});
    if (!outing->awaited.due_ns || outing->awaited.due_ns >= until_ns || !signals_hold())
        return;
    const uint64_t stop_ns = most(until_ns, clock_now_ns() + CATCHING_UP_NS);
    for (uint32_t turn = 0;
         turn < MOST_FINDS && outing->awaited.due_ns && outing->awaited.due_ns < until_ns &&
         clock_now_ns() < stop_ns && !signals_are_waiting();
         turn++)
        await_arrival(outing);
    signals_release();
}

static void attend_to_scout(void *argument)
{
    struct outing *const outing = argument;
    do {
        outing->is_out = scout_goes_on(&outing->scout);
        const bool lent = outing->is_out && lend_file(outing);
        const bool hinted = take_finds(outing);
        if (outing->is_out && outing->awaited.due_ns)
            await_arrival(outing);
        else if (outing->is_out && !hinted && !lent)
            scout_await_news(&outing->scout);
    } while (outing->is_out);
}

static void request_last_finds(void *argument)
{
    struct outing *const outing = argument;
    outing->is_out = false;
    /* Blocks of lent files can be requested only until those are closed. */
    const uint64_t last_chance_ns =
        outing->scout.launched_ns + 2 * outing->brief.orders.lifetime_ns;
    catch_up(outing, loans.count > 0 ? last_chance_ns : clock_now_ns());
    for (uint32_t i = 0; i < loans.count; i++) {
        struct fd_entry *const entry = fd_find(AT(loans.fds, i));
        if (entry && fd_has_unreported(entry))
            stats_report(entry);
    }
}

/* Takes the time that the backend has spent here, and the price of the finds that were made. */
static void count_cost(const struct outing *outing, uint64_t spent_ns)
{
    struct fd_entry *const entry = fd_slot(outing->fd);
    budget_spend_on_scout(&state_scouts()->debt_ends_ns,
                          spent_ns + outing->scout.taken * outing->brief.orders.find_price_ns,
                          clock_now_ns());
    stats_add_hinting(entry, excess(spent_ns, outing->hint_ns));
    /* The sleeps of this hook must not make the next read pass for a wait. */
    wait_note_hints(0, PEEK(entry->accounting));
}

/* These would stop every scout of this server, and finding a filter out leaves a line in a log. */
static enum obstacle lasting_obstacle(void)
{
    const uint64_t obstacle = PEEK(state_scouts()->last_attempt) ^ server_mark;
    return obstacle == OBSTACLE_FILTER || obstacle == OBSTACLE_HUGE_PAGES ? (enum obstacle)obstacle
           : sandbox_has_seen_filter()                                    ? OBSTACLE_FILTER
                                                                          : OBSTACLE_NONE;
}

static void account(struct outing *outing, enum obstacle obstacle, uint64_t spent_ns)
{
    struct state_scouts *const figures = state_scouts();
    const bool had_more = outing->scout.taken == outing->brief.orders.finds;
    tell_engine(outing, (struct event){EVENT_SCOUT_END, .scout_end = {spent_ns, had_more}});
    count_cost(outing, spent_ns);
    scout_return_permit(&outing->permit);
    POKE(figures->last_attempt, server_mark | obstacle);
    ADD(figures->spent_ns, spent_ns);
    if (outing->scout.pid <= 0 || obstacle != OBSTACLE_NONE)
        return;
    ADD(figures->sent, 1);
    follow_keep_watching();
}

/*
 * Peeking takes nothing from the socket. With input there, it does not take a pending error
 * either.
 */
static struct buffer copy_queued_input(struct queued_input *input)
{
    struct buffer room = {NULL, least(input_queued_bytes(), MOST_INPUT_BYTES)};
    if (room.length > 0)
        room.start = mapping_make(room.length, &private_mapping);
    const long bytes = room.start ? OS_CALL(recvfrom, input_record.fd, room.start, room.length,
                                            (MSG_PEEK | MSG_DONTWAIT))
                                  : 0;
    *input = (struct queued_input){input_record.fd, {room.start, bytes > 0 ? (size_t)bytes : 0}};
    return room;
}

/* It returns in the scout too. */
static enum obstacle launch_and_attend(struct outing *outing)
{
    identity_confirm_unknown(clock_now_ns());
    const struct buffer input = copy_queued_input(&outing->brief.input);
    const bool can_lend = loans_begin(&loans);
    enum obstacle obstacle =
        can_lend ? scout_launch(&outing->brief, &outing->scout) : OBSTACLE_CONFINEMENT;
    if (outing->scout.pid == 0)
        return obstacle;
    if (input.start)
        mapping_remove(input.start, input.length, &private_mapping);
    if (obstacle == OBSTACLE_NONE) {
        guard_attempt(attend_to_scout, outing);
        obstacle = scout_end(&outing->scout);
        if (shim_active())
            guard_attempt(request_last_finds, outing);
        forget_loans();
    }
    if (can_lend)
        loans_end(&loans);
    return obstacle;
}

static void send_scout(struct outing *outing)
{
    const uint64_t started_ns = clock_now_ns();
    struct footprint footprint = {0};
    if (io_workers_are_the_kernels())
        own_fd_note_reading_rings();
    enum obstacle obstacle = lasting_obstacle();
    if (obstacle == OBSTACLE_NONE && !own_fd_enter()) {
        obstacle = OBSTACLE_THREADS;
    } else if (obstacle == OBSTACLE_NONE) {
        obstacle = scout_reap_straggler(false)
                       ? scout_find_obstacle(outing->fd, started_ns, &footprint)
                       : OBSTACLE_OTHER_SCOUTS;
        if (obstacle == OBSTACLE_NONE &&
            !scout_take_permit(&state_scouts()->permits, &footprint, started_ns, &outing->permit))
            obstacle = OBSTACLE_OTHER_SCOUTS;
        outing->brief.mapped_bytes = footprint.mapped_bytes + MOST_INPUT_BYTES;
        if (obstacle == OBSTACLE_NONE)
            obstacle = launch_and_attend(outing);
        if (outing->scout.pid == 0) {
            atomic_store(&shim_started, false);
            io_workers_do_without();
            return;
        }
        own_fd_leave();
    }
    const uint64_t refaults =
        outing->scout.pid > 0 ? footprint.private_bytes / machine_page_bytes : 0;
    if (shim_active() && state_refresh())
        account(outing, obstacle, clock_now_ns() - started_ns + refaults * REFAULT_NS);
}

static void carry_out(void *argument)
{
    struct outing *const outing = argument;
    const struct scout_orders *orders = &outing->brief.orders;
    const uint64_t started_ns = clock_now_ns();
    if (orders->finds > 0 &&
        budget_allows_scout(&state_scouts()->debt_ends_ns, orders, started_ns)) {
        send_scout(outing);
    } else if (orders->has_finds) {
        catch_up(outing, started_ns);
        count_cost(outing, excess(clock_now_ns(), started_ns));
    }
}

void scouting_run(int32_t fd, const struct scout_orders *orders)
{
    struct outing outing = {fd,
                            {.orders = *orders,
                             .frame = (uintptr_t)orders,
                             .is_wanted = is_wanted,
                             .describe = describe,
                             .is_requested = is_requested},
                            .scout.pid = -1};
    if (shim_active())
        guard_run(carry_out, &outing);
}
