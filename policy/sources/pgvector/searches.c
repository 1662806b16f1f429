/*
 * Reads the plans of pgvector's searches out of a backend's memory: the neighbours and candidates
 * of an HNSW search, the lists that an IVFFlat search will probe, and the results of both.
 *
 * Nothing tells us pgvector's version, so each part tries the layouts in layout.h and believes only
 * what is consistent. Distances are taken as pgvector has computed them. The type of the vectors
 * and the measure of distance therefore make no difference here.
 */
#include "policy/sources/pgvector/searches.h"

bool pgvector_block_of(const struct question *question, uint16_t page_id, uint32_t *block)
{
    const struct read_event *read = question->read;
    struct heap_blocks blocks;
    if (!is_vector_page(read->data, page_id) || read->offset % PG_PAGE_BYTES != 0 ||
        !heap_blocks_of(read, &blocks) || !postgres_is_host(question->platform))
        return false;
    *block = blocks.first;
    return true;
}

static bool read_structure(struct host_memory *memory, uint64_t address, struct buffer to)
{
    return is_address(address, sizeof address) && host_memory_read(memory, address, to);
}

/* ---- The first items of a pairing heap ---- */

/* Turns the bits of a double into a number that compares as the double does. */
static uint64_t rank_of(uint64_t bits)
{
    return bits >> 63 ? ~bits : bits | UINT64_C(1) << 63;
}

struct heap_item {
    struct pairing_node node;
    uint64_t rank;  /* the lowest comes first */
    uint64_t value; /* an element's address, or a list's first block */
};

typedef bool item_reader(struct host_memory *memory, uint64_t address, struct heap_item *item);

enum {
    MOST_FIRST_ITEMS = COMING_LISTS,
    MOST_ITEMS_READ = CAPACITY(256, 12), /* which also ends a heap that goes round in a circle */
};

_Static_assert((int)NEAREST_CANDIDATES <= MOST_FIRST_ITEMS, "they are the first of a heap");

struct first_items {
    uint32_t wanted;
    uint32_t count;
    bool shows_order; /* some child comes strictly after its parent */
    struct heap_item each[MOST_FIRST_ITEMS];
};

static void keep_in_order(struct first_items *first, const struct heap_item *item)
{
    uint32_t place = first->count;
    first->count = (uint32_t)least(first->count + 1, first->wanted);
    for (; place > 0 && item->rank < AT(first->each, place - 1).rank; place--)
        if (place < first->count)
            AT(first->each, place) = AT(first->each, place - 1);
    if (place < first->count)
        AT(first->each, place) = *item;
}

/*
 * The heap's next item is always a child of one that came before it. So this takes the items in
 * order, and merges the children of each in among the rest. Returns false if it is no such heap.
 */
static bool read_first_items(struct host_memory *memory, uint64_t root, item_reader *read_item,
                             struct first_items *first)
{
    struct heap_item item;
    if (root == 0)
        return true;
    if (!read_item(memory, root, &item) || item.node.previous_or_parent || item.node.next_sibling)
        return false;
    keep_in_order(first, &item);
    for (uint32_t place = 0, reads = 0; place < least(first->count, first->wanted - 1); place++) {
        const struct heap_item parent = AT(first->each, place);
        for (uint64_t child = parent.node.first_child;
             child && reads++ < MOST_ITEMS_READ && read_item(memory, child, &item);
             child = item.node.next_sibling) {
            if (item.rank < parent.rank)
                return false;
            first->shows_order |= item.rank > parent.rank;
            keep_in_order(first, &item);
        }
    }
    return true;
}

/*
 * ---- The neighbours of an HNSW step ----
 *
 * pgvector 0.8 keeps an array of the row pointers that it has yet to visit. Its length is not kept
 * with it, so what earlier steps have left at its end is taken too. Older versions keep an array of
 * the addresses of elements, each of which says where it lies.
 */

static bool read_element(struct host_memory *memory, uint64_t address, enum hnsw_version version,
                         struct element *element)
{
    struct element_0_5 old;
    if (version != HNSW_0_5)
        return read_structure(memory, address, BUFFER_OF(*element));
    if (!read_structure(memory, address, BUFFER_OF(old)))
        return false;
    *element = (struct element){.top_layer = old.top_layer, .places = old.places};
    return true;
}

static bool read_unvisited(struct host_memory *memory, uint64_t items, uint32_t place,
                           uint32_t *block)
{
    union unvisited unvisited;
    if (!read_structure(memory, items + place * sizeof unvisited, BUFFER_OF(unvisited)))
        return false;
    *block = row_block(unvisited.node);
    return row_is_sound(unvisited.node);
}

static bool read_neighbour(struct host_memory *memory, uint64_t items, uint32_t place,
                           enum hnsw_version version, uint32_t *block)
{
    struct candidate candidate;
    struct element element;
    if (version == HNSW_0_8)
        return read_unvisited(memory, items, place, block);
    if (!read_structure(memory, items + place * sizeof candidate, BUFFER_OF(candidate)) ||
        !read_element(memory, candidate.element, version, &element))
        return false;
    *block = element.places.block;
    return line_is_sound(element.places.line);
}

static bool take_neighbours(struct host_memory *memory, struct neighbour_array array,
                            enum hnsw_version version, uint32_t block,
                            struct neighbours *neighbours)
{
    uint32_t found;
    neighbours->version = version;
    neighbours->count = 0;
    for (uint32_t place = 0; place < array.length && neighbours->count < LISTED_NEIGHBOURS &&
                             read_neighbour(memory, array.items, place, version, &found);
         place++)
        if (found == block || neighbours->count > 0)
            AT(neighbours->blocks, neighbours->count++) = found;
    return neighbours->count > 0;
}

bool hnsw_neighbours_find(struct host_memory *memory, uint64_t address, uint32_t block,
                          struct neighbours *neighbours)
{
    struct neighbour_array array;
    if (take_neighbours(memory, (struct neighbour_array){MOST_NEIGHBOURS, address}, HNSW_0_8, block,
                        neighbours))
        return true;
    if (!read_structure(memory, address, BUFFER_OF(array)) || array.length > MOST_NEIGHBOURS)
        return false;
    const struct neighbour_array within = {array.length,
                                           address + offsetof(struct neighbour_array, items)};
    return take_neighbours(memory, within, HNSW_0_6, block, neighbours) ||
           take_neighbours(memory, array, HNSW_0_5, block, neighbours);
}

/*
 * ---- The candidates of an HNSW search ----
 *
 * A search has two heaps: its candidates with the nearest first, and its results with the farthest
 * first. Once a heap has shown that it is the former, its function for comparing gives it away.
 */

static bool read_search_candidate(struct host_memory *memory, uint64_t address,
                                  struct heap_item *item)
{
    struct search_candidate candidate;
    if (!read_structure(memory, address, BUFFER_OF(candidate)))
        return false;
    *item = (struct heap_item){candidate.among_candidates, rank_of(candidate.distance),
                               candidate.element};
    return true;
}

/* Its distance is a float, which has its sign where a double has, once it is shifted. */
static bool read_candidate_node(struct host_memory *memory, uint64_t address,
                                struct heap_item *item)
{
    struct candidate_node node;
    struct candidate candidate;
    if (!read_structure(memory, address, BUFFER_OF(node)) ||
        !read_structure(memory, node.inner, BUFFER_OF(candidate)))
        return false;
    *item = (struct heap_item){node.node, rank_of((uint64_t)candidate.distance << 32),
                               candidate.element};
    return true;
}

bool hnsw_candidates_find(struct host_memory *memory, uint64_t address, enum hnsw_version version,
                          struct candidates *candidates)
{
    struct pairing_heap heap;
    if (!read_structure(memory, address, BUFFER_OF(heap)) || !is_address(heap.compare, 1) ||
        heap.argument != 0)
        return false;
    struct first_items first = {.wanted = NEAREST_CANDIDATES};
    if (!read_first_items(memory, heap.root,
                          version == HNSW_0_8 ? read_search_candidate : read_candidate_node,
                          &first) ||
        !(first.shows_order || heap.compare == candidates->compare))
        return false;

    struct candidates found = {heap.compare, address, first.count, {{0}}};
    for (uint32_t place = 0; place < first.count; place++) {
        struct element element;
        if (!read_element(memory, AT(first.each, place).value, version, &element) ||
            !line_is_sound(element.places.line) || !line_is_sound(element.places.neighbour_line))
            return false;
        AT(found.nearest, place) = (struct graph_node){
            element.top_layer, element.places.neighbour_block, element.places.neighbour_line};
    }
    *candidates = found;
    return true;
}

/*
 * ---- The lists of an IVFFlat search ----
 *
 * The search's state has a heap of the lists to probe, and that heap points back to the scan whose
 * state it is. Up to 0.7 the search takes the lists from the heap, the farthest first. From 0.8 it
 * has emptied the heap into an array, which it reads in batches.
 */

static bool read_probed_list(struct host_memory *memory, uint64_t address, struct heap_item *item)
{
    struct probed_list list;
    if (!read_structure(memory, address, BUFFER_OF(list)))
        return false;
    *item = (struct heap_item){list.node, ~rank_of(list.distance), list.first_block};
    return true;
}

/* The fields that every version has in its state. */
struct probing {
    uint64_t state;
    uint32_t probes;
    uint64_t heap;
};

/* Gives the root of the heap of lists, if that leads back to the state. */
static bool find_root(struct host_memory *memory, struct probing probing, uint64_t *root)
{
    struct pairing_heap heap;
    struct descriptor scan;
    if (probing.probes == 0 || probing.probes > MOST_PROBES ||
        !read_structure(memory, probing.heap, BUFFER_OF(heap)) || !is_address(heap.compare, 1) ||
        !read_structure(memory, heap.argument, BUFFER_OF(scan)))
        return false;
    *root = heap.root;
    for (uint32_t i = 1; i < DESCRIPTOR_WORDS; i++)
        if (scan.words[i] == probing.state && descriptor_has_state_at(&scan, i))
            return true;
    return false;
}

static bool take_batch(struct host_memory *memory, uint64_t address,
                       const struct ivfflat_state *state, struct coming_lists *lists)
{
    const uint32_t begun = state->lists_begun;
    uint64_t root;
    if (begun == 0 || begun > state->most_probes ||
        !find_root(memory, (struct probing){address, state->probes, state->heap}, &root))
        return false;
    const uint64_t left_in_batch = state->probes - 1 - (begun - 1) % state->probes;
    lists->count = (uint32_t)least(least(left_in_batch, state->most_probes - begun), COMING_LISTS);
    return host_memory_read(memory, state->first_blocks + begun * sizeof(uint32_t),
                            ROOM(lists->first_blocks, 0, lists->count));
}

static bool take_heap_of_lists(struct host_memory *memory, struct probing probing,
                               struct coming_lists *lists)
{
    struct first_items first = {.wanted = COMING_LISTS};
    uint64_t root;
    if (!find_root(memory, probing, &root) ||
        !read_first_items(memory, root, read_probed_list, &first))
        return false;
    for (lists->count = 0; lists->count < first.count; lists->count++)
        AT(lists->first_blocks, lists->count) = (uint32_t)AT(first.each, lists->count).value;
    return true;
}

bool ivfflat_lists_find(struct host_memory *memory, uint64_t address, struct coming_lists *lists)
{
    union {
        struct ivfflat_state_0_5 v0_5;
        struct ivfflat_state_0_7 v0_7;
        struct ivfflat_state v0_8;
    } state;
    if (!read_structure(memory, address, BUFFER_OF(state)))
        return false;
    const struct probing in_0_5 = {address, state.v0_5.probes, state.v0_5.heap};
    const struct probing in_0_7 = {address, state.v0_7.probes, state.v0_7.heap};
    return take_batch(memory, address, &state.v0_8, lists) ||
           take_heap_of_lists(memory, in_0_7, lists) || take_heap_of_lists(memory, in_0_5, lists);
}

/*
 * ---- The results ----
 *
 * Both kinds of search find all their results before they return the first. HNSW keeps them in a
 * list, which it takes from its end. IVFFlat keeps them in a sort.
 */

/* Each row takes a copy or two, and most searches have a LIMIT below this. */
enum { LISTED_RESULTS = CAPACITY(64, 6) };

static bool read_list(struct host_memory *memory, uint64_t address, struct pointer_list *list)
{
    return read_structure(memory, address, BUFFER_OF(*list)) && list->length > 0 &&
           list->length <= list->capacity && is_address(list->cells, sizeof list->cells);
}

static uint64_t cell_of(struct host_memory *memory, const struct pointer_list *list, uint32_t place)
{
    uint64_t cell;
    return read_structure(memory, list->cells + place * sizeof cell, BUFFER_OF(cell)) ? cell : 0;
}

static bool read_rows_0_5(struct host_memory *memory, uint64_t address, struct element *element)
{
    struct element_0_5 old;
    struct pointer_list rows = {0};
    if (!read_structure(memory, address, BUFFER_OF(old)) || !line_is_sound(old.places.line) ||
        (old.rows && !read_list(memory, old.rows, &rows)) || rows.length > ROWS_PER_ELEMENT)
        return false;
    *element = (struct element){.row_count = (uint8_t)rows.length};
    for (uint32_t place = 0; place < rows.length; place++)
        if (!read_structure(memory, cell_of(memory, &rows, place), ROOM(element->rows, place, 1)))
            return false;
    return true;
}

/* Reads the rows that are left of one of HNSW's results. */
static bool read_result(struct host_memory *memory, uint64_t address, enum hnsw_version version,
                        struct element *element)
{
    const uint64_t field = version == HNSW_0_8 ? offsetof(struct search_candidate, element)
                                               : offsetof(struct candidate, element);
    if (!read_structure(memory, address + field, BUFFER_OF(address)))
        return false;
    return version == HNSW_0_5 ? read_rows_0_5(memory, address, element)
                               : read_structure(memory, address, BUFFER_OF(*element)) &&
                                     element->row_count <= ROWS_PER_ELEMENT;
}

/* The row that is being fetched has been counted off its element. 0.5 has also removed it. */
static bool take_hnsw_results(const struct row_search *search, const struct pointer_list *results,
                              enum hnsw_version version)
{
    struct host_memory *memory = search->memory;
    struct element element;
    uint32_t place = results->length - 1;
    if (!read_result(memory, cell_of(memory, results, place), version, &element) ||
        element.row_count == ROWS_PER_ELEMENT ||
        (version != HNSW_0_5 &&
         !same_bytes(ITEMS(element.rows, element.row_count, 1), BYTES_OF(search->row))))
        return false;
    row_list_begin_with_current(search);
    do {
        for (uint32_t row = element.row_count; row-- > 0 && row_is_sound(AT(element.rows, row));)
            row_list_add(search->list, search->scratch, row_block(AT(element.rows, row)));
    } while (place-- > 0 && results->length - place <= LISTED_RESULTS &&
             read_result(memory, cell_of(memory, results, place), version, &element));
    return true;
}

static bool read_sorted_row(struct host_memory *memory, uint64_t tuples, uint32_t place,
                            struct row_pointer *row)
{
    struct sort_tuple sorted;
    return read_structure(memory, tuples + place * sizeof sorted, BUFFER_OF(sorted)) &&
           read_structure(memory, sorted.tuple + SORTED_ROW_FIELD, BUFFER_OF(*row)) &&
           row_is_sound(*row);
}

/* The sort has returned `done` of its tuples, if the last of those is the row being fetched. */
static bool take_sorted_rows(const struct row_search *search, uint64_t tuples, uint32_t count,
                             uint32_t done)
{
    struct row_pointer row;
    if (done == 0 || done > count || !read_sorted_row(search->memory, tuples, done - 1, &row) ||
        !same_bytes(BYTES_OF(row), BYTES_OF(search->row)))
        return false;
    row_list_begin_with_current(search);
    for (uint32_t place = done; place < count && place - done < LISTED_RESULTS &&
                                read_sorted_row(search->memory, tuples, place, &row);
         place++)
        row_list_add(search->list, search->scratch, row_block(row));
    return true;
}

/*
 * A sort's state has the address of its tuples, followed by their count and the room for them.
 * Further on it has the count of those that it has returned. Each place is tried.
 */
static bool take_sort(const struct row_search *search, uint64_t address)
{
    union {
        uint64_t words[SORT_STATE_WORDS];
        uint32_t numbers[2 * SORT_STATE_WORDS];
    } sort;
    if (!read_structure(search->memory, address, BUFFER_OF(sort)))
        return false;
    for (uint32_t i = 0; i + 1 < SORT_STATE_WORDS; i++) {
        const uint32_t count = sort.numbers[2 * i + 2], room = sort.numbers[2 * i + 3];
        struct row_pointer first;
        if (count > room || !read_sorted_row(search->memory, sort.words[i], 0, &first))
            continue;
        for (uint32_t later = i + 2; later < SORT_STATE_WORDS; later++)
            if (take_sorted_rows(search, sort.words[i], count, sort.numbers[2 * later]))
                return true;
        break;
    }
    return false;
}

bool pgvector_results_take(const struct row_search *search, uint64_t state)
{
    uint64_t words[IVFFLAT_WORDS_TO_SORT];
    if (!read_structure(search->memory, state, BUFFER_OF(words)))
        return false;
    for (uint32_t i = 0; i < HNSW_STATE_WORDS; i++) {
        struct pointer_list results;
        if (read_list(search->memory, words[i], &results) &&
            (take_hnsw_results(search, &results, HNSW_0_8) ||
             take_hnsw_results(search, &results, HNSW_0_6) ||
             take_hnsw_results(search, &results, HNSW_0_5)))
            return true;
    }
    FOR_EACH (word, words)
        if (take_sort(search, *word))
            return true;
    return false;
}
