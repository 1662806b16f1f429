/* When scouts are sent, how their finds are paced, and what they may cost. The scout is imagined.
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
    _Atomic uint64_t rate_clock;
    struct engine engine;
    struct scouting scouting;
    struct reader reader;
    struct disk_queue queue;
    uint64_t now_ns, statement, arrival_ns[BLOCKS];
    bool observing;
    uint32_t sight; /* how many of the next rows a scout finds */
    bool misled;    /* so that it finds blocks that are never read */
    uint64_t scouts, hints, largest_orders, most_in_flight, saved_ns;
} world;

static void begin(const struct disk *disk)
{
    fake_platform_free(&world.fake);
    memset(&world, 0, sizeof world);
    world.settings =
        (struct settings){.scout = true, .limits = {DEFAULT_DEPTH, DEFAULT_WINDOW, 1, 0}};
    world.fake.platform = fake_platform_functions;
    world.engine = (struct engine){.settings = &world.settings,
                                   .platform = &world.fake.platform,
                                   .devices = &world.devices,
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

static const struct file table = {.fd = DATA_FD, .id = 1, .bytes = (uint64_t)BLOCKS * SIM_BLOCK};

static void give_hints(void)
{
    struct outcome outcome;
    do {
        engine_hint_find(&world.engine, &world.reader, world.now_ns, &outcome);
        if (outcome.hint_count > 0)
            world.arrival_ns[outcome.hints[0].offset / SIM_BLOCK] =
                disk_request(&world.queue, SIM_BLOCK, world.now_ns);
        world.hints += outcome.hint_count;
    } while (outcome.hint_count > 0);
    world.most_in_flight =
        most(world.most_in_flight, world.scouting.hinted - world.scouting.arrived);
}

static void hint_all_finds(void)
{
    give_hints();
    for (const struct scouted_block *awaited;
         (awaited = scouting_awaited(&world.scouting, &world.settings.limits)); give_hints()) {
        const uint64_t arrival_ns = world.arrival_ns[awaited->hint.offset / SIM_BLOCK];
        const bool waited = arrival_ns > world.now_ns;
        world.now_ns = most(world.now_ns, arrival_ns);
        scouting_note_arrival(&world.scouting, world.now_ns, waited);
    }
}

static void send_scout(uint64_t row, uint64_t end, uint32_t allowed)
{
    uint32_t found = 0;
    for (; row < end && found < least(allowed, world.sight); row++) {
        const uint64_t block = block_of(world.misled ? BLOCKS / 2 + world.hints + found : row);
        if (!world.arrival_ns[block])
            scouting_add_find(&world.scouting, &table, block * SIM_BLOCK, found++ == 0);
    }
    world.scouts++;
    world.largest_orders = most(world.largest_orders, allowed);
    hint_all_finds();
    scouting_note_end(&world.scouting, SCOUT_NS, found == allowed);
}

static void run_statement(uint64_t first, uint64_t rows)
{
    world.statement++;
    for (uint64_t row = first; row < first + rows; row++) {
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
        engine_read(&world.engine, &world.reader, &read, world.observing, &outcome);
        world.saved_ns += outcome.tally.counts[COUNT_SAVED_NS];
        if (outcome.orders.finds > 0)
            send_scout(row + 1, first + rows, outcome.orders.finds);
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

/* As if a statement wanted one at every wait, and each brought nothing. Returns their cost. */
static uint64_t spend_on_scouts(uint64_t from_ns, uint64_t to_ns)
{
    uint64_t spent_ns = 0;
    for (uint64_t now_ns = from_ns; now_ns < to_ns; now_ns += MILLISECOND) {
        budget_earn_time(now_ns);
        if (budget_allows_scout()) {
            budget_spend_on_scout(SCOUT_NS);
            spent_ns += SCOUT_NS;
        }
    }
    return spent_ns;
}

static void the_budget_holds_them_under_a_hundredth(void **state __attribute__((unused)))
{
    budget_inherit_debt(SECOND + 128 * (25 * MILLISECOND), SECOND);
    assert_false(budget_allows_scout());
    assert_in_range(spend_on_scouts(0, 60 * SECOND), 1, 60 * SECOND / 200);
    budget_credit_saving(SECOND);
    assert_in_range(spend_on_scouts(60 * SECOND, 61 * SECOND), 100 * MILLISECOND,
                    130 * MILLISECOND);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_scout_needs_eight_slow_waits_in_one_statement),
        cmocka_unit_test(the_disk_is_kept_full_with_a_short_queue),
        cmocka_unit_test(the_limits_on_depth_window_and_rate_hold),
        cmocka_unit_test(scouts_that_find_nothing_grow_rare),
        cmocka_unit_test(finds_that_are_never_used_stop_at_64),
        cmocka_unit_test(the_budget_holds_them_under_a_hundredth),
    };
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    fake_platform_free(&world.fake);
    return failures;
}
