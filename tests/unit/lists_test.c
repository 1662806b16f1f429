/* The source that follows the backend's own lists, on made-up memory. */
#include "tests/sim/backend.h"

static struct comparison run_backend(const struct disk *disk, struct script script)
{
    return compare_with((struct scenario){.disk = disk, .program = "postgres"}, script);
}

static struct script scans(enum built_kind kind, uint32_t lists, uint32_t length, uint32_t taken)
{
    struct script script = {0};
    for (uint32_t i = 0; i < lists; i++)
        add_listed_scan(&script, draw_list(kind, length, i), taken, 0);
    return script;
}

static void each_shape_is_followed_without_waste(void **state __attribute__((unused)))
{
    for (enum built_kind kind = 0; kind < BUILT_KINDS; kind++) {
        if (kind == BUILT_INDEX_ONLY)
            continue;
        const bool bitmap = kind >= BUILT_BITMAP;
        const struct comparison run = run_backend(&cloud_disk, bitmap ? scans(kind, 1, 3000, 3000)
                                                                      : scans(kind, 8, 300, 300));
        assert_in_range(run.time_percent, 0, 4);
        assert_int_equal(run.bytes_percent, 100);
        assert_int_equal(run.shim.counts[COUNT_LISTED_BYTES], run.shim.hinted_bytes);
    }
}

/* Hash items can pass for a B-tree's, most of all in a short list. */
static void short_hash_lists_are_read_as_such(void **state __attribute__((unused)))
{
    for (uint32_t length = 2; length < 6; length++) {
        const struct comparison run = compare_with(
            (struct scenario){.disk = &cloud_disk, .program = "postgres", .work_ns = MILLISECOND},
            scans(BUILT_HASH, 50, length, length));
        assert_in_range(run.shim.hints, 40 * (length - 1), 50 * (length - 1));
        assert_int_equal(run.bytes_percent, 100);
    }
}

static void an_index_only_scan_is_left_alone(void **state __attribute__((unused)))
{
    assert_int_equal(run_backend(&cloud_disk, scans(BUILT_INDEX_ONLY, 4, 300, 300)).shim.hints, 0);
}

static void a_limit_is_learnt(void **state __attribute__((unused)))
{
    for (enum built_kind kind = BUILT_BTREE; kind <= BUILT_BITMAP; kind += BUILT_BITMAP) {
        assert_int_equal(run_backend(&cloud_disk, scans(kind, 100, 300, 1)).shim.hints, 0);
        const struct comparison run = run_backend(&cloud_disk, scans(kind, 100, 300, 10));
        assert_in_range(run.time_percent, 0, 25);
        assert_in_range(run.bytes_percent, 100, 105);
    }
}

static void each_plan_has_its_own_precedents(void **state __attribute__((unused)))
{
    struct script script = {0};
    for (uint32_t query = 0; query < 100; query++)
        add_listed_scan(&script, draw_list(BUILT_BTREE, 60, query), query % 2 ? 1 : 60, query % 2);
    const struct comparison run = run_backend(&cloud_disk, script);
    assert_in_range(run.time_percent, 0, 9);
    assert_int_equal(run.bytes_percent, 100);
}

static void rows_are_hinted_once_their_segment_is_open(void **state __attribute__((unused)))
{
    uint32_t blocks[MOST_BUILT_ROWS];
    const struct built_list *drawn = draw_list(BUILT_BTREE, MOST_BUILT_ROWS, 1);
    for (uint32_t i = 0; i < MOST_BUILT_ROWS; i++)
        blocks[i] = drawn->blocks[i] + (i >= 200 && i % 2 ? SIM_FILE_BLOCKS / 2 : 0);
    const struct built_list list = {BUILT_BTREE, MOST_BUILT_ROWS, blocks};
    struct script script = {0};
    add_listed_scan(&script, &list, MOST_BUILT_ROWS, 0);
    /* All but the first two, and the one that opens the segment. */
    assert_int_equal(run_backend(&cloud_disk, script).shim.counts[COUNT_USED_BYTES],
                     (MOST_BUILT_ROWS - 3) * SIM_BLOCK);
}

/* Cached reads go unwatched. They must not pass for blocks that the backend has in its buffers. */
static void a_scan_that_begins_in_the_cache_is_fetched_for_at_once(void **state)
{
    (void)state;
    enum { CACHED_ROWS = 200, CACHED_BLOCKS = 1000 };
    uint32_t blocks[MOST_BUILT_ROWS];
    const struct built_list *drawn = draw_list(BUILT_BTREE, MOST_BUILT_ROWS, 1);
    for (uint32_t i = 0; i < MOST_BUILT_ROWS; i++)
        blocks[i] = i < CACHED_ROWS ? i * 37 % CACHED_BLOCKS
                                    : (uint32_t)most(drawn->blocks[i], CACHED_BLOCKS);
    const struct built_list list = {BUILT_BTREE, MOST_BUILT_ROWS, blocks};
    struct script script = {0};
    add_listed_scan(&script, &list, MOST_BUILT_ROWS, 0);
    const struct scenario scenario = {
        .disk = &cloud_disk, .program = "postgres", .cached_blocks = CACHED_BLOCKS};
    assert_in_range(compare_with(scenario, script).shim.counts[COUNT_USED_BYTES] / SIM_BLOCK,
                    MOST_BUILT_ROWS - CACHED_ROWS - 8, MOST_BUILT_ROWS - CACHED_ROWS);
}

static void no_other_program_is_looked_into(void **state __attribute__((unused)))
{
    const struct scenario scenario = {.disk = &cloud_disk, .program = "postgres_exporter"};
    assert_int_equal(compare_with(scenario, scans(BUILT_BTREE, 4, 300, 300)).shim.copies, 0);
}

static void a_search_that_finds_nothing_backs_off(void **state __attribute__((unused)))
{
    struct script script = scattered(2000, 1);
    for (size_t i = 0; i < script.count; i++)
        script.accesses[i].of_table = true;
    assert_in_range(run_backend(&cloud_disk, script).shim.copies, 1, 100);
}

static void lookups_on_a_fast_disk_are_seldom_searched(void **state __attribute__((unused)))
{
    /* A search takes some 30 µs, and a read 80. */
    assert_in_range(run_backend(&fast_disk, scans(BUILT_BTREE, 250, 1, 1)).shim.copies, 1, 150);
}

/*
 * A lookup has a list too, and once longer ones have been found, so is that. It foretells nothing.
 */
static void lookups_among_short_scans_are_misses(void **state __attribute__((unused)))
{
    enum { QUERIES = 3000, TABLE_BLOCKS = 16384, MOST_ROWS = 3 };
    static uint32_t blocks[QUERIES][MOST_ROWS];
    static struct built_list lists[QUERIES];
    struct script script = {0};
    uint64_t seed = 1;
    for (uint32_t i = 0; i < QUERIES; i++) {
        for (uint32_t row = 0; row < MOST_ROWS; row++)
            blocks[i][row] = between(&seed, 0, TABLE_BLOCKS - 1);
        lists[i] = (struct built_list){BUILT_BTREE, i % 4 ? 1 : MOST_ROWS, blocks[i]};
        add_listed_scan(&script, &lists[i], lists[i].count, 0);
    }
    const struct scenario scenario = {.disk = &cloud_disk,
                                      .program = "postgres",
                                      .file_bytes = (uint64_t)TABLE_BLOCKS * SIM_BLOCK,
                                      .free_bytes = 1024 * MIB};
    assert_in_range(compare_with(scenario, script).time_percent, 0, 50);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_shape_is_followed_without_waste),
        cmocka_unit_test(short_hash_lists_are_read_as_such),
        cmocka_unit_test(an_index_only_scan_is_left_alone),
        cmocka_unit_test(a_limit_is_learnt),
        cmocka_unit_test(each_plan_has_its_own_precedents),
        cmocka_unit_test(rows_are_hinted_once_their_segment_is_open),
        cmocka_unit_test(a_scan_that_begins_in_the_cache_is_fetched_for_at_once),
        cmocka_unit_test(no_other_program_is_looked_into),
        cmocka_unit_test(a_search_that_finds_nothing_backs_off),
        cmocka_unit_test(lookups_on_a_fast_disk_are_seldom_searched),
        cmocka_unit_test(lookups_among_short_scans_are_misses),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
