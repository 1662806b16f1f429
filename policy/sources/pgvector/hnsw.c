/*
 * The source for pgvector's HNSW index.
 *
 * An HNSW index is a graph whose nodes lie all over its file. A search goes in steps. It takes the
 * nearest of its candidates, reads each neighbour of that node, and adds the near ones to its
 * candidates. Without help, every neighbour is a wait for the disk.
 *
 * The neighbours of the present step are a list in the backend's memory, and they are this source's
 * sequence. Fetching only those would leave the disk idle twice in every step: while the last
 * requests arrive, and while the first read of the next step misses. So the source also offers
 * guesses: the neighbours of the nearest candidates, which it copies from the index file.
 *
 *     the step     read  read  | in flight  in flight |
 *     candidates                                        nearest: guess guess guess ...  next: guess
 *
 * The queue takes guesses only as the step runs out of blocks. By then the search has seen most of
 * the step's neighbours, so its nearest candidate is likely to be the next step. One that is
 * overtaken is usually taken some steps later, and its blocks are still of use.
 */
#include "policy/sources/pgvector/searches.h"

enum {
    KNOWN_BUCKETS = CAPACITY(4096, 2), /* with room for one search of the largest ef_search */
    BLOCKS_PER_BUCKET = 4,
    GUESS_LASTS_BLOCKS = 1024, /* of the sequence: about one search of the default ef_search */
    BLOCKS_REMEMBERED = 256,   /* for the share of a list that is read */
    MOST_STRAY_READS = 4, /* a search begins with some; more are a vacuum going through the file */
    ENOUGH_GUESSES = 12,  /* for one read, so that farther candidates need not be copied */
};

enum knowledge {
    BLOCK_UNKNOWN,
    BLOCK_NAMED,   /* it was in a step, so the backend has had it, perhaps from shared buffers */
    BLOCK_GUESSED, /* it has been requested as a guess */
    BLOCK_READ,    /* the backend has read it from the file */
};

struct known_block {
    uint16_t tag : 14; /* a part of its hash */
    uint16_t knowledge : 2;
    uint16_t step; /* in which it was last named or read; the count wraps around */
};

struct bucket {
    struct known_block newest_first[BLOCKS_PER_BUCKET];
};

struct hnsw {
    uint64_t series; /* of the index that was searched last */
    int32_t fd;
    bool is_blind;        /* pages of its file cannot be copied */
    uint32_t stray_reads; /* in a row, that were part of no step */

    struct list_search neighbour_search;
    struct neighbours step;
    struct known_block before[LISTED_NEIGHBOURS]; /* what was known of each when the step began */
    uint64_t blocks_before;                       /* in the earlier steps */
    uint32_t read_to; /* the place in the step after that of the last read */
    uint64_t proofs;
    struct read_share share; /* of the blocks that needed a request */

    struct list_search candidate_search;
    struct candidates candidates;
    uint32_t layer;
    uint64_t page_offered_ns; /* when a candidate's own page was last among the guesses */
    struct offer guesses;

    struct neighbours found;
    uint16_t steps;
    uint32_t lost_steps; /* by which it remembers less than MOST_STEPS_KEPT */
    struct bucket known[KNOWN_BUCKETS];
    uint8_t page[PG_PAGE_BYTES];
};

/*
 * ---- The blocks that need no request ----
 *
 * Many neighbours lie in blocks that were read or requested a moment ago, and a hash table
 * remembers those. Nothing says how long a block stays cached. So each time that one has to be
 * fetched again, the age at which they are forgotten is halved. It then creeps up again.
 */

enum {
    MOST_STEPS_KEPT = 1024,
    LEAST_STEPS_KEPT = 16,
    STEPS_PER_CREEP = 8,
    FRESH_STEPS = 64, /* for which a block that came from the file counts as cached */
};

/* Where a block has its entry, or else the oldest entry of its bucket. */
struct slot {
    struct bucket *bucket;
    uint32_t place;
    struct known_block entry;
};

static uint16_t age_of(const struct hnsw *hnsw, struct known_block entry)
{
    return (uint16_t)(hnsw->steps - entry.step);
}

static struct slot find_slot(struct hnsw *hnsw, uint32_t block)
{
    const uint64_t hash = (hnsw->series + block) * GOLDEN_RATIO >> 32;
    struct slot slot = {.bucket = &AT(hnsw->known, hash * KNOWN_BUCKETS >> 32),
                        .entry.tag = hash & 0x3FFF};
    while (slot.place + 1 < BLOCKS_PER_BUCKET &&
           AT(slot.bucket->newest_first, slot.place).tag != slot.entry.tag)
        slot.place++;
    const struct known_block held = AT(slot.bucket->newest_first, slot.place);
    if (held.tag == slot.entry.tag && age_of(hnsw, held) < MOST_STEPS_KEPT - hnsw->lost_steps)
        slot.entry = held;
    return slot;
}

static enum knowledge knowledge_of(struct hnsw *hnsw, uint32_t block)
{
    return find_slot(hnsw, block).entry.knowledge;
}

static bool is_in_page_cache(const struct hnsw *hnsw, struct known_block entry)
{
    return entry.knowledge > BLOCK_NAMED && age_of(hnsw, entry) < FRESH_STEPS;
}

static void learn(struct hnsw *hnsw, uint32_t block, enum knowledge knowledge)
{
    const struct slot slot = find_slot(hnsw, block);
    struct bucket *bucket = slot.bucket;
    const bool knows_better = knowledge == BLOCK_NAMED && is_in_page_cache(hnsw, slot.entry);
    copy_bytes(ROOM(bucket->newest_first, 1, slot.place),
               ITEMS(bucket->newest_first, 0, slot.place));
    bucket->newest_first[0] =
        knows_better ? slot.entry
                     : (struct known_block){slot.entry.tag, knowledge & 3, hnsw->steps};
}

/* Takes the read of a block that was known. A quick one has only set off the kernel's readahead. */
static void note_known_read(struct hnsw *hnsw, const struct question *question,
                            struct known_block entry)
{
    const struct read_event *read = question->read;
    const uint64_t kept = MOST_STEPS_KEPT - hnsw->lost_steps;
    if (read->fetched_bytes > 0 && read->duration_ns > question->latency_ns / 2 &&
        age_of(hnsw, entry) >= LEAST_STEPS_KEPT)
        hnsw->lost_steps = (uint32_t)(MOST_STEPS_KEPT - most(kept / 2, LEAST_STEPS_KEPT));
}

/* ---- The step ---- */

struct sought_block {
    struct hnsw *hnsw;
    uint32_t block;
};

static bool find_neighbours_at(struct host_memory *memory, uint64_t address, void *context)
{
    const struct sought_block *sought = context;
    return hnsw_neighbours_find(memory, address, sought->block, &sought->hnsw->found);
}

static void begin_step(struct hnsw *hnsw)
{
    hnsw->blocks_before += hnsw->step.count;
    hnsw->step = hnsw->found;
    hnsw->read_to = 0;
    hnsw->steps++;
    hnsw->lost_steps -= hnsw->lost_steps > 0 && hnsw->steps % STEPS_PER_CREEP == 0;
    for (uint32_t place = 0; place < hnsw->step.count; place++) {
        const uint32_t block = AT(hnsw->step.blocks, place);
        AT(hnsw->before, place) = find_slot(hnsw, block).entry;
        learn(hnsw, block, BLOCK_NAMED);
    }
}

static bool needs_request(const struct hnsw *hnsw, uint64_t place)
{
    return AT(hnsw->before, place).knowledge == BLOCK_UNKNOWN;
}

static void pass_to(struct hnsw *hnsw, uint32_t end)
{
    for (; hnsw->read_to < end; hnsw->read_to++)
        hnsw->share.passed += needs_request(hnsw, hnsw->read_to);
}

/*
 * Moves the reader to the block, in this step or in a new one. Returns false if it is in neither.
 */
static bool follow_step(struct hnsw *hnsw, const struct question *question, uint32_t block)
{
    uint32_t place =
        find_number(ITEMS(hnsw->step.blocks, 0, hnsw->step.count), hnsw->read_to, block);
    if (place == NOT_FOUND) {
        const struct scan_finder finder = {find_neighbours_at, &(struct sought_block){hnsw, block}};
        if (!list_search_follow(&hnsw->neighbour_search, question, finder,
                                progress_of(question, 0)->fetching &&
                                    hnsw->stray_reads <= MOST_STRAY_READS))
            return false;
        pass_to(hnsw, hnsw->step.count);
        begin_step(hnsw);
        place = 0;
    }
    hnsw->proofs += place > 0;
    hnsw->share.read += needs_request(hnsw, place);
    if (!needs_request(hnsw, place))
        note_known_read(hnsw, question, AT(hnsw->before, place));
    pass_to(hnsw, place + 1);
    return true;
}

static uint64_t position_of(const struct hnsw *hnsw, uint64_t place)
{
    return (hnsw->blocks_before + place) * PG_PAGE_BYTES;
}

static uint64_t place_of(const struct hnsw *hnsw, uint64_t position)
{
    return excess(position / PG_PAGE_BYTES, hnsw->blocks_before);
}

static bool next(const struct prediction *self, uint64_t position, struct extent *extent)
{
    const struct hnsw *hnsw = self->source;
    uint64_t place = place_of(hnsw, position);
    while (place < hnsw->step.count && !needs_request(hnsw, place))
        place++;
    *extent = (struct extent){position_of(hnsw, place), position_of(hnsw, place + 1)};
    return place < hnsw->step.count;
}

static struct place locate(const struct prediction *self, struct extent extent)
{
    const struct hnsw *hnsw = self->source;
    const uint64_t block = hnsw->step.blocks[place_of(hnsw, extent.from) % LISTED_NEIGHBOURS];
    return place_in_relation(hnsw->fd, block * PG_PAGE_BYTES + extent.from % PG_PAGE_BYTES,
                             extent.to - extent.from);
}

/* ---- The guesses ---- */

static bool find_candidates_at(struct host_memory *memory, uint64_t address, void *context)
{
    struct hnsw *hnsw = context;
    return hnsw_candidates_find(memory, address, hnsw->step.version, &hnsw->candidates);
}

/*
 * A search goes down through the layers of the graph, and meets only nodes that reach up to the one
 * that it is in. Few reach any higher, so the lowest top among its candidates is that layer.
 */
static bool find_candidates(struct hnsw *hnsw, const struct question *question)
{
    const struct candidates *candidates = &hnsw->candidates;
    const uint64_t earlier_heap = candidates->heap;
    if (!list_search_follow(&hnsw->candidate_search, question,
                            (struct scan_finder){find_candidates_at, hnsw}, true))
        return false;
    if (candidates->heap != earlier_heap)
        hnsw->layer = UINT8_MAX;
    for (uint32_t place = 0; place < candidates->count; place++)
        hnsw->layer = (uint32_t)least(hnsw->layer, AT(candidates->nearest, place).top_layer);
    return true;
}

static void guess(struct hnsw *hnsw, uint32_t block)
{
    offer_add(&hnsw->guesses,
              (struct offered){
                  place_in_relation(hnsw->fd, (uint64_t)block * PG_PAGE_BYTES, PG_PAGE_BYTES),
                  position_of(hnsw, GUESS_LASTS_BLOCKS), true});
}

/* The row pointers of the node's neighbours in a layer, from the page that has their tuple. */
static struct bytes neighbours_in_layer(struct bytes page, struct graph_node node, uint32_t layer)
{
    const struct bytes item = vector_page_item(page, node.neighbour_line);
    struct neighbour_tuple tuple;
    if (item.length < sizeof tuple)
        return (struct bytes){0};
    copy_from(BUFFER_OF(tuple), item, 0);
    const size_t upper_layer_bytes =
        tuple.count / (node.top_layer + 2) * sizeof(struct row_pointer);
    const size_t start = sizeof tuple + (node.top_layer - layer) * upper_layer_bytes;
    const size_t length = layer == 0 ? 2 * upper_layer_bytes : upper_layer_bytes;
    return tuple.type == NEIGHBOUR_TUPLE_TYPE && start + length <= item.length
               ? bytes_part(item, start, length)
               : (struct bytes){0};
}

/*
 * The page that lists a candidate's neighbours is usually the one that the search has just read for
 * its vector. If it came from shared buffers, or is a page of its own, it must be fetched first.
 */
static void guess_neighbours(struct hnsw *hnsw, const struct question *question,
                             struct graph_node node)
{
    const uint64_t now_ns = question->read->now_ns;
    const struct known_block entry = find_slot(hnsw, node.neighbour_block).entry;
    if (!is_in_page_cache(hnsw, entry)) {
        guess(hnsw, node.neighbour_block);
        hnsw->page_offered_ns = now_ns;
        return;
    }
    const bool is_due = entry.knowledge == BLOCK_READ ||
                        distance(now_ns, hnsw->page_offered_ns) >= question->latency_ns;
    const enum file_copy copy = copy_from_relation(
        question, (uint64_t)node.neighbour_block * PG_PAGE_BYTES, is_due, BUFFER_OF(hnsw->page));
    hnsw->is_blind |= copy == FILE_COPY_REFUSED;
    if (copy != FILE_COPY_DONE || !is_vector_page(BYTES_OF(hnsw->page), HNSW_ID))
        return;
    const struct bytes pointers = neighbours_in_layer(BYTES_OF(hnsw->page), node, hnsw->layer);
    for (size_t at = 0; at < pointers.length; at += sizeof(struct row_pointer)) {
        struct row_pointer neighbour;
        copy_from(BUFFER_OF(neighbour), pointers, at);
        if (row_is_sound(neighbour) && knowledge_of(hnsw, row_block(neighbour)) == BLOCK_UNKNOWN)
            guess(hnsw, row_block(neighbour));
    }
}

/*
 * A look at the candidates takes some microseconds, so one after each read of a step takes about
 * this long in all. Guesses save a step one latency. Where that is less, they are made only after a
 * wait and as the step ends.
 */
#define LOOKS_OF_A_STEP_NS (250 * MICROSECOND)

static bool wants_guesses(struct hnsw *hnsw, const struct question *question)
{
    if (question->latency_ns > LOOKS_OF_A_STEP_NS || question->read->waited)
        return true;
    uint32_t place = hnsw->read_to;
    while (place < hnsw->step.count &&
           knowledge_of(hnsw, AT(hnsw->step.blocks, place)) == BLOCK_READ)
        place++;
    return place == hnsw->step.count;
}

/* Above layer 0, a query follows only its nearest candidate. */
static void make_guesses(struct hnsw *hnsw, const struct question *question)
{
    if (!find_candidates(hnsw, question))
        return;
    const uint64_t count = least(hnsw->candidates.count, hnsw->layer == 0 ? NEAREST_CANDIDATES : 1);
    for (uint32_t place = 0; place < count && hnsw->guesses.count < ENOUGH_GUESSES; place++)
        guess_neighbours(hnsw, question, AT(hnsw->candidates.nearest, place));
}

/* ---- The source ---- */

static void hnsw_predict(void *state, const struct question *question, struct answer *answer)
{
    struct hnsw *hnsw = state;
    const struct read_event *read = question->read;
    const struct progress *progress = progress_of(question, 0);
    uint32_t block;
    if (!pgvector_block_of(question, HNSW_ID, &block))
        return;
    for (uint32_t taken = offer_renew(&hnsw->guesses, progress); taken-- > 0;)
        learn(hnsw, block_at(AT(hnsw->guesses.each, taken).place), BLOCK_GUESSED);
    if (hnsw->series != read->file.series) {
        pass_to(hnsw, hnsw->step.count);
        hnsw->is_blind = false;
    }
    hnsw->series = read->file.series;
    hnsw->fd = read->file.fd;

    const bool is_listed = follow_step(hnsw, question, block);
    learn(hnsw, block, BLOCK_READ);
    hnsw->stray_reads = is_listed ? 0 : (uint32_t)least(hnsw->stray_reads, MOST_STRAY_READS) + 1;
    if (hnsw->step.count == 0 || hnsw->stray_reads > MOST_STRAY_READS)
        return;
    const uint64_t density = recent_density(&hnsw->share, BLOCKS_REMEMBERED);
    answer->stream = 0;
    answer->generation = 1;
    answer->claims = answer->predicted = density >= LEAST_DENSITY_OF_A_LIST;
    if (answer->predicted && progress->fetching && !hnsw->is_blind && wants_guesses(hnsw, question))
        make_guesses(hnsw, question);
    answer->prediction = (struct prediction){
        .pattern = PATTERN_VECTOR,
        .evidence = {BASIS_GATHERED_LIST, hnsw->proofs, hnsw->proofs * PG_PAGE_BYTES},
        .from_host_memory = true,
        .sequence = 1,
        .device = read->file.device,
        .reader = {position_of(hnsw, hnsw->read_to - 1), position_of(hnsw, hnsw->read_to)},
        .read_is_indirect = !is_listed,
        .extent_bytes = PG_PAGE_BYTES,
        .density = density,
        .offer = &hnsw->guesses,
        .next = next,
        .locate = locate,
        .source = hnsw,
    };
}

static bool hnsw_recognises(struct bytes data)
{
    return is_vector_page(data, HNSW_ID);
}

static void hnsw_reset(void *state)
{
    struct hnsw *hnsw = state;
    hnsw->blocks_before += LISTED_NEIGHBOURS;
    hnsw->step.count = hnsw->read_to = hnsw->guesses.count = 0;
}

const struct source hnsw_source = {
    .is_enabled = pgvector_is_on,
    .state_kind = STATE_TRUSTED,
    .state_bytes = sizeof(struct hnsw),
    .copies = 1,
    .predict = hnsw_predict,
    .recognises = hnsw_recognises,
    .reset = hnsw_reset,
};
