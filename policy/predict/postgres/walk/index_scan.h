/* Follows heap reads that come in the order of one leaf's row pointers, forward or backward. */
#pragma once

#include "policy/predict/postgres/format/relation.h"

enum { SCAN_FORWARD, SCAN_BACKWARD, SCAN_DIRECTIONS };
/* After this many reads in a row that were none of its business, an index is passed over. */
enum { MOST_UNRELATED_READS = 32 };

enum { LEAST_DENSITY = CERTAIN / 5 }; /* below this, most of a list is in shared buffers */

enum { RECENT_BLOCKS = CAPACITY(4096, 64) };

/* Blocks read of late. The host will find them in its own buffers, so they need no hint. */
struct recent_blocks {
    uint16_t tags[RECENT_BLOCKS];
};

/* The heap blocks that a scan in one direction visits, and how well the reads agree. */
struct itinerary {
    uint32_t stops;
    uint32_t next_stop; /* the one after the last that was read */
    uint64_t steps;     /* reads in a row that came in this order */
    uint64_t read;      /* of late: stops read, and stops passed */
    uint64_t passed;
    uint32_t blocks[BTREE_MAX_ROWS];
    uint8_t marks[BTREE_MAX_ROWS];
};

struct index_scan {
    bool mapped; /* the itineraries are those of the newest leaf */
    bool placed; /* a read has shown where in them the scan is */
    bool in_heap_order;
    bool left_first_key;
    bool postings_descend; /* going backward, as in the versions after 18 */
    bool spans_scans;      /* the backend has begun anew, and only gone on along the leaf */
    uint32_t steps_in_leaf;
    uint32_t last_block;
    uint32_t strays;
    uint64_t heap;
    uint64_t stops_before; /* in earlier leaves */
    uint64_t restarts;
    uint32_t read_from; /* the stop at which the last read began */
    struct itinerary ways[SCAN_DIRECTIONS];
};

/* Moves on to another leaf. `sibling` is the direction in which it adjoins the last, or -1. */
void index_scan_next_leaf(struct index_scan *scan, const struct btree_leaf *leaf, int32_t sibling);

/* Takes a heap read of `count` blocks. Returns whether the scan accounts for it. */
bool index_scan_follow(struct index_scan *scan, const struct btree_leaf *leaf,
                       const struct recent_blocks *recent, uint64_t heap, uint32_t block,
                       uint32_t count);

/* That of the newest leaf. */
const struct itinerary *index_scan_itinerary(struct index_scan *scan, const struct btree_leaf *leaf,
                                             bool backward, bool postings_descend);

bool blocks_are_in_heap_order(struct bytes blocks);

/* The direction that agrees better with the reads. */
uint32_t index_scan_direction(const struct index_scan *scan);
uint64_t index_scan_steps(const struct index_scan *scan);

/* All that is known about the scan of one index. */
struct tracked_index {
    uint64_t tick; /* of its last leaf or heap read; 0 if it is free */
    uint64_t first_tick;
    uint64_t at_ns;
    int32_t index_fd;
    struct file heap;
    uint32_t unrelated_reads; /* in a row */
    const struct recent_blocks *recent;

    struct btree_leaf leaf; /* the newest */
    struct index_scan scan;
};

/* Whether its leaves have explained enough reads to show which heap is its own. */
static inline bool tracked_index_is_paired(const struct tracked_index *index)
{
    enum { PAIRED_STEPS = 3 };
    return index_scan_steps(&index->scan) >= PAIRED_STEPS;
}

bool index_scan_predict(const struct tracked_index *index, struct prediction *prediction);

void recent_blocks_add(struct recent_blocks *recent, uint64_t heap, uint32_t block);
