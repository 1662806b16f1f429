/*
 * Lays out pgvector's searches in memory, and its pages, from its own declarations. The offsets are
 * written out, so that these do not share a mistake with policy/sources/pgvector/layout.h.
 */
#pragma once

#include "tests/sim/backend_builder.h"

/* The second number of pgvector's version. */
enum { OLDEST_PGVECTOR = 5, NEWEST_PGVECTOR = 8 };

enum { MOST_BUILT_NODES = 200, BUILT_PAGE_BYTES = 8192, NEIGHBOUR_LINE = 2 };

/* Places in the image, beyond the descriptor and its state. Each list has room for its nodes. */
enum {
    AT_HEAP = 2048,
    AT_LIST = 2112,
    AT_SORT = 3072,
    AT_NEIGHBOURS = 4096,
    AT_CELLS = 8192,
    AT_NEIGHBOUR_ELEMENTS = 16 << 10,
    AT_HEAP_NODES = 48 << 10,
    AT_HEAP_ELEMENTS = 64 << 10,
    AT_RESULTS = 96 << 10,
    AT_RESULT_ELEMENTS = 112 << 10,
    VECTOR_IMAGE_BYTES = 144 << 10,
    BUILT_ELEMENT_BYTES = 128,
    BUILT_NODE_BYTES = 64,
};

/* Returns where it lies. Its neighbours are listed on its own page. */
static inline uint64_t build_element(struct image image, uint32_t version, uint64_t elements,
                                     uint32_t number, uint32_t block)
{
    const uint64_t at = elements + (uint64_t)number * BUILT_ELEMENT_BYTES;
    const uint64_t places = at + (version == 5 ? 24 : 88);
    memset(image.bytes + at, 0, BUILT_ELEMENT_BYTES);
    put(image, places, block, 4);
    put(image, places + 4, 1 | NEIGHBOUR_LINE << 16, 4);
    put(image, places + 8, block, 4);
    return at;
}

/* These two return the word that the search's stack holds. */
static inline uint64_t build_neighbours(struct image image, uint32_t version,
                                        const uint32_t *blocks, uint32_t count)
{
    memset(image.bytes + AT_NEIGHBOURS, 0, AT_CELLS - AT_NEIGHBOURS);
    const uint64_t items = AT_NEIGHBOURS + (version == 5 ? 64 : 8);
    if (version < 8)
        put(image, AT_NEIGHBOURS, count, 4);
    if (version == 5)
        put_address(image, AT_NEIGHBOURS + 8, items);
    for (uint32_t i = 0; i < count; i++)
        if (version == 8)
            put_row(image, AT_NEIGHBOURS + 8 * i, blocks[i], i);
        else
            put_address(image, items + 16 * (uint64_t)i,
                        build_element(image, version, AT_NEIGHBOUR_ELEMENTS, i, blocks[i]));
    return image.address + AT_NEIGHBOURS;
}

/* The first node is the root, and the others are its children, the last of them first. */
static inline uint64_t link_heap_node(struct image image, uint32_t number, uint32_t count)
{
    const uint64_t at = AT_HEAP_NODES + (uint64_t)number * BUILT_NODE_BYTES;
    memset(image.bytes + at, 0, BUILT_NODE_BYTES);
    if (number == 0)
        put_address(image, AT_HEAP + 16, at);
    if (number == 0 && count > 1)
        put_address(image, at, AT_HEAP_NODES + (uint64_t)(count - 1) * BUILT_NODE_BYTES);
    if (number > 1)
        put_address(image, at + 8, at - BUILT_NODE_BYTES);
    if (number > 0)
        put_address(image, at + 16, number + 1 < count ? at + BUILT_NODE_BYTES : AT_HEAP_NODES);
    return at;
}

static inline void begin_heap(struct image image)
{
    memset(image.bytes + AT_HEAP, 0, 24);
    put_address(image, AT_HEAP, 1); /* its function for comparing */
}

/* The nearest comes first. The distances start below zero, as those of an inner product do. */
static inline uint64_t build_candidates(struct image image, uint32_t version,
                                        const uint32_t *blocks, uint32_t count)
{
    begin_heap(image);
    for (uint32_t i = 0; i < count; i++) {
        const uint64_t at = link_heap_node(image, i, count);
        const double distance = (double)i - 2.5;
        if (version < 8)
            put_address(image, at + 24, at + 48);
        put_address(image, at + 48, build_element(image, version, AT_HEAP_ELEMENTS, i, blocks[i]));
        if (version < 8)
            memcpy(image.bytes + at + 56, &(float){(float)distance}, sizeof(float));
        else
            memcpy(image.bytes + at + 56, &distance, sizeof distance);
    }
    return image.address + AT_HEAP;
}

/* A descriptor with an empty state. Returns its address. */
static inline uint64_t build_vector_scan(struct image image, uint32_t block, uint32_t number)
{
    memset(image.bytes, 0, AT_HEAP);
    put_address(image, AT_DESCRIPTOR, 0);
    put_address(image, AT_DESCRIPTOR + 8, 8);
    put_address(image, AT_DESCRIPTOR + 56, AT_STATE);
    put_row(image, AT_DESCRIPTOR + 96, block, number);
    return image.address + AT_DESCRIPTOR;
}

static inline void build_pointer_list(struct image image, uint64_t at, uint32_t length,
                                      uint64_t cells)
{
    put(image, at + 4, length | (uint64_t)MOST_BUILT_NODES << 32, 8);
    put_address(image, at + 16, cells);
}

/* A finished HNSW search, which is fetching the row in the first of these blocks of its table. */
static inline uint64_t build_graph_results(struct image image, uint32_t version,
                                           const uint32_t *blocks, uint32_t count)
{
    const uint64_t scan = build_vector_scan(image, blocks[0], 0);
    put_address(image, AT_STATE + (version < 7 ? 8 : 16), AT_LIST);
    build_pointer_list(image, AT_LIST, count, AT_CELLS);
    for (uint32_t i = 0; i < count; i++) {
        const uint64_t result = AT_RESULTS + (uint64_t)i * BUILT_NODE_BYTES;
        const uint64_t element = build_element(image, version, AT_RESULT_ELEMENTS, i, 1);
        memset(image.bytes + result, 0, BUILT_NODE_BYTES);
        put_address(image, AT_CELLS + 8 * (uint64_t)(count - 1 - i), result);
        put_address(image, result + (version == 8 ? 48 : 0), element);
        if (version > 5) {
            put_row(image, element + 8, blocks[i], i);
            put(image, element + 68, i > 0, 1);
        } else if (i > 0) {
            put_address(image, element, element + 48);
            build_pointer_list(image, element + 48, 1, element + 72);
            put_address(image, element + 72, element + 80);
            put_row(image, element + 80, blocks[i], i);
        }
    }
    return scan;
}

/* A finished IVFFlat search, which is fetching the row of that number. */
static inline uint64_t build_sorted_results(struct image image, const uint32_t *blocks,
                                            uint32_t count, uint32_t current)
{
    const uint64_t scan = build_vector_scan(image, blocks[current], current);
    put_address(image, AT_STATE + 40, AT_SORT);
    put_address(image, AT_SORT + 184, AT_CELLS);
    put(image, AT_SORT + 192, count | (uint64_t)1024 << 32, 8);
    put(image, AT_SORT + 304, current + 1, 4);
    for (uint32_t i = 0; i < count; i++) {
        const uint64_t tuple = AT_RESULTS + (uint64_t)i * BUILT_NODE_BYTES;
        put_address(image, AT_CELLS + 24 * (uint64_t)i, tuple);
        put_row(image, tuple + 24, blocks[i], i);
    }
    return scan;
}

/* An IVFFlat search that is reading the list of that number. Returns the address of its state. */
static inline uint64_t build_probes(struct image image, uint32_t version,
                                    const uint32_t *first_blocks, uint32_t count, uint32_t current)
{
    build_vector_scan(image, 0, 0);
    begin_heap(image);
    put_address(image, AT_HEAP + 8, AT_DESCRIPTOR);
    put_address(image, AT_STATE + (version == 8 ? 112 : version == 7 ? 88 : 72), AT_HEAP);
    if (version >= 7)
        put_address(image, AT_STATE, 0);
    put(image, AT_STATE + (version >= 7 ? 8 : 0), count, 4);
    put(image, AT_STATE + (version >= 7 ? 12 : 4), count, 4);
    if (version == 8) {
        put_address(image, AT_STATE + 120, AT_CELLS);
        put(image, AT_STATE + 128, current + 1, 4);
        memcpy(image.bytes + AT_CELLS, first_blocks, count * sizeof *first_blocks);
    }
    for (uint32_t i = current + 1; version < 8 && i < count; i++) {
        const uint64_t at = link_heap_node(image, i - current - 1, count - current - 1);
        put(image, at + 24, first_blocks[i], 4);
        memcpy(image.bytes + at + 32, &(double){count - i}, sizeof(double));
    }
    return image.address + AT_STATE;
}

/* ---- Pages ---- */

static inline void build_vector_page(struct image page, uint32_t page_id, uint32_t link)
{
    memset(page.bytes, 0, BUILT_PAGE_BYTES);
    put(page, 12, 24 | 8184 << 16, 4);
    put(page, 16, 8184 | (8192 | 4) << 16, 4);
    put(page, 8184, link | (uint64_t)page_id << 48, 8);
}

/* Returns where the item starts. */
static inline uint32_t add_page_item(struct image page, uint32_t bytes)
{
    uint16_t bounds[2];
    memcpy(bounds, page.bytes + 12, sizeof bounds);
    const uint32_t start = (bounds[1] - bytes) / 8 * 8;
    put(page, bounds[0], start | 1 << 15 | bytes << 17, 4);
    put(page, 12, (bounds[0] + 4U) | start << 16, 4);
    return start;
}

/* It has one node, which is only in layer 0. The count must be even. */
static inline void build_graph_page(struct image page, const uint32_t *neighbours, uint32_t count)
{
    build_vector_page(page, 0xFF90, UINT32_MAX);
    put(page, add_page_item(page, 128), 1, 1);
    const uint32_t tuple = add_page_item(page, 4 + 6 * count);
    put(page, tuple, 2 | count << 16, 4);
    for (uint32_t i = 0; i < count; i++)
        put_row(page, tuple + 4 + 6 * i, neighbours[i], i);
}

static inline void build_list_page(struct image page, uint32_t link)
{
    build_vector_page(page, 0xFF84, link);
    put(page, add_page_item(page, 128) + 6, 128, 2);
}

static inline void build_directory_page(struct image page, const uint32_t *first_blocks,
                                        uint32_t count)
{
    build_vector_page(page, 0xFF84, UINT32_MAX);
    for (uint32_t i = 0; i < count; i++)
        put(page, add_page_item(page, 32), first_blocks[i], 4);
}
