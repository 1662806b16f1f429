/* The predictors that go by B-tree leaves, on a made-up index over a heap in random order. */
#include <stdlib.h>

#include "tests/sim/patterns.h"
#include "tests/unit/btree_builder.h"

enum { MOST_LEAVES = 2200, MOST_ROWS = MOST_LEAVES * 300, FIRST_LEAF = 5 };

static struct {
    uint8_t pages[MOST_LEAVES][PG_PAGE_BYTES];
    uint32_t blocks[MOST_ROWS]; /* in index order */
    uint32_t rows_per_leaf;
    uint32_t rows_per_item;
    bool clustered;
} tree;

static int ascending(const void *a, const void *b)
{
    return (*(const uint32_t *)a > *(const uint32_t *)b) -
           (*(const uint32_t *)a < *(const uint32_t *)b);
}

/* Each item is one key. With more than one row it is a posting list. */
static void build_index(uint32_t leaves, uint32_t items_per_leaf, uint32_t rows_per_item)
{
    uint64_t seed = leaves;
    tree.rows_per_leaf = items_per_leaf * rows_per_item;
    tree.rows_per_item = rows_per_item;
    uint32_t *blocks = tree.blocks;
    for (uint32_t leaf = 0; leaf < leaves; leaf++) {
        build_leaf(tree.pages[leaf], FIRST_LEAF + leaf - 1, FIRST_LEAF + leaf + 1);
        build_item(tree.pages[leaf], (struct built_item){.key_words = 1, .rows = 1});
        for (uint32_t item = 0; item < items_per_leaf; item++, blocks += rows_per_item) {
            for (uint32_t row = 0; row < rows_per_item; row++)
                blocks[row] = tree.clustered ? (uint32_t)(blocks + row - tree.blocks) / 3
                                             : (uint32_t)(sim_random(&seed) % SIM_FILE_BLOCKS);
            qsort(blocks, rows_per_item, sizeof *blocks, ascending);
            uint8_t *at = build_item(tree.pages[leaf],
                                     (struct built_item){item, 1, blocks[0], rows_per_item, false});
            assert_non_null(at);
            for (size_t row = 0; rows_per_item > 1 && row < rows_per_item; row++)
                built_put_row(at + 16 + 6 * row, blocks[row], 1);
        }
    }
}

static void read_leaf_of(struct script *script, uint32_t row, uint32_t *last_leaf)
{
    const uint32_t leaf = row / tree.rows_per_leaf;
    if (leaf != *last_leaf)
        script_add(script, FIRST_LEAF + leaf, tree.pages[leaf]);
    *last_leaf = leaf;
}

static void add_index_scan(struct script *script, uint32_t first_item, uint32_t items, int32_t step,
                           uint32_t visible_percent)
{
    uint64_t seed = 3;
    uint32_t last_leaf = UINT32_MAX;
    for (uint32_t i = 0; i < items * tree.rows_per_item; i++) {
        const uint32_t item = first_item + i / tree.rows_per_item * (uint32_t)step;
        const uint32_t row = item * tree.rows_per_item + i % tree.rows_per_item;
        read_leaf_of(script, row, &last_leaf);
        if (sim_random(&seed) % 100 < visible_percent)
            script_add(script, tree.blocks[row], NULL);
    }
}

static struct script index_scan(uint32_t first_item, uint32_t items, int32_t step,
                                uint32_t visible_percent)
{
    struct script script = {0};
    add_index_scan(&script, first_item, items, step, visible_percent);
    return script;
}

static struct script bitmap_scan(uint32_t first_item, uint32_t items, uint32_t step)
{
    static uint32_t wanted[MOST_ROWS];
    struct script script = {0};
    uint32_t last_leaf = UINT32_MAX;
    const uint32_t rows = items * tree.rows_per_item;
    for (uint32_t i = 0; i < rows; i++) {
        const uint32_t item = first_item + i / tree.rows_per_item * step;
        const uint32_t row = item * tree.rows_per_item + i % tree.rows_per_item;
        read_leaf_of(&script, row, &last_leaf);
        wanted[i] = tree.blocks[row];
    }
    qsort(wanted, rows, sizeof *wanted, ascending);
    for (uint32_t i = 0; i < rows; i++)
        if (i == 0 || wanted[i] != wanted[i - 1])
            script_add(&script, wanted[i], NULL);
    return script;
}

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

static void bitmap_scans_learn_their_bounds(void **state __attribute__((unused)))
{
    build_index(10, 10, 100);
    assert_run(bitmap_scan(14, 3, 1), 8, 115);
    assert_run(bitmap_scan(18, 15, 1), 5, 110);
    build_index(20, 300, 1);
    assert_run(bitmap_scan(420, 90, 1), 25, 160);
    assert_run(bitmap_scan(420, 3000, 1), 5, 110);
}

static void bitmap_scans_of_listed_values(void **state __attribute__((unused)))
{
    build_index(60, 10, 100);
    assert_run(bitmap_scan(4, 20, 27), 8, 120);
}

static void a_bitmap_scan_of_a_clustered_table(void **state __attribute__((unused)))
{
    tree.clustered = true;
    build_index(40, 300, 1);
    tree.clustered = false;
    assert_run(bitmap_scan(100, 11000, 1), 2, 115);
}

static void a_scan_too_large_to_hold_still_gains(void **state __attribute__((unused)))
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
        cmocka_unit_test(bitmap_scans_learn_their_bounds),
        cmocka_unit_test(bitmap_scans_of_listed_values),
        cmocka_unit_test(a_bitmap_scan_of_a_clustered_table),
        cmocka_unit_test(a_scan_too_large_to_hold_still_gains),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
