/*
 * Decodes the tree pages of SQLite 3 files, whatever their page size. Any bytes are safe to pass.
 */
#pragma once

#include "include/checked.h"

enum {
    SQLITE_LARGEST_PAGE_BYTES = CAPACITY(65536, 1024),
    /* A cell takes its pointer, its child and at least one byte of key. */
    SQLITE_MOST_CHILDREN = SQLITE_LARGEST_PAGE_BYTES / 7 + 1,
};

enum sqlite_page_kind { SQLITE_NO_TREE_PAGE, SQLITE_LEAF, SQLITE_INTERIOR };

/* By the header alone: a test cheap enough for every read. */
enum sqlite_page_kind sqlite_page_kind(struct bytes page);

/*
 * Gives the children of a sound interior page, in key order, as offsets in pages: one less than
 * SQLite's numbers. Returns their count, or 0. The page may change meanwhile.
 */
uint32_t sqlite_page_children(struct bytes page, uint32_t (*children)[SQLITE_MOST_CHILDREN]);
