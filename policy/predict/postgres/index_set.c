#include "policy/predict/postgres/index_set.h"

/* A scan that has read nothing for this long is over, or too slow to need help. */
#define IDLE_NS SECOND

static bool is_idle(const struct tracked_index *index, uint64_t now_ns)
{
    return distance(now_ns, index->at_ns) > IDLE_NS;
}

static void forget_rows(struct index_set *set, struct tracked_index *index)
{
    bitmap_scan_clear(&index->bitmap);
    if (set->borrower == index)
        set->borrower = NULL;
}

void index_set_forget(struct index_set *set, struct tracked_index *index)
{
    forget_rows(set, index);
    index->scan.placed = index->scan.mapped = false;
    index->scan.ways[SCAN_FORWARD].steps = index->scan.ways[SCAN_BACKWARD].steps = 0;
    index->leaf.rows = 0;
    index->leaf.left = index->leaf.right = BTREE_NO_SIBLING;
    index->tick = 0;
}

void index_set_reset(struct index_set *set)
{
    for (uint32_t i = 0; i < TRACKED_INDEXES; i++)
        index_set_forget(set, &set->indexes[i]);
}

/* Catalog lookups come between any two reads, and must not push out a scan. */
static uint64_t worth(const struct tracked_index *index, uint64_t now_ns)
{
    const bool scanning =
        (tracked_index_is_paired(index) || index->bitmap.queue.many) && !is_idle(index, now_ns);
    return index->tick + (index->tick && scanning ? UINT32_MAX : 0);
}

static struct tracked_index *index_for(struct index_set *set, int32_t fd, uint64_t now_ns)
{
    struct tracked_index *victim = &set->indexes[0];
    for (uint32_t i = 0; i < TRACKED_INDEXES; i++) {
        struct tracked_index *index = &set->indexes[i];
        if (index->tick && index->index_fd == fd)
            return index;
        if (worth(index, now_ns) < worth(victim, now_ns))
            victim = index;
    }
    index_set_forget(set, victim);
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

static void make_room(struct index_set *set, struct tracked_index *index,
                      const struct question *question)
{
    if (!row_queue_is_cramped(&index->bitmap.queue))
        return;
    /* The newer scan gets the room, unless the older is in its heap phase. */
    struct tracked_index *borrower = set->borrower;
    if (borrower && tracked_index_is_paired(borrower) &&
        borrower->unrelated_reads < MOST_UNRELATED_READS && !is_idle(borrower, index->at_ns))
        return;
    if (borrower)
        forget_rows(set, borrower);
    if (!set->many_rows)
        set->many_rows =
            question->platform->borrow(question->platform, question->area, sizeof *set->many_rows);
    if (!set->many_rows)
        return;
    row_queue_enlarge(&index->bitmap.queue, set->many_rows);
    set->borrower = index;
}

static void copy_leaf(struct btree_leaf *copy, const struct btree_leaf *leaf)
{
    copy->left = leaf->left;
    copy->right = leaf->right;
    memcpy(copy->blocks, leaf->blocks, leaf->rows * sizeof *leaf->blocks);
    memcpy(copy->marks, leaf->marks, leaf->rows);
    copy->rows = leaf->rows;
}

struct tracked_index *index_set_add_leaf(struct index_set *set, const struct leaf_read *read,
                                         const struct question *question)
{
    if (!btree_page_decode(read->page, recovery_dead_items(&set->recovery, question),
                           &set->decoded))
        return NULL;
    struct tracked_index *index = index_for(set, read->fd, question->now_ns);
    const int32_t sibling = direction_to(&index->leaf, (uint32_t)(read->offset / PG_PAGE_BYTES));
    /* A bitmap scan reads all its leaves first, so heap reads before a leaf were another's. */
    if (read->starts_scan || index->heap_was_read || index->bitmap.begun ||
        index->unrelated_reads >= MOST_UNRELATED_READS || is_idle(index, question->now_ns))
        forget_rows(set, index);

    copy_leaf(&index->leaf, &set->decoded);
    index->tick = ++set->tick;
    index->at_ns = question->now_ns;
    index->unrelated_reads = index->idle_reads = 0;
    index->heap_was_read = false;
    index_scan_next_leaf(&index->scan, &index->leaf, sibling);
    make_room(set, index, question);
    row_queue_add(&index->bitmap.queue, &index->leaf, sibling != SCAN_FORWARD);
    return index;
}

void index_set_answer(const struct index_set *set, const struct tracked_index *index,
                      struct answer *answer)
{
    answer->scan = (uint32_t)(index - set->indexes);
    answer->generation = index->first_tick;
}

void index_set_drop_unclaimed_rows(struct index_set *set)
{
    for (uint32_t i = 0; i < TRACKED_INDEXES; i++)
        if (set->indexes[i].tick && !tracked_index_is_paired(&set->indexes[i]))
            forget_rows(set, &set->indexes[i]);
}

void index_set_missed_reads(struct index_set *set)
{
    for (uint32_t i = 0; i < TRACKED_INDEXES; i++)
        if (set->indexes[i].tick && set->indexes[i].bitmap.begun)
            set->indexes[i].bitmap.blind = true;
}

void index_set_tidy(struct index_set *set, const struct question *question)
{
    struct tracked_index *borrower = set->borrower;
    if (borrower && is_idle(borrower, question->now_ns)) {
        forget_rows(set, borrower);
    } else if (borrower && bitmap_scan_done(&borrower->bitmap,
                                            question->progress[borrower - set->indexes].cursor)) {
        row_queue_shrink(&borrower->bitmap.queue);
        set->borrower = NULL;
    }
    if (set->many_rows && !set->borrower) {
        set->many_rows = NULL;
        question->platform->give_back(question->platform, question->area);
    }
}
