/* A made-up B-tree index over a heap, and the reads of PostgreSQL's scans of it. */
#pragma once

#include "tests/sim/patterns.h"

enum { MOST_LEAVES = 2200, MOST_ROWS = MOST_LEAVES * 300 };

/* Each item is one key, and a posting list if it has several rows. The heap is shuffled. */
void build_index(uint32_t leaves, uint32_t items_per_leaf, uint32_t rows_per_item);
void build_clustered_index(uint32_t leaves, uint32_t items_per_leaf);

/* Of the index built last. The rows that are not `visible` are in shared buffers. */
void add_index_scan(struct script *script, uint32_t first_item, uint32_t items, int32_t step,
                    uint32_t visible_percent);
struct script index_scan(uint32_t first_item, uint32_t items, int32_t step,
                         uint32_t visible_percent);
/* Backward, and each posting list from its end, as the versions after 18 do. */
struct script wholly_backward_scan(uint32_t first_item, uint32_t items);
struct script bitmap_scan(uint32_t first_item, uint32_t items, uint32_t step);
