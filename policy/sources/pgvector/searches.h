/*
 * Finds out from a backend's own memory what its vector search will read. As in
 * postgres/backend.h, each function is given a word of the stack, and says whether that leads to
 * what it looks for. Any address is safe to pass.
 */
#pragma once

#include "policy/sources/pgvector/layout.h"
#include "policy/sources/postgres/backend.h"

/* pgvector's sources have nothing to go by but the backend's memory. */
static inline bool pgvector_is_on(const struct settings *settings)
{
    return settings->postgres == POSTGRES_ON;
}

/* Whether the read is one that a backend has made of a page of this kind of index. */
bool pgvector_block_of(const struct question *question, uint16_t page_id, uint32_t *block);

/* Blocks that are in shared buffers are never read, and show as blocks that a search passes. */
struct read_share {
    uint64_t read;
    uint64_t passed;
};

/* Returns the share of the last so many blocks that was read, out of CERTAIN. */
static inline uint64_t recent_density(struct read_share *share, uint64_t blocks)
{
    while (share->passed > blocks)
        *share = (struct read_share){share->read / 2, share->passed / 2};
    return least(scale(share->read + 1, CERTAIN, share->passed + 1), CERTAIN);
}

/* ---- HNSW ---- */

enum { LISTED_NEIGHBOURS = CAPACITY(MOST_NEIGHBOURS, 6) };

/* The blocks of the neighbours that one step of a search has yet to read. */
struct neighbours {
    enum hnsw_version version;
    uint32_t count;
    uint32_t blocks[LISTED_NEIGHBOURS];
};

/*
 * Fills the list if `address` leads to neighbours of which one lies in `block`. That comes first.
 */
bool hnsw_neighbours_find(struct host_memory *memory, uint64_t address, uint32_t block,
                          struct neighbours *neighbours);

/* A node of the graph that the search has come upon, and whose neighbours it may read later. */
struct graph_node {
    uint32_t top_layer;
    uint32_t neighbour_block; /* these two say where the list of its neighbours lies */
    uint32_t neighbour_line;
};

enum { NEAREST_CANDIDATES = CAPACITY(4, 2) };

struct candidates {
    uint64_t compare; /* the function that orders them; 0 until it has been seen */
    uint64_t heap;    /* that holds them; each layer of a search has its own */
    uint32_t count;
    struct graph_node nearest[NEAREST_CANDIDATES];
};

/* Updates the candidates if `address` is that of their heap. There may be none in it. */
bool hnsw_candidates_find(struct host_memory *memory, uint64_t address, enum hnsw_version version,
                          struct candidates *candidates);

/* ---- IVFFlat ---- */

enum { COMING_LISTS = CAPACITY(31, 2) };

/* The lists that a search will read after the present one, in its order. */
struct coming_lists {
    uint32_t count;
    uint32_t first_blocks[COMING_LISTS];
};

bool ivfflat_lists_find(struct host_memory *memory, uint64_t address, struct coming_lists *lists);

/* ---- The results of either ---- */

/* Lists the rows that a finished search has yet to return, if `state` is that of such a search. */
bool pgvector_results_take(const struct row_search *search, uint64_t state);
