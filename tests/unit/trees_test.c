/* Walks through trees of many shapes: how many reads were not foretold, and what was wasted. */
#include "tests/sim/patterns.h"
#include "tests/sim/tree_host.h"

static struct tree_host host;

static void scan(uint32_t leaves, bool backward)
{
    const uint32_t last = tree_host_width(&host, 0) - 1;
    for (uint32_t turn = 0; turn < leaves; turn++) {
        const uint32_t leaf = backward ? last - turn : turn;
        const uint32_t earlier = backward ? leaf + 1 : leaf - 1;
        if (turn == 0 || host.shape.sqlite_page_bytes)
            tree_host_descend(&host, leaf, turn ? &earlier : NULL);
        else
            tree_host_read(&host, tree_host_page(0, leaf));
    }
}

static void look_up(uint32_t step, uint32_t count, bool backward, bool rows)
{
    uint32_t earlier = 0;
    for (uint32_t turn = 0; turn < count; turn++) {
        const uint32_t key = (backward ? count - 1 - turn : turn) * step;
        tree_host_descend(&host, key / KEYS_PER_LEAF, turn ? &earlier : NULL);
        earlier = key / KEYS_PER_LEAF;
        if (rows)
            tree_host_read_row(&host, key);
    }
}

static void expect_foretold(uint32_t most_unforetold, uint32_t most_hinted_percent)
{
    assert_in_range(host.unforetold_reads, 1, most_unforetold);
    assert_in_range(100 * host.hinted_pages / host.reads, 1, most_hinted_percent);
}

static void scans_cross_parents_either_way(void **state __attribute__((unused)))
{
    const struct tree_shape shapes[] = {{0, 300, 2},  {0, 12, 4},       {4096, 400, 2},
                                        {4096, 6, 5}, {16384, 2300, 2}, {65536, 9000, 2}};
    for (uint32_t i = 0; i < 2 * sizeof shapes / sizeof *shapes; i++) {
        tree_host_start(&host, shapes[i / 2]);
        scan(5000, i % 2);
        expect_foretold(30, 110);
    }
}

static void sqlite_needs_no_copies(void **state __attribute__((unused)))
{
    tree_host_start(&host, (struct tree_shape){4096, 40, 3});
    host.refuses_copies = true;
    scan(5000, false);
    expect_foretold(30, 110);
    assert_int_equal(host.file_copies, 1);
}

static void postgres_stays_out_without_copies(void **state __attribute__((unused)))
{
    tree_host_start(&host, (struct tree_shape){0, 300, 2});
    host.refuses_copies = true;
    scan(500, false);
    assert_int_equal(host.file_copies, 1);
}

static void observing_fetches_nothing(void **state __attribute__((unused)))
{
    tree_host_start(&host, (struct tree_shape){4096, 12, 3});
    host.observing = true;
    scan(500, false);
    assert_int_equal(host.file_copies + host.hinted_pages, 0);
}

static void observing_shows_which_waits_could_be_saved(void **state __attribute__((unused)))
{
    tree_host_start(&host, (struct tree_shape){0, 300, 2});
    host.observing = true;
    scan(500, false);
    assert_in_range(host.reads_put_down_to_mode, 490, 500);
}

static void keys_lead_to_leaves_and_rows(void **state __attribute__((unused)))
{
    for (uint32_t i = 0; i < 9; i++) {
        const bool for_bitmap = i % 3 == 0, backward = i % 3 == 1;
        tree_host_start(&host, (struct tree_shape){0, 130, 2});
        tree_host_set_keys(&host, 16 + i / 3, 0, 83, 1500, for_bitmap);
        look_up(83, 1500, backward, !for_bitmap);
        expect_foretold(30, 105);
    }
}

static void older_kernels_and_filters_gain_alike(void **state __attribute__((unused)))
{
    for (uint32_t by_keys = 0; by_keys <= 1; by_keys++) {
        uint64_t newest_ns = 0;
        for (enum missed_copy kind = 0; kind < MISSED_COPY_KINDS; kind++) {
            tree_host_start(&host, by_keys ? (struct tree_shape){0, 130, 2}
                                           : (struct tree_shape){0, 40, 3});
            host.missed_copy = kind;
            if (by_keys) {
                tree_host_set_keys(&host, 16, 0, 83, 1500, false);
                look_up(83, 1500, false, true);
            } else {
                scan(5000, false);
            }
            expect_foretold(30, 110);
            assert_in_range(host.copies_waited_ns, 0, host.file_copies * MICROSECOND);
            newest_ns = kind == MISS_STARTS_FETCH ? host.waited_ns : newest_ns;
            assert_in_range(100 * host.waited_ns / newest_ns, 0, kind == MISS_WAITS ? 115 : 102);
        }
    }
}

static void a_list_that_is_cut_short_wastes_little(void **state __attribute__((unused)))
{
    tree_host_start(&host, (struct tree_shape){0, 130, 2});
    tree_host_set_keys(&host, 16, 0, 83, 1500, false);
    look_up(83, 20, false, true);
    expect_foretold(30, 200);
}

static void sqlite_lookups_get_no_hints(void **state __attribute__((unused)))
{
    uint64_t seed = 1;
    tree_host_start(&host, (struct tree_shape){4096, 128, 2});
    for (uint32_t turn = 0, earlier = 0; turn < 1000; turn++) {
        const uint32_t leaf = between(&seed, 0, 16383);
        tree_host_descend(&host, leaf, turn ? &earlier : NULL);
        earlier = leaf;
    }
    assert_in_range(host.hinted_pages + host.file_copies, 0, 10);
}

static void a_cycle_of_parents_costs_bounded_work(void **state __attribute__((unused)))
{
    tree_host_start(&host, (struct tree_shape){0, 50, 2});
    host.wounds[host.wound_count++] = (struct wound){1, 1, 8180, tree_host_page(1, 0)};
    scan(2000, false);
    assert_in_range(host.file_copies, 1, 2 * host.reads);
    assert_in_range(host.hinted_pages, 1, 2 * host.reads);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scans_cross_parents_either_way),
        cmocka_unit_test(sqlite_needs_no_copies),
        cmocka_unit_test(postgres_stays_out_without_copies),
        cmocka_unit_test(observing_fetches_nothing),
        cmocka_unit_test(observing_shows_which_waits_could_be_saved),
        cmocka_unit_test(keys_lead_to_leaves_and_rows),
        cmocka_unit_test(older_kernels_and_filters_gain_alike),
        cmocka_unit_test(a_list_that_is_cut_short_wastes_little),
        cmocka_unit_test(sqlite_lookups_get_no_hints),
        cmocka_unit_test(a_cycle_of_parents_costs_bounded_work),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
