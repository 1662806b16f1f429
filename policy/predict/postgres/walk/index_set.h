/* The indexes that a process is scanning, and the leaves that it has read of each. */
#pragma once

#include "policy/predict/postgres/format/recovery.h"
#include "policy/predict/postgres/walk/index_scan.h"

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
