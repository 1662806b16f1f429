#include "shim/reconnaissance.h"

#include "include/os.h"
#include "shim/budget.h"
#include "shim/fd/identity.h"
#include "shim/follow.h"
#include "shim/guard/guard.h"
#include "shim/guard/mapping.h"
#include "shim/guard/own_fd.h"
#include "shim/hints.h"
#include "shim/os/clock.h"
#include "shim/postgres/io_workers.h"
#include "shim/postgres/statement.h"
#include "shim/process.h"
#include "shim/scout/room.h"
#include "shim/scout/scout.h"
#include "shim/state/state.h"
#include "shim/stats.h"
#include "shim/wait.h"

/* After a clone, the backend's first write to each of its own pages faults. */
#define REFAULT_NS MICROSECOND

static struct scouting *scouting; /* NULL in other programs than PostgreSQL */
static uint64_t server_mark;

void reconnaissance_start(void)
{
    if (statement_can_be_known())
        follower.reader.scouting = scouting = mapping_make(sizeof *scouting, &private_mapping);
    server_mark = clock_now_ns() << 8;
    machine_start();
}

void reconnaissance_forked(void)
{
    if (shim_settings.scout && scouting && scouting->found > 0)
        fill_bytes(BUFFER_OF(*scouting), 0);
}

static enum acquaintance recognise(struct block block)
{
    const struct fd_entry *const entry = fd_find(block.fd);
    if (!entry || PEEK(entry->kind) != FD_FILE)
        return BLOCK_FOREIGN;
    return scouting_has_hinted(scouting, PEEK(entry->id), block.offset) ? BLOCK_HINTED : BLOCK_NEW;
}

static void invent(struct block block, struct buffer contents)
{
    const struct fd_entry *const entry = fd_find(block.fd);
    statement_empty_page(entry ? PEEK(entry->part) : 0, block.offset, contents);
}

/* The host may have closed it since. */
static bool is_open(const struct hint *hint)
{
    struct fd_entry *const entry = fd_find(hint->fd);
    return entry && identity_confirm(entry, hint->fd, 0, clock_now_ns());
}

static void await_arrival(const struct hint *hint)
{
    uint8_t unused;
    const uint64_t started_ns = clock_now_ns();
    if (is_open(hint))
        OS_CALL(pread64, hint->fd, &unused, 1, hint->offset);
    const uint64_t now_ns = clock_now_ns();
    scouting_note_arrival(scouting, now_ns, wait_is_likely(now_ns - started_ns, 1));
}

struct expedition {
    int32_t fd;
    struct mission mission;
    struct scout scout;
    uint64_t hint_ns;
};

static void take_finds(struct scout *scout)
{
    for (struct block block; scout_take_find(scout, &block);) {
        struct fd_entry *const entry = fd_find(block.fd);
        struct read_event find = {.file.fd = block.fd};
        if (!entry || !identity_confirm(entry, block.fd, 0, clock_now_ns()))
            continue;
        follow_describe(entry, &find);
        scouting_add_find(scouting, &find.file, block.offset, scout->taken == 1);
    }
}

/* Returns whether there was any to give. */
static bool give_hints(struct expedition *expedition)
{
    for (bool gave = false;; gave = true) {
        struct outcome outcome;
        engine_hint_find(&shim_engine, follow_reader(), clock_now_ns(), &outcome);
        if (outcome.hint_count == 0)
            return gave;
        const struct hint *const hint = &outcome.hints[0];
        if (!is_open(hint))
            continue;
        expedition->hint_ns += hints_issue(&outcome, hint->fd);
        stats_add(fd_slot(hint->fd), &outcome.tally);
        if (outcome.was_idle)
            scouting_note_idle_hint(scouting);
    }
}

/* It waits only for requests that are due, so the backend loses nothing unless the disk is full. */
static void catch_up(struct expedition *expedition)
{
    const uint64_t started_ns = clock_now_ns();
    give_hints(expedition);
    for (const struct scouted_block *awaited;
         (awaited = scouting_awaited(scouting, &shim_settings.limits)) &&
         awaited->issued_ns + scouting->latency_ns < started_ns;) {
        await_arrival(&awaited->hint);
        give_hints(expedition);
    }
}

static void hint_finds(void *argument)
{
    struct expedition *const expedition = argument;
    for (bool goes_on = true; goes_on;) {
        goes_on = scout_goes_on(&expedition->scout);
        take_finds(&expedition->scout);
        const bool gave = give_hints(expedition);
        const struct scouted_block *awaited = scouting_awaited(scouting, &shim_settings.limits);
        if (goes_on && awaited)
            await_arrival(&awaited->hint);
        else if (goes_on && !gave)
            scout_nap();
    }
    catch_up(expedition);
}

static void count_hinting(const struct expedition *expedition, uint64_t spent_ns)
{
    struct fd_entry *const entry = fd_slot(expedition->fd);
    stats_add_hinting(entry, excess(spent_ns, expedition->hint_ns));
    /* The sleeps of this hook must not make the next read pass for a wait. */
    wait_note_hints(0, PEEK(entry->accounting));
}

/* What was left when the scout ended goes out as the backend reads on. */
static void hint_the_rest(struct expedition *expedition)
{
    const uint64_t started_ns = clock_now_ns();
    catch_up(expedition);
    const uint64_t spent_ns = clock_now_ns() - started_ns;
    budget_spend_on_scout(spent_ns);
    count_hinting(expedition, spent_ns);
}

/* These would stop every scout of this server, and finding a filter out leaves a line in a log. */
static enum obstacle lasting_obstacle(void)
{
    const uint64_t obstacle = PEEK(state_scouts()->last_attempt) ^ server_mark;
    return obstacle == OBSTACLE_FILTER || obstacle == OBSTACLE_HUGE_PAGES ? (enum obstacle)obstacle
           : sandbox_has_seen_filter()                                    ? OBSTACLE_FILTER
                                                                          : OBSTACLE_NONE;
}

static void account(const struct expedition *expedition, enum obstacle obstacle, uint64_t spent_ns)
{
    struct state_scouts *const figures = state_scouts();
    const bool paid = scouting_note_end(
        scouting, spent_ns, expedition->scout.taken == expedition->mission.orders.finds);
    budget_spend_on_scout(spent_ns);
    count_hinting(expedition, spent_ns);
    POKE(figures->debt_ends_ns, paid ? 0 : budget_debt_ends_ns(clock_now_ns()));
    POKE(figures->last_attempt, server_mark | obstacle);
    ADD(figures->spent_ns, spent_ns);
    if (expedition->scout.pid <= 0 || obstacle != OBSTACLE_NONE)
        return;
    ADD(figures->sent, 1);
    follow_keep_watching();
}

static void send_scout(struct expedition *expedition)
{
    const uint64_t started_ns = clock_now_ns();
    struct footprint footprint = {0};
    enum obstacle obstacle = lasting_obstacle();
    if (obstacle == OBSTACLE_NONE && !own_fd_enter()) {
        obstacle = OBSTACLE_THREADS;
    } else if (obstacle == OBSTACLE_NONE) {
        obstacle = room_for_scout(expedition->fd, started_ns, &footprint);
        if (obstacle == OBSTACLE_NONE) {
            identity_confirm_unknown(started_ns);
            expedition->mission.mapped_bytes = footprint.mapped_bytes;
            obstacle = scout_launch(&expedition->mission, &expedition->scout);
        }
        if (expedition->scout.pid == 0) {
            atomic_store(&shim_started, false);
            io_workers_do_without();
            return;
        }
        if (obstacle == OBSTACLE_NONE) {
            guard_attempt(hint_finds, expedition);
            obstacle = scout_end(&expedition->scout);
        }
        own_fd_leave();
    }
    const uint64_t refaults =
        expedition->scout.pid > 0 ? footprint.private_bytes / machine_page_bytes : 0;
    if (shim_active() && state_refresh())
        account(expedition, obstacle, clock_now_ns() - started_ns + refaults * REFAULT_NS);
}

static void carry_out(void *argument)
{
    struct expedition *const expedition = argument;
    budget_inherit_debt(PEEK(state_scouts()->debt_ends_ns), clock_now_ns());
    if (expedition->mission.orders.finds > 0 && budget_allows_scout())
        send_scout(expedition);
    else if (expedition->mission.orders.has_finds)
        hint_the_rest(expedition);
}

void reconnaissance_run(int32_t fd, const struct scout_orders *orders)
{
    struct expedition expedition = {
        fd, {.orders = *orders, .recognise = recognise, .invent = invent}, {.pid = -1}, 0};
    if (shim_active())
        guard_run(carry_out, &expedition);
}
