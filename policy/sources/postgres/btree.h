/*
 * PostgreSQL's files as the sources see them: the pages of a B-tree index, the order of its keys,
 * and the segments into which a relation is cut.
 */
#pragma once

#include "include/checked.h"
#include "include/source.h"
#include "policy/sources/postgres/page_layout.h"

/* ------------------------------------------------------------
 * Decodes the pages of PostgreSQL's B-tree indexes, 9.6 to 18. Any 8 KiB are safe to pass.
 */

enum {
    PG_PAGE_ROW_POINTERS = PG_PAGE_BYTES / 6,
    BTREE_MAX_ROWS = CAPACITY(PG_PAGE_ROW_POINTERS, 96),
    BTREE_MAX_ITEMS = CAPACITY(PG_PAGE_BYTES / 12, 48), /* a line pointer and an item's header */
    BTREE_KEY_BYTES = 16,
};

enum btree_row_mark {
    ROW_STARTS_ITEM = 1, /* first of its posting list, or in none */
    ROW_STARTS_KEY = 2,  /* its key's bytes differ from those of the row before, or it is first */
};

enum dead_items { DEAD_ITEMS_SKIPPED, DEAD_ITEMS_READ };

/* The row pointers of a leaf, in the order of a forward scan. */
struct btree_leaf {
    uint32_t left;
    uint32_t right;
    uint32_t rows;
    uint32_t blocks[BTREE_MAX_ROWS];
    uint16_t lines[BTREE_MAX_ROWS];
    uint8_t marks[BTREE_MAX_ROWS];
};

/* How a key starts. Its first column lies here, and maybe others; the rest is zeros. */
struct btree_key {
    uint8_t bytes[BTREE_KEY_BYTES];
    bool is_null;
    bool starts_value; /* in an internal page: no earlier child has this in its first column */
};

/* The items of a leaf or an internal page. The first key of the latter means nothing. */
struct btree_node {
    uint32_t level; /* 0 for a leaf, whose children mean nothing */
    uint32_t left;
    uint32_t right;
    uint32_t items;
    uint32_t children[BTREE_MAX_ITEMS];
    struct btree_key keys[BTREE_MAX_ITEMS];
};

/* Whether the header promises a special area of this size. A heap page has none. */
static inline bool page_has_special(struct bytes page, uint32_t bytes)
{
    enum { SPECIAL_FIELD = 16, VERSION_FIELD = 18, LAYOUT_VERSION = 4 };
    return load16(page, SPECIAL_FIELD) == PG_PAGE_BYTES - bytes &&
           load16(page, VERSION_FIELD) == (PG_PAGE_BYTES | LAYOUT_VERSION);
}

/* A test cheap enough for every read. */
static inline bool btree_page_possible(struct bytes page)
{
    return page_has_special(page, BTREE_SPECIAL_BYTES);
}

/* Whether the header and special area are those of a live leaf. It does not look at the items. */
bool btree_page_is_leaf(struct bytes page);

/* Returns false for all but a sound, live leaf. The page may change meanwhile, at any alignment. */
bool btree_page_decode(struct bytes page, enum dead_items dead, struct btree_leaf *leaf);

/* Likewise, for the keys of a live page at any level, and for the first page of an index. */
bool btree_page_decode_node(struct bytes page, enum dead_items dead, struct btree_node *node);
bool btree_page_decode_meta(struct bytes page, struct btree_root *root);

void btree_page_siblings(struct bytes page, uint32_t *left, uint32_t *right);

/*
 * The ways in which the first bytes of an index's keys may be ordered. Nothing in a page says
 * which.
 */

/*
 * Where several fit, the earlier is the likelier: padding makes a short number pass for a long one.
 */
enum key_order { ORDER_INT64, ORDER_INT32, ORDER_INT16, ORDER_BYTES, ORDER_TEXT, KEY_ORDERS };

/* A key as a number that compares as the key does. */
typedef unsigned __int128 key_value;

key_value key_value_of(const struct btree_key *key, enum key_order order);
key_value key_value_of_integer(int64_t integer);
key_value key_value_of_bytes(struct bytes bytes);

/* How often, from one key of the page to the next, the value rises and falls. */
struct slope {
    uint32_t rises;
    uint32_t falls;
};

struct slope key_order_slope(const struct btree_node *node, enum key_order order);

/* In a page that ascends: the first item from `from` on whose key is not below `value`. */
uint32_t key_order_place(const struct btree_node *node, enum key_order order, uint32_t from,
                         key_value value);

/*
 * A server in recovery does not trust an index item's mark of death, and reads its row all the
 * same.
 */

struct recovery {
    uint64_t asked_ns;
    bool under_way;
};

enum dead_items recovery_dead_items(struct recovery *recovery, const struct question *question);

/* ------------------------------------------------------------
 * A table or an index is a series of segment files of 1 GiB.
 */

enum { LEAST_DENSITY_OF_A_LIST = CERTAIN / 5 }; /* below this, most of it is in shared buffers */

struct heap_blocks {
    uint32_t first;
    uint32_t count;
};

/* False if the read cannot be of a table's blocks. */
static inline bool heap_blocks_of(const struct read_event *read, struct heap_blocks *blocks)
{
    enum { MOST_BLOCKS_PER_READ = 128 };
    const uint64_t in_segment = read->offset / PG_PAGE_BYTES, count = read->length / PG_PAGE_BYTES;
    const uint64_t first = (uint64_t)read->file.part * PG_SEGMENT_BLOCKS + in_segment;
    *blocks = (struct heap_blocks){(uint32_t)first, (uint32_t)count};
    return in_segment < PG_SEGMENT_BLOCKS && count > 0 && count <= MOST_BLOCKS_PER_READ &&
           first + count <= UINT32_MAX;
}

/* Bytes of a relation, as far as the end of the segment in which they start. */
static inline struct place place_in_relation(int32_t fd, uint64_t offset, uint64_t length)
{
    const uint64_t segment_bytes = (uint64_t)PG_SEGMENT_BLOCKS * PG_PAGE_BYTES;
    return (struct place){
        .fd = fd,
        .part = (uint32_t)(offset / segment_bytes),
        .offset = offset % segment_bytes,
        .length = least(length, segment_bytes - offset % segment_bytes),
    };
}

static inline uint32_t block_at(struct place place)
{
    return place.part * PG_SEGMENT_BLOCKS + (uint32_t)(place.offset / PG_PAGE_BYTES);
}

/* Copies from any open segment of the relation that is being read, as `copy_from_file` does. */
static inline enum file_copy copy_from_relation(const struct question *question, uint64_t offset,
                                                bool due, struct buffer to)
{
    const struct platform *platform = question->platform;
    const struct read_event *read = question->read;
    const struct place place = place_in_relation(read->file.fd, offset, to.length);
    struct open_file file = {.fd = place.fd};
    /* Even asking whether a page is cached can set it on its way. */
    if (question->observing ||
        (place.part != read->file.part &&
         !platform->find_part(platform, place.fd, place.part, read->now_ns, &file)))
        return FILE_COPY_NOT_YET;
    return platform->copy_from_file(platform, file.fd, place.offset, due, to);
}

/* ---- What the sources for PostgreSQL tell the engine of themselves ---- */

static inline bool postgres_is_on(const struct settings *settings)
{
    return settings->postgres != POSTGRES_OFF;
}

/* A server of a version or a layout that we do not know counts as any other program. */
static inline bool postgres_is_host(const struct platform *platform)
{
    return platform->knows_server(platform) && platform->runs_program(platform, "postgres");
}

/* Whether a source may look into the memory of this process. */
static inline bool postgres_knows_host(const struct settings *settings,
                                       const struct platform *platform)
{
    return settings->postgres == POSTGRES_ON && postgres_is_host(platform);
}

static inline bool postgres_recognises(struct bytes data)
{
    return data.length >= PG_PAGE_BYTES && btree_page_possible(data);
}
