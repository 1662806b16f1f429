/* The sources that go by B-tree leaves, on a made-up index over a heap in random order. */
#include "tests/sim/index.h"

#define assert_run(script, most_time_percent, most_bytes_percent)      \
    do {                                                               \
        const struct comparison run = compare_on(&cloud_disk, script); \
        assert_in_range(run.time_percent, 0, most_time_percent);       \
        assert_in_range(run.bytes_percent, 100, most_bytes_percent);   \
    } while (0)

static void index_scans_in_both_directions(void **state __attribute__((unused)))
{
    build_index(20, 300, 1);
    assert_run(index_scan(100, 4000, 1, 100), 4, 103);
    assert_run(index_scan(5000, 4000, -1, 100), 4, 103);
    build_index(10, 10, 100);
    assert_run(index_scan(13, 40, 1, 100), 4, 103);
    assert_run(index_scan(84, 40, -1, 100), 4, 103);
    assert_run(wholly_backward_scan(84, 40), 4, 103);
}

static void blocks_in_shared_buffers_are_tolerated(void **state __attribute__((unused)))
{
    build_index(20, 300, 1);
    assert_run(index_scan(100, 5000, 1, 50), 9, 210);
}

static void a_scan_of_one_key_stops_with_it(void **state __attribute__((unused)))
{
    build_index(60, 10, 100);
    struct script script = {0};
    for (uint32_t probe = 0; probe < 20; probe++)
        add_index_scan(&script, probe * 27 + 3, 1, 1, 100);
    assert_run(script, 15, 105);
}

static void a_limit_wastes_little(void **state __attribute__((unused)))
{
    build_index(4, 300, 1);
    assert_run(index_scan(50, 20, 1, 100), 60, 200);
}

static void lookups_and_index_only_scans_fetch_no_heap(void **state __attribute__((unused)))
{
    build_index(MOST_LEAVES, 300, 1);
    struct script script = {0};
    for (uint32_t probe = 0; probe < 300; probe++)
        add_index_scan(&script, probe * 7919 % MOST_LEAVES * 300 + probe, 1, 1, 100);
    assert_run(script, 100, 102);
    /* These leaves lie at a stride, which is fetched a window beyond its end. */
    assert_run(bitmap_scan(17, 100, 6000), 100, 125);
    assert_run(index_scan(0, 150000, 1, 1), 100, 140);
}

static void a_bitmap_scan_of_a_clustered_table(void **state __attribute__((unused)))
{
    build_clustered_index(40, 300);
    assert_run(bitmap_scan(100, 11000, 1), 2, 115);
}

static void a_dense_bitmap_scan_gains_by_offsets(void **state __attribute__((unused)))
{
    build_index(MOST_LEAVES, 300, 1);
    assert_run(bitmap_scan(0, MOST_ROWS, 1), 2, 115);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(index_scans_in_both_directions),
        cmocka_unit_test(blocks_in_shared_buffers_are_tolerated),
        cmocka_unit_test(a_scan_of_one_key_stops_with_it),
        cmocka_unit_test(a_limit_wastes_little),
        cmocka_unit_test(lookups_and_index_only_scans_fetch_no_heap),
        cmocka_unit_test(a_bitmap_scan_of_a_clustered_table),
        cmocka_unit_test(a_dense_bitmap_scan_gains_by_offsets),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
