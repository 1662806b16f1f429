/* The empty pages that a scout reads in place of blocks that are not cached. */
#pragma once

#include "include/checked.h"

/* A table's page and a B-tree's can be made alike, so a file of unknown kind gets that page. */
enum page_kind { PAGE_OF_TABLE_OR_BTREE, PAGE_OF_GIN, PAGE_OF_HASH, PAGE_OF_GIST, PAGE_OF_SPGIST };

/* What real pages have shown of a file. It starts as zeros. */
struct file_shape {
    enum page_kind kind;
    uint32_t root_block; /* of a B-tree; 0 if it is not known */
    uint32_t root_level;
};

/* Whether this process is a server that can give a page its checksum. */
bool pages_can_be_made(void);

/* The page may hold anything, and be of any length. */
enum page_kind page_kind_of(struct bytes page);

/* Takes a real page of the file. */
void page_learn_shape(struct file_shape *shape, struct bytes page);

/* Fills in a page that shows no rows. `block` counts from the start of the file's first segment. */
void page_make_empty(const struct file_shape *shape, uint32_t block, bool may_be_toast,
                     struct buffer page);
