/* PostgreSQL's structures on a page. tests/postgres_layout.bats holds them to its headers. */
#pragma once

#include <stdint.h>

/* BLCKSZ and RELSEG_SIZE, pg_config.h */
enum { PG_PAGE_BYTES = 8192, PG_SEGMENT_BLOCKS = 131072 };

/* The fields of ControlFileData, catalog/pg_control.h, that record those two. */
struct control_sizes {
    double marker;
    uint32_t page_bytes;
    uint32_t segment_blocks;
};

#define CONTROL_MARKER 1234567.0 /* FLOATFORMAT_VALUE */
enum { CONTROL_BYTES = 512 };    /* PG_CONTROL_MAX_SAFE_SIZE */

/* PageHeaderData, storage/bufpage.h */
struct page_header {
    uint32_t log_position[2];
    uint16_t checksum;
    uint16_t flags;
    uint16_t lower;
    uint16_t upper;
    uint16_t special;
    uint16_t size_and_version;
    uint32_t prune_transaction;
};

/* BTPageOpaqueData, access/nbtree.h */
struct page_special {
    uint32_t left;
    uint32_t right;
    uint32_t level;
    uint16_t flags;
    uint16_t vacuum_cycle;
};

/* GinPageOpaqueData, access/ginblock.h */
struct gin_special {
    uint32_t right;
    uint16_t items;
    uint16_t flags;
};

/* HashPageOpaqueData, access/hash.h */
struct hash_special {
    uint32_t left;
    uint32_t right;
    uint32_t bucket;
    uint16_t flags;
    uint16_t page_id;
};

/* GISTPageOpaqueData, access/gist.h */
struct gist_special {
    uint32_t split_position[2];
    uint32_t right;
    uint16_t flags;
    uint16_t page_id;
};

/* SpGistPageOpaqueData, access/spgist_private.h */
struct spgist_special {
    uint16_t flags;
    uint16_t redirections;
    uint16_t placeholders;
    uint16_t page_id;
};

/* InvalidBlockNumber, storage/block.h */
#define NO_PAGE UINT32_MAX

enum {
    GIN_LEAF_FLAG = 1 << 1,
    HASH_OVERFLOW_OR_BUCKET_FLAGS = 3,
    GIST_LEAF_FLAG = 1 << 0,
    SPGIST_LEAF_FLAG = 1 << 2,
    SPGIST_DEAD_STATE = 2, /* in the lowest bits of an item's first word, below its size */
    HASH_ID = 0xFF80,
    GIST_ID = 0xFF81,
    SPGIST_ID = 0xFF82,
    LAST_GIN_FLAGS = 0xFF, /* GIN has no such number, and keeps its flags in that place */
};

struct btree_root {
    uint32_t block;
    uint32_t level;
};

/* BTMetaPageData, access/nbtree.h. The fast root is the lowest level with one page. */
struct meta {
    uint32_t magic;
    uint32_t version;
    struct btree_root root;
    struct btree_root fast_root;
};

/* ItemIdData, storage/itemid.h. Bit-fields, so that they follow the machine's byte order too. */
struct line_pointer {
    uint32_t start : 15;
    uint32_t state : 2;
    uint32_t bytes : 15;
};

enum {
    BTREE_SPECIAL_BYTES = sizeof(struct page_special),
    BTREE_NO_SIBLING = 0,
    SPECIAL_START = PG_PAGE_BYTES - BTREE_SPECIAL_BYTES,
    HEADER_FLAGS_KNOWN = 0x0007,

    /* BTP_LEAF and its kin */
    PAGE_LEAF = 1 << 0,
    PAGE_ROOT = 1 << 1,
    PAGE_META = 1 << 3,
    PAGE_SPLIT_END = 1 << 5,
    PAGE_HAS_GARBAGE = 1 << 6,
    PAGE_INCOMPLETE_SPLIT = 1 << 7,
    /* Any other flag means a deleted, half-dead or meta page, or a format yet to come. */
    PAGE_FLAGS_HARMLESS = PAGE_ROOT | PAGE_SPLIT_END | PAGE_HAS_GARBAGE | PAGE_INCOMPLETE_SPLIT,
    /* Hash and GiST pages keep their page type in this place, above this number. */
    LAST_VACUUM_CYCLE = 0xFF7F,

    META_MAGIC = 0x053162,
    META_VERSION = 4,

    LINE_NORMAL = 1,
    LINE_DEAD = 3,

    /* IndexTupleData, access/itup.h */
    ROW_POINTER_BYTES = 6,
    ROW_LINE_FIELD = 4,
    ITEM_INFO_FIELD = 6,
    ITEM_HEADER_BYTES = 8,
    NULLS_BYTES = 8,    /* a bit for each column that has a value, padded */
    ITEM_ALIGNMENT = 4, /* 8 on 64-bit machines */
    INFO_SIZE = 0x1FFF,
    INFO_NO_ROW_POINTER = 0x2000,
    INFO_HAS_NULLS = 0x8000,
    POSTING_COUNT = 0x0FFF,
    POSTING_FLAG = 0x2000,
    /* In place of a line: the columns kept, and no flag of a row pointer. */
    PIVOT_OF_ONE_COLUMN = 1,

    MAX_HEAP_LINE = (PG_PAGE_BYTES - sizeof(struct page_header)) / sizeof(struct line_pointer),
};
