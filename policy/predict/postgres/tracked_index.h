/* All that is known about the scan of one PostgreSQL index. */
#pragma once

#include "include/arithmetic.h"
#include "policy/govern/governor.h"
#include "policy/predict/postgres/bitmap_scan.h"
#include "policy/predict/postgres/index_scan.h"

enum heap_verdict { READ_UNRELATED, READ_IN_INDEX_ORDER, READ_IN_BLOCK_ORDER };

struct index_watch {
    uint64_t tick; /* of its last leaf or heap read; 0 if it is free */
    uint64_t at_ns;
    int32_t index_fd;
    int32_t heap_fd;
    uint32_t strangers;  /* reads in a row that were none of its business */
    uint32_t idle_reads; /* in a row, for which nothing was fetched */
    bool heap_was_read;  /* since the newest leaf */
    bool sibling_hinted;
    enum heap_verdict verdict; /* on the last heap read */
    const struct recent_blocks *recent;

    struct btree_leaf leaf; /* the newest */
    struct index_scan scan;
    struct course course;
    struct bitmap_scan bitmap;
};

/* The hint for bytes of a table, as far as the end of the segment in which they start. */
static inline struct hint hint_in_table(int32_t fd, uint64_t offset, uint64_t length)
{
    const uint64_t segment_bytes = (uint64_t)PG_SEGMENT_BLOCKS * PG_PAGE_BYTES;
    return (struct hint){
        .fd = fd,
        .segment = (uint32_t)(offset / segment_bytes),
        .offset = offset % segment_bytes,
        .length = least(length, segment_bytes - offset % segment_bytes),
    };
}
