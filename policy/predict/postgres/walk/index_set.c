#include "policy/predict/postgres/walk/index_set.h"

/* A scan that has read nothing for this long is over, or too slow to need help. */
#define IDLE_NS SECOND

static bool is_idle(const struct tracked_index *index, uint64_t now_ns)
{
    return distance(now_ns, index->at_ns) > IDLE_NS;
}

static void forget(struct tracked_index *index)
{
    index->scan.placed = index->scan.mapped = false;
    index->scan.ways[SCAN_FORWARD].steps = index->scan.ways[SCAN_BACKWARD].steps = 0;
    index->leaf.rows = 0;
    index->leaf.left = index->leaf.right = BTREE_NO_SIBLING;
    index->tick = 0;
}

void index_set_reset(struct index_set *set)
{
    FOR_EACH (index, set->indexes)
        forget(index);
}

/* Catalog lookups come between any two reads, and must not push out a scan. */
static uint64_t worth(const struct tracked_index *index, uint64_t now_ns)
{
    const bool scanning = tracked_index_is_paired(index) && !is_idle(index, now_ns);
    return index->tick + (index->tick && scanning ? UINT32_MAX : 0);
}

static struct tracked_index *index_for(struct index_set *set, int32_t fd, uint64_t now_ns)
{
    struct tracked_index *victim = &set->indexes[0];
    FOR_EACH (index, set->indexes) {
        if (index->tick && index->index_fd == fd)
            return index;
        if (worth(index, now_ns) < worth(victim, now_ns))
            victim = index;
    }
    forget(victim);
    victim->first_tick = ++set->tick;
    victim->index_fd = fd;
    victim->recent = &set->recent;
    return victim;
}

static int32_t direction_to(const struct btree_leaf *leaf, uint32_t block)
{
    if (leaf->right != BTREE_NO_SIBLING && leaf->right % PG_SEGMENT_BLOCKS == block)
        return SCAN_FORWARD;
    if (leaf->left != BTREE_NO_SIBLING && leaf->left % PG_SEGMENT_BLOCKS == block)
        return SCAN_BACKWARD;
    return -1;
}

struct tracked_index *index_set_add_leaf(struct index_set *set, const struct leaf_read *read,
                                         const struct question *question)
{
    struct tracked_index *index = index_for(set, read->fd, question->read->now_ns);
    const int32_t sibling = direction_to(&index->leaf, (uint32_t)(read->offset / PG_PAGE_BYTES));
    if (!btree_page_decode(read->page, recovery_dead_items(&set->recovery, question),
                           &index->leaf)) {
        forget(index);
        return NULL;
    }
    index->tick = ++set->tick;
    index->at_ns = question->read->now_ns;
    index->unrelated_reads = 0;
    index_scan_next_leaf(&index->scan, &index->leaf, sibling);
    return index;
}

void index_set_answer(const struct index_set *set, const struct tracked_index *index,
                      struct answer *answer)
{
    answer->scan = INDEX_OF(index, set->indexes);
    answer->generation = index->first_tick;
}
