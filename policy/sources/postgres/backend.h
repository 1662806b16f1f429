/*
 * Finds out from a backend's own memory what its scan will read: the rows of an index page, the
 * pages of a bitmap, or a list of keys. The kernel makes every copy, so a wrong address fails and
 * harms nothing.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "include/checked.h"
#include "include/platform.h"
#include "include/read.h"
#include "policy/sources/postgres/backend_layout.h"
#include "policy/sources/postgres/btree.h"

/* ------------------------------------------------------------
 * Copies out of the host's memory, at bounded cost. Any address is safe to pass.
 */

/* What is looked at lies close together, and a copy costs the same up to a page. */
enum { CACHED_PAGES = 4, STACK_WORDS = CAPACITY(768, 384) };

/*
 * Where the copies go. They are of no use once the hook returns, so all sources share one such
 * room, and a backend pays for it once. It holds only bytes of the host's, which nobody trusts.
 */
struct host_copies {
    uint8_t pages[CACHED_PAGES][PAGE_BYTES];
    uint64_t stack[STACK_WORDS];
};

struct cached_page {
    uint64_t number; /* 0 for none */
    uint32_t last_use;
    bool readable;
};

struct host_memory {
    const struct platform *platform;
    struct host_copies *room; /* NULL if there is no memory for it */
    int32_t handle;
    uint32_t copies; /* of pages, since it was opened */
    uint32_t most_copies;
    uint32_t uses;
    struct cached_page cached[CACHED_PAGES];
};

/* It must be closed, in the same hook, whether or not anything can be read. */
void host_memory_open(struct host_memory *memory, const struct platform *platform,
                      uint32_t most_copies);
void host_memory_close(struct host_memory *memory);

bool host_memory_read(struct host_memory *memory, uint64_t address, struct buffer to);

/* ------------------------------------------------------------
 * Looks on the stack for the scan that has made a read.
 */

enum { KNOWN_SLOTS = 4, CALL_PATHS = 16 };

/* One way by which the host comes to a read, known by the depth of its stack. */
struct call_path {
    uint64_t stack;
    uint32_t failures;        /* in a row, to find any scan */
    uint64_t wait_to_pass_ns; /* before it is searched again */
};

struct list_search {
    uint32_t slots[KNOWN_SLOTS]; /* of the stack, in which scans were found; the latest first */
    struct call_path paths[CALL_PATHS];
    struct host_memory memory;
};

/* Says whether a word of the stack leads to the scan, and keeps what it finds there. */
struct scan_finder {
    bool (*try_address)(struct host_memory *memory, uint64_t address, void *context);
    void *context;
};

/* Takes a read that no list has foretold. It looks only if that waited, and there is time. */
bool list_search_run(struct list_search *search, const struct platform *platform,
                     const struct read_event *read, struct scan_finder finder);

/*
 * Does the same for a scan whose lists are short, and follow one another. While that is being
 * fetched for, this looks where it last found one, even if the read did not wait.
 */
bool list_search_follow(struct list_search *search, const struct question *question,
                        struct scan_finder finder, bool is_fetching);

/* Says that the last search, of this read, has found nothing to fetch. */
void list_search_was_in_vain(struct list_search *search, const struct read_event *read);

/* For copying more of a list that has been found. The memory must be closed again. */
struct host_memory *list_search_open(struct list_search *search, const struct platform *platform);

/* ------------------------------------------------------------
 * The heap blocks that a backend's scan will read, in its order, as far as they are known.
 */

/* More than a leaf has rows, and as many as the widest default window. */
enum { LISTED_BLOCKS = CAPACITY(2048, 14) };

enum list_kind { LIST_OF_ROWS, LIST_OF_LEAF_ROWS, LIST_OF_PAGES };

/* Where a bitmap's sorted lists lie, and how far they have been copied. */
struct bitmap_place {
    uint64_t iterator;
    uint64_t pages;   /* an array of the addresses of entries, or of their numbers if shared */
    uint64_t chunks;  /* likewise, for the lossy ones */
    uint64_t entries; /* to which those numbers refer; 0 unless shared */
    uint32_t page_count;
    uint32_t chunk_count;
    uint32_t next_page;
    uint32_t next_chunk;
};

struct block_list {
    enum list_kind kind;
    uint64_t index; /* tells the scans of different indexes apart; 0 for a bitmap */
    bool backward;
    bool complete;     /* nothing follows the last block */
    uint32_t last_row; /* the block of the last row, which may repeat an earlier one */
    uint64_t before;   /* blocks that came before the first here */
    uint32_t current;  /* the place of the block being read */
    uint32_t count;
    struct bitmap_place bitmap;
    uint32_t blocks[LISTED_BLOCKS];
};

/* ------------------------------------------------------------
 * Finds the rows that an index scan has yet to fetch, in the memory of PostgreSQL 13 to 19.
 */

enum { SEEN_BLOCKS = CAPACITY(1024, 16), MOST_ITEM_BYTES = CAPACITY(1024 * 24, 1024) };

struct row_scratch {
    uint32_t seen[SEEN_BLOCKS];
    uint8_t items[MOST_ITEM_BYTES];
};

/* A look for the list of a scan that is fetching this row. */
struct row_search {
    struct host_memory *memory;
    struct row_pointer row;
    struct row_scratch *scratch;
    struct block_list *list;
};

/* Fills the search's list from the state of an access method that is not PostgreSQL's own. */
typedef bool row_taker(const struct row_search *search, uint64_t state);

/*
 * Fills the list if `address` is that of a scan descriptor whose current row lies in `block`.
 * An index-only scan yields no more than that block: it reads few of those that it lists.
 */
bool row_list_find(struct host_memory *memory, uint64_t address, uint32_t block,
                   row_taker *take_other, struct row_scratch *scratch, struct block_list *list);

void row_list_begin(struct block_list *list, struct row_scratch *scratch);
void row_list_begin_with_current(const struct row_search *search);

/* Leaves out a block that is listed already, which the backend will have in its buffers. */
void row_list_add(struct block_list *list, struct row_scratch *scratch, uint32_t block);

/* ------------------------------------------------------------
 * Finds the pages that a bitmap scan has yet to read, in the memory of PostgreSQL 13 to 19.
 */

/* Starts the list with `block`, if `address` leads to an iterator that has just given that out. */
bool page_list_find(struct host_memory *memory, uint64_t address, uint32_t block,
                    struct block_list *list);

/* Adds up to `blocks` more. If the iterator is no longer at `block`, the list is complete. */
void page_list_extend(struct host_memory *memory, uint32_t block, uint32_t blocks,
                      struct block_list *list);

/* ------------------------------------------------------------
 * Finds the sorted keys of `= ANY (...)` or `IN (...)` in the memory of PostgreSQL 13 to 19.
 */

struct key_array {
    uint64_t address;
    uint32_t count;    /* 0 if the scan has no list of keys */
    bool by_reference; /* to 16 bytes each; otherwise they are integers */
    bool for_bitmap;
    bool index_only;
};

/* Fills in the array if `address` is that of the descriptor of a B-tree scan. */
bool key_array_find(struct host_memory *memory, uint64_t address, struct key_array *array);

bool key_array_read(struct host_memory *memory, const struct key_array *array, uint32_t place,
                    key_value *value);

/* The first place whose key is not below `value`; the count if the array cannot be read. */
uint32_t key_array_place(struct host_memory *memory, const struct key_array *array,
                         key_value value);
