/* Writes B-tree leaves as PostgreSQL does, for the decoder's unit tests and fuzzer. */
#pragma once

#include "policy/sources/postgres/btree.h"

enum {
    BUILT_LOWER = 12,
    BUILT_UPPER = 14,
    BUILT_LINES = 24,
    BUILT_SPECIAL = PG_PAGE_BYTES - BTREE_SPECIAL_BYTES,
    BUILT_LEVEL = BUILT_SPECIAL + 8,
    BUILT_FLAGS = BUILT_SPECIAL + 12,
    BUILT_CYCLE = BUILT_SPECIAL + 14,
};

struct built_item {
    uint64_t key;
    uint32_t key_words; /* how many times the key is repeated */
    uint32_t block;     /* row i points to block + i, line 1 + i % 200 */
    uint32_t rows;      /* more than one makes a posting list */
    bool dead;
};

static inline struct bytes built_page(const uint8_t *page)
{
    return (struct bytes){page, PG_PAGE_BYTES};
}

static inline void built_put16(uint8_t *at, uint32_t value)
{
    const uint16_t half = (uint16_t)value;
    memcpy(at, &half, sizeof half);
}

static inline void built_put32(uint8_t *at, uint32_t value)
{
    memcpy(at, &value, sizeof value);
}

static inline uint32_t built_get16(const uint8_t *at)
{
    uint16_t half;
    memcpy(&half, at, sizeof half);
    return half;
}

static inline void built_put_row(uint8_t *at, uint32_t block, uint32_t line)
{
    built_put16(at, block >> 16);
    built_put16(at + 2, block);
    built_put16(at + 4, line);
}

static inline void built_put_line(uint8_t *at, uint32_t start, uint32_t state, uint32_t bytes)
{
    const struct {
        uint32_t start : 15, state : 2, bytes : 15;
    } line = {start & 0x7FFF, state & 3, bytes & 0x7FFF};
    memcpy(at, &line, sizeof line);
}

/* An empty leaf. Unless `right` is BTREE_NO_SIBLING, the first item added is the high key. */
static inline void build_leaf(uint8_t *page, uint32_t left, uint32_t right)
{
    memset(page, 0, PG_PAGE_BYTES);
    built_put16(page + BUILT_LOWER, BUILT_LINES);
    built_put16(page + BUILT_UPPER, BUILT_SPECIAL);
    built_put16(page + 16, BUILT_SPECIAL);
    built_put16(page + 18, PG_PAGE_BYTES | 4);
    built_put32(page + BUILT_SPECIAL, left);
    built_put32(page + BUILT_SPECIAL + 4, right);
    built_put16(page + BUILT_FLAGS, 1);
}

/* Returns where the item went, or NULL if the page is full. */
static inline uint8_t *build_item(uint8_t *page, struct built_item item)
{
    const uint32_t lower = built_get16(page + BUILT_LOWER);
    const uint32_t upper = built_get16(page + BUILT_UPPER);
    const uint32_t key_end = 8 + 8 * item.key_words;
    const uint32_t bytes = key_end + (item.rows > 1 ? (6 * item.rows + 7) / 8 * 8 : 0);
    if (lower + 4 + bytes > upper)
        return NULL;
    built_put_line(page + lower, upper - bytes, item.dead ? 3 : 1, bytes);
    built_put16(page + BUILT_LOWER, lower + 4);
    built_put16(page + BUILT_UPPER, upper - bytes);

    uint8_t *const at = page + upper - bytes;
    for (uint32_t word = 8; word < key_end; word += 8)
        memcpy(at + word, &item.key, sizeof item.key);
    if (item.rows == 1) {
        built_put_row(at, item.block, 1);
        built_put16(at + 6, bytes);
        return at;
    }
    built_put_row(at, key_end, 0x2000 | item.rows);
    built_put16(at + 6, 0x2000 | bytes);
    for (uint32_t row = 0; row < item.rows; row++)
        built_put_row(at + key_end + (size_t)6 * row, item.block + row, 1 + row % 200);
    return at;
}
