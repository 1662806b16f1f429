/* Pairs the B-tree leaves that a process reads with its heap reads, and has those fetched. */
#pragma once

#include "policy/predict/postgres/tracked_index.h"

enum { INDEX_WATCHES = 6 };

/* Starts as all zeros. */
struct postgres {
    uint64_t tick;
    struct caution caution;
    struct many_rows *many_rows; /* the caller's, lent when postgres_wants_room() */
    struct index_watch *lodger;  /* who is using them */
    struct btree_leaf decoded;
    struct recent_blocks recent;
    struct index_watch watches[INDEX_WATCHES];
};

struct leaf_read {
    const uint8_t *page;
    int32_t fd;
    uint64_t offset;
    uint64_t now_ns;
    bool starts_scan; /* whatever came before from this index is known to be over */
};

/* Takes a page, and returns the watch of its index if it is a leaf. `outcome` may be NULL. */
struct index_watch *postgres_leaf(struct postgres *postgres, const struct leaf_read *read,
                                  struct outcome *outcome);

/* After a leaf: if a scan has moved on to it, hints its first rows before they are asked for. */
void postgres_resume(struct postgres *postgres, struct index_watch *watch,
                     const struct governor *governor, const struct read_event *event,
                     struct outcome *outcome);

/* Takes a read that may be of a heap. */
void postgres_heap_read(struct postgres *postgres, const struct governor *governor,
                        const struct read_event *event, struct outcome *outcome);

/* Says that some reads were not passed on. */
void postgres_missed_reads(struct postgres *postgres);

/* Ends the large scan, if it has been idle for long. */
void postgres_expire(struct postgres *postgres, uint64_t now_ns);

/* Whether `many_rows` should be set before the next leaf. */
bool postgres_wants_room(const struct postgres *postgres);

/* Forgets everything but `many_rows`. This is safe in whatever state a call was cut off. */
void postgres_reset(struct postgres *postgres);
