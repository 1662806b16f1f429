#include "shim/reconnaissance.h"

#include "include/os.h"
#include "shim/budget.h"
#include "shim/fd/identity.h"
#include "shim/follow.h"
#include "shim/guard/guard.h"
#include "shim/guard/own_fd.h"
#include "shim/hints.h"
#include "shim/os/clock.h"
#include "shim/postgres/statement.h"
#include "shim/process.h"
#include "shim/scout/memory.h"
#include "shim/scout/room.h"
#include "shim/scout/scout.h"
#include "shim/state/state.h"
#include "shim/stats.h"
#include "shim/wait.h"

/* After a clone, the backend's first write to each of its own pages faults. */
#define REFAULT_NS MICROSECOND

static struct scouting scouting;
static uint64_t server_mark;

void reconnaissance_start(void)
{
    follower.reader.scouting = &scouting;
    server_mark = clock_now_ns() << 8;
    memory_start();
}

void reconnaissance_forked(void)
{
    /* Asking first keeps its pages out of a process that has no use for them. */
    if (scouting.hinted > 0)
        fill_bytes(BUFFER_OF(scouting), 0);
}

static enum acquaintance recognise(struct block block)
{
    const struct fd_entry *const entry = fd_find(block.fd);
    if (!entry || PEEK(entry->kind) != FD_FILE)
        return BLOCK_FOREIGN;
    return scouting_has_hinted(&scouting, PEEK(entry->id), block.offset) ? BLOCK_HINTED : BLOCK_NEW;
}

static void invent(struct block block, struct buffer contents)
{
    const struct fd_entry *const entry = fd_find(block.fd);
    statement_empty_page(entry ? PEEK(entry->part) : 0, block.offset, contents);
}

static void await_arrival(const struct scouted_request *request)
{
    uint8_t unused;
    const uint64_t started_ns = clock_now_ns();
    OS_CALL(pread64, request->fd, &unused, 1, request->offset);
    const uint64_t now_ns = clock_now_ns();
    scouting_note_arrival(&scouting, now_ns, wait_is_likely(now_ns - started_ns, 1));
}

struct expedition {
    int32_t fd;
    struct mission mission;
    struct scout scout;
    uint64_t hint_ns;
};

/* Returns false if no more can be hinted. */
static bool take_find(struct expedition *expedition, struct block block)
{
    struct fd_entry *const entry = fd_find(block.fd);
    struct read_event find = {.file.fd = block.fd,
                              .offset = block.offset,
                              .length = SCOUTED_BLOCK_BYTES,
                              .now_ns = clock_now_ns()};
    if (!entry || !identity_confirm(entry, block.fd, 0, find.now_ns))
        return true;
    follow_describe(entry, &find);
    struct outcome outcome;
    engine_take_find(&shim_engine, follow_reader(), &find, &outcome);
    if (outcome.hint_count > 0)
        expedition->hint_ns += hints_issue(&outcome, block.fd);
    if (outcome.was_idle)
        scouting_note_idle_hint(&scouting);
    stats_add(entry, &outcome.tally);
    return outcome.tally.reason != REASON_RATE;
}

static void take_finds(void *argument)
{
    struct expedition *const expedition = argument;
    struct block block;
    while (scout_next_find(&expedition->scout, &block)) {
        for (const struct scouted_request *request; (request = scouting_awaited(&scouting));) {
            await_arrival(request);
            if (!scout_may_go_on(&expedition->scout))
                return;
        }
        if (!take_find(expedition, block))
            return;
    }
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
    const uint64_t uncounted_ns = excess(spent_ns, expedition->hint_ns);
    struct fd_entry *const entry = fd_slot(expedition->fd);
    scouting_note_end(&scouting, spent_ns);
    budget_spend_on_scout(spent_ns);
    stats_add_hinting(entry, uncounted_ns);
    POKE(figures->last_attempt, server_mark | obstacle);
    ADD(figures->spent_ns, spent_ns);
    if (expedition->scout.pid <= 0 || obstacle != OBSTACLE_NONE)
        return;
    ADD(figures->sent, 1);
    /* The sleeps of this hook must not make the next read pass for a wait. */
    wait_note_hints(0, PEEK(entry->accounting));
    follow_keep_watching();
}

static void send_scout(void *argument)
{
    struct expedition *const expedition = argument;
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
            return;
        }
        if (obstacle == OBSTACLE_NONE) {
            guard_attempt(take_finds, expedition);
            obstacle = scout_end(&expedition->scout);
        }
        own_fd_leave();
    }
    const uint64_t refaults = expedition->scout.pid > 0 ? footprint.private_bytes / PAGE_BYTES : 0;
    if (shim_active() && state_refresh())
        account(expedition, obstacle, clock_now_ns() - started_ns + refaults * REFAULT_NS);
}

void reconnaissance_run(int32_t fd, const struct scout_orders *orders)
{
    struct expedition expedition = {
        fd, {.orders = *orders, .recognise = recognise, .invent = invent}, {.pid = -1}, 0};
    if (shim_active() && budget_allows_scout())
        guard_run(send_scout, &expedition);
}
