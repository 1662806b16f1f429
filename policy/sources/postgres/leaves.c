/*
 * Names the table blocks of an index scan from the leaf that it read last. The file follows one
 * scan along a leaf, then keeps the set of indexes that are being scanned, and then matches the
 * reads of tables to those indexes.
 */

#include "policy/sources/postgres/leaves.h"
#include "include/checked.h"
#include "policy/sources/tree.h"

/*
 * A plain index scan reads a leaf, then the heap blocks that it lists, in the leaf's order. The
 * scan's keys are invisible, so its place and direction are learnt from the reads. Blocks that
 * are in shared buffers are never read, and show as stops that the scan passes.
 *
 * A stop's position is its number in the scan, times the page size.
 */

enum {
    STEPS_TO_LOCK_ON = 2,
    FIRM_STEPS = 8,
    /* Stops that may be passed in one step. A wide search would find order in any reads. */
    REACH_AT_FIRST = 16,
    REACH_WHEN_FIRM = 256,
    FAR_BLOCKS = 128,
    STRAYS_FORGIVEN = 2,
    STOPS_REMEMBERED = 128,
    /* With this many rows to a key, a scan for one key is as likely as a scan of a range. */
    LONG_KEY_STOPS = 8,
};

static uint32_t place_of(uint64_t heap, uint32_t block)
{
    return (block ^ (uint32_t)heap) % RECENT_BLOCKS;
}

/* It is never 0, and tells apart all the blocks of a heap of 1 TiB that share a place. */
static uint16_t tag_of(uint64_t heap, uint32_t block)
{
    return (uint16_t)((block ^ (uint32_t)heap) / RECENT_BLOCKS << 1 | 1);
}

static void recent_blocks_add(struct recent_blocks *recent, uint64_t heap, uint32_t block)
{
    recent->tags[place_of(heap, block)] = tag_of(heap, block);
}

static bool is_recent(const struct recent_blocks *recent, uint64_t heap, uint32_t block)
{
    return recent->tags[place_of(heap, block)] == tag_of(heap, block);
}

static void add_stop(struct itinerary *way, uint32_t block, uint8_t marks)
{
    if (way->stops > 0 && way->blocks[way->stops - 1] == block)
        return;
    way->blocks[way->stops] = block;
    way->marks[way->stops++] = marks;
}

static void map_backward(struct index_scan *scan, const struct btree_leaf *leaf)
{
    struct itinerary *way = &scan->ways[SCAN_BACKWARD];
    way->stops = 0;
    uint8_t marks = ROW_STARTS_ITEM | ROW_STARTS_KEY;
    for (uint32_t end = leaf->rows, start = end; start-- > 0;) {
        if (!(leaf->marks[start] & ROW_STARTS_ITEM))
            continue;
        for (uint32_t i = 0; i < end - start; i++)
            add_stop(way, leaf->blocks[scan->postings_descend ? end - 1 - i : start + i],
                     i == 0 ? marks : 0);
        marks = leaf->marks[start];
        end = start;
    }
}

/* Some rows of even a clustered table lie in free space a little way back. */
bool blocks_are_in_heap_order(struct bytes blocks)
{
    const size_t each = sizeof(uint32_t), count = blocks.length / each;
    size_t adjacent = 1, far = 0;
    const uint32_t first = count > 0 ? load32(blocks, 0) : 0;
    struct run_pair runs = {first, first};
    for (uint32_t i = 1; i < count; i++) {
        const uint64_t step = run_pair_step(&runs, load32(blocks, i * each), FAR_BLOCKS);
        adjacent += step <= 1;
        far += step > FAR_BLOCKS;
    }
    return 2 * adjacent >= count && 8 * far < count;
}

static void map_leaf(struct index_scan *scan, const struct btree_leaf *leaf)
{
    struct itinerary *forward = &scan->ways[SCAN_FORWARD];
    forward->stops = 0;
    for (uint32_t row = 0; row < leaf->rows; row++)
        add_stop(forward, leaf->blocks[row], leaf->marks[row]);
    map_backward(scan, leaf);

    scan->in_heap_order = blocks_are_in_heap_order(ITEMS(forward->blocks, 0, forward->stops));
    scan->mapped = true;
}

const struct itinerary *index_scan_itinerary(struct index_scan *scan, const struct btree_leaf *leaf,
                                             bool backward, bool postings_descend)
{
    scan->mapped &= scan->postings_descend == postings_descend;
    scan->postings_descend = postings_descend;
    if (!scan->mapped)
        map_leaf(scan, leaf);
    return &AT(scan->ways, backward ? SCAN_BACKWARD : SCAN_FORWARD);
}

/* The direction that agrees better with the reads. */
static uint32_t index_scan_direction(const struct index_scan *scan)
{
    return scan->ways[SCAN_BACKWARD].steps > scan->ways[SCAN_FORWARD].steps ? SCAN_BACKWARD
                                                                            : SCAN_FORWARD;
}

uint64_t index_scan_steps(const struct index_scan *scan)
{
    return scan->placed ? scan->ways[index_scan_direction(scan)].steps : 0;
}

/* Moves on to another leaf. `sibling` is the direction in which it adjoins the last, or -1. */
static void index_scan_next_leaf(struct index_scan *scan, const struct btree_leaf *leaf,
                                 int32_t sibling)
{
    const uint32_t direction = index_scan_direction(scan);
    const struct itinerary *way = &AT(scan->ways, direction);
    const bool firm = way->steps >= FIRM_STEPS;
    const bool at_end = scan->mapped && way->stops - way->next_stop < REACH_WHEN_FIRM / 4;
    const bool goes_on = at_end && way->steps > 0 && sibling == (int32_t)direction;

    scan->stops_before += BTREE_MAX_ROWS;
    scan->ways[1 - direction].steps = 0;
    /* The sibling may have been in shared buffers: the next read will tell if the scan goes on. */
    if (!goes_on && !(firm && at_end && scan->left_first_key))
        scan->ways[direction].steps = 0;
    scan->placed = goes_on;
    scan->steps_in_leaf = 0;
    scan->postings_descend &= way->steps > 0;
    scan->mapped = false;
    scan->read_from = scan->ways[SCAN_FORWARD].next_stop = scan->ways[SCAN_BACKWARD].next_stop = 0;
    if (way->steps > 0)
        map_leaf(scan, leaf);
}

static uint32_t find_stop(const struct itinerary *way, uint32_t from, uint32_t reach,
                          uint32_t block)
{
    return find_number(ITEMS(way->blocks, 0, least(way->stops, (uint64_t)from + reach)), from,
                       block);
}

static bool step_along(struct index_scan *scan, struct itinerary *way,
                       const struct recent_blocks *recent, uint32_t block)
{
    const uint32_t reach = way->steps >= FIRM_STEPS ? REACH_WHEN_FIRM : REACH_AT_FIRST;
    const uint32_t found = find_stop(way, way->next_stop, reach, block);
    if (found == NOT_FOUND)
        return false;
    for (uint32_t stop = way->next_stop; stop <= found; stop++) {
        way->passed += stop == found || !is_recent(recent, scan->heap, way->blocks[stop]);
        scan->left_first_key |= way->steps > 0 && stop > 0 && (way->marks[stop] & ROW_STARTS_KEY);
    }
    way->next_stop = found + 1;
    way->steps++;
    way->read++;
    if (way->passed > STOPS_REMEMBERED) {
        way->read = (way->read + 1) / 2;
        way->passed /= 2;
    }
    return true;
}

static void place_at(struct itinerary *way, uint32_t block)
{
    const uint32_t found = find_stop(way, 0, BTREE_MAX_ROWS, block);
    way->next_stop = found == NOT_FOUND ? way->stops : found + 1;
    way->steps = way->read = way->passed = 0;
}

/* Whether the last read was of a later row of this row's posting list. */
static bool descends_to(const struct index_scan *scan, const struct btree_leaf *leaf, uint32_t row)
{
    if (scan->last_block <= leaf->blocks[row])
        return false;
    while (++row < leaf->rows && !(leaf->marks[row] & ROW_STARTS_ITEM))
        if (leaf->blocks[row] == scan->last_block)
            return true;
    return false;
}

/* The scan is going backward, and the read is its next step. */
static void turn_postings(struct index_scan *scan, const struct btree_leaf *leaf, uint32_t block)
{
    struct itinerary *way = &scan->ways[SCAN_BACKWARD];
    scan->postings_descend = true;
    map_backward(scan, leaf);
    place_at(&scan->ways[SCAN_FORWARD], block);
    way->next_stop = (uint32_t)least(find_stop(way, 0, BTREE_MAX_ROWS, block), way->stops - 1) + 1;
    way->steps++;
}

static bool follow_block(struct index_scan *scan, const struct btree_leaf *leaf,
                         const struct recent_blocks *recent, uint64_t heap, uint32_t block)
{
    const uint64_t steps = scan->ways[index_scan_direction(scan)].steps;
    if (heap == scan->heap && (scan->placed || steps > 0)) {
        bool stepped[SCAN_DIRECTIONS];
        for (uint32_t way = 0; way < SCAN_DIRECTIONS; way++)
            stepped[way] = (steps < FIRM_STEPS || scan->ways[way].steps == steps) &&
                           step_along(scan, &AT(scan->ways, way), recent, block);
        if (stepped[SCAN_FORWARD] || stepped[SCAN_BACKWARD]) {
            for (uint32_t way = 0; way < SCAN_DIRECTIONS; way++)
                if (!stepped[way] && scan->ways[way].steps > 0)
                    place_at(&AT(scan->ways, way), block);
            scan->placed = true;
            scan->strays = 0;
            scan->steps_in_leaf++;
            return true;
        }
    }
    if (scan->placed && steps > 0 && heap != scan->heap)
        return false;
    const uint32_t row = find_number(ITEMS(leaf->blocks, 0, leaf->rows), 0, block);
    if (row == NOT_FOUND)
        return false;
    if (scan->placed && heap == scan->heap && !scan->postings_descend &&
        scan->ways[SCAN_FORWARD].steps < FIRM_STEPS && descends_to(scan, leaf, row)) {
        turn_postings(scan, leaf, block);
        return true;
    }
    if (scan->placed && steps >= FIRM_STEPS && scan->strays++ < STRAYS_FORGIVEN)
        return false;

    if (!scan->mapped)
        map_leaf(scan, leaf);
    place_at(&scan->ways[SCAN_FORWARD], block);
    place_at(&scan->ways[SCAN_BACKWARD], block);
    scan->heap = heap;
    scan->placed = true;
    scan->left_first_key = scan->spans_scans = false;
    scan->steps_in_leaf = 1;
    scan->strays = 0;
    scan->restarts++;
    return true;
}

/* Takes a heap read of `count` blocks. Returns whether the scan accounts for it. */
static bool index_scan_follow(struct index_scan *scan, const struct btree_leaf *leaf,
                              const struct recent_blocks *recent, uint64_t heap, uint32_t block,
                              uint32_t count)
{
    if (!follow_block(scan, leaf, recent, heap, block))
        return false;
    scan->read_from = scan->ways[index_scan_direction(scan)].next_stop - 1;
    for (uint32_t more = 1; more < count; more++)
        follow_block(scan, leaf, recent, heap, block + more);
    scan->last_block = block + count - 1;
    return true;
}

static uint64_t position_of(const struct index_scan *scan, uint32_t stop)
{
    return (scan->stops_before + stop) * PG_PAGE_BYTES;
}

static uint32_t stop_at(const struct index_scan *scan, uint64_t position)
{
    return (uint32_t)least(excess(position / PG_PAGE_BYTES, scan->stops_before), BTREE_MAX_ROWS);
}

/* Where knowledge ends: with the posting list, until the direction shows; with a long first key. */
static uint32_t horizon(const struct index_scan *scan)
{
    const struct itinerary *way = &AT(scan->ways, index_scan_direction(scan));
    const bool undecided = scan->ways[SCAN_FORWARD].steps == scan->ways[SCAN_BACKWARD].steps;
    if (!undecided && scan->left_first_key)
        return way->stops;
    const uint8_t boundary = undecided ? ROW_STARTS_ITEM : ROW_STARTS_KEY;
    uint32_t stop = way->next_stop;
    while (stop < way->stops && !(way->marks[stop] & boundary))
        stop++;
    return undecided || stop - way->next_stop + way->steps >= LONG_KEY_STOPS ? stop : way->stops;
}

static bool next(const struct prediction *self, uint64_t position, struct extent *extent)
{
    const struct tracked_index *index = self->source;
    const struct index_scan *scan = &index->scan;
    const struct itinerary *way = &AT(scan->ways, index_scan_direction(scan));
    const uint32_t first = stop_at(scan, position), end = horizon(scan);
    if (first >= end)
        return false;
    uint32_t last = first + 1;
    while (last < end && way->blocks[last] == way->blocks[last - 1] + 1)
        last++;
    const bool needless =
        last == first + 1 && is_recent(index->recent, scan->heap, way->blocks[first]);
    *extent = (struct extent){position_of(scan, needless ? last : first), position_of(scan, last)};
    return true;
}

static struct place locate(const struct prediction *self, struct extent extent)
{
    const struct tracked_index *index = self->source;
    const struct index_scan *scan = &index->scan;
    const uint32_t stop = stop_at(scan, extent.from) % BTREE_MAX_ROWS;
    const uint64_t block = scan->ways[index_scan_direction(scan)].blocks[stop];
    return place_in_relation(index->heap.fd, block * PG_PAGE_BYTES + extent.from % PG_PAGE_BYTES,
                             extent.to - extent.from);
}

bool index_scan_predict(const struct tracked_index *index, struct prediction *prediction)
{
    const struct index_scan *scan = &index->scan;
    const uint32_t direction = index_scan_direction(scan);
    const struct itinerary *way = &AT(scan->ways, direction);
    const uint64_t density = least(scale(way->read, CERTAIN, way->passed), CERTAIN);
    /* Where the heap is in index order, offsets see much farther than one leaf does. */
    if (index_scan_steps(scan) < STEPS_TO_LOCK_ON || scan->in_heap_order ||
        density < LEAST_DENSITY_OF_A_LIST)
        return false;
    const uint64_t sibling = direction == SCAN_FORWARD ? index->leaf.right : index->leaf.left;
    *prediction = (struct prediction){
        .pattern = PATTERN_INDEX_SCAN,
        .sequence = scan->restarts * SCAN_DIRECTIONS + direction,
        .reader = {position_of(scan, scan->read_from), position_of(scan, way->next_stop)},
        .device = index->heap.device,
        .evidence = {BASIS_OPEN_LIST, way->steps - 1,
                     scale((way->steps - 1) * PG_PAGE_BYTES, CERTAIN, density)},
        .extent_bytes = PG_PAGE_BYTES,
        .density = density,
        .next_leaf = place_in_relation(index->index_fd, sibling * PG_PAGE_BYTES,
                                       sibling == BTREE_NO_SIBLING ? 0 : PG_PAGE_BYTES),
        .next_leaf_position = position_of(scan, way->stops),
        .next = next,
        .locate = locate,
        .source = index,
    };
    return true;
}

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
    answer->stream = INDEX_OF(index, set->indexes);
    answer->generation = index->first_tick;
}

/* Returns whether the answer is final. */
static bool give_answer(struct index_set *set, struct tracked_index *index,
                        const struct read_event *read, struct answer *answer)
{
    index->tick = ++set->tick;
    index->at_ns = read->now_ns;
    index->heap = read->file;
    index->unrelated_reads = 0;
    answer->predicted = index_scan_predict(index, &answer->prediction);
    if (answer->predicted || answer->stream == NO_STREAM)
        index_set_answer(set, index, answer);
    return answer->predicted;
}

struct tracked_index *heap_reads_follow(struct index_set *set, const struct question *question,
                                        struct answer *answer)
{
    const struct read_event *read = question->read;
    const uint64_t heap = read->file.series;
    struct heap_blocks blocks;
    if (set->tick == 0 || !heap_blocks_of(read, &blocks))
        return NULL;

    /* Scans that have found their heap are asked first: the others would match by chance. */
    bool paired[TRACKED_INDEXES];
    for (uint32_t i = 0; i < TRACKED_INDEXES; i++)
        paired[i] = tracked_index_is_paired(&AT(set->indexes, i));

    struct tracked_index *foreteller = NULL;
    for (uint32_t turn = 0; turn < 2 * TRACKED_INDEXES && !foreteller; turn++) {
        const uint32_t i = turn % TRACKED_INDEXES;
        struct tracked_index *index = &AT(set->indexes, i);
        if (!index->tick || paired[i] != (turn < TRACKED_INDEXES))
            continue;
        if (index->unrelated_reads >= MOST_UNRELATED_READS &&
            !(index->scan.heap == heap && paired[i]))
            continue;
        if (!index_scan_follow(&index->scan, &index->leaf, index->recent, heap, blocks.first,
                               blocks.count))
            index->unrelated_reads += index->unrelated_reads < MOST_UNRELATED_READS;
        else if (give_answer(set, index, read, answer))
            foreteller = index;
    }
    for (uint32_t more = 0; more < blocks.count; more++)
        recent_blocks_add(&set->recent, heap, blocks.first + more);
    return foreteller;
}

static uint32_t slot_for(const struct kept_leaves *kept, const struct read_event *read)
{
    uint32_t oldest = 0;
    for (uint32_t slot = 0; slot < KEPT_LEAVES; slot++) {
        if (kept->leaves[slot].fd == read->file.fd)
            return slot;
        if (read->thread_reads - kept->leaves[slot].thread_reads >
            read->thread_reads - kept->leaves[oldest].thread_reads)
            oldest = slot;
    }
    return oldest;
}

void kept_leaves_add(struct kept_leaves *kept, struct bytes page, const struct read_event *read)
{
    const uint32_t slot = slot_for(kept, read);
    copy_bytes(ROOM(kept->pages, slot, 1), page);
    kept->leaves[slot] = (struct kept_leaf){true, read->file.fd, read->thread_reads, read->offset};
}

void kept_leaves_decode(struct kept_leaves *kept, struct index_set *set,
                        const struct question *question)
{
    for (uint32_t slot = 0; slot < KEPT_LEAVES; slot++) {
        struct kept_leaf *leaf = &AT(kept->leaves, slot);
        if (leaf->undecoded)
            index_set_add_leaf(
                set, &(struct leaf_read){ITEMS(kept->pages, slot, 1), leaf->fd, leaf->offset},
                question);
        leaf->undecoded = false;
    }
}
