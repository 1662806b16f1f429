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
 * arrived by reading one byte of it.
 *
 * The scout ends when it has found all that it may, has got nowhere for a while, or makes a call
 * that has no answer. The backend then reads on, and the remaining finds are requested as it goes.
 */
#include "shim/scouting.h"

#include "include/os.h"
#include "shim/budget.h"
#include "shim/fd/fd.h"
#include "shim/follow.h"
#include "shim/guard/guard.h"
#include "shim/os/clock.h"
#include "shim/postgres.h"
#include "shim/process.h"
#include "shim/scout/launch.h"
#include "shim/state/state.h"
#include "shim/stats.h"
#include "shim/wait.h"

/* After a clone, the backend's first write to each of its own pages faults. */
#define REFAULT_NS MICROSECOND

static uint64_t server_mark;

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

/* ---- What the scout asks of the library ---- */

static enum block_status look_up(struct block block)
{
    const struct fd_entry *const entry = fd_find(block.fd);
    if (!entry || PEEK(entry->kind) != FD_FILE)
        return BLOCK_FOREIGN;
    return engine_has_requested(&shim_engine, PEEK(entry->id), block.offset) ? BLOCK_HINTED
                                                                             : BLOCK_NEW;
}

static void invent(struct block block, struct buffer contents)
{
    const struct fd_entry *const entry = fd_find(block.fd);
    statement_empty_page(entry ? PEEK(entry->part) : 0, block.offset, contents);
}

/* ---- The backend's side ---- */

struct outing {
    int32_t fd; /* of the read that led to it */
    struct scout_brief brief;
    struct scout scout;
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

static void await_arrival(struct outing *outing)
{
    uint8_t unused;
    const uint64_t started_ns = clock_now_ns();
    if (open_file_of(outing->awaited.fd))
        OS_CALL(pread64, outing->awaited.fd, &unused, 1, outing->awaited.offset);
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
                outing,
                (struct event){EVENT_FIND, .find = {{block.fd, PEEK(entry->part), block.offset},
                                                    outing->scout.taken == 1}});
    }
    return hints > 0;
}

/*
 * This waits only for requests that are due, so the backend loses nothing unless the disk is full.
 */
static void catch_up(struct outing *outing)
{
    const uint64_t started_ns = clock_now_ns();
    tell_engine(outing, (struct event){.kind = EVENT_SCOUT_POLL});
    for (uint32_t turn = 0;
         turn < MOST_FINDS && outing->awaited.due_ns && outing->awaited.due_ns < started_ns; turn++)
        await_arrival(outing);
}

static void attend_to_scout(void *argument)
{
    struct outing *const outing = argument;
    do {
        outing->is_out = scout_goes_on(&outing->scout);
        const bool hinted = take_finds(outing);
        if (outing->is_out && outing->awaited.due_ns)
            await_arrival(outing);
        else if (outing->is_out && !hinted)
            scout_nap();
    } while (outing->is_out);
    catch_up(outing);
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
    POKE(figures->last_attempt, server_mark | obstacle);
    ADD(figures->spent_ns, spent_ns);
    if (outing->scout.pid <= 0 || obstacle != OBSTACLE_NONE)
        return;
    ADD(figures->sent, 1);
    follow_keep_watching();
}

static void send_scout(struct outing *outing)
{
    const uint64_t started_ns = clock_now_ns();
    struct footprint footprint = {0};
    enum obstacle obstacle = lasting_obstacle();
    if (obstacle == OBSTACLE_NONE && !own_fd_enter()) {
        obstacle = OBSTACLE_THREADS;
    } else if (obstacle == OBSTACLE_NONE) {
        obstacle = scout_find_obstacle(outing->fd, started_ns, &footprint);
        if (obstacle == OBSTACLE_NONE) {
            identity_confirm_unknown(started_ns);
            outing->brief.mapped_bytes = footprint.mapped_bytes;
            obstacle = scout_launch(&outing->brief, &outing->scout);
        }
        if (outing->scout.pid == 0) {
            atomic_store(&shim_started, false);
            io_workers_do_without();
            return;
        }
        if (obstacle == OBSTACLE_NONE) {
            guard_attempt(attend_to_scout, outing);
            obstacle = scout_end(&outing->scout);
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
        catch_up(outing);
        count_cost(outing, excess(clock_now_ns(), started_ns));
    }
}

void scouting_run(int32_t fd, const struct scout_orders *orders)
{
    struct outing outing = {
        fd, {.orders = *orders, .look_up = look_up, .invent = invent}, .scout.pid = -1};
    if (shim_active())
        guard_run(carry_out, &outing);
}
