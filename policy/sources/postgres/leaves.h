/*
 * Follows PostgreSQL's index scans by the leaves that they have read. A leaf lists the table blocks
 * of its rows, in the order in which a scan will visit them. This needs no look into the backend's
 * memory.
 */
#pragma once

#include "policy/sources/postgres/btree.h"

/* ------------------------------------------------------------
 * Follows heap reads that come in the order of one leaf's row pointers, forward or backward.
 */

enum { SCAN_FORWARD, SCAN_BACKWARD, SCAN_DIRECTIONS };
/* After this many reads in a row that were none of its business, an index is passed over. */
enum { MOST_UNRELATED_READS = 32 };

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

/* That of the newest leaf. */
const struct itinerary *index_scan_itinerary(struct index_scan *scan, const struct btree_leaf *leaf,
                                             bool backward, bool postings_descend);

bool blocks_are_in_heap_order(struct bytes blocks);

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

/* ------------------------------------------------------------
 * The indexes that a process is scanning, and the leaves that it has read of each.
 */

enum { TRACKED_INDEXES = CAPACITY(6, 3) };

struct index_set {
    uint64_t tick;
    struct recovery recovery;
    struct recent_blocks recent;
    struct tracked_index indexes[TRACKED_INDEXES];
};

struct leaf_read {
    struct bytes page;
    int32_t fd;
    uint64_t offset;
};

/* Takes a page with a leaf's header. Returns its index, or forgets that if the leaf is unsound. */
struct tracked_index *index_set_add_leaf(struct index_set *set, const struct leaf_read *read,
                                         const struct question *question);

/* Says in the answer that the read belongs to this index's scan. */
void index_set_answer(const struct index_set *set, const struct tracked_index *index,
                      struct answer *answer);

/* Forgets every scan. This is safe in whatever state a call was cut off. */
void index_set_reset(struct index_set *set);

/* ------------------------------------------------------------
 * Finds the index whose leaves list a read's block.
 */

/* Takes a read of whole pages that may be of a heap. */
/* Returns the index by which it has predicted, or NULL. */
struct tracked_index *heap_reads_follow(struct index_set *set, const struct question *question,
                                        struct answer *answer);

/*
 * An index is often in the page cache when its heap is not, so leaves pass by before any read has
 * waited. Decoding them would tax every cached lookup. Instead the newest leaf of each index is
 * copied aside, and decoded only once a read waits.
 */

enum { KEPT_LEAVES = CAPACITY(4, 2) };

struct kept_leaf {
    bool undecoded;
    int32_t fd;
    uint32_t thread_reads;
    uint64_t offset;
};

struct kept_leaves {
    struct kept_leaf leaves[KEPT_LEAVES];
    uint8_t pages[KEPT_LEAVES][PG_PAGE_BYTES];
};

void kept_leaves_add(struct kept_leaves *kept, struct bytes page, const struct read_event *read);

/* Passes on all that are still undecoded. */
void kept_leaves_decode(struct kept_leaves *kept, struct index_set *set,
                        const struct question *question);
