#include "tests/sim/index.h"

#include <stdlib.h>

#include "tests/sim/btree_builder.h"

enum { FIRST_LEAF = 5 };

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

void build_index(uint32_t leaves, uint32_t items_per_leaf, uint32_t rows_per_item)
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

void build_clustered_index(uint32_t leaves, uint32_t items_per_leaf)
{
    tree.clustered = true;
    build_index(leaves, items_per_leaf, 1);
    tree.clustered = false;
}

static void read_leaf_of(struct script *script, uint32_t row, uint32_t *last_leaf)
{
    const uint32_t leaf = row / tree.rows_per_leaf;
    if (leaf != *last_leaf)
        script_add(script, FIRST_LEAF + leaf, tree.pages[leaf]);
    *last_leaf = leaf;
}

void add_index_scan(struct script *script, uint32_t first_item, uint32_t items, int32_t step,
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

struct script index_scan(uint32_t first_item, uint32_t items, int32_t step,
                         uint32_t visible_percent)
{
    struct script script = {0};
    add_index_scan(&script, first_item, items, step, visible_percent);
    return script;
}

struct script wholly_backward_scan(uint32_t first_item, uint32_t items)
{
    struct script script = {0};
    uint32_t last_leaf = UINT32_MAX;
    for (uint32_t i = 1; i <= items * tree.rows_per_item; i++) {
        const uint32_t row = (first_item + 1) * tree.rows_per_item - i;
        read_leaf_of(&script, row, &last_leaf);
        script_add(&script, tree.blocks[row], NULL);
    }
    return script;
}

struct script bitmap_scan(uint32_t first_item, uint32_t items, uint32_t step)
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
