/* The scans that are followed by the backend's own lists. */
#pragma once

#include "policy/predict/postgres/backend/list_search.h"
#include "policy/predict/postgres/backend/row_list.h"
#include "policy/predict/postgres/walk/index_set.h"
#include "policy/predict/postgres/walk/listed_scan.h"

/* Their numbers follow those of the tracked indexes. */
enum { LISTED_SCANS = CAPACITY(8, 2) };

struct listed_set {
    uint64_t tick;
    struct listed_scan scans[LISTED_SCANS];
    struct list_search search;
    struct block_list found;
    struct row_scratch scratch;
};

/* Takes a read of heap blocks. Returns the scan whose list it is on, or NULL. */
const struct listed_scan *listed_set_follow(struct listed_set *set, struct index_set *indexes,
                                            const struct question *question);

/* An answer that is there already stays, unless this scan has something to say. */
void listed_set_answer(const struct listed_set *set, const struct listed_scan *scan,
                       struct answer *answer);

/* Takes the read of this index's newest leaf. Returns whether some scan has moved on to it. */
bool listed_set_follow_leaf(struct listed_set *set, struct tracked_index *index,
                            const struct question *question, struct answer *answer);

void listed_set_reset(struct listed_set *set);
