/*
 * What the sources for PostgreSQL's indexes and for SQLite's files have in common: following a
 * reader through a tree of pages, and naming the pages that it will come to.
 */
#pragma once

#include "include/arithmetic.h"
#include "include/source.h"

/*
 * Tells whether pages come in file order. Two runs are followed, because a reader that goes along
 * one may step aside and back, as an index scan does for each row that has been updated.
 */

struct run_pair {
    uint64_t latest; /* the last page of each */
    uint64_t other;
};

/* Returns the length of the step from the nearer run. One of over `near` pages begins a new run. */
static inline uint64_t run_pair_step(struct run_pair *runs, uint64_t page, uint64_t near)
{
    const uint64_t onward = distance(page, runs->latest), back = distance(page, runs->other);
    if (onward > near)
        runs->other = runs->latest;
    runs->latest = page;
    return onward > near ? back : onward;
}

/*
 * A reader's way through a tree of pages, whatever their format. Each level holds the pages that it
 * will visit there, in order. Opening a page adds those of its children to the level below:
 *
 *     parents   [read][open][hinted][    ]              indirect pages
 *     leaves    [read][read][hinted][hinted][    ]      the sequence, or indirect pages to the rows
 *     rows      [read][hinted][    ]                    the sequence, if the leaves name any
 *
 * A page is opened when the host reads it or, sooner, by a copy once it has arrived.
 * Its children lie one level down whatever they claim, so no cycle can hold up the walk.
 */

enum { ROW_LEVEL, LEAF_LEVEL, PARENT_LEVEL, WALK_LEVELS = INDIRECT_LEVELS };
enum { LEVEL_PAGES = CAPACITY(2048, 32) };

struct walk_entry {
    uint32_t page;        /* its offset, in pages */
    uint32_t note;        /* for whoever opens it */
    uint32_t first_child; /* the low half of its number, once this is opened */
    uint32_t hinted;      /* when, as an indirect page, in microseconds; 0 if it was not */
};

/* Entries are numbered for good, so that no number of one sequence recurs in the next. */
struct walk_level {
    uint64_t count;
    uint64_t opened;
    uint64_t reached;         /* the reader has read or passed those before */
    uint64_t indirect_cursor; /* the queue's cursor, as last seen */
    uint64_t proofs;          /* pages that were read in their turn */
    uint32_t read;            /* of late: pages read, and pages passed */
    uint32_t passed;
    uint32_t fanout; /* typical, of its pages */
    bool urgent;     /* nothing more can be foretold until its next page has come */
};

struct tree_walk {
    uint64_t tick; /* of its last read; 0 if it is free */
    uint64_t first_tick;
    uint64_t sequence;
    uint32_t last_read_us; /* after which the queue last gave hints for it */
    struct file tree;
    struct file rows;
    uint32_t page_bytes;
    uint32_t part_pages; /* in each file of the series; 0 for a single file */
    uint32_t floor;      /* the level that is the sequence */
    uint32_t fruitless;  /* pages opened in vain, less one for each that the host has read */
    bool blind;          /* no copies are to be had */
    struct walk_level levels[WALK_LEVELS];
    struct walk_entry entries[WALK_LEVELS][LEVEL_PAGES];
};

/* Adds a page's children by tree_walk_add(). It returns whether the page was of use. */
struct page_opener {
    bool (*open)(void *context, uint32_t level, struct walk_entry entry, struct bytes page);
    void *context;
    struct buffer buffer; /* for copies, of a page or more */
};

static inline const struct walk_entry *walk_entry_at(const struct tree_walk *walk, uint32_t level,
                                                     uint64_t number)
{
    return &AT(AT(walk->entries, level), number % LEVEL_PAGES);
}

/* Starts a new sequence, along the leaves. */
void tree_walk_begin(struct tree_walk *walk, const struct file *tree, uint32_t page_bytes,
                     uint32_t part_pages);

/* Makes another level the sequence. */
void tree_walk_set_floor(struct tree_walk *walk, uint32_t level, const struct progress *progress);

/* Notes which indirect pages have been hinted. It comes first in each read. */
void tree_walk_catch_up(struct tree_walk *walk, const struct progress *progress, uint64_t now_ns);

/* A level that has no room cuts the walk short there. Returns whether the page was added. */
bool tree_walk_add(struct tree_walk *walk, uint32_t level, uint32_t page, uint32_t note);

/* Forgets what is still to come above the leaves. */
void tree_walk_drop_indirect_pages(struct tree_walk *walk);
bool tree_walk_has_indirect_pages(const struct tree_walk *walk);

/* Pages of that level to which the reader has yet to come. */
static inline uint64_t tree_walk_ahead(const struct tree_walk *walk, uint32_t level)
{
    return walk->levels[level].count - walk->levels[level].reached;
}

/* If the page comes soon at that level, moves the reader on to it and returns its entry. */
const struct walk_entry *tree_walk_follow(struct tree_walk *walk, uint32_t level, uint32_t page,
                                          const struct read_event *read);

/* Likewise for any level above the leaves, and opens the page. */
const struct walk_entry *tree_walk_follow_indirect_page(struct tree_walk *walk, uint32_t page,
                                                        struct bytes content,
                                                        const struct read_event *read,
                                                        struct page_opener opener);

/* Opens the page that the reader has just been moved on to, unless that has been done. */
void tree_walk_open_reached(struct tree_walk *walk, uint32_t level, struct bytes content,
                            struct page_opener opener);

/* Opens what has arrived. The question's read must be of the tree. */
void tree_walk_look_ahead(struct tree_walk *walk, const struct question *question,
                          const struct progress *progress, struct page_opener opener);

/* ------------------------------------------------------------
 * Describes a walk's lowest level as a sequence, and the levels above it as indirect pages.
 */

/* The share of that level's pages that the reader reads, out of CERTAIN. */
uint64_t tree_sequence_density(const struct tree_walk *walk, uint32_t level);

/* Whether two pages lie so close that offsets lead from the one to the other. */
bool tree_sequence_are_near(uint32_t page_bytes, uint32_t page, uint32_t other);

/* Whether that level's pages around the reader do, which offsets then follow at less cost. */
bool tree_sequence_is_in_file_order(const struct tree_walk *walk, uint32_t level);

/*
 * The read was of `entry`, at that level; NULL if the walk does not hold its page. The caller names
 * the pattern, and may correct the evidence.
 */
bool tree_sequence_predict(const struct tree_walk *walk, uint32_t level,
                           const struct walk_entry *entry, struct prediction *prediction);
