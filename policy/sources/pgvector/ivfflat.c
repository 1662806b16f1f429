/*
 * The source for pgvector's IVFFlat index.
 *
 * An IVFFlat search picks a few lists of vectors, and reads each from start to end. A list is a
 * chain of pages, in which each page names the next. CREATE INDEX lays the lists out one after
 * another, each as one run of pages. Pages that are added later go to the end of the file, and make
 * up the list's tail. A directory at the start of the file says where each run begins.
 *
 *     | directory | run 0 | run 1     | run 2 | ... | 1 | 0 | 2 | 1 | 1 | 0 |
 *                                                   '------- tails -------'
 *
 * The kernel's readahead starts anew with each run, and cannot help with a tail at all. The
 * backend's memory says which lists will be read, and their runs are this source's sequence.
 *
 * A tail can only be followed link by link, at one wait for the disk each. So the source walks
 * along the tails of all those lists at once: it offers the next page of each, and copies its link
 * from the file when it has arrived. A search then waits for its longest tail, and not for their
 * sum.
 */
#include "policy/sources/pgvector/searches.h"

enum {
    KNOWN_LISTS = CAPACITY(MOST_PROBES, 8),
    FOLLOWED_LISTS = 1 + COMING_LISTS,
    MOST_COPIES_PER_READ = CAPACITY(64, 4), /* from the file; each is a system call */
    BLOCKS_REMEMBERED = 4096,               /* for the share of the runs that is read */
    REQUEST_LASTS_LATENCIES = 64, /* by then a page of the directory may have been evicted again */
    MOST_TAIL_PAGES = 64,         /* in one request */
};

/* Each list has a stretch of the sequence of this size. A run may take up half of it. */
#define LIST_BYTES (UINT64_C(1) << 32)

/* No list starts at these blocks, so they can stand for what is known of one. */
enum { START_UNKNOWN, START_REQUESTED };

/* As much of the directory as has been copied. */
struct directory {
    uint32_t lists_per_page; /* 0 until its first page has been seen */
    uint32_t lists;          /* at most; the last page may not be full */
    uint64_t requested_ns;
    uint32_t starts[KNOWN_LISTS];
};

struct list {
    uint32_t first_block;
    uint32_t run_end;  /* the block after its run; 0 until that is known */
    uint32_t tail;     /* the first page whose link is not known; NO_PAGE after the last */
    uint32_t adjacent; /* pages that lie just before that one, in the file as in the list */
    uint32_t requested_from;
    uint32_t requested_pages;
    uint64_t requested_ns;
};

enum { FOR_THE_DIRECTORY = UINT8_MAX };

struct ivfflat {
    uint64_t series; /* of the index that was searched last */
    int32_t fd;
    bool is_blind; /* in this search, since its file cannot be copied or is not written yet */
    uint32_t copies_left;

    uint32_t last_block; /* that was read */
    uint32_t last_link;
    uint64_t proofs;
    struct read_share share;
    uint64_t sequence;
    uint64_t lists_before;
    uint32_t list_count;
    struct list lists[FOLLOWED_LISTS]; /* the one that is being read, and those after it */

    struct offer offer;
    uint8_t offered_for[MOST_OFFERED]; /* the place of a list, or FOR_THE_DIRECTORY */
    uint64_t offered_ns;

    struct list_search search;
    struct coming_lists found;
    uint8_t page[PG_PAGE_BYTES];
    struct directory directory;
};

static uint64_t start_of_list(const struct ivfflat *ivfflat, uint64_t place)
{
    return (ivfflat->lists_before + place) * LIST_BYTES;
}

/* Returns false if the bytes, which were requested at that time, have yet to arrive. */
static bool copy_arrived(struct ivfflat *ivfflat, const struct question *question, uint64_t offset,
                         uint64_t requested_ns, struct buffer to)
{
    if (ivfflat->copies_left == 0)
        return false;
    ivfflat->copies_left--;
    const bool is_due =
        requested_ns && distance(question->read->now_ns, requested_ns) >= question->latency_ns;
    const enum file_copy copy = copy_from_relation(question, offset, is_due, to);
    ivfflat->is_blind |= copy == FILE_COPY_REFUSED || copy == FILE_COPY_EMPTY;
    return copy == FILE_COPY_DONE;
}

static void offer_pages(struct ivfflat *ivfflat, uint64_t block, uint64_t pages, uint32_t purpose)
{
    const uint32_t place = ivfflat->offer.count;
    const struct offered offered = {
        place_in_relation(ivfflat->fd, block * PG_PAGE_BYTES, pages * PG_PAGE_BYTES),
        start_of_list(ivfflat, purpose == FOR_THE_DIRECTORY ? 0 : purpose) + LIST_BYTES / 2, false};
    if (!ivfflat->is_blind && offer_add(&ivfflat->offer, offered))
        AT(ivfflat->offered_for, place) = (uint8_t)purpose;
}

/*
 * ---- The directory ----
 *
 * A run ends where the next begins. The backend has the directory in its shared buffers, where we
 * cannot find it, so it is copied from the file. A binary search needs only a few of its pages.
 */

/*
 * The items of a list are index tuples, which state their own size. Those of the directory are not.
 */
static bool is_page_of_a_list(struct bytes page)
{
    const struct bytes item = vector_page_item(page, 1);
    return item.length < ITEM_HEADER_BYTES ||
           (load16(item, ITEM_INFO_FIELD) & INFO_SIZE) == item.length;
}

/* Each item is the list's first block, its page for inserts, and its centre. */
static uint32_t start_in_item(struct bytes page, uint32_t line)
{
    const struct bytes item = vector_page_item(page, line);
    return item.length >= sizeof(uint32_t) ? load32(item, 0) : NO_PAGE;
}

/*
 * Returns 0 unless the page is a finished one of the directory. After CREATE INDEX, the file holds
 * zeros or unset starts until a checkpoint has written it.
 */
static uint32_t count_lists_on(struct bytes page)
{
    if (!is_vector_page(page, IVFFLAT_ID) || is_page_of_a_list(page))
        return 0;
    uint32_t count = 0;
    for (uint32_t before = START_REQUESTED; vector_page_item(page, count + 1).length > 0;) {
        const uint32_t start = start_in_item(page, ++count);
        if (start <= before || start == NO_PAGE)
            return 0;
        before = start;
    }
    return count;
}

/* The directory begins at block 1, and the first list right after it. */
static bool take_directory_page(struct directory *directory, uint32_t first_list, struct bytes page)
{
    const uint32_t count = count_lists_on(page);
    if (count == 0)
        return false;
    if (first_list == 0) {
        directory->lists_per_page = count;
        directory->lists =
            (uint32_t)least((uint64_t)count * (start_in_item(page, 1) - 1), KNOWN_LISTS);
    }
    for (uint32_t i = 0; i < directory->lists_per_page && first_list + i < directory->lists; i++)
        AT(directory->starts, first_list + i) = start_in_item(page, i + 1);
    return true;
}

/* Gives the first block of a list, or else offers the page that has it. */
static bool look_up_start(struct ivfflat *ivfflat, const struct question *question, uint32_t number,
                          uint32_t *start)
{
    struct directory *directory = &ivfflat->directory;
    const uint64_t page = quotient(number, directory->lists_per_page);
    const uint32_t first_list = (uint32_t)page * directory->lists_per_page;
    if (AT(directory->starts, number) <= START_REQUESTED) {
        if (distance(question->read->now_ns, directory->requested_ns) >
            REQUEST_LASTS_LATENCIES * question->latency_ns)
            AT(directory->starts, first_list) = START_UNKNOWN;
        const bool is_requested = AT(directory->starts, first_list) == START_REQUESTED;
        if (copy_arrived(ivfflat, question, (1 + page) * PG_PAGE_BYTES,
                         is_requested ? directory->requested_ns : 0, BUFFER_OF(ivfflat->page)))
            ivfflat->is_blind |=
                !take_directory_page(directory, first_list, BYTES_OF(ivfflat->page));
        else if (!is_requested)
            offer_pages(ivfflat, 1 + page, 1, FOR_THE_DIRECTORY);
    }
    *start = AT(directory->starts, number);
    return *start > START_REQUESTED;
}

static void end_run_at(struct list *list, uint32_t end)
{
    list->run_end = end;
    list->tail = end - 1;
}

/* Nothing says where the last run ends, so that is walked as a tail is. */
static void find_run_end(struct ivfflat *ivfflat, const struct question *question,
                         struct list *list)
{
    uint32_t start, end = NO_PAGE;
    if (!look_up_start(ivfflat, question, 0, &start))
        return;
    for (uint32_t from = 0, to = ivfflat->directory.lists; from < to;) {
        const uint32_t middle = from + (to - from) / 2;
        if (!look_up_start(ivfflat, question, middle, &start))
            return;
        if (start > list->first_block) {
            end = start;
            to = middle;
        } else {
            from = middle + 1;
        }
    }
    const bool is_known =
        end != NO_PAGE && end - list->first_block < LIST_BYTES / 2 / PG_PAGE_BYTES;
    end_run_at(list, is_known ? end : list->first_block + 1);
}

/* ---- The tails. Each is walked from the last page of its run. ---- */

/* New pages are only ever added at the end of the file, so a link that leads back is no link. */
static void follow_link(struct list *list, uint32_t link)
{
    list->adjacent = link == list->tail + 1 ? list->adjacent + 1 : 0;
    list->tail = link > list->tail ? link : NO_PAGE;
}

static bool tail_is_requested(const struct list *list)
{
    return list->tail != NO_PAGE && list->tail - list->requested_from < list->requested_pages;
}

/* Pages that have been adjacent for a while are likely to stay so for half as long again. */
static void walk_tail(struct ivfflat *ivfflat, const struct question *question, uint32_t place)
{
    struct list *list = &AT(ivfflat->lists, place);
    struct vector_special special;
    while (tail_is_requested(list) &&
           copy_arrived(ivfflat, question,
                        (uint64_t)list->tail * PG_PAGE_BYTES + VECTOR_SPECIAL_START,
                        list->requested_ns, BUFFER_OF(special)))
        follow_link(list, special.page_id == IVFFLAT_ID ? special.next : NO_PAGE);
    const uint64_t pages = clamp(list->adjacent / 2, 1, MOST_TAIL_PAGES);
    const bool is_read_at_once = pages == 1 && list->tail == ivfflat->last_link;
    if (list->tail != NO_PAGE && !tail_is_requested(list) && !is_read_at_once)
        offer_pages(ivfflat, list->tail, pages, place);
}

static void look_ahead(struct ivfflat *ivfflat, const struct question *question)
{
    ivfflat->copies_left = MOST_COPIES_PER_READ;
    ivfflat->offered_ns = question->read->now_ns;
    for (uint32_t place = 0; place < ivfflat->list_count && !ivfflat->is_blind; place++) {
        struct list *list = &AT(ivfflat->lists, place);
        if (list->run_end == 0)
            find_run_end(ivfflat, question, list);
        if (list->run_end != 0)
            walk_tail(ivfflat, question, place);
    }
}

static void note_requests(struct ivfflat *ivfflat, const struct progress *progress)
{
    struct directory *directory = &ivfflat->directory;
    for (uint32_t taken = offer_renew(&ivfflat->offer, progress); taken-- > 0;) {
        const struct place place = AT(ivfflat->offer.each, taken).place;
        if (AT(ivfflat->offered_for, taken) == FOR_THE_DIRECTORY) {
            uint32_t *start =
                &AT(directory->starts, (block_at(place) - 1) * directory->lists_per_page);
            *start = (uint32_t)most(*start, START_REQUESTED);
            directory->requested_ns = ivfflat->offered_ns;
            continue;
        }
        struct list *list = &AT(ivfflat->lists, AT(ivfflat->offered_for, taken));
        list->requested_from = block_at(place);
        list->requested_pages = (uint32_t)(place.length / PG_PAGE_BYTES);
        list->requested_ns = ivfflat->offered_ns;
    }
}

/* ---- The sequence: each run, but for its last page ---- */

static uint64_t position_of(const struct ivfflat *ivfflat, uint64_t place, uint64_t block)
{
    const struct list *list = &AT(ivfflat->lists, place);
    const uint64_t within_run = list->run_end ? least(block, list->run_end - 1) : block;
    return start_of_list(ivfflat, place) +
           least(excess(within_run, list->first_block) * PG_PAGE_BYTES, LIST_BYTES / 2);
}

static uint64_t place_of(const struct ivfflat *ivfflat, uint64_t position)
{
    return excess(position / LIST_BYTES, ivfflat->lists_before);
}

static bool next(const struct prediction *self, uint64_t position, struct extent *extent)
{
    const struct ivfflat *ivfflat = self->source;
    for (uint64_t place = place_of(ivfflat, position);
         place < ivfflat->list_count && AT(ivfflat->lists, place).run_end != 0; place++) {
        *extent =
            (struct extent){start_of_list(ivfflat, place), position_of(ivfflat, place, NO_PAGE)};
        if (extent->to > most(position, extent->from))
            return true;
    }
    return false;
}

static struct place locate(const struct prediction *self, struct extent extent)
{
    const struct ivfflat *ivfflat = self->source;
    const uint64_t first =
        ivfflat->lists[place_of(ivfflat, extent.from) % FOLLOWED_LISTS].first_block;
    return place_in_relation(ivfflat->fd, first * PG_PAGE_BYTES + extent.from % LIST_BYTES,
                             extent.to - extent.from);
}

/* ---- Following the search from list to list ---- */

static bool find_lists_at(struct host_memory *memory, uint64_t address, void *context)
{
    return ivfflat_lists_find(memory, address, context);
}

/* The list that the search has come to, or the count. Pages in shared buffers have gone unseen. */
static uint32_t present_list(const struct ivfflat *ivfflat, uint32_t block)
{
    const struct coming_lists *coming = &ivfflat->found;
    for (uint32_t place = 0; place < ivfflat->list_count; place++) {
        const struct list *list = &AT(ivfflat->lists, place);
        const bool is_in_run =
            block == list->first_block || (block > list->first_block && block < list->run_end);
        const bool is_in_tail = place == 0 && coming->count > 0 && ivfflat->list_count > 1 &&
                                ivfflat->lists[1].first_block == coming->first_blocks[0];
        if ((is_in_run || is_in_tail) && (place > 0 || block > ivfflat->last_block))
            return place;
    }
    return ivfflat->list_count;
}

/* Positions start again long before they could wrap around. */
static void begin_search(struct ivfflat *ivfflat)
{
    ivfflat->is_blind = false;
    ivfflat->lists_before += FOLLOWED_LISTS;
    if (ivfflat->lists_before > UINT64_MAX / LIST_BYTES / 2) {
        ivfflat->lists_before = 0;
        ivfflat->sequence++;
    }
}

static void take_lists(struct ivfflat *ivfflat, uint32_t block)
{
    const struct coming_lists *coming = &ivfflat->found;
    const uint32_t gone = present_list(ivfflat, block), kept = ivfflat->list_count - gone;
    for (uint32_t place = 0; place < gone; place++)
        ivfflat->share.passed +=
            excess(AT(ivfflat->lists, place).run_end, AT(ivfflat->lists, place).first_block);
    ivfflat->lists_before += gone;
    if (kept == 0)
        begin_search(ivfflat);
    copy_bytes(BUFFER_OF(ivfflat->lists), ITEMS(ivfflat->lists, gone, kept));
    for (uint32_t place = 0; place <= coming->count; place++) {
        const uint32_t first = place == 0 ? block : AT(coming->first_blocks, place - 1);
        struct list *list = &AT(ivfflat->lists, place);
        if (place >= kept || (place > 0 && list->first_block != first))
            *list = (struct list){.first_block = first};
    }
    ivfflat->list_count = 1 + coming->count;
}

static void forget_index(struct ivfflat *ivfflat)
{
    struct directory *directory = &ivfflat->directory;
    fill_bytes(ROOM(directory->starts, 0, most(directory->lists, 1)), 0);
    directory->lists = directory->lists_per_page = 0;
    ivfflat->list_count = ivfflat->offer.count = 0;
}

/* Returns false if the read is no part of a search. */
static bool follow_search(struct ivfflat *ivfflat, const struct question *question, uint32_t block)
{
    const struct read_event *read = question->read;
    if (ivfflat->series != read->file.series)
        forget_index(ivfflat);
    ivfflat->series = read->file.series;
    ivfflat->fd = read->file.fd;
    if (ivfflat->list_count == 0 || block != ivfflat->last_link) {
        if (!list_search_follow(&ivfflat->search, question,
                                (struct scan_finder){find_lists_at, &ivfflat->found},
                                progress_of(question, 0)->fetching))
            return false;
        take_lists(ivfflat, block);
    }
    struct list *present = &ivfflat->lists[0];
    ivfflat->proofs++;
    ivfflat->last_block = block;
    ivfflat->last_link = load32(read->data, VECTOR_SPECIAL_START);
    if (present->run_end == 0 && ivfflat->last_link != block + 1)
        end_run_at(present, block + 1);
    ivfflat->share.read += block < present->run_end || present->run_end == 0;
    if (present->run_end != 0 && block >= present->tail) {
        present->tail = block;
        follow_link(present, ivfflat->last_link);
    }
    return true;
}

/* ---- The source ---- */

static void ivfflat_predict(void *state, const struct question *question, struct answer *answer)
{
    struct ivfflat *ivfflat = state;
    const struct read_event *read = question->read;
    const struct progress *progress = progress_of(question, 0);
    uint32_t block;
    if (!pgvector_block_of(question, IVFFLAT_ID, &block) || block == 0 ||
        !is_page_of_a_list(read->data))
        return;
    note_requests(ivfflat, progress);
    if (!follow_search(ivfflat, question, block))
        return;
    if (progress->fetching && !question->observing)
        look_ahead(ivfflat, question);
    if (ivfflat->is_blind)
        return;

    const uint64_t density = recent_density(&ivfflat->share, BLOCKS_REMEMBERED);
    const bool is_in_tail = ivfflat->lists[0].run_end != 0 && block >= ivfflat->lists[0].run_end;
    answer->stream = 0;
    answer->generation = 1;
    answer->predicted = density >= LEAST_DENSITY_OF_A_LIST;
    /*
     * No link could have named a page of a tail sooner, so its wait must not count against hints.
     */
    answer->out_of_sequence = progress->fetching && is_in_tail && read->waited;
    /* If such pages lie close together, the source for offsets can fetch all between them. */
    answer->claims = answer->predicted && !is_in_tail;
    answer->prediction = (struct prediction){
        .pattern = PATTERN_VECTOR,
        .evidence = {BASIS_GATHERED_LIST, ivfflat->proofs, ivfflat->proofs * PG_PAGE_BYTES},
        .from_host_memory = true,
        .sequence = 1 + ivfflat->sequence,
        .device = read->file.device,
        .reader = {position_of(ivfflat, 0, block), position_of(ivfflat, 0, (uint64_t)block + 1)},
        .extent_bytes = USUAL_READAHEAD_BYTES,
        .density = density,
        .ascending = true,
        .offer = &ivfflat->offer,
        .next = next,
        .locate = locate,
        .source = ivfflat,
    };
}

static bool ivfflat_recognises(struct bytes data)
{
    return is_vector_page(data, IVFFLAT_ID);
}

static void ivfflat_reset(void *state)
{
    forget_index(state);
}

const struct source ivfflat_source = {
    .is_enabled = pgvector_is_on,
    .state_kind = STATE_TRUSTED,
    .state_bytes = sizeof(struct ivfflat),
    .copies = 1,
    .predict = ivfflat_predict,
    .recognises = ivfflat_recognises,
    .reset = ivfflat_reset,
};
