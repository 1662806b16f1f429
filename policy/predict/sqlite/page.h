/* Decodes the tree pages of SQLite 3 files, of any size. Any bytes are safe to pass. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    SQLITE_LARGEST_PAGE_BYTES = 65536,
    /* A cell takes its pointer, its child and at least one byte of key. */
    SQLITE_MOST_CHILDREN = SQLITE_LARGEST_PAGE_BYTES / 7 + 1,
};

enum sqlite_page_kind { SQLITE_NO_TREE_PAGE, SQLITE_LEAF, SQLITE_INTERIOR };

/* Whether the data starts as a database does. */
bool sqlite_page_is_first(const uint8_t *data, uint64_t length);

/* By the header alone: a test cheap enough for every read. */
enum sqlite_page_kind sqlite_page_kind(const uint8_t *page, uint64_t bytes);

/*
 * Gives the children of a sound interior page, in key order, as offsets in pages: one less than
 * SQLite's numbers. Returns their count, or 0. The page may change meanwhile.
 */
uint32_t sqlite_page_children(const uint8_t *page, uint32_t bytes,
                              uint32_t children[static SQLITE_MOST_CHILDREN]);
