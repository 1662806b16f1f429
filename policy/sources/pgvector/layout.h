/*
 * The structures of pgvector 0.5 to 0.8, on a page and in a backend's memory, each under its own
 * name. pgvector installs no header for them, so only real searches can test them.
 */
#pragma once

#include "policy/sources/postgres/backend_layout.h"

/* ---- On a page. These have been the same in every version. ---- */

/* HnswPageOpaqueData, hnsw.h; IvfflatPageOpaqueData, ivfflat.h */
struct vector_special {
    uint32_t next;
    uint16_t unused;
    uint16_t page_id;
};

enum {
    VECTOR_SPECIAL_START = PG_PAGE_BYTES - sizeof(struct vector_special),
    HNSW_ID = 0xFF90,
    IVFFLAT_ID = 0xFF84,
    MOST_NEIGHBOURS = 200, /* twice HNSW_MAX_M */
    NEIGHBOUR_TUPLE_TYPE = 2,
};

/*
 * HnswNeighborTupleData, hnsw.h. Row pointers follow it: m for each of its node's upper layers, the
 * highest first, and then 2m for layer 0.
 */
struct neighbour_tuple {
    uint8_t type;
    uint8_t version;
    uint16_t count;
};

/* A test cheap enough for every read. Both kinds of index are read one page at a time. */
static inline bool is_vector_page(struct bytes data, uint16_t page_id)
{
    return data.length == PG_PAGE_BYTES && page_has_special(data, sizeof(struct vector_special)) &&
           load16(data, VECTOR_SPECIAL_START + offsetof(struct vector_special, page_id)) == page_id;
}

/* The item at a line of such a page. It is empty if there is none. */
static inline struct bytes vector_page_item(struct bytes page, uint32_t line)
{
    struct line_pointer pointer;
    const size_t end = sizeof(struct page_header) + line * sizeof pointer;
    if (line == 0 ||
        end > least(load16(page, offsetof(struct page_header, lower)), VECTOR_SPECIAL_START))
        return (struct bytes){0};
    copy_from(BUFFER_OF(pointer), page, end - sizeof pointer);
    return pointer.state == LINE_NORMAL && pointer.start + pointer.bytes <= VECTOR_SPECIAL_START
               ? bytes_part(page, pointer.start, pointer.bytes)
               : (struct bytes){0};
}

/* ---- PostgreSQL's containers, in which pgvector keeps its work ---- */

/* pairingheap, lib/pairingheap.h */
struct pairing_heap {
    uint64_t compare;
    uint64_t argument;
    uint64_t root;
};

/* pairingheap_node, likewise. No child comes before its parent in the heap's order. */
struct pairing_node {
    uint64_t first_child;
    uint64_t next_sibling;
    uint64_t previous_or_parent;
};

/* List, nodes/pg_list.h. Each cell is one word. */
struct pointer_list {
    uint32_t tag;
    uint32_t length;
    uint32_t capacity;
    uint64_t cells;
};

/* SortTuple, utils/tuplesort.h */
struct sort_tuple {
    uint64_t tuple;
    uint64_t first_key;
    uint64_t flags;
};

/* ---- An HNSW search ---- */

enum hnsw_version { HNSW_0_5, HNSW_0_6, HNSW_0_8 }; /* 0.7 is like 0.6 */

enum { ROWS_PER_ELEMENT = 10 }; /* HNSW_HEAPTIDS: rows with equal vectors share a node */

/* The fields of an element that say where its two tuples lie. */
struct element_places {
    uint32_t block;
    uint16_t line;
    uint16_t neighbour_line;
    uint32_t neighbour_block;
};

/* HnswElementData, hnsw.h, from 0.6 on */
struct element {
    uint64_t next;
    struct row_pointer rows[ROWS_PER_ELEMENT];
    uint8_t row_count;
    uint8_t top_layer;
    uint32_t hash;
    uint64_t neighbours;
    struct element_places places;
};

/* HnswElementData of 0.5. Its rows are a list of the addresses of row pointers. */
struct element_0_5 {
    uint64_t rows;
    uint8_t top_layer;
    uint64_t neighbours;
    struct element_places places;
};

/*
 * HnswCandidate. Distances are kept as their bits here, since the library does no floating point.
 */
struct candidate {
    uint64_t element;
    uint32_t distance;
};

/* HnswNeighborArray. Its candidates begin at `items` from 0.6 on. In 0.5 that is their address. */
struct neighbour_array {
    uint32_t length;
    uint64_t items;
};

/* HnswUnvisited, of 0.8 */
union unvisited {
    struct row_pointer node;
    uint64_t word;
};

/* HnswPairingHeapNode, before 0.8. `inner` is the address of a candidate. */
struct candidate_node {
    struct pairing_node node;
    uint64_t inner;
};

/* HnswSearchCandidate, of 0.8. It lies in two heaps at once. */
struct search_candidate {
    struct pairing_node among_candidates;
    struct pairing_node among_results;
    uint64_t element;
    uint64_t distance;
};

enum { HNSW_STATE_WORDS = 3 }; /* of HnswScanOpaqueData, among which is the list of results */

/* ---- An IVFFlat search ---- */

/* IvfflatScanList, ivfflat.h */
struct probed_list {
    struct pairing_node node;
    uint32_t first_block;
    uint64_t distance;
};

/*
 * IvfflatScanOpaqueData, ivfflat.h, in 0.5 and 0.6. `heap` has the lists that are yet to be read.
 * 0.7 has one more address at the start, and one more before the heap.
 */
struct ivfflat_state_0_5 {
    uint32_t probes;
    uint64_t unused[8];
    uint64_t heap;
};

struct ivfflat_state_0_7 {
    uint64_t type;
    uint32_t probes;
    uint64_t unused[9];
    uint64_t heap;
};

/* The same in 0.8, which empties the heap into an array, and reads that in batches of `probes`. */
struct ivfflat_state {
    uint64_t type;
    uint32_t probes;
    uint32_t most_probes;
    uint64_t unused[12];
    uint64_t heap;
    uint64_t first_blocks;
    uint32_t lists_begun;
};

enum {
    IVFFLAT_WORDS_TO_SORT = 6, /* of such a state, among which is the address of its sort */
    MOST_PROBES = 32768,       /* IVFFLAT_MAX_LISTS */
    SORT_STATE_WORDS = 64,     /* of Tuplesortstate, in utils/sort/tuplesort.c */
    SORTED_ROW_FIELD = 24,     /* in a sorted tuple, after its header and the distance */
};
