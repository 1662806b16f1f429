/*
 * Row pointers, gathered from leaves and given back in heap order. They are sorted a little at a
 * time, so that no one call takes long.
 */
#pragma once

#include "policy/predict/postgres/btree_page.h"

enum { FEW_ROWS = 4096, MANY_ROWS = 1 << 19, SORTED_ROWS = 4096 };

/* A row is its block, over the number of its group: rows of one key, next to each other. */
typedef uint64_t queued_row;

static inline uint32_t row_block(queued_row row)
{
    return (uint32_t)(row >> 32);
}

static inline uint32_t row_group(queued_row row)
{
    return (uint32_t)row;
}

/* A group's byte. The bits not named here are for the user of the queue, and start as 0. */
enum { GROUP_STARTS_CHAIN = 0x80 }; /* the group before it is not its neighbour in the index */

/* Room for one large queue. */
struct many_rows {
    queued_row rows[MANY_ROWS];
    uint8_t groups[MANY_ROWS];
};

struct row_queue {
    struct many_rows *many; /* NULL while the few suffice */
    uint32_t rows;          /* not yet sorted */
    uint32_t heaped;        /* of those, how many form a heap */
    uint32_t groups;
    uint32_t leaves;
    uint32_t chains;   /* of leaves that are siblings */
    uint32_t gathered; /* rows, sorted or not */
    uint32_t taken;    /* sorted[] is a ring from here */
    uint32_t given;    /* to here */
    bool overflowed;
    uint8_t few_groups[FEW_ROWS];
    queued_row few_rows[FEW_ROWS];
    queued_row sorted[SORTED_ROWS];
};

void row_queue_clear(struct row_queue *queue);
void row_queue_add(struct row_queue *queue, const struct btree_leaf *leaf, bool starts_chain);
bool row_queue_lists(const struct row_queue *queue, uint32_t block);

/* Whether one more leaf might not fit without row_queue_enlarge(). */
bool row_queue_is_cramped(const struct row_queue *queue);
void row_queue_enlarge(struct row_queue *queue, struct many_rows *many);

/* Gives up the large room. The rows already sorted stay, and the groups are lost. */
void row_queue_shrink(struct row_queue *queue);

/* Sorts some more rows, if the ring has room. */
void row_queue_sort(struct row_queue *queue);

static inline queued_row row_queue_at(const struct row_queue *queue, uint32_t place)
{
    return queue->sorted[place % SORTED_ROWS];
}

static inline const uint8_t *row_queue_groups(const struct row_queue *queue)
{
    return queue->many ? queue->many->groups : queue->few_groups;
}

void row_queue_set_group(struct row_queue *queue, uint32_t group, uint8_t value);
