/* A host that reads a tree whose pages are made up on demand, and lie all over their file. */
#pragma once

#include "policy/engine.h"
#include "tests/sim/fake_platform.h"

enum { TREE_FILE_PAGES = 1 << 17, MOST_WOUNDS = 16, KEYS_PER_LEAF = 8 };

/*
 * Four bytes that are overwritten in every page of a level whose number is a multiple of `every`.
 */
struct wound {
    uint32_t level;
    uint32_t every;
    uint32_t at;
    uint32_t value;
};

struct tree_shape {
    uint32_t sqlite_page_bytes; /* 0 for PostgreSQL */
    uint32_t fanout;            /* it is cut to what fits */
    uint32_t height;            /* the level of the root, from 1 to 5 */
};

/* What becomes of a copy of a page that is not cached. */
enum missed_copy {
    MISS_STARTS_FETCH, /* from Linux 6.12 */
    MISS_STARTS_NOTHING,
    MISS_RETURNS_ZERO, /* 5.9 and 5.10 */
    MISS_WAITS,        /* under a seccomp filter */
    MISSED_COPY_KINDS
};

struct tree_host {
    struct fake_platform fake;
    struct tree_shape shape;
    struct wound wounds[MOST_WOUNDS];
    uint32_t wound_count;
    bool observing;
    bool refuses_copies;
    enum missed_copy missed_copy;

    uint32_t reads;
    uint32_t unforetold_reads;
    uint32_t hinted_pages;
    uint32_t file_copies;
    uint64_t copies_waited_ns;

    int32_t fd; /* being read */
    uint64_t now_ns;
    uint64_t waited_ns;
    uint32_t reads_put_down_to_mode;
    uint64_t arrivals_ns[2][TREE_FILE_PAGES]; /* of the table's pages and the tree's */
    struct reader reader;
    struct device devices[STATE_DEVICES];
    struct traffic traffic[STATE_DEVICES];
    _Atomic uint64_t rate_clock;
};

void tree_host_start(struct tree_host *host, struct tree_shape shape);

/* Pages in that level. */
uint32_t tree_host_width(const struct tree_host *host, uint32_t level);
uint32_t tree_host_page(uint32_t level, uint32_t number);

/* Each aborts if the engine breaks a rule, or does more than a bounded amount of work. */
void tree_host_read(struct tree_host *host, uint32_t page);
void tree_host_read_row(struct tree_host *host, uint64_t key);

/*
 * Reads a leaf, and before it those pages above it that are not above `earlier`, if there is one.
 */
void tree_host_descend(struct tree_host *host, uint32_t leaf, const uint32_t *earlier);

/* Lays out a scan for the keys `first`, `first + step` and so on, as that version has it. */
void tree_host_set_keys(struct tree_host *host, uint32_t version, uint64_t first, uint32_t step,
                        uint32_t count, bool for_bitmap);
