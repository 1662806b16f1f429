/*
 * A bitmap scan reads all its leaves, then the heap in block order. A leaf also lists rows that
 * the scan does not want, and the keys are invisible. But each heap read speaks for the key of its
 * row, and each block passed over speaks against the keys of its rows:
 *
 *     keys in index order    . . - . . . + . + + . . + . . . - . -      + read   - skipped
 *     fetched                      ^^^^^^^^^^^^^^^^^^^^^^^^^
 *
 * What a neighbour's fate is worth differs between a range, a list of values, and a heap that is
 * half in shared buffers. So rows are sorted into standings, each standing keeps a record of how
 * many of its rows were read, and those with a good record are offered.
 *
 * A rank is a byte offset in the table, across its segments.
 */
#include "policy/predict/postgres/bitmap_scan.h"

#include "include/arithmetic.h"
#include "policy/predict/postgres/tracked_index.h"

enum {
    /* A group's score: 0 is unknown, and from SCORE_READ up its key counts as wanted. */
    SCORE_MASK = 0x0f,
    SCORE_SKIPPED = 1,
    SCORE_READ = 2,
    SCORE_MOST = 7,

    NEIGHBOUR_REACH = 128,
    ROWS_REMEMBERED = 128,
    RUNS_REMEMBERED = 64,
    ROWS_JUDGED_PER_READ = 512,
    ROWS_SEARCHED_PER_EXTENT = 64,
    UNBROKEN_BLOCKS = 1024,
    FEW_ROWS_PASSED = 8,
    SCATTERED_CHAINS = 8,
    DIVERSE_LEAF_BLOCKS = 16,
};

/* What is believed of each standing before the scan has a record of its own. */
static const struct record priors[STANDINGS] = {
    [KEY_READ] = {2, 2},    [KEY_SKIPPED] = {0, 2},    [BETWEEN_READ] = {2, 2},
    [BESIDE_READ] = {1, 2}, [BESIDE_SKIPPED] = {0, 2}, [UNCHARTED] = {0, 1},
};

void bitmap_scan_clear(struct bitmap_scan *scan)
{
    scan->begun = scan->blind = false;
    scan->heap = scan->steps = scan->proofs = 0;
    row_queue_clear(&scan->queue);
}

static uint8_t nearest_score(const struct row_queue *queue, uint32_t group, bool rightward)
{
    const uint8_t *groups = row_queue_groups(queue);
    for (uint32_t steps = 0; steps < NEIGHBOUR_REACH; steps++) {
        const uint32_t neighbour = rightward ? group + 1 : group - 1;
        if (neighbour >= queue->groups || (groups[most(group, neighbour)] & GROUP_STARTS_CHAIN))
            break;
        group = neighbour;
        if (groups[group] & SCORE_MASK)
            return groups[group] & SCORE_MASK;
    }
    return 0;
}

static enum standing standing_of(const struct row_queue *queue, queued_row row)
{
    const uint32_t group = row_group(row);
    /* The groups are given up once every row has been offered. */
    if (group >= queue->groups)
        return KEY_READ;
    const uint8_t own = row_queue_groups(queue)[group] & SCORE_MASK;
    if (own)
        return own >= SCORE_READ ? KEY_READ : KEY_SKIPPED;
    const uint8_t left = nearest_score(queue, group, false);
    const uint8_t right = nearest_score(queue, group, true);
    if (most(left, right) >= SCORE_READ)
        return least(left, right) >= SCORE_READ ? BETWEEN_READ : BESIDE_READ;
    return left || right ? BESIDE_SKIPPED : UNCHARTED;
}

static bool is_expected(const struct bitmap_scan *scan, enum standing standing)
{
    const struct record *record = &scan->records[standing], *prior = &priors[standing];
    /* In a clustered table, rows are uncharted when offered but never when passed. */
    if (standing == UNCHARTED && record->passed < FEW_ROWS_PASSED &&
        2 * scan->all.read > scan->all.passed)
        return true;
    return 4 * (record->read + prior->read) > record->passed + prior->passed;
}

static void note(struct record *record, bool read)
{
    record->read += read;
    if (++record->passed > ROWS_REMEMBERED)
        *record = (struct record){record->read / 2, record->passed / 2};
}

static void score(struct row_queue *queue, queued_row row, bool read)
{
    const uint32_t group = row_group(row);
    if (group >= queue->groups)
        return;
    const uint8_t value = row_queue_groups(queue)[group];
    const uint64_t old = value & SCORE_MASK;
    const uint64_t updated = read ? least(most(old, SCORE_SKIPPED) + 2, SCORE_MOST)
                                  : most(excess(old, 1), SCORE_SKIPPED);
    row_queue_set_group(queue, group, (uint8_t)((value & GROUP_STARTS_CHAIN) | updated));
}

/* The first sorted row whose block is not below this one. */
static uint32_t place_of(const struct row_queue *queue, uint64_t block)
{
    uint32_t low = queue->taken;
    for (uint32_t count = queue->given - queue->taken; count > 0; count /= 2)
        if (row_block(row_queue_at(queue, low + count / 2)) < block) {
            low += count / 2 + 1;
            count--;
        }
    return low;
}

/* All are judged before any is scored: that is how they stood when they were offered. */
static void judge_rows(struct bitmap_scan *scan, uint32_t end)
{
    struct row_queue *queue = &scan->queue;
    bool proof = false;
    const uint32_t first = end - (uint32_t)least(end - queue->taken, ROWS_JUDGED_PER_READ);
    for (uint32_t place = first; place != end && scan->steps > 0; place++) {
        const queued_row row = row_queue_at(queue, place);
        const bool read = row_block(row) >= scan->first_block;
        const enum standing standing = standing_of(queue, row);
        if (is_expected(scan, standing)) {
            note(&scan->expected, read);
            proof |= read;
        }
        note(&scan->records[standing], read);
        note(&scan->all, read);
    }
    for (uint32_t place = queue->taken; place != end; place++)
        score(queue, row_queue_at(queue, place),
              row_block(row_queue_at(queue, place)) >= scan->first_block);
    if (proof)
        scan->proofs += scan->end_block - scan->first_block;
    else if (!queue->overflowed)
        scan->proofs = excess(scan->proofs, 1 + scan->proofs / 8);
}

static void measure_runs(struct bitmap_scan *scan, uint32_t block, uint32_t count)
{
    if (scan->steps > 0 && block > scan->end_block) {
        scan->runs++;
        scan->gap_blocks += block - scan->end_block;
    }
    scan->run_blocks += count;
    if (scan->runs > RUNS_REMEMBERED) {
        scan->runs /= 2;
        scan->run_blocks /= 2;
        scan->gap_blocks /= 2;
    }
}

static bool advance(struct bitmap_scan *scan, uint32_t block, uint32_t count)
{
    struct row_queue *queue = &scan->queue;
    row_queue_sort(queue);
    const uint32_t end = place_of(queue, (uint64_t)block + count);
    const bool listed = end != queue->taken && row_block(row_queue_at(queue, end - 1)) >= block;
    const bool sorting_lags = end == queue->given && queue->rows > 0;

    measure_runs(scan, block, count);
    scan->first_block = block;
    scan->end_block = block + count;
    if (!scan->blind && (listed || !sorting_lags))
        judge_rows(scan, end);
    scan->blind = sorting_lags && scan->steps > 0;
    queue->taken = end;
    if (listed)
        scan->steps++;
    else if (!queue->overflowed)
        scan->steps -= scan->steps / 4;
    return listed;
}

static void begin(struct bitmap_scan *scan)
{
    scan->begun = true;
    scan->route++;
    memset(scan->records, 0, sizeof scan->records);
    scan->expected = scan->all = (struct record){0};
    scan->runs = scan->run_blocks = scan->gap_blocks = 0;
}

bool bitmap_scan_follow(struct bitmap_scan *scan, uint64_t heap, uint32_t block, uint32_t count)
{
    const bool onward = heap == scan->heap && block >= scan->end_block;
    if (scan->begun && onward)
        return advance(scan, block, count);
    /* A scan that has hardly begun may have taken a catalog for its heap. */
    if ((scan->begun && (scan->steps > 4 || heap == scan->heap)) ||
        !row_queue_lists(&scan->queue, block))
        return false;
    /* Sorting starts with the second read, so that a lookup of one row never pays for it. */
    if (onward) {
        begin(scan);
        advance(scan, scan->first_block, scan->end_block - scan->first_block);
        return advance(scan, block, count) || scan->queue.heaped < scan->queue.rows;
    }
    scan->begun = false;
    scan->steps = scan->proofs = 0;
    scan->heap = heap;
    scan->first_block = block;
    scan->end_block = block + count;
    return true;
}

bool bitmap_scan_is_dense(const struct bitmap_scan *scan)
{
    return scan->gap_blocks < DENSE_GAP * scan->run_blocks;
}

bool bitmap_scan_is_lookups(const struct bitmap_scan *scan)
{
    const struct row_queue *queue = &scan->queue;
    const struct record *same = &scan->records[KEY_READ], *between = &scan->records[BETWEEN_READ];
    const bool scattered = queue->chains >= SCATTERED_CHAINS && 2 * queue->chains > queue->leaves;
    const bool neighbours_wanted =
        4 * (uint64_t)(same->read + between->read) >= clamp(scan->steps, 4, ROWS_REMEMBERED / 2);
    return scan->begun && scattered && queue->gathered / queue->leaves >= DIVERSE_LEAF_BLOCKS &&
           !neighbours_wanted;
}

bool bitmap_scan_done(const struct bitmap_scan *scan, uint64_t cursor)
{
    const struct row_queue *queue = &scan->queue;
    return scan->begun && queue->rows == 0 &&
           place_of(queue, most(cursor / PG_PAGE_BYTES, scan->end_block)) == queue->given;
}

static bool next(const struct prediction *self, uint64_t rank, struct extent *extent)
{
    const struct bitmap_scan *scan = &((const struct tracked_index *)self->source)->bitmap;
    const struct row_queue *queue = &scan->queue;
    uint32_t place = place_of(queue, rank / PG_PAGE_BYTES);
    if (place == queue->given)
        return false;
    for (uint32_t searched = 1;; searched++) {
        const queued_row row = row_queue_at(queue, place++);
        const uint64_t from = (uint64_t)row_block(row) * PG_PAGE_BYTES;
        *extent = (struct extent){from, from + PG_PAGE_BYTES};
        if (is_expected(scan, standing_of(queue, row)))
            return true;
        if (place == queue->given || (searched >= ROWS_SEARCHED_PER_EXTENT &&
                                      row_block(row_queue_at(queue, place)) != row_block(row))) {
            extent->from = extent->to;
            return true;
        }
    }
}

static struct place locate(const struct prediction *self, struct extent extent)
{
    const struct tracked_index *index = self->source;
    return place_in_relation(index->heap.fd, extent.from, extent.to - extent.from);
}

bool bitmap_scan_predict(const struct tracked_index *index, bool host_hints,
                         struct prediction *prediction)
{
    /* One leaf in heap order may as well be an index scan's, which offsets see beyond. But
     * an index scan gives no hints of its own. */
    if (index->bitmap.queue.leaves == 1 && !host_hints && index->scan.mapped &&
        index->scan.in_heap_order)
        return false;
    const struct bitmap_scan *scan = &index->bitmap;
    const uint64_t density = scale(scan->expected.read + 1, CERTAIN, scan->expected.passed + 1);
    const uint64_t extent_blocks_16ths = scale(scan->run_blocks, 16, scan->runs + 1);
    /* Offsets do better with an unbroken range, or with a dense scan of which rows were dropped. */
    if (scan->steps < 2 || scan->proofs == 0 || bitmap_scan_is_lookups(scan) ||
        density < CERTAIN / 4 || extent_blocks_16ths / 16 > UNBROKEN_BLOCKS ||
        (bitmap_scan_is_dense(scan) && scan->queue.overflowed))
        return false;
    *prediction = (struct prediction){
        .pattern = PATTERN_BITMAP_SCAN,
        .route = scan->route * 2 + 1,
        .reader = {(uint64_t)scan->first_block * PG_PAGE_BYTES,
                   (uint64_t)scan->end_block * PG_PAGE_BYTES},
        .device = index->heap.device,
        .evidence = {BASIS_GATHERED_LIST, scan->proofs, scan->proofs * PG_PAGE_BYTES},
        .extent_bytes = most(extent_blocks_16ths * (PG_PAGE_BYTES / 16), PG_PAGE_BYTES),
        .gap_bytes = scale(scan->gap_blocks, PG_PAGE_BYTES, scan->runs),
        .density = density,
        .in_file_order = true,
        .ascending = true,
        .next = next,
        .locate = locate,
        .source = index,
    };
    return true;
}
