#include "policy/predict/postgres/postgres.h"

#include "policy/predict/table.h"

/* A scan that has read nothing for this long is over, or too slow to need help. */
#define IDLE_NS SECOND

enum {
    STRANGERS_TOLERATED = 32,
    MOST_BLOCKS_PER_READ = 128,
    /* From here on, a scan in index order is not also tried as a bitmap scan. */
    CLEARLY_ORDERED_STEPS = 256,
    CLEAR_LEAD = 32, /* likewise the other way round */
    PAIRED_STEPS = 3,
    IDLE_READS = 256,
};

static bool is_paired(const struct index_watch *watch)
{
    return most(index_scan_steps(&watch->scan), watch->bitmap.steps) >= PAIRED_STEPS;
}

static void forget_rows(struct postgres *postgres, struct index_watch *watch)
{
    bitmap_scan_clear(&watch->bitmap);
    if (postgres->lodger == watch)
        postgres->lodger = 0;
}

static void forget_scan(struct postgres *postgres, struct index_watch *watch)
{
    forget_rows(postgres, watch);
    watch->scan.placed = watch->scan.mapped = false;
    watch->scan.ways[SCAN_FORWARD].steps = watch->scan.ways[SCAN_BACKWARD].steps = 0;
    watch->leaf.rows = 0;
    watch->leaf.left = watch->leaf.right = BTREE_NO_SIBLING;
    watch->sibling_hinted = false;
    watch->tick = 0;
}

void postgres_reset(struct postgres *postgres)
{
    for (uint32_t i = 0; i < INDEX_WATCHES; i++)
        forget_scan(postgres, &postgres->watches[i]);
}

/* Catalog lookups come between any two reads, and must not push out a scan. */
static uint64_t worth(const struct index_watch *watch, uint64_t now_ns)
{
    const bool scanning =
        (is_paired(watch) || watch->bitmap.queue.many) && distance(now_ns, watch->at_ns) < IDLE_NS;
    return watch->tick + (watch->tick && scanning ? UINT32_MAX : 0);
}

static struct index_watch *watch_for(struct postgres *postgres, const struct leaf_read *read)
{
    struct index_watch *victim = &postgres->watches[0];
    for (uint32_t i = 0; i < INDEX_WATCHES; i++) {
        struct index_watch *watch = &postgres->watches[i];
        if (watch->tick && watch->index_fd == read->fd)
            return watch;
        if (worth(watch, read->now_ns) < worth(victim, read->now_ns))
            victim = watch;
    }
    forget_scan(postgres, victim);
    governor_abandon(&victim->course, &postgres->caution);
    victim->index_fd = read->fd;
    victim->recent = &postgres->recent;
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

static void make_room(struct postgres *postgres, struct index_watch *watch)
{
    if (!row_queue_is_cramped(&watch->bitmap.queue) || !postgres->many_rows)
        return;
    /* The newer scan gets the room, unless the older is in its heap phase. */
    struct index_watch *lodger = postgres->lodger;
    if (lodger && is_paired(lodger) && lodger->strangers < STRANGERS_TOLERATED &&
        distance(watch->at_ns, lodger->at_ns) < IDLE_NS)
        return;
    if (lodger)
        forget_rows(postgres, lodger);
    row_queue_enlarge(&watch->bitmap.queue, postgres->many_rows);
    postgres->lodger = watch;
}

static void keep_leaf(struct btree_leaf *kept, const struct btree_leaf *leaf)
{
    kept->left = leaf->left;
    kept->right = leaf->right;
    memcpy(kept->blocks, leaf->blocks, leaf->rows * sizeof *leaf->blocks);
    memcpy(kept->marks, leaf->marks, leaf->rows);
    kept->rows = leaf->rows;
}

struct index_watch *postgres_leaf(struct postgres *postgres, const struct leaf_read *read,
                                  struct outcome *outcome)
{
    if (!btree_page_decode(read->page, &postgres->decoded))
        return 0;
    struct index_watch *watch = watch_for(postgres, read);
    const uint32_t block = (uint32_t)(read->offset / PG_PAGE_BYTES);
    const int32_t sibling = direction_to(&watch->leaf, block);
    if (outcome && watch->sibling_hinted && sibling >= 0) {
        outcome->foreseen = outcome->claimed = true;
        outcome->tally.counts[COUNT_USED_BYTES] += PG_PAGE_BYTES;
    }
    /* A bitmap scan reads all its leaves first, so heap reads before a leaf were another's. */
    if (read->starts_scan || watch->heap_was_read || watch->bitmap.begun ||
        watch->strangers >= STRANGERS_TOLERATED || distance(read->now_ns, watch->at_ns) > IDLE_NS)
        forget_rows(postgres, watch);

    keep_leaf(&watch->leaf, &postgres->decoded);
    watch->tick = ++postgres->tick;
    watch->at_ns = read->now_ns;
    watch->strangers = watch->idle_reads = 0;
    watch->heap_was_read = watch->sibling_hinted = false;
    index_scan_next_leaf(&watch->scan, &watch->leaf, sibling);
    make_room(postgres, watch);
    row_queue_add(&watch->bitmap.queue, &watch->leaf, sibling != SCAN_FORWARD);
    return watch;
}

static void hint_sibling(struct index_watch *watch, const struct governor *governor,
                         uint64_t now_ns, struct outcome *outcome)
{
    const bool forward = index_scan_direction(&watch->scan) == SCAN_FORWARD;
    const uint64_t block = forward ? watch->leaf.right : watch->leaf.left;
    if (!watch->sibling_hinted && block != BTREE_NO_SIBLING &&
        index_scan_leaf_done(&watch->scan, watch->course.cursor))
        watch->sibling_hinted = governor_aside(
            governor, &watch->course,
            hint_in_table(watch->index_fd, block * PG_PAGE_BYTES, PG_PAGE_BYTES), now_ns, outcome);
}

void postgres_resume(struct postgres *postgres, struct index_watch *watch,
                     const struct governor *governor, const struct read_event *event,
                     struct outcome *outcome)
{
    watch->verdict = READ_IN_INDEX_ORDER;
    const struct clues clues = {.event = event, .index = watch};
    struct prediction prediction;
    if (!predict(&clues, &prediction))
        return;
    governor_extend(governor, &watch->course, &postgres->caution, &prediction, outcome);
    hint_sibling(watch, governor, event->now_ns, outcome);
}

static enum heap_verdict follow(struct postgres *postgres, struct index_watch *watch,
                                const struct read_event *event, uint32_t block, uint32_t count)
{
    const bool clearly_bitmap = watch->bitmap.steps > index_scan_steps(&watch->scan) + CLEAR_LEAD &&
                                watch->bitmap.end_block <= block;
    const bool in_index_order =
        !clearly_bitmap && index_scan_follow(&watch->scan, &watch->leaf, &postgres->recent,
                                             event->family, block, count);
    const uint64_t steps = in_index_order ? index_scan_steps(&watch->scan) : 0;
    const bool in_block_order = (steps < CLEARLY_ORDERED_STEPS || watch->bitmap.begun) &&
                                bitmap_scan_follow(&watch->bitmap, event->family, block, count);
    watch->heap_was_read |= in_index_order;
    /* One key's rows are in both orders. Then the one that has explained more reads wins. */
    if (in_block_order && (!in_index_order || watch->bitmap.steps > steps + 1))
        return READ_IN_BLOCK_ORDER;
    return in_index_order ? READ_IN_INDEX_ORDER : READ_UNRELATED;
}

static void offer(struct postgres *postgres, struct index_watch *watch,
                  const struct governor *governor, const struct read_event *event,
                  struct outcome *outcome)
{
    watch->tick = ++postgres->tick;
    watch->at_ns = event->now_ns;
    watch->heap_fd = event->fd;
    watch->strangers = 0;

    const struct clues clues = {.event = event, .index = watch};
    struct prediction prediction;
    const bool predicted = predict(&clues, &prediction);
    governor_step(governor, &watch->course, &postgres->caution, event, predicted ? &prediction : 0,
                  outcome);
    if (predicted && watch->verdict == READ_IN_INDEX_ORDER)
        hint_sibling(watch, governor, event->now_ns, outcome);
    /* Following every row costs more than it brings where the kernel keeps up. */
    watch->idle_reads = watch->course.tactic == TACTIC_NOTHING
                            ? watch->idle_reads + 1 + (uint32_t)(event->coasted / PG_PAGE_BYTES)
                            : 0;
    if (watch->idle_reads > IDLE_READS && watch->bitmap.begun &&
        bitmap_scan_is_dense(&watch->bitmap) && !bitmap_scan_is_lookups(&watch->bitmap))
        forget_scan(postgres, watch);
    if (postgres->lodger == watch && bitmap_scan_done(&watch->bitmap, watch->course.cursor)) {
        row_queue_shrink(&watch->bitmap.queue);
        postgres->lodger = 0;
    }
    /* The blocks of point lookups can fall into a pattern by chance, and it ends without warning.
     */
    outcome->claimed =
        (predicted && (watch->course.ledger.count > 0 || outcome->foreseen)) ||
        (watch->verdict == READ_IN_BLOCK_ORDER && bitmap_scan_is_lookups(&watch->bitmap));
}

void postgres_heap_read(struct postgres *postgres, const struct governor *governor,
                        const struct read_event *event, struct outcome *outcome)
{
    const uint64_t in_segment = event->offset / PG_PAGE_BYTES;
    const uint64_t count = event->length / PG_PAGE_BYTES;
    const uint64_t block = (uint64_t)event->segment * PG_SEGMENT_BLOCKS + in_segment;
    if (postgres->tick == 0 || in_segment >= PG_SEGMENT_BLOCKS || count == 0 ||
        count > MOST_BLOCKS_PER_READ || block + count > UINT32_MAX)
        return;

    /* Scans that have found their heap are asked first: the others would match by chance. */
    bool paired[INDEX_WATCHES];
    for (uint32_t i = 0; i < INDEX_WATCHES; i++)
        paired[i] = is_paired(&postgres->watches[i]);

    for (uint32_t turn = 0; turn < 2 * INDEX_WATCHES && !outcome->claimed; turn++) {
        struct index_watch *watch = &postgres->watches[turn % INDEX_WATCHES];
        const bool its_turn = paired[turn % INDEX_WATCHES] == (turn < INDEX_WATCHES);
        if (!watch->tick || !its_turn)
            continue;
        const bool own_heap =
            watch->scan.family == event->family || watch->bitmap.family == event->family;
        if (watch->strangers >= STRANGERS_TOLERATED && !(own_heap && is_paired(watch)))
            continue;
        watch->verdict = follow(postgres, watch, event, (uint32_t)block, (uint32_t)count);
        if (watch->verdict == READ_UNRELATED)
            watch->strangers += watch->strangers < STRANGERS_TOLERATED;
        else
            offer(postgres, watch, governor, event, outcome);
    }
    for (uint32_t more = 0; more < count; more++)
        recent_blocks_add(&postgres->recent, event->family, (uint32_t)block + more);
}

void postgres_missed_reads(struct postgres *postgres)
{
    for (uint32_t i = 0; i < INDEX_WATCHES; i++)
        if (postgres->watches[i].tick && postgres->watches[i].bitmap.begun)
            postgres->watches[i].bitmap.blind = true;
}

void postgres_expire(struct postgres *postgres, uint64_t now_ns)
{
    if (postgres->lodger && distance(now_ns, postgres->lodger->at_ns) > IDLE_NS)
        forget_rows(postgres, postgres->lodger);
}

bool postgres_wants_room(const struct postgres *postgres)
{
    for (uint32_t i = 0; i < INDEX_WATCHES && !postgres->many_rows; i++)
        if (postgres->watches[i].tick && row_queue_is_cramped(&postgres->watches[i].bitmap.queue))
            return true;
    return false;
}
