/*
 * The source for the table blocks of PostgreSQL's index and bitmap scans.
 *
 * It has two ways to know them. The backend's own list of rows or pages is exact, and backend.c
 * finds it in memory. Where that may not be read, or sees less far, leaves.c goes by the index leaf
 * that the scan has read. This file follows the lists, and at its end chooses between the two.
 */

#include "include/source.h"
#include "policy/sources/pgvector/searches.h"
#include "policy/sources/postgres/backend.h"
#include "policy/sources/postgres/leaves.h"

/* ------------------------------------------------------------
 * Follows the lists that one node of a plan works through, and learns how far it goes.
 */

enum {
    REMEMBERED_LISTS = 4,
    /* Of a bitmap, copied at once: those of the largest request. */
    LOOKAHEAD_BLOCKS = CAPACITY(128, 8),
};

struct past_list {
    uint64_t blocks; /* that the scan went through; 0 for no list */
    bool finished;
};

struct listed_scan {
    uint64_t tick; /* of its last read; 0 if it is free */
    uint64_t first_tick;
    uint64_t stack; /* with the heap and the list's index, it names the scan */
    struct file heap;

    uint64_t sequence;
    uint64_t blocks_before; /* in the sequence's earlier lists */
    uint32_t read_from;     /* the places in the list of the last read */
    uint32_t read_to;
    uint32_t last_block;
    uint32_t read; /* of late: blocks read, and blocks passed */
    uint32_t passed;
    bool guessed;          /* the list is a whole leaf, which the backend has yet to sift */
    bool left_to_offsets;  /* which see farther */
    uint64_t extent_bytes; /* typical, in a bitmap */
    uint64_t gap_bytes;
    struct place next_leaf; /* its length is 0 if it is not known */
    struct past_list past[REMEMBERED_LISTS];
    struct block_list list;
};

/*
 * Blocks that are in shared buffers are never read, and show as entries that the scan passes.
 * In a list of rows, a block's position is its number in the sequence, times the page size. In a
 * bitmap it is its byte offset in the table.
 */

enum {
    REACH = 32, /* beyond this a match may be chance, so the backend's memory must confirm it */
    BLOCKS_REMEMBERED = 128,
    RUN_SAMPLE_BLOCKS = 256,
    NEAR_BLOCKS = 1024,
    /* What may be left of a finished list: a share of it, and some of its usual gaps. */
    UNREAD_END_SHARE = 8,
    UNREAD_END_GAPS = 4,
};

static bool is_bitmap(const struct listed_scan *scan)
{
    return scan->list.kind == LIST_OF_PAGES;
}

static uint64_t blocks_gone(const struct listed_scan *scan)
{
    return scan->list.before + scan->read_to;
}

/* Whether its list of rows cannot account for this many reads, up to the last. */
static bool listed_scan_began_within(const struct listed_scan *scan, uint32_t reads)
{
    return !is_bitmap(scan) && !scan->left_to_offsets && blocks_gone(scan) < reads;
}

/* The last few blocks may have been in shared buffers. */
static bool listed_scan_is_finished(const struct listed_scan *scan)
{
    const uint64_t unread_per_read = quotient(scan->passed - scan->read, scan->read);
    return scan->list.complete &&
           scan->list.count - scan->read_to <=
               blocks_gone(scan) / UNREAD_END_SHARE + UNREAD_END_GAPS * unread_per_read;
}

static bool goes_on(const struct listed_scan *scan, const struct block_list *list)
{
    const struct block_list *held = &scan->list;
    if (held->count == 0 || held->kind != list->kind)
        return false;
    if (list->kind == LIST_OF_PAGES)
        return held->bitmap.iterator == list->bitmap.iterator &&
               held->bitmap.page_count == list->bitmap.page_count &&
               held->bitmap.chunk_count == list->bitmap.chunk_count &&
               list->blocks[0] > scan->last_block && !held->complete;
    return list->current >= scan->read_to &&
           same_bytes(ITEMS(held->blocks, 0, held->count), ITEMS(list->blocks, 0, list->count));
}

static void end_list(struct listed_scan *scan)
{
    if (scan->list.count == 0)
        return;
    const bool finished = listed_scan_is_finished(scan);
    copy_from(ROOM(scan->past, 1, REMEMBERED_LISTS - 1), BYTES_OF(scan->past), 0);
    scan->past[0] = (struct past_list){blocks_gone(scan), finished};
    scan->blocks_before += scan->list.count;
    /* With nothing left over, the next list can go on with the window that this one has opened. */
    scan->sequence += is_bitmap(scan) || !finished;
}

/* Takes a list that was found for this scan. It is new, or the present one at a later place. */
static void listed_scan_take(struct listed_scan *scan, const struct block_list *list, bool guessed)
{
    const bool same = !guessed && (scan->guessed || goes_on(scan, list));
    /* Where the heap is in index order, offsets see much farther than one leaf does. */
    scan->left_to_offsets = list->kind != LIST_OF_PAGES && scan->list.count > 0 &&
                            distance(list->blocks[0], scan->last_block) < NEAR_BLOCKS &&
                            blocks_are_in_heap_order(ITEMS(list->blocks, 0, list->count));
    if (!same)
        end_list(scan);
    if (!same || list->kind == LIST_OF_PAGES)
        scan->read_from = scan->read_to = 0;
    copy_bytes(BUFFER_OF(scan->list), bytes_part(BYTES_OF(*list), 0,
                                                 offsetof(struct block_list, blocks) +
                                                     list->count * sizeof *list->blocks));
    scan->guessed = guessed;
    scan->next_leaf.length = 0;
}

/* The first place from `from` on whose block is not below this one. */
static uint32_t place_in_bitmap(const struct block_list *list, uint32_t from, uint64_t block)
{
    for (uint32_t to = list->count; from < to;) {
        const uint32_t middle = from + (to - from) / 2;
        if (list->blocks[middle] < block)
            from = middle + 1;
        else
            to = middle;
    }
    return from;
}

/* Whether the block comes soon in the list. If so, it becomes the current one. */
static bool listed_scan_foretells(struct listed_scan *scan, uint32_t block, uint32_t unseen)
{
    struct block_list *list = &scan->list;
    if (scan->left_to_offsets)
        return distance(block, scan->last_block) < NEAR_BLOCKS;
    const uint64_t end = least(list->count, (uint64_t)scan->read_to + REACH + unseen);
    for (uint32_t place = scan->read_to; place < end; place++)
        if (list->blocks[place] == block) {
            list->current = place;
            return true;
        }
    return false;
}

/* Takes a read of `count` blocks that starts at the current one, after at most `unseen` others. */
static void listed_scan_advance(struct listed_scan *scan, uint32_t block, uint32_t count,
                                uint32_t unseen)
{
    const struct block_list *list = &scan->list;
    /* A row that has been updated lies elsewhere, and the scan will come back from it. */
    if (!scan->left_to_offsets || distance(block, scan->last_block) < NEAR_BLOCKS)
        scan->last_block = block + count - 1;
    if (scan->left_to_offsets)
        return;
    uint32_t to = list->current + 1;
    while (to < list->count && list->blocks[to] - block < count)
        to++;
    scan->read += to - list->current;
    scan->passed += to - (uint32_t)least((uint64_t)scan->read_to + unseen, list->current);
    while (scan->passed > BLOCKS_REMEMBERED) {
        scan->read = (scan->read + 1) / 2;
        scan->passed = (scan->passed + 1) / 2;
    }
    scan->read_from = list->current;
    scan->read_to = to;
}

/* Whether the queue is near the end of what has been copied. If so, this makes room for more. */
static bool listed_scan_wants_more(struct listed_scan *scan, uint64_t cursor)
{
    struct block_list *list = &scan->list;
    if (list->complete || scan->left_to_offsets ||
        list->count - place_in_bitmap(list, scan->read_to, cursor / PG_PAGE_BYTES) >=
            LOOKAHEAD_BLOCKS)
        return false;
    const uint32_t gone = scan->read_from;
    copy_bytes(BUFFER_OF(list->blocks), ITEMS(list->blocks, gone, list->count - gone));
    list->before += gone;
    list->count -= gone;
    list->current = scan->read_from = 0;
    scan->read_to -= gone;
    /* Less room than this is not worth a look into memory. */
    return LISTED_BLOCKS - list->count >= LOOKAHEAD_BLOCKS / 2;
}

static void listed_scan_measure_runs(struct listed_scan *scan)
{
    const struct block_list *list = &scan->list;
    const uint32_t first = (uint32_t)excess(list->count, RUN_SAMPLE_BLOCKS);
    uint64_t gaps = 0;
    for (uint32_t place = first + 1; place < list->count; place++)
        gaps += list->blocks[place] != list->blocks[place - 1] + 1;
    const uint64_t blocks = list->count - first;
    const uint64_t span = (uint64_t)list->blocks[list->count - 1] - list->blocks[first] + 1;
    scan->extent_bytes = scale(blocks, PG_PAGE_BYTES, gaps + 1);
    scan->gap_bytes = scale(excess(span, blocks), PG_PAGE_BYTES, gaps);
}

static uint64_t position_of(const struct listed_scan *scan, uint32_t place)
{
    return (is_bitmap(scan) ? scan->list.blocks[place] : scan->blocks_before + place) *
           PG_PAGE_BYTES;
}

static uint32_t place_of(const struct listed_scan *scan, uint64_t position)
{
    return is_bitmap(scan) ? place_in_bitmap(&scan->list, 0, position / PG_PAGE_BYTES)
                           : (uint32_t)least(excess(position / PG_PAGE_BYTES, scan->blocks_before),
                                             scan->list.count);
}

static bool next(const struct prediction *self, uint64_t position, struct extent *extent)
{
    const struct listed_scan *scan = self->source;
    const struct block_list *list = &scan->list;
    const uint32_t first = place_of(scan, position);
    if (first >= list->count)
        return false;
    uint32_t last = first;
    while (last + 1 < list->count && last - first < LOOKAHEAD_BLOCKS &&
           list->blocks[last + 1] == list->blocks[last] + 1)
        last++;
    *extent = (struct extent){position_of(scan, first), position_of(scan, last) + PG_PAGE_BYTES};
    return true;
}

static struct place locate(const struct prediction *self, struct extent extent)
{
    const struct listed_scan *scan = self->source;
    const uint64_t block = is_bitmap(scan)
                               ? extent.from / PG_PAGE_BYTES
                               : scan->list.blocks[place_of(scan, extent.from) % LISTED_BLOCKS];
    return place_in_relation(scan->heap.fd, block * PG_PAGE_BYTES + extent.from % PG_PAGE_BYTES,
                             extent.to - extent.from);
}

/* A finished list might have been followed for any length, but vouches only for its own. */
static struct precedent precedent_of(const struct listed_scan *scan)
{
    uint64_t shortest = UINT64_MAX, longest = 0, total = 0;
    FOR_EACH (past, scan->past) {
        total += past->blocks;
        longest = most(longest, past->blocks);
        if (past->blocks > 0 && !past->finished)
            shortest = least(shortest, past->blocks);
    }
    const uint64_t gone = blocks_gone(scan);
    /* Where in a leaf that has not been sifted the scan will end, nothing says. */
    const uint64_t vouched = scan->guessed ? scan->past[0].blocks : total;
    return (struct precedent){
        .shortest_bytes = least(excess(shortest, gone), vouched) * PG_PAGE_BYTES,
        .longest_bytes = excess(longest, gone) * PG_PAGE_BYTES,
        .ends_there = shortest != UINT64_MAX && gone <= longest,
    };
}

static bool listed_scan_predict(const struct listed_scan *scan, struct prediction *prediction)
{
    const bool bitmap = is_bitmap(scan);
    /* What one worker of a parallel scan passes, the others read. */
    const uint64_t density = bitmap && scan->list.bitmap.entries
                                 ? CERTAIN
                                 : scale(scan->read + 1, CERTAIN, scan->passed + 1);
    if (scan->left_to_offsets || density < LEAST_DENSITY_OF_A_LIST)
        return false;
    const uint64_t proofs = excess(blocks_gone(scan), 1),
                   start = position_of(scan, scan->read_from);
    *prediction = (struct prediction){
        .pattern = bitmap ? PATTERN_BITMAP_SCAN : PATTERN_INDEX_SCAN,
        .evidence = {bitmap ? BASIS_GATHERED_LIST : BASIS_OPEN_LIST, proofs,
                     proofs * PG_PAGE_BYTES},
        .precedent = precedent_of(scan),
        .from_host_memory = !scan->guessed,
        .sequence = scan->sequence,
        .device = scan->heap.device,
        .reader = {start,
                   scan->read_to ? position_of(scan, scan->read_to - 1) + PG_PAGE_BYTES : start},
        .extent_bytes = bitmap ? most(scan->extent_bytes, PG_PAGE_BYTES) : PG_PAGE_BYTES,
        .gap_bytes = bitmap ? scan->gap_bytes : 0,
        .density = density,
        .in_file_order = bitmap,
        .ascending = bitmap,
        .next_leaf = scan->next_leaf,
        .next_leaf_position = (scan->blocks_before + scan->list.count) * PG_PAGE_BYTES,
        .next = next,
        .locate = locate,
        .source = scan,
    };
    return true;
}

/* ------------------------------------------------------------
 * The scans that are followed by the backend's own lists.
 */

/* Their numbers follow those of the tracked indexes. */
enum { LISTED_SCANS = CAPACITY(8, 2) };

struct listed_set {
    uint64_t tick;
    struct listed_scan scans[LISTED_SCANS];
    struct list_search search;
    struct block_list found;
    struct row_scratch scratch;
};

static uint32_t number_of(const struct listed_set *set, const struct listed_scan *scan)
{
    return TRACKED_INDEXES + INDEX_OF(scan, set->scans);
}

static bool is_on_path(const struct listed_scan *scan, const struct read_event *read)
{
    return scan->tick && scan->stack == read->stack && scan->heap.series == read->file.series;
}

static bool is_lookup(const struct block_list *list)
{
    return list->complete && list->count == 1;
}

/* Lookups of single rows come between any two reads, and must not push out a scan. */
static struct listed_scan *scan_for(struct listed_set *set, const struct read_event *read)
{
    struct listed_scan *victim = &set->scans[0];
    FOR_EACH (scan, set->scans) {
        if (is_on_path(scan, read) && scan->list.index == set->found.index)
            return scan;
        if (scan->tick < victim->tick)
            victim = scan;
    }
    if (is_lookup(&set->found))
        return NULL;
    fill_bytes(buffer_part(BUFFER_OF(*victim), 0, offsetof(struct listed_scan, list.blocks)), 0);
    victim->first_tick = ++set->tick;
    victim->stack = read->stack;
    return victim;
}

static bool ends_with_leaf(const struct block_list *list, const struct btree_leaf *leaf)
{
    if (!list->backward)
        return leaf->rows > 0 && leaf->blocks[leaf->rows - 1] == list->last_row;
    for (uint32_t row = 0; row < leaf->rows && (row == 0 || !(leaf->marks[row] & ROW_STARTS_ITEM));
         row++)
        if (leaf->blocks[row] == list->last_row)
            return true;
    return false;
}

/* If the process has read the list's leaf, the next is likely to be cold too. */
static void find_next_leaf(struct listed_scan *scan, const struct tracked_index *index)
{
    const uint64_t sibling = scan->list.backward ? index->leaf.left : index->leaf.right;
    if (index->tick && scan->list.kind == LIST_OF_LEAF_ROWS && sibling != BTREE_NO_SIBLING &&
        ends_with_leaf(&scan->list, &index->leaf))
        scan->next_leaf =
            place_in_relation(index->index_fd, sibling * PG_PAGE_BYTES, PG_PAGE_BYTES);
}

struct sought_block {
    struct listed_set *set;
    uint32_t block;
};

static bool find_list_at(struct host_memory *memory, uint64_t address, void *context)
{
    const struct sought_block *sought = context;
    struct listed_set *set = sought->set;
    return row_list_find(memory, address, sought->block, pgvector_results_take, &set->scratch,
                         &set->found) ||
           page_list_find(memory, address, sought->block, &set->found);
}

static struct listed_scan *search(struct listed_set *set, struct index_set *indexes,
                                  const struct question *question, uint32_t block)
{
    const struct scan_finder finder = {find_list_at, &(struct sought_block){set, block}};
    if (!list_search_run(&set->search, question->platform, question->read, finder))
        return NULL;
    if (is_lookup(&set->found))
        list_search_was_in_vain(&set->search, question->read);
    struct listed_scan *scan = scan_for(set, question->read);
    if (!scan)
        return NULL;
    listed_scan_take(scan, &set->found, false);
    FOR_EACH (index, indexes->indexes)
        find_next_leaf(scan, index);
    return scan;
}

/* A backend that does not have to wait for its workers goes on unseen, for any distance. */
static uint32_t unseen_blocks(const struct read_event *read)
{
    return read->delegated && read->unseen_reads ? LISTED_BLOCKS : 0;
}

static struct listed_scan *foreteller(struct listed_set *set, const struct read_event *read,
                                      uint32_t block)
{
    FOR_EACH (scan, set->scans)
        if (is_on_path(scan, read) && listed_scan_foretells(scan, block, unseen_blocks(read)))
            return scan;
    return NULL;
}

/* An answer that is there already stays, unless this scan has something to say. */
static void listed_set_answer(const struct listed_set *set, const struct listed_scan *scan,
                              struct answer *answer)
{
    /* Where it does not predict, it leaves the earlier prediction as it is. */
    const bool predicted = listed_scan_predict(scan, &answer->prediction);
    if (scan->left_to_offsets || (answer->predicted && !predicted))
        return;
    answer->stream = number_of(set, scan);
    answer->generation = scan->first_tick;
    answer->predicted = predicted;
    /* No guess can be better than a list. But lookups of one block each may follow a pattern. */
    answer->claims = predicted && scan->list.before + scan->list.count > 1;
}

/* Takes a read of heap blocks. Returns the scan whose list it is on, or NULL. */
static const struct listed_scan *listed_set_follow(struct listed_set *set,
                                                   struct index_set *indexes,
                                                   const struct question *question)
{
    const struct read_event *read = question->read;
    struct heap_blocks blocks;
    if (!heap_blocks_of(read, &blocks))
        return NULL;
    struct listed_scan *scan = foreteller(set, read, blocks.first);
    if (!scan || (scan->guessed && !scan->left_to_offsets)) {
        struct listed_scan *found = search(set, indexes, question, blocks.first);
        scan = found ? found : scan;
    }
    if (!scan)
        return NULL;

    const struct progress *progress = progress_of(question, number_of(set, scan));
    const bool begun = scan->read_to > 0;
    scan->heap = read->file;
    /* Where watching has paused, the blocks that were passed meanwhile may well have been read. */
    listed_scan_advance(scan, blocks.first, blocks.count,
                        (uint32_t)clamp(read->unseen_reads, unseen_blocks(read), LISTED_BLOCKS));
    if (listed_scan_wants_more(scan, begun ? progress->cursor : 0)) {
        page_list_extend(list_search_open(&set->search, question->platform), blocks.first,
                         LOOKAHEAD_BLOCKS, &scan->list);
        host_memory_close(&set->search.memory);
        listed_scan_measure_runs(scan);
    }
    scan->tick = ++set->tick;
    return scan;
}

/* If the rows of one leaf did, its posting lists were taken from their ends. */
static bool mostly_descends(const struct block_list *list)
{
    uint32_t descents = 0;
    for (uint32_t place = 1; place < list->count; place++)
        descents += list->blocks[place] < list->blocks[place - 1];
    return list->backward && 2 * descents > list->count;
}

/* Takes the read of this index's newest leaf. Returns whether some scan has moved on to it. */
static bool listed_set_follow_leaf(struct listed_set *set, struct tracked_index *index,
                                   const struct question *question, struct answer *answer)
{
    const struct read_event *read = question->read;
    FOR_EACH (scan, set->scans) {
        const struct place leaf = scan->next_leaf;
        if (!scan->tick || leaf.length == 0 || leaf.offset != read->offset ||
            leaf.fd != read->file.fd || !listed_scan_is_finished(scan))
            continue;
        /* Its first rows are known before they are read, so the queue need not drain. */
        const struct itinerary *way = index_scan_itinerary(
            &index->scan, &index->leaf, scan->list.backward, mostly_descends(&scan->list));
        struct block_list *list = &set->found;
        row_list_begin(list, &set->scratch);
        for (uint32_t stop = 0; stop < way->stops; stop++)
            row_list_add(list, &set->scratch, way->blocks[stop]);
        if (list->count == 0)
            return false;
        list->kind = scan->list.kind;
        list->index = scan->list.index;
        list->backward = scan->list.backward;
        listed_scan_take(scan, list, true);
        find_next_leaf(scan, index);
        answer->out_of_sequence = true;
        scan->tick = ++set->tick;
        listed_set_answer(set, scan, answer);
        return !scan->left_to_offsets;
    }
    return false;
}

static void listed_set_reset(struct listed_set *set)
{
    for (uint32_t i = 0; i < LISTED_SCANS; i++)
        set->scans[i].tick = 0;
}

/* ------------------------------------------------------------
 * The source itself. It tells the reads of an index from those of a table, and hands each on.
 */

struct postgres {
    struct index_set indexes;
    struct listed_set lists;
    struct kept_leaves kept;
};

enum { MOST_PAGES_PER_READ = 32 };

/* Returns the index of the read's last leaf, or NULL if it has none. */
static struct tracked_index *take_leaves(struct index_set *set, const struct question *question)
{
    const struct read_event *read = question->read;
    const size_t pages = least(read->data.length / PG_PAGE_BYTES, MOST_PAGES_PER_READ);
    struct tracked_index *index = NULL;
    for (size_t at = 0; at < pages * PG_PAGE_BYTES; at += PG_PAGE_BYTES) {
        const struct leaf_read leaf = {bytes_part(read->data, at, PG_PAGE_BYTES), read->file.fd,
                                       read->offset + at};
        if (btree_page_is_leaf(leaf.page))
            index = index_set_add_leaf(set, &leaf, question);
    }
    return index;
}

/*
 * A list is exact, but ends with its scan. Where one scan after another goes on along the same
 * leaf, as probes for ascending keys do, the leaf sees farther.
 */
static void follow_heap(struct postgres *postgres, const struct question *question,
                        struct answer *answer)
{
    const struct read_event *read = question->read;
    struct tracked_index *index =
        read->delegated ? NULL : heap_reads_follow(&postgres->indexes, question, answer);
    const bool of_table =
        read->delegated || (read->data.length >= PG_PAGE_BYTES && page_has_special(read->data, 0));
    if (!question->knows_host || !of_table || (index && index->scan.spans_scans))
        return;
    const struct listed_scan *scan =
        listed_set_follow(&postgres->lists, &postgres->indexes, question);
    if (index && scan && listed_scan_began_within(scan, index->scan.steps_in_leaf))
        index->scan.spans_scans = true;
    else if (scan)
        listed_set_answer(&postgres->lists, scan, answer);
}

static void postgres_predict(void *state, const struct question *question, struct answer *answer)
{
    struct postgres *postgres = state;
    struct index_set *set = &postgres->indexes;
    const struct read_event *read = question->read;
    kept_leaves_decode(&postgres->kept, set, question);
    if (read->offset % PG_PAGE_BYTES != 0 || read->length % PG_PAGE_BYTES != 0)
        return;

    struct tracked_index *index = take_leaves(set, question);
    if (!index) {
        if (!postgres_recognises(read->data))
            follow_heap(postgres, question, answer);
    } else if (!question->knows_host ||
               !listed_set_follow_leaf(&postgres->lists, index, question, answer)) {
        /* If a scan has moved on to this leaf, its first rows are known before they are read. */
        index_set_answer(set, index, answer);
        answer->out_of_sequence = true;
        answer->predicted = index_scan_predict(index, &answer->prediction);
    }
}

static void postgres_keep(void *state, const struct question *question)
{
    struct postgres *postgres = state;
    const struct read_event *read = question->read;
    /* Scans read one leaf at a time. Many at once are a vacuum's, or a copy's. */
    if (read->length == PG_PAGE_BYTES && read->data.length == PG_PAGE_BYTES &&
        read->offset % PG_PAGE_BYTES == 0 && btree_page_is_leaf(read->data))
        kept_leaves_add(&postgres->kept, read->data, read);
}

static void postgres_reset(void *state)
{
    struct postgres *postgres = state;
    index_set_reset(&postgres->indexes);
    listed_set_reset(&postgres->lists);
}

const struct source postgres_rows_source = {
    .is_enabled = postgres_is_on,
    .state_kind = STATE_TRUSTED,
    .state_bytes = sizeof(struct postgres),
    .copies = 1,
    .predict = postgres_predict,
    .recognises = postgres_recognises,
    .knows_host = postgres_knows_host,
    .keep = postgres_keep,
    .reset = postgres_reset,
};

_Static_assert(TRACKED_INDEXES + LISTED_SCANS <= MAX_STREAMS, "each scan is a stream");
