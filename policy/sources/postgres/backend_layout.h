/*
 * The structures in a PostgreSQL backend's memory that the sources look into, each under its own
 * name. tests/postgres_layout.bats compiles them against the server's headers.
 */
#pragma once

#include <stdint.h>

#include "policy/sources/postgres/btree.h"

/* Whether a word could be the address of something with that alignment. */
static inline bool is_address(uint64_t word, uint64_t alignment)
{
    enum { LOWEST = 1 << 16, USER_ADDRESS_BITS = 48 };
    return word >= LOWEST && word >> USER_ADDRESS_BITS == 0 && word % alignment == 0;
}

/* ---- The structures of a scan ---- */

enum {
    DESCRIPTOR_WORDS = 20,
    TABLE_DESCRIPTOR_WORDS = 8, /* TableScanDescData, access/relscan.h, up to its iterator */

    STATE_HEAD_BYTES = 512, /* in which an access method's state has its counts of items */
    BTREE_ITEM_BYTES = 10,  /* BTScanPosItem, access/nbtree.h */
    HASH_ITEM_BYTES = 8,    /* HashScanPosItem, access/hash.h */
    GIST_ITEM_BYTES = 24,   /* GISTSearchHeapItem, access/gist_private.h */
    GIST_ITEMS = 1024,
    GIST_HEAD_BYTES = 128,  /* before those, in GISTScanOpaqueData */
    MOST_INDEX_ITEMS = 408, /* MaxIndexTuplesPerPage, access/itup.h */
    MOST_HEAP_LINES = 291,  /* MaxHeapTuplesPerPage, access/htup_details.h */
};

/* ItemPointerData, storage/itemptr.h */
struct row_pointer {
    uint16_t block_high;
    uint16_t block_low;
    uint16_t line;
};

static inline uint32_t row_block(struct row_pointer row)
{
    return (uint32_t)row.block_high << 16 | row.block_low;
}

static inline bool line_is_sound(uint32_t line)
{
    return line >= 1 && line <= MOST_HEAP_LINES;
}

static inline bool row_is_sound(struct row_pointer row)
{
    return line_is_sound(row.line) && row_block(row) != NO_PAGE;
}

/* The start of BTScanOpaqueData, access/nbtree.h. `keyData` is the first word. */
struct btree_state {
    uint8_t can_match;
    uint32_t conditions;
    uint64_t words[5];
};

/* BTArrayKeyInfo, access/nbtree.h */
union list_record {
    uint32_t numbers[6];
    uint64_t words[3];
};

/*
 * IndexScanDescData, access/relscan.h. It starts with the addresses of the table, the index and the
 * snapshot, and two counts. Further on it has some flags, and then `opaque`: the address of the
 * access method's own state.
 */
struct descriptor {
    uint64_t words[DESCRIPTOR_WORDS];
};

static inline bool descriptor_has_state_at(const struct descriptor *descriptor, uint32_t place)
{
    enum { FLAGS = 5 };
    for (uint32_t i = 0; i < FLAGS; i++)
        if (load8(ITEMS(descriptor->words, place - 1, 1), i) > 1)
            return false;
    return is_address(descriptor->words[place], sizeof(uint64_t));
}

static inline bool descriptor_is_index_only(const struct descriptor *descriptor,
                                            uint32_t state_place)
{
    return load8(ITEMS(descriptor->words, state_place - 1, 1), 0);
}

/* ---- The structures of I/O, from PostgreSQL 18 on ---- */

enum {
    IO_SUBMITTED = 4, /* PgAioHandleState, storage/aio_internal.h; the later ones follow */
    IO_COMPLETED = 7,
    IO_OF_A_RELATION = 1,  /* PgAioTargetID, storage/aio.h */
    IO_READS = 1,          /* PgAioOp, likewise */
    IN_FLIGHT_FIELD = 304, /* `in_flight_ios` in PgAioBackend, storage/aio_internal.h */
};

/* dlist_node, lib/ilist.h. A list is a ring, whose head is one too. */
struct ring_node {
    uint64_t previous;
    uint64_t next;
};

/* PgAioHandle, storage/aio_internal.h */
struct io_handle {
    uint8_t state;
    uint8_t target;
    uint8_t operation;
    struct {
        uint32_t words[5];
    } callbacks_owner_and_result;
    struct ring_node node;
    uint64_t progress[10];
    /* PgAioTargetData, storage/aio_types.h */
    uint32_t tablespace;
    uint32_t database;
    uint32_t relation;
    uint32_t block;
    uint32_t blocks;
    uint8_t fork;
};
