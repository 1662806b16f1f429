/* Follows heap reads that come in block order, after a run of leaves. */
#pragma once

#include "include/prediction.h"
#include "policy/predict/postgres/row_queue.h"

/* What the reads so far say of a row: of its own key, or else of the nearest keys they speak of. */
enum standing {
    KEY_READ,
    KEY_SKIPPED,
    BETWEEN_READ,
    BESIDE_READ,
    BESIDE_SKIPPED,
    UNCHARTED,
    STANDINGS
};

struct record {
    uint32_t read;
    uint32_t passed;
};

struct bitmap_scan {
    bool begun; /* the heap phase */
    bool blind; /* reads have gone unseen, so rows passed say nothing */
    uint64_t heap;
    uint32_t first_block; /* of the last read */
    uint32_t end_block;
    uint64_t steps;  /* reads that were listed, and came in block order */
    uint64_t proofs; /* those of them that were also expected */
    uint64_t route;

    struct record records[STANDINGS];
    struct record expected;
    struct record all;
    uint64_t runs, run_blocks, gap_blocks; /* of late */
    struct row_queue queue;
};

void bitmap_scan_clear(struct bitmap_scan *scan);

/* Takes a heap read of `count` blocks. Returns whether the gathered rows list it. */
bool bitmap_scan_follow(struct bitmap_scan *scan, uint64_t heap, uint32_t block, uint32_t count);

/* Whether the reads lie close enough together for offsets to foretell them too. */
bool bitmap_scan_is_dense(const struct bitmap_scan *scan);

/* Whether the scan wants about one row from each of many leaves, which cannot be told apart. */
bool bitmap_scan_is_lookups(const struct bitmap_scan *scan);

/* Whether a cursor at this rank has dealt with every row. */
bool bitmap_scan_done(const struct bitmap_scan *scan, uint64_t cursor);

struct tracked_index;
bool bitmap_scan_predict(const struct tracked_index *index, bool host_hints,
                         struct prediction *prediction);
