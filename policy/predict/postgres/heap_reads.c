#include "policy/predict/postgres/heap_reads.h"

enum {
    /* From here on, a scan in index order is not also tried as a bitmap scan. */
    CLEARLY_ORDERED_STEPS = 256,
    CLEAR_LEAD_STEPS = 32, /* likewise the other way round */
};

enum order { ORDER_NONE, ORDER_OF_INDEX, ORDER_OF_BLOCKS };

static enum order follow(struct tracked_index *index, uint64_t heap, uint32_t block, uint32_t count)
{
    const bool clearly_bitmap =
        index->bitmap.steps > index_scan_steps(&index->scan) + CLEAR_LEAD_STEPS &&
        index->bitmap.end_block <= block;
    const bool in_index_order =
        !clearly_bitmap &&
        index_scan_follow(&index->scan, &index->leaf, index->recent, heap, block, count);
    const uint64_t steps = in_index_order ? index_scan_steps(&index->scan) : 0;
    const bool in_block_order = (steps < CLEARLY_ORDERED_STEPS || index->bitmap.begun) &&
                                bitmap_scan_follow(&index->bitmap, heap, block, count);
    index->heap_was_read |= in_index_order;
    /* One key's rows are in both orders. Then the one that has explained more reads wins. */
    if (in_block_order && (!in_index_order || index->bitmap.steps > steps + 1))
        return ORDER_OF_BLOCKS;
    return in_index_order ? ORDER_OF_INDEX : ORDER_NONE;
}

/* Following every row costs more than it brings where the kernel keeps up. */
static bool is_futile(struct tracked_index *index, const struct read_event *read, bool fetching)
{
    index->idle_reads =
        fetching ? 0 : index->idle_reads + 1 + (uint32_t)(read->coasted / PG_PAGE_BYTES);
    return index->idle_reads > MOST_IDLE_READS && index->bitmap.begun &&
           bitmap_scan_is_dense(&index->bitmap) && !bitmap_scan_is_lookups(&index->bitmap);
}

/* Returns whether the answer is final. */
static bool offer(struct index_set *set, struct tracked_index *index, enum order order,
                  const struct question *question, struct answer *answer)
{
    const struct read_event *read = question->read;
    index->tick = ++set->tick;
    index->at_ns = read->now_ns;
    index->heap = read->file;
    index->unrelated_reads = 0;
    if (is_futile(index, read, question->progress[index - set->indexes].fetching)) {
        index_set_forget(set, index);
        return false;
    }
    answer->predicted = order == ORDER_OF_INDEX
                            ? index_scan_predict(index, &answer->prediction)
                            : bitmap_scan_predict(index, read->host_hints, &answer->prediction);
    /* The blocks of point lookups can fall into a pattern by chance, and it ends unannounced. */
    answer->claims = order == ORDER_OF_BLOCKS && bitmap_scan_is_lookups(&index->bitmap);
    const bool final = answer->predicted || answer->claims;
    if (final || answer->scan == NO_SCAN)
        index_set_answer(set, index, answer);
    return final;
}

void heap_reads_follow(struct index_set *set, const struct question *question,
                       struct answer *answer)
{
    const struct read_event *read = question->read;
    const uint64_t heap = read->file.series;
    struct heap_blocks blocks;
    if (set->tick == 0 || !heap_blocks_of(read, &blocks))
        return;

    /* Scans that have found their heap are asked first: the others would match by chance. */
    bool paired[TRACKED_INDEXES];
    for (uint32_t i = 0; i < TRACKED_INDEXES; i++)
        paired[i] = tracked_index_is_paired(&set->indexes[i]);

    for (uint32_t turn = 0; turn < 2 * TRACKED_INDEXES; turn++) {
        const uint32_t i = turn % TRACKED_INDEXES;
        struct tracked_index *index = &set->indexes[i];
        if (!index->tick || paired[i] != (turn < TRACKED_INDEXES))
            continue;
        const bool own_heap = index->scan.heap == heap || index->bitmap.heap == heap;
        if (index->unrelated_reads >= MOST_UNRELATED_READS && !(own_heap && paired[i]))
            continue;
        const enum order order = follow(index, heap, blocks.first, blocks.count);
        if (order == ORDER_NONE)
            index->unrelated_reads += index->unrelated_reads < MOST_UNRELATED_READS;
        else if (offer(set, index, order, question, answer))
            break;
    }
    for (uint32_t more = 0; more < blocks.count; more++)
        recent_blocks_add(&set->recent, heap, blocks.first + more);
}
