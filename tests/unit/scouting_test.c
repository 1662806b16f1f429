/*
 * When scouts are sent, how their finds are paced, and what they may cost. The scout is imagined.
 */
#include "policy/engine.h"
#include "shim/budget.h"
#include "tests/sim/fake_platform.h"
#include "tests/sim/patterns.h"

#define SCOUT_NS (4 * MILLISECOND)
enum { BLOCKS = 1 << 18, ROWS = 4000 };

static struct world {
    struct settings settings;
    struct fake_platform fake;
    struct device devices[STATE_DEVICES];
    struct traffic traffic[STATE_DEVICES];
    _Atomic uint64_t rate_clock, debt_ends_ns;
    struct awaited_request awaited;
    struct engine engine;
    struct scouting scouting;
    struct reader reader;
    struct disk_queue queue;
    uint64_t now_ns, statement, arrival_ns[BLOCKS];
    uint64_t waking_ns; /* after which the backend goes on from a wait for a request */
    bool observing;
    uint32_t sight;           /* how many of the next rows a scout finds */
    bool has_lookups;         /* of another session */
    uint32_t rows_past_limit; /* that a scout finds, and the statement never comes to */
    bool misled;              /* so that it finds blocks that are never read */
    uint64_t scouts, hints, largest_orders, most_in_flight, saved_ns;
} world;

static void begin(const struct disk *disk)
{
    fake_platform_free(&world.fake);
    memset(&world, 0, sizeof world);
    budget_forked();
    world.settings =
        (struct settings){.scout = true, .limits = {DEFAULT_DEPTH, DEFAULT_WINDOW, 1, 0}};
    world.fake.platform = fake_platform_functions;
    world.engine = (struct engine){.settings = &world.settings,
                                   .platform = &world.fake.platform,
                                   .devices = &world.devices,
                                   .traffic = &world.traffic,
                                   .rate_clock = &world.rate_clock};
    world.reader = (struct reader){.id = 1, .scouting = &world.scouting};
    world.queue.disk = disk;
    world.now_ns = SECOND;
    world.sight = UINT32_MAX;
}

/* Each row has a block of its own, in no order. */
static uint64_t block_of(uint64_t row)
{
    uint64_t block = row;
    for (int round = 0; round < 3; round++)
        block = ((block ^ block >> 9) * 40503 + 7) % BLOCKS;
    return block;
}

static const struct file table = {
    .fd = DATA_FD, .id = DATA_FD, .bytes = (uint64_t)BLOCKS * SIM_BLOCK};

static uint64_t in_flight(void)
{
    const struct window *window = &world.traffic[0].sides[LIMIT_REQUESTS];
    return (window->submitted_bytes - window->arrived_bytes) / SIM_BLOCK;
}

static void tell_engine(struct event event)
{
    struct outcome outcome;
    do {
        event.now_ns = world.now_ns;
        event.scout_is_out = true;
        event.observing = world.observing;
        engine_handle(&world.engine, &world.reader, &event, &outcome);
        for (uint32_t i = 0; i < outcome.hint_count; i++)
            world.arrival_ns[outcome.hints[i].offset / SIM_BLOCK] =
                disk_request(&world.queue, SIM_BLOCK, world.now_ns);
        world.hints += outcome.hint_count;
        event.kind = EVENT_SCOUT_POLL;
    } while (outcome.hint_count > 0);
    world.awaited = outcome.awaited;
    world.most_in_flight = most(world.most_in_flight, in_flight());
}

static void send_scout(uint64_t row, uint64_t end, const struct scout_orders *orders)
{
    uint32_t found = 0;
    const uint64_t first_wrong_row = BLOCKS / 2 + world.hints;
    for (; row < end && found < least(orders->finds, world.sight); row++) {
        const uint64_t block = block_of(world.misled ? first_wrong_row + found : row);
        if (!world.arrival_ns[block])
            tell_engine((struct event){
                EVENT_FIND, .find = {{DATA_FD, 0, DATA_FD, block * SIM_BLOCK}, found++ == 0}});
    }
    world.scouts++;
    world.largest_orders = most(world.largest_orders, orders->finds);
    while (world.awaited.due_ns) {
        const uint64_t wait_ns =
            excess(world.arrival_ns[world.awaited.offset / SIM_BLOCK], world.now_ns);
        const uint64_t offset = world.awaited.offset;
        world.now_ns += wait_ns + (wait_ns ? world.waking_ns : 0);
        tell_engine((struct event){EVENT_ARRIVAL, .arrival_wait_ns = wait_ns});
        assert_true(!world.awaited.due_ns || world.awaited.offset != offset);
    }
    tell_engine((struct event){EVENT_SCOUT_END, .scout_end = {SCOUT_NS, found == orders->finds}});
    budget_spend_on_scout(&world.debt_ends_ns, SCOUT_NS + found * orders->find_price_ns,
                          world.now_ns);
}

static void run_statement(uint64_t first, uint64_t rows)
{
    world.statement++;
    for (uint64_t row = first; row < first + rows; row++) {
        if (world.has_lookups)
            window_note_lookup(&(struct device_state){.traffic = world.traffic}, 2, world.now_ns);
        uint64_t *const arrival_ns = &world.arrival_ns[block_of(row)];
        struct read_event read = {.file = table,
                                  .offset = block_of(row) * SIM_BLOCK,
                                  .length = SIM_BLOCK,
                                  .statement = world.statement,
                                  .cold = true,
                                  .threads_per_processor = 1,
                                  .fetched_bytes = *arrival_ns ? 0 : SIM_BLOCK};
        if (!*arrival_ns)
            *arrival_ns = disk_request(&world.queue, SIM_BLOCK, world.now_ns);
        read.waited = *arrival_ns > world.now_ns;
        read.duration_ns = excess(*arrival_ns, world.now_ns) + MICROSECOND;
        read.now_ns = world.now_ns += read.duration_ns;
        struct outcome outcome;
        show_read(&world.engine, &world.reader, &read, world.observing, &outcome);
        world.saved_ns += outcome.tally.counts[COUNT_SAVED_NS];
        const int64_t saved_ns = (int64_t)outcome.tally.counts[COUNT_SAVED_NS];
        if (outcome.scouted)
            budget_credit_scout(&world.debt_ends_ns,
                                (saved_ns > 0 ? (uint64_t)saved_ns : 0) +
                                    outcome.orders.find_price_ns,
                                world.now_ns);
        if (outcome.orders.finds > 0 &&
            budget_allows_scout(&world.debt_ends_ns, &outcome.orders, world.now_ns))
            send_scout(row + 1, first + rows + world.rows_past_limit, &outcome.orders);
    }
}

static void a_scout_needs_eight_slow_waits_in_one_statement(void **state __attribute__((unused)))
{
    begin(&cloud_disk);
    for (uint64_t i = 0; i < 100; i++)
        run_statement(7 * i, 7);
    assert_int_equal(world.scouts, 0);
    run_statement(1000, 8);
    assert_int_equal(world.scouts, 1);
    assert_int_equal(world.largest_orders, 16);

    begin(&fast_disk);
    run_statement(0, ROWS);
    assert_int_equal(world.scouts, 0);

    begin(&cloud_disk);
    world.observing = true;
    run_statement(0, ROWS);
    assert_int_equal(world.scouts, 0);
}

static void the_disk_is_kept_full_with_a_short_queue(void **state __attribute__((unused)))
{
    const struct disk disks[] = {{MILLISECOND, 32, 125000000, 3000, 0, 0},
                                 {MILLISECOND, 64, 500000000, 12000, 0, 0},
                                 {8 * MILLISECOND, 6, 200000000, 750, 0, 0}};
    FOR_EACH (disk, disks) {
        begin(disk);
        run_statement(0, ROWS);
        assert_in_range(world.hints, ROWS * 99 / 100, ROWS);
        const uint64_t least_ns = ROWS * SECOND / disk->requests_per_second;
        assert_in_range(world.now_ns - SECOND, least_ns, least_ns * 115 / 100);
        assert_in_range(world.queue.request_ns / world.queue.requests, 0, disk->latency_ns * 3 / 2);
    }
}

static uint64_t requests_of_a_backend_that_reads_on(bool beside_lookups)
{
    static const struct disk volume = {MILLISECOND, 64, 500000000, 12000, 0, 0};
    begin(&volume);
    world.has_lookups = beside_lookups;
    run_statement(0, ROWS);
    world.now_ns += 5 * MILLISECOND;
    for (uint64_t row = ROWS; row < ROWS + MOST_FINDS; row++)
        scout_add_find(&world.scouting,
                       (struct find){DATA_FD, 0, DATA_FD, block_of(row) * SIM_BLOCK}, row == ROWS);
    struct outcome outcome;
    engine_handle(&world.engine, &world.reader,
                  &(struct event){.kind = EVENT_SCOUT_POLL, .now_ns = world.now_ns}, &outcome);
    return in_flight();
}

/* The disk delivers 12 blocks in a latency. */
static void beside_lookups_a_scout_leaves_a_quarter_of_the_disk(void **state
                                                                __attribute__((unused)))
{
    assert_in_range(requests_of_a_backend_that_reads_on(false), 20, MOST_FINDS);
    assert_in_range(requests_of_a_backend_that_reads_on(true), 8, 10);
}

/* Several requests have then arrived, and the backend must not ask about the same one again. */
static void a_backend_that_wakes_late_in_a_crowd_moves_on(void **state __attribute__((unused)))
{
    begin(&cloud_disk);
    run_statement(0, 4);
    world.devices[0].scans_before = 2;
    world.waking_ns = 200 * MICROSECOND;
    run_statement(4, ROWS);
    assert_in_range(world.hints, ROWS * 99 / 100, ROWS);
}

static void finds_that_come_after_a_switch_to_observe_are_not_fetched(void **state
                                                                      __attribute__((unused)))
{
    begin(&cloud_disk);
    run_statement(0, 4);
    world.observing = true;
    send_scout(4, 20, &(struct scout_orders){.finds = 16});
    assert_int_equal(world.hints, 0);
}

static void the_limits_on_depth_window_and_rate_hold(void **state __attribute__((unused)))
{
    begin(&cloud_disk);
    world.settings.limits.depth = 5;
    run_statement(0, ROWS);
    assert_int_equal(world.most_in_flight, 5);
    assert_int_equal(world.largest_orders, 10);

    begin(&cloud_disk);
    world.settings.limits.window = 64 * KIB;
    run_statement(0, ROWS);
    assert_int_equal(world.largest_orders, 8);

    begin(&cloud_disk);
    world.settings.limits.rate = MIB;
    run_statement(0, ROWS);
    assert_in_range(world.hints * SIM_BLOCK, 1, scale(world.now_ns - SECOND, MIB, SECOND));
}

static void scouts_that_find_nothing_grow_rare(void **state __attribute__((unused)))
{
    begin(&cloud_disk);
    world.sight = 0;
    run_statement(0, ROWS);
    assert_in_range(world.scouts * SCOUT_NS, 1, (world.now_ns - SECOND) / 100);
}

static void finds_that_are_never_used_stop_at_64(void **state __attribute__((unused)))
{
    begin(&cloud_disk);
    world.misled = true;
    run_statement(0, ROWS);
    assert_int_equal(world.hints, 64);
    assert_int_equal(world.saved_ns, 0);
}

/* Each statement is in a new session, and a LIMIT ends it soon after its scout has gone. */
static void run_short_joins(uint32_t count)
{
    world.rows_past_limit = 100;
    for (uint64_t i = 0; i < count; i++) {
        budget_forked();
        run_statement(20 * ROWS + 128 * (world.statement % 1024), 14);
    }
    world.rows_past_limit = 0;
}

static void scouts_whose_finds_go_unused_take_under_a_hundredth(void **state
                                                                __attribute__((unused)))
{
    static const struct disk volume = {MILLISECOND, 64, 500000000, 12000, 0, 0};
    begin(&volume);
    run_short_joins(1000);
    assert_in_range(world.scouts * SCOUT_NS, 1, (world.now_ns - SECOND) / 100);

    /* A statement that goes on still gets its scouts, although the short ones have left a debt. */
    const uint64_t hints = world.hints;
    run_statement(0, ROWS);
    assert_in_range(world.hints - hints, ROWS * 98 / 100, ROWS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_scout_needs_eight_slow_waits_in_one_statement),
        cmocka_unit_test(the_disk_is_kept_full_with_a_short_queue),
        cmocka_unit_test(beside_lookups_a_scout_leaves_a_quarter_of_the_disk),
        cmocka_unit_test(a_backend_that_wakes_late_in_a_crowd_moves_on),
        cmocka_unit_test(finds_that_come_after_a_switch_to_observe_are_not_fetched),
        cmocka_unit_test(the_limits_on_depth_window_and_rate_hold),
        cmocka_unit_test(scouts_that_find_nothing_grow_rare),
        cmocka_unit_test(finds_that_are_never_used_stop_at_64),
        cmocka_unit_test(scouts_whose_finds_go_unused_take_under_a_hundredth),
    };
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    fake_platform_free(&world.fake);
    return failures;
}
