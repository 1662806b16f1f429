/*
 * The source for pgvector's IVFFlat index.
 *
 * An IVFFlat search picks a few lists of vectors, and reads each from start to end. A list is a
 * chain of pages, in which each page names the next. CREATE INDEX lays each list out as one run of
 * pages. Those that are added later lie one by one at the end of the file.
 *
 *     file   | list 0 | list 1     | list 2 | ... | 1 | 0 | 2 | 1 | 1 | 0 |
 *
 * The kernel's readahead starts anew with each run, and cannot help with the single pages at all.
 * The backend's memory says which lists will be read, so this source walks along all their chains
 * at once. It offers the next pages of each chain, and copies their links from the file once they
 * have arrived. A search then waits for its longest list, and not for the sum of them.
 */
#include "policy/sources/pgvector/searches.h"

enum {
    CHAINS = 1 + COMING_LISTS,
    FIRST_RUN_PAGES = USUAL_READAHEAD_BYTES / PG_PAGE_BYTES, /* until some run has been measured */
    MOST_REQUEST_PAGES = 64,
    MOST_LINKS_PER_READ = CAPACITY(128, 4), /* each is a system call */
    RUNS_REMEMBERED = 8,
};

/* No list is longer. Each has a stretch of the sequence of this size, and no order within it. */
#define LIST_BYTES (UINT64_C(1) << 32)

struct chain {
    uint32_t first_block;
    uint32_t next;      /* the first page whose link is not known; NO_PAGE at the end */
    uint32_t run_pages; /* that lie just before that one, in the file as in the chain */
    bool has_left_first_run;
    uint32_t requested_from;
    uint32_t requested_pages;
    uint64_t requested_ns;
};

struct ivfflat {
    uint64_t series;
    uint32_t expected; /* the link of the page that was read last */
    uint64_t lists_before;
    uint64_t proofs;
    uint32_t usual_run_pages;

    uint32_t chain_count;
    struct chain chains[CHAINS]; /* of the list that is being read, and of those after it */

    struct offer offer;
    uint8_t offered_chains[MOST_OFFERED];
    uint64_t offered_ns;

    struct list_search search;
    struct coming_lists found;
};

/* ---- Walking along one chain ---- */

/* New pages are only ever added at the end of the file, so a link that leads back is no link. */
static void follow_link(struct ivfflat *ivfflat, struct chain *chain, uint32_t link)
{
    chain->run_pages++;
    if (link != chain->next + 1) {
        const uint64_t usual = ivfflat->usual_run_pages ? ivfflat->usual_run_pages : chain->run_pages;
        if (!chain->has_left_first_run)
            ivfflat->usual_run_pages =
                (uint32_t)((usual * (RUNS_REMEMBERED - 1) + chain->run_pages + RUNS_REMEMBERED / 2) /
                           RUNS_REMEMBERED);
        chain->has_left_first_run = true;
        chain->run_pages = 0;
    }
    chain->next = link > chain->next ? link : NO_PAGE;
}

static bool awaits_request(const struct chain *chain)
{
    return chain->next != NO_PAGE && chain->next - chain->requested_from < chain->requested_pages;
}

/* Follows the link of the chain's next page. Returns false if that page has yet to arrive. */
static bool take_arrived_link(struct ivfflat *ivfflat, struct chain *chain,
                              const struct question *question)
{
    struct vector_special special;
    const bool is_due = distance(question->read->now_ns, chain->requested_ns) >= question->latency_ns;
    if (copy_from_relation(question, (uint64_t)chain->next * PG_PAGE_BYTES + VECTOR_SPECIAL_START,
                           is_due, BUFFER_OF(special)) != FILE_COPY_DONE)
        return false;
    follow_link(ivfflat, chain, special.page_id == IVFFLAT_ID ? special.next : NO_PAGE);
    return true;
}

/* Nothing says where a run ends, so it is asked for in parts that are half of its likely length. */
static uint32_t pages_to_offer(const struct ivfflat *ivfflat, const struct chain *chain)
{
    const uint64_t usual = ivfflat->usual_run_pages ? ivfflat->usual_run_pages : 2 * FIRST_RUN_PAGES;
    const uint64_t likely = most(chain->run_pages, chain->has_left_first_run ? 0 : usual);
    return (uint32_t)clamp(likely / 2, 1, MOST_REQUEST_PAGES);
}

static void walk_chains(struct ivfflat *ivfflat, const struct question *question, bool is_fetching)
{
    uint32_t links = is_fetching ? MOST_LINKS_PER_READ : 0;
    for (uint32_t place = 0; place < ivfflat->chain_count; place++) {
        struct chain *chain = &AT(ivfflat->chains, place);
        while (links > 0 && awaits_request(chain) && take_arrived_link(ivfflat, chain, question))
            links--;
        const uint64_t pages = pages_to_offer(ivfflat, chain);
        const bool is_read_at_once = pages == 1 && chain->next == ivfflat->expected;
        if (chain->next == NO_PAGE || awaits_request(chain) || is_read_at_once ||
            ivfflat->offer.count == MOST_OFFERED)
            continue;
        AT(ivfflat->offered_chains, ivfflat->offer.count) = (uint8_t)place;
        offer_add(&ivfflat->offer,
                  (struct offered){place_in_relation(question->read->file.fd,
                                                     (uint64_t)chain->next * PG_PAGE_BYTES,
                                                     pages * PG_PAGE_BYTES),
                                   (ivfflat->lists_before + place) * LIST_BYTES, false});
    }
    ivfflat->offered_ns = question->read->now_ns;
}

static void note_requests(struct ivfflat *ivfflat, const struct progress *progress)
{
    for (uint32_t taken = offer_renew(&ivfflat->offer, progress); taken-- > 0;) {
        const struct place place = AT(ivfflat->offer.each, taken).place;
        struct chain *chain = &AT(ivfflat->chains, AT(ivfflat->offered_chains, taken));
        chain->requested_from = block_at(place);
        chain->requested_pages = (uint32_t)(place.length / PG_PAGE_BYTES);
        chain->requested_ns = ivfflat->offered_ns;
    }
}

/* ---- Following the search from list to list ---- */

static bool find_lists_at(struct host_memory *memory, uint64_t address, void *context)
{
    return ivfflat_lists_find(memory, address, context);
}

/* The chain that the search has come to. Its first pages may have been in shared buffers. */
static uint32_t present_chain(const struct ivfflat *ivfflat, uint32_t block)
{
    const struct coming_lists *coming = &ivfflat->found;
    uint32_t place = 0;
    while (place < ivfflat->chain_count &&
           !(place > 0 && AT(ivfflat->chains, place).first_block == block) &&
           !(coming->count > 0 && place + 1 < ivfflat->chain_count &&
             AT(ivfflat->chains, place + 1).first_block == coming->first_blocks[0]))
        place++;
    return place;
}

static void take_lists(struct ivfflat *ivfflat, uint32_t block)
{
    const struct coming_lists *coming = &ivfflat->found;
    const uint32_t gone = present_chain(ivfflat, block);
    const uint32_t kept = ivfflat->chain_count - gone;
    ivfflat->lists_before += most(gone, kept == 0);
    copy_bytes(BUFFER_OF(ivfflat->chains), ITEMS(ivfflat->chains, gone, kept));
    for (uint32_t place = 0; place <= coming->count; place++) {
        const uint32_t first = place == 0 ? block : AT(coming->first_blocks, place - 1);
        struct chain *chain = &AT(ivfflat->chains, place);
        if (place >= kept || (place > 0 && chain->first_block != first))
            *chain = (struct chain){.first_block = first, .next = first};
    }
    ivfflat->chain_count = 1 + coming->count;
}

/* The first pages of the index hold the centres of the lists, in items of another shape. */
static bool is_page_of_a_list(struct bytes page)
{
    const struct bytes item = vector_page_item(page, 1);
    return item.length < ITEM_HEADER_BYTES ||
           (load16(item, ITEM_INFO_FIELD) & INFO_SIZE) == item.length;
}

/* Returns false if the read is no part of a search. */
static bool follow_search(struct ivfflat *ivfflat, const struct question *question, uint32_t block)
{
    const struct read_event *read = question->read;
    if (ivfflat->series != read->file.series) {
        ivfflat->lists_before += ivfflat->chain_count;
        ivfflat->chain_count = 0;
        ivfflat->series = read->file.series;
    }
    if (ivfflat->chain_count == 0 || block != ivfflat->expected) {
        if (!list_search_follow(&ivfflat->search, question,
                                (struct scan_finder){find_lists_at, &ivfflat->found},
                                progress_of(question, 0)->fetching))
            return false;
        take_lists(ivfflat, block);
    }
    struct chain *present = &ivfflat->chains[0];
    ivfflat->proofs++;
    ivfflat->expected = load32(read->data, VECTOR_SPECIAL_START);
    /* A miss among pages that have been walked shows that they are gone, or another list's. */
    if (block < present->next && read_was_fetched(question))
        *present = (struct chain){.first_block = block};
    if (block >= present->next) {
        present->next = block;
        follow_link(ivfflat, present, ivfflat->expected);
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
    const bool is_single = ivfflat->chains[0].has_left_first_run && block == ivfflat->expected;
    if (!follow_search(ivfflat, question, block))
        return;
    walk_chains(ivfflat, question, progress->fetching && !question->observing);

    const uint64_t position = ivfflat->lists_before * LIST_BYTES;
    answer->stream = 0;
    answer->generation = 1;
    answer->predicted = true;
    /*
     * No link could have named a single page sooner, so its wait must not count against the hints.
     * If such pages lie close together, the source for offsets can still fetch all between them.
     */
    answer->out_of_sequence = progress->fetching && is_single && read_was_fetched(question);
    answer->claims = !is_single;
    answer->prediction = (struct prediction){
        .pattern = PATTERN_VECTOR,
        .evidence = {BASIS_GATHERED_LIST, ivfflat->proofs, ivfflat->proofs * PG_PAGE_BYTES},
        .from_host_memory = true,
        .sequence = 1,
        .device = read->file.device,
        .reader = {position, position},
        .extent_bytes = USUAL_READAHEAD_BYTES,
        .density = CERTAIN,
        .ascending = true,
        .offer = &ivfflat->offer,
    };
}

static bool ivfflat_recognises(struct bytes data)
{
    return is_vector_page(data, IVFFLAT_ID);
}

static void ivfflat_reset(void *state)
{
    struct ivfflat *ivfflat = state;
    ivfflat->lists_before += CHAINS;
    ivfflat->chain_count = ivfflat->offer.count = 0;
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
