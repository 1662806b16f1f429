/*
 * A leaf, in the byte order of the machine that wrote it:
 *
 *   | header | line pointers ->      free      <- items | left, right, level, flags, cycle |
 *   0        24             lower            upper    8176                              8192
 *
 * Line pointers are in key order. Unless the page is the rightmost, the first names the high key,
 * which points to no row. An item is a row pointer, a word of size and flags, and the key. From
 * version 13 it may be a posting list, whose first six bytes locate row pointers after the key.
 *
 * The page is the host's, and another thread may be writing to it. So each value that steers an
 * access is loaded once, and checked after loading.
 */
#include "policy/predict/postgres/btree_page.h"

#include <stddef.h>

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

struct page_special {
    uint32_t left;
    uint32_t right;
    uint32_t level;
    uint16_t flags;
    uint16_t vacuum_cycle;
};

/* Bit-fields, as PostgreSQL declares them, so that they follow the machine's byte order too. */
struct line_pointer {
    uint32_t start : 15;
    uint32_t state : 2;
    uint32_t bytes : 15;
};

enum {
    SPECIAL_START = PG_PAGE_BYTES - BTREE_SPECIAL_BYTES,
    HEADER_FLAGS_KNOWN = 0x0007,

    PAGE_LEAF = 1 << 0,
    PAGE_ROOT = 1 << 1,
    PAGE_SPLIT_END = 1 << 5,
    PAGE_HAS_GARBAGE = 1 << 6,
    PAGE_INCOMPLETE_SPLIT = 1 << 7,
    /* Any other flag means a deleted, half-dead or meta page, or a format yet to come. */
    PAGE_FLAGS_HARMLESS = PAGE_ROOT | PAGE_SPLIT_END | PAGE_HAS_GARBAGE | PAGE_INCOMPLETE_SPLIT,
    /* Hash and GiST pages keep their page type in this place, above this number. */
    LAST_VACUUM_CYCLE = 0xFF7F,

    LINE_NORMAL = 1,
    LINE_DEAD = 3,

    ROW_POINTER_BYTES = 6,
    ROW_LINE_FIELD = 4,
    ITEM_INFO_FIELD = 6,
    ITEM_HEADER_BYTES = 8,
    ITEM_ALIGNMENT = 4, /* 8 on 64-bit machines */
    INFO_SIZE = 0x1FFF,
    INFO_NO_ROW_POINTER = 0x2000,
    INFO_HAS_NULLS = 0x8000,
    POSTING_COUNT = 0x0FFF,
    POSTING_FLAG = 0x2000,

    MAX_HEAP_LINE = (PG_PAGE_BYTES - sizeof(struct page_header)) / sizeof(struct line_pointer),
};

struct key {
    const uint8_t *bytes;
    uint32_t length;
    uint32_t has_nulls; /* the bitmap of a null can look like the bytes of a zero */
};

struct item {
    struct key key;
    const uint8_t *row_pointers;
    uint32_t rows;
};

typedef uint16_t __attribute__((aligned(1), may_alias)) loose_u16;
typedef uint32_t __attribute__((aligned(1), may_alias)) loose_u32;

/* Volatile, or the compiler could load again what was already checked. */
static uint16_t load16(const uint8_t *at)
{
    return *(const volatile loose_u16 *)at;
}

static uint32_t load32(const uint8_t *at)
{
    return *(const volatile loose_u32 *)at;
}

/* The high half comes first, whatever the byte order. */
static uint32_t load_block(const uint8_t *row_pointer)
{
    const uint32_t halves = load32(row_pointer);
    return __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? halves << 16 | halves >> 16 : halves;
}

static struct line_pointer load_line_pointer(const uint8_t *at)
{
    const union {
        uint32_t word;
        struct line_pointer line;
    } loaded = {.word = load32(at)};
    return loaded.line;
}

#define HEADER_FIELD(page, name) ((page) + offsetof(struct page_header, name))
#define SPECIAL_FIELD(page, name) ((page) + SPECIAL_START + offsetof(struct page_special, name))

static bool bounds_are_sound(uint32_t lower, uint32_t upper)
{
    return lower >= sizeof(struct page_header) && lower % sizeof(struct line_pointer) == 0 &&
           lower <= upper && upper <= SPECIAL_START;
}

bool btree_page_is_leaf(const uint8_t *page)
{
    return btree_page_possible(page) &&
           (load16(SPECIAL_FIELD(page, flags)) & ~PAGE_FLAGS_HARMLESS) == PAGE_LEAF &&
           load16(SPECIAL_FIELD(page, vacuum_cycle)) <= LAST_VACUUM_CYCLE &&
           load32(SPECIAL_FIELD(page, level)) == 0 &&
           (load16(HEADER_FIELD(page, flags)) & ~HEADER_FLAGS_KNOWN) == 0 &&
           bounds_are_sound(load16(HEADER_FIELD(page, lower)), load16(HEADER_FIELD(page, upper)));
}

/* `bytes` is at least an item's header, and lies within the page. */
static bool parse_item(const uint8_t *at, uint32_t bytes, struct item *item)
{
    const uint32_t info = load16(at + ITEM_INFO_FIELD);
    if ((info & INFO_SIZE) != bytes)
        return false;

    uint32_t key_end = bytes;
    item->row_pointers = at;
    item->rows = 1;
    if (info & INFO_NO_ROW_POINTER) {
        const uint32_t count_and_flags = load16(at + ROW_LINE_FIELD);
        key_end = load_block(at);
        item->rows = count_and_flags & POSTING_COUNT;
        if ((count_and_flags & ~(uint32_t)POSTING_COUNT) != POSTING_FLAG || item->rows < 2 ||
            key_end < ITEM_HEADER_BYTES || key_end > bytes ||
            item->rows * ROW_POINTER_BYTES > bytes - key_end)
            return false;
        item->row_pointers = at + key_end;
    }
    item->key = (struct key){
        .bytes = at + ITEM_HEADER_BYTES,
        .length = key_end - ITEM_HEADER_BYTES,
        .has_nulls = info & INFO_HAS_NULLS,
    };
    return key_end % ITEM_ALIGNMENT == 0;
}

static bool same_key(struct key a, struct key b)
{
    if (a.length != b.length || a.has_nulls != b.has_nulls)
        return false;
    for (uint32_t at = 0; at < a.length; at += ITEM_ALIGNMENT)
        if (load32(a.bytes + at) != load32(b.bytes + at))
            return false;
    return true;
}

/* Copies an item's row pointers to the leaf's rows from `first` on. */
static bool copy_rows(const struct item *item, struct btree_leaf *leaf, uint32_t first)
{
    const uint8_t *row_pointer = item->row_pointers;
    uint32_t row = first;
    do {
        const uint32_t block = load_block(row_pointer);
        const uint16_t line = load16(row_pointer + ROW_LINE_FIELD);
        if (block == UINT32_MAX || line == 0 || line > MAX_HEAP_LINE)
            return false;
        leaf->blocks[row] = block;
        leaf->lines[row] = line;
        leaf->marks[row] = 0;
        row_pointer += ROW_POINTER_BYTES;
    } while (++row < first + item->rows);
    return true;
}

bool btree_page_decode(const uint8_t *page, struct btree_leaf *leaf)
{
    leaf->rows = 0;
    const uint32_t lower = load16(HEADER_FIELD(page, lower));
    const uint32_t upper = load16(HEADER_FIELD(page, upper));
    if (!btree_page_is_leaf(page) || !bounds_are_sound(lower, upper))
        return false;
    leaf->left = load32(SPECIAL_FIELD(page, left));
    leaf->right = load32(SPECIAL_FIELD(page, right));

    uint32_t at = sizeof(struct page_header);
    if (leaf->right != BTREE_NO_SIBLING)
        at += sizeof(struct line_pointer); /* the high key */
    if (at > lower)
        return false;

    /* Items that overlap run out of room, which bounds both the work and the count of rows. */
    uint32_t room = SPECIAL_START - upper;
    uint32_t rows = 0;
    struct key key_before = {.bytes = page, .length = UINT32_MAX};
    for (; at < lower; at += sizeof(struct line_pointer)) {
        const struct line_pointer line = load_line_pointer(page + at);
        const uint32_t start = line.start;
        const uint32_t bytes = line.bytes;
        if (line.state == LINE_DEAD)
            continue;
        if (line.state != LINE_NORMAL || start < upper || start + bytes > SPECIAL_START ||
            bytes < ITEM_HEADER_BYTES || bytes > room)
            return false;
        room -= bytes;

        struct item item;
        if (!parse_item(page + start, bytes, &item) || !copy_rows(&item, leaf, rows))
            return false;
        leaf->marks[rows] = ROW_STARTS_ITEM | (same_key(item.key, key_before) ? 0 : ROW_STARTS_KEY);
        key_before = item.key;
        rows += item.rows;
    }
    leaf->rows = rows;
    return true;
}
