/*
 * Reads the plans of a running scan out of a PostgreSQL backend's memory.
 *
 * The first part copies memory, and searches the stack for the scan that has made a read. The parts
 * after it each recognise one kind of list at an address that the search has found: the rows of an
 * index page, the pages of a bitmap, and the keys of an IN list. None of this runs in a server
 * that we do not know. Even so, each part tries the layouts of all known versions and believes only
 * what is consistent, since a packager may have patched the server.
 */

#include "policy/sources/postgres/backend.h"
#include "include/arithmetic.h"
#include "policy/sources/postgres/backend_layout.h"
#include "policy/sources/postgres/btree.h"

void host_memory_open(struct host_memory *memory, const struct platform *platform,
                      uint32_t most_copies)
{
    *memory = (struct host_memory){
        .platform = platform,
        .room = platform->state(platform, SHARED_AREA, sizeof *memory->room, true),
        .handle = platform->open_memory(platform)};
    memory->most_copies = memory->room && memory->handle >= 0 ? most_copies : 0;
}

void host_memory_close(struct host_memory *memory)
{
    if (memory->handle >= 0)
        memory->platform->close_memory(memory->platform, memory->handle);
    memory->handle = -1;
}

/* Small parts that lie far apart, for the price of one page. Each fills an equal share of `to`. */
static bool host_memory_gather(struct host_memory *memory, const struct addresses *from,
                               struct buffer to)
{
    if (memory->copies >= memory->most_copies)
        return false;
    memory->copies++;
    INVARIANT(memory->copies <= memory->most_copies);
    return memory->platform->copy_memory(memory->platform, memory->handle, from, to);
}

/* Returns the place that holds this page, or else the one that was used longest ago. */
static struct cached_page *place_for(struct host_memory *memory, uint64_t number)
{
    struct cached_page *oldest = &memory->cached[0];
    FOR_EACH (page, memory->cached) {
        if (page->number == number)
            return page;
        oldest = page->last_use < oldest->last_use ? page : oldest;
    }
    return oldest;
}

/* Empty if it cannot be read. */
static struct bytes page_at(struct host_memory *memory, uint64_t address)
{
    const uint64_t number = address / PAGE_BYTES;
    if (!is_address(address, 1) || !memory->room)
        return (struct bytes){0};
    struct cached_page *page = place_for(memory, number);
    const uint32_t slot = INDEX_OF(page, memory->cached);
    page->last_use = ++memory->uses;
    if (page->number != number) {
        page->number = number;
        page->readable = host_memory_gather(memory, &(struct addresses){1, {number * PAGE_BYTES}},
                                            ROOM(memory->room->pages, slot, 1));
    }
    return ITEMS(memory->room->pages, slot, page->readable);
}

bool host_memory_read(struct host_memory *memory, uint64_t address, struct buffer to)
{
    for (size_t done = 0; done < to.length;) {
        const struct bytes page = page_at(memory, address + done);
        if (page.length == 0)
            return false;
        const uint64_t start = (address + done) % PAGE_BYTES;
        const size_t piece = least(to.length - done, PAGE_BYTES - start);
        copy_from(buffer_part(to, done, piece), page, start);
        done += piece;
    }
    return true;
}

/*
 * Every frame between the executor and the hook saves registers, so some word of the stack points
 * to the scan. The slots that have led to one before are tried first, then all, the nearest first.
 */

/* A hundred times what a copy takes: a path of lookups leaves the budget to those of scans. */
#define WAIT_PER_VAIN_COPY_NS (500 * MICROSECOND)
/* Words that point this close to the stack point into it. */
#define STACK_REACH_BYTES MIB

enum {
    MOST_DOUBLINGS = 9,
    MOST_SEARCH_COPIES = CAPACITY(192, 12),
    PAGE_WORDS = PAGE_BYTES / sizeof(uint64_t),
};

/* The stack may end sooner. Returns the number of words. */
static uint32_t copy_stack(struct host_memory *memory, uint64_t stack)
{
    uint32_t copied = 0;
    while (memory->room && copied < STACK_WORDS) {
        const uint64_t address = stack + copied * sizeof stack;
        const uint64_t words =
            least(STACK_WORDS - copied, PAGE_WORDS - address / sizeof stack % PAGE_WORDS);
        if (!host_memory_read(memory, address, ROOM(memory->room->stack, copied, words)))
            break;
        copied += (uint32_t)words;
    }
    return copied;
}

static bool leads_to_scan(struct list_search *search, uint64_t word, uint64_t stack,
                          struct scan_finder finder)
{
    return is_address(word, sizeof(uint32_t)) && distance(word, stack) > STACK_REACH_BYTES &&
           finder.try_address(&search->memory, word, finder.context);
}

static void remember(struct list_search *search, uint32_t slot, uint32_t old_place)
{
    copy_bytes(ROOM(search->slots, 1, old_place), ITEMS(search->slots, 0, old_place));
    search->slots[0] = slot;
}

static bool try_known_slots(struct list_search *search, uint64_t stack, struct scan_finder finder)
{
    for (uint32_t i = 0; i < KNOWN_SLOTS && search->slots[i]; i++) {
        uint64_t word;
        if (host_memory_read(&search->memory, stack + search->slots[i] * sizeof word,
                             BUFFER_OF(word)) &&
            leads_to_scan(search, word, stack, finder)) {
            remember(search, search->slots[i], i);
            return true;
        }
    }
    return false;
}

static bool try_all_slots(struct list_search *search, uint64_t stack, struct scan_finder finder)
{
    const uint32_t count = copy_stack(&search->memory, stack);
    for (uint32_t slot = 1; slot < count && search->memory.copies < MOST_SEARCH_COPIES; slot++)
        if (leads_to_scan(search, search->memory.room->stack[slot], stack, finder)) {
            remember(search, slot, KNOWN_SLOTS - 1);
            return true;
        }
    return false;
}

static struct call_path *path_of(struct list_search *search, const struct read_event *read)
{
    struct call_path *path =
        &AT(search->paths, read->stack / (2 * sizeof read->stack) % CALL_PATHS);
    if (path->stack != read->stack)
        *path = (struct call_path){.stack = read->stack};
    return path;
}

bool list_search_run(struct list_search *search, const struct platform *platform,
                     const struct read_event *read, struct scan_finder finder)
{
    if (!read->waited || !is_address(read->stack, sizeof read->stack))
        return false;
    struct call_path *path = path_of(search, read);
    path->wait_to_pass_ns = excess(path->wait_to_pass_ns, read->duration_ns);
    if (path->wait_to_pass_ns > 0 || !read->may_search)
        return false;
    list_search_open(search, platform);
    const bool found =
        try_known_slots(search, read->stack, finder) || try_all_slots(search, read->stack, finder);
    host_memory_close(&search->memory);
    path->failures = found ? 0 : (uint32_t)least(path->failures + 1, MOST_DOUBLINGS);
    if (!found)
        path->wait_to_pass_ns = most(search->memory.copies * WAIT_PER_VAIN_COPY_NS,
                                     read->duration_ns << path->failures >> 1);
    return found;
}

bool list_search_follow(struct list_search *search, const struct question *question,
                        struct scan_finder finder, bool is_fetching)
{
    const struct read_event *read = question->read;
    if (is_fetching) {
        list_search_open(search, question->platform);
        const bool found = try_known_slots(search, read->stack, finder);
        host_memory_close(&search->memory);
        if (found)
            return true;
        /* The scan is known to be there, and its hints pay for looking again soon. */
        struct call_path *path = path_of(search, read);
        path->wait_to_pass_ns =
            least(path->wait_to_pass_ns, question->latency_ns << path->failures);
    }
    return list_search_run(search, question->platform, read, finder);
}

void list_search_was_in_vain(struct list_search *search, const struct read_event *read)
{
    path_of(search, read)->wait_to_pass_ns = (search->memory.copies + 1) * WAIT_PER_VAIN_COPY_NS;
}

struct host_memory *list_search_open(struct list_search *search, const struct platform *platform)
{
    host_memory_open(&search->memory, platform, MOST_SEARCH_COPIES);
    return &search->memory;
}

/*
 * After the address of the access method's state, a scan descriptor has the row being fetched. That
 * state holds the matching rows of one index page:
 *
 *     BTScanPosData, HashScanPosData   int first, last, current; items of 10 or 8 bytes
 *     SpGistScanOpaqueData             int count, next; row pointers
 *     GISTScanOpaqueData               1,024 items of 24 bytes; short count, next
 *
 * Where these lie differs between versions, so each place is tried. A shape is believed only if its
 * current item is the descriptor's row and every other item is sound.
 */

/* An array of items that each start with a row pointer. */
struct items {
    uint64_t address;
    uint32_t bytes;
    uint32_t first;
    uint32_t last;
    uint32_t current;
};

void row_list_begin(struct block_list *list, struct row_scratch *scratch)
{
    fill_bytes(BUFFER_OF(scratch->seen), 0xff);
    list->before = list->current = list->count = 0;
    list->complete = true;
}

void row_list_add(struct block_list *list, struct row_scratch *scratch, uint32_t block)
{
    list->last_row = block;
    if (scratch->seen[block % SEEN_BLOCKS] == block || list->count == LISTED_BLOCKS)
        return;
    scratch->seen[block % SEEN_BLOCKS] = block;
    list->blocks[list->count++] = block;
}

void row_list_begin_with_current(const struct row_search *search)
{
    row_list_begin(search->list, search->scratch);
    search->list->kind = LIST_OF_ROWS;
    search->list->backward = false;
    row_list_add(search->list, search->scratch, row_block(search->row));
}

/* After its row pointer, a B-tree or hash item has its place on the page. Only these ascend. */
static bool places_ascend(struct bytes items, uint32_t count, uint32_t bytes)
{
    uint16_t before = 0;
    for (uint32_t i = 0; i < count; i++) {
        const uint16_t place = load16(items, (size_t)i * bytes + sizeof(struct row_pointer));
        if (place == 0 || place > PG_PAGE_ROW_POINTERS ||
            place < before + (bytes == HASH_ITEM_BYTES))
            return false;
        before = place;
    }
    return true;
}

static bool take(const struct row_search *search, struct items items)
{
    struct row_pointer row;
    struct block_list *list = search->list;
    if (items.first > items.current || items.current > items.last ||
        ((uint64_t)items.last - items.first + 1) * items.bytes > MOST_ITEM_BYTES ||
        !host_memory_read(search->memory, items.address + (uint64_t)items.current * items.bytes,
                          BUFFER_OF(row)) ||
        !same_bytes(BYTES_OF(row), BYTES_OF(search->row)))
        return false;
    const uint32_t count = items.last - items.first + 1;
    const struct buffer copy = ROOM(search->scratch->items, 0, (size_t)count * items.bytes);
    if (!host_memory_read(search->memory, items.address + (uint64_t)items.first * items.bytes,
                          copy) ||
        ((items.bytes == HASH_ITEM_BYTES || items.bytes == BTREE_ITEM_BYTES) &&
         !places_ascend(as_bytes(copy), count, items.bytes)))
        return false;

    row_list_begin(list, search->scratch);
    list->kind = items.bytes == BTREE_ITEM_BYTES ? LIST_OF_LEAF_ROWS : LIST_OF_ROWS;
    /* A backward scan fills the array from its end. */
    list->backward = items.first > 0;
    for (uint32_t step = 0; step < count; step++) {
        const uint32_t i = list->backward ? count - 1 - step : step;
        copy_from(BUFFER_OF(row), as_bytes(copy), (size_t)i * items.bytes);
        if (!row_is_sound(row))
            return false;
        row_list_add(list, search->scratch, row_block(row));
        if (items.first + i == items.current)
            list->current = list->count - 1;
    }
    return true;
}

/* Hash first: its items can pass for a B-tree's, and the reverse hardly ever happens. */
static bool take_after_numbers(const struct row_search *search, uint64_t state)
{
    uint32_t head[STATE_HEAD_BYTES / sizeof(uint32_t)];
    if (!host_memory_read(search->memory, state, BUFFER_OF(head)))
        return false;
    for (uint32_t i = 0; i + 3 <= COUNT_OF(head); i++) {
        const uint64_t at = state + i * sizeof *head;
        const uint32_t n[] = {head[i], head[i + 1], head[i + 2]};
        if ((n[1] < MOST_INDEX_ITEMS &&
             take(search, (struct items){at + 3 * sizeof *n, HASH_ITEM_BYTES, n[0], n[1], n[2]})) ||
            (n[1] < PG_PAGE_ROW_POINTERS &&
             take(search,
                  (struct items){at + 3 * sizeof *n, BTREE_ITEM_BYTES, n[0], n[1], n[2]})) ||
            (n[0] <= MOST_INDEX_ITEMS && n[1] > 0 &&
             take(search, (struct items){at + 2 * sizeof *n, sizeof(struct row_pointer), 0,
                                         n[0] - 1, n[1] - 1})))
            return true;
    }
    return false;
}

static bool take_before_numbers(const struct row_search *search, uint64_t state)
{
    for (uint64_t at = state; at < state + GIST_HEAD_BYTES; at += sizeof at) {
        uint16_t n[2];
        if (!host_memory_read(search->memory, at + (uint64_t)GIST_ITEMS * GIST_ITEM_BYTES,
                              BUFFER_OF(n)))
            return false;
        if (n[1] > 0 && take(search, (struct items){at, GIST_ITEM_BYTES, 0, n[0] - 1U, n[1] - 1U}))
            return true;
    }
    return false;
}

/* That word is the row being fetched. The state's address is among those before it. */
static bool take_state(const struct row_search *search, const struct descriptor *scan, uint32_t row,
                       row_taker *take_other)
{
    for (uint32_t i = row - 1; i > 2; i--) {
        const uint64_t state = scan->words[i];
        if (!descriptor_has_state_at(scan, i) ||
            !(take_after_numbers(search, state) || take_before_numbers(search, state) ||
              take_other(search, state)))
            continue;
        if (descriptor_is_index_only(scan, i)) {
            row_list_begin(search->list, search->scratch);
            row_list_add(search->list, search->scratch, row_block(search->row));
        }
        return true;
    }
    return false;
}

bool row_list_find(struct host_memory *memory, uint64_t address, uint32_t block,
                   row_taker *take_other, struct row_scratch *scratch, struct block_list *list)
{
    struct descriptor scan;
    if (!is_address(address, sizeof address) ||
        !host_memory_read(memory, address, BUFFER_OF(scan)) ||
        !is_address(scan.words[0], sizeof address) || !is_address(scan.words[1], sizeof address))
        return false;
    struct row_search search = {.memory = memory, .scratch = scratch, .list = list};
    for (uint32_t i = 3; i < DESCRIPTOR_WORDS; i++) {
        copy_from(BUFFER_OF(search.row), ITEMS(scan.words, i, 1), 0);
        if (row_block(search.row) == block && row_is_sound(search.row) &&
            take_state(&search, &scan, i, take_other)) {
            list->index = scan.words[1];
            return true;
        }
    }
    return false;
}

/*
 * A bitmap has two sorted lists: of exact pages, and of lossy chunks with a bit for each of 256
 * pages. An iterator leads to them and has a cursor in each. Up to version 17 it ends with the page
 * that it gave out last, whose address is on the stack. From 18 the table's scan descriptor points
 * to it, and it runs some way ahead of the reads. That of a parallel scan is in shared memory.
 *
 * These structures are in no header, but in nodes/tidbitmap.c. Only real scans can test them.
 */

enum {
    CHUNK_PAGES = 256,
    MOST_LEAD_ENTRIES = 2048, /* of an iterator over the reads */
    STATUS_HASHED = 2,
    ITERATING_PRIVATELY = 1,
};

#define NO_BLOCK UINT32_MAX

/* PagetableEntry */
struct entry_head {
    uint32_t block;
    uint8_t status;
    uint8_t is_chunk;
};

struct entry {
    struct entry_head head;
    uint64_t bits[5];
};

struct counts {
    uint32_t entries;
    uint32_t most_entries;
    uint32_t pages;
    uint32_t chunks;
};

struct cursors {
    uint32_t page;
    uint32_t chunk;
    uint32_t bit;
};

/* TIDBitmap */
struct private_bitmap {
    uint64_t tag;
    uint64_t context;
    uint32_t status;
    uint64_t table;
    struct counts counts;
    uint32_t iterating;
    struct entry only_entry;
    uint64_t pages;
    uint64_t chunks;
};

/* TBMIterator; from 18, TBMPrivateIterator */
struct private_iterator {
    uint64_t bitmap;
    struct cursors cursors;
    uint32_t result;
};

/* TBMSharedIteratorState */
struct shared_bitmap {
    struct counts counts;
    uint64_t handles[3];
    uint64_t lock[2];
    struct cursors cursors;
};

/* TBMSharedIterator. Each of its arrays starts with a count of its users. */
struct shared_iterator {
    uint64_t bitmap;
    uint64_t entries;
    uint64_t pages;
    uint64_t chunks;
    uint32_t result;
};

/* 0 if the list has no such entry, or cannot be read. */
static uint64_t entry_address(struct host_memory *memory, const struct bitmap_place *place,
                              bool chunk, uint32_t number)
{
    const uint64_t array = chunk ? place->chunks : place->pages;
    uint64_t address = 0;
    uint32_t slot = 0;
    if (number >= (chunk ? place->chunk_count : place->page_count) ||
        !(place->entries
              ? host_memory_read(memory, array + number * sizeof slot, BUFFER_OF(slot))
              : host_memory_read(memory, array + number * sizeof address, BUFFER_OF(address))))
        return 0;
    return address + place->entries + slot * sizeof(struct entry);
}

static bool entry_is_sound(struct entry_head head, bool chunk)
{
    return head.is_chunk == chunk && head.block < NO_BLOCK - CHUNK_PAGES;
}

static bool read_entry(struct host_memory *memory, const struct bitmap_place *place, bool chunk,
                       uint32_t number, struct entry *entry)
{
    return host_memory_read(memory, entry_address(memory, place, chunk, number),
                            BUFFER_OF(*entry)) &&
           entry_is_sound(entry->head, chunk);
}

/* How many entries of a list start at or below the block, if that is near the cursor. */
static uint32_t count_up_to(struct host_memory *memory, const struct bitmap_place *place,
                            bool chunk, uint32_t cursor, uint32_t block)
{
    uint32_t low = (uint32_t)excess(cursor, MOST_LEAD_ENTRIES), high = cursor;
    /* The last is nearly always the one. */
    for (uint32_t probe = high - 1; low < high; probe = low + (high - low) / 2) {
        struct entry entry;
        if (read_entry(memory, place, chunk, probe, &entry) && entry.head.block <= block)
            low = probe + 1;
        else
            high = probe;
    }
    return low;
}

/* The chunk's first page from `from` on. */
static uint32_t first_in_chunk(const struct entry *chunk, uint32_t from)
{
    for (uint64_t bit = excess(from, chunk->head.block); bit < CHUNK_PAGES; bit++)
        if (chunk->bits[bit / 64] >> bit % 64 & 1)
            return chunk->head.block + (uint32_t)bit;
    return NO_BLOCK;
}

/* Whether the iterator has lately given out the block. The place then lies just beyond it. */
static bool stand_at(struct host_memory *memory, struct counts counts, struct cursors cursors,
                     uint32_t block, struct bitmap_place *place)
{
    if ((uint64_t)counts.pages + counts.chunks != counts.entries || counts.entries > INT32_MAX ||
        cursors.page > counts.pages || cursors.chunk > counts.chunks || cursors.bit > CHUNK_PAGES)
        return false;
    place->page_count = counts.pages;
    place->chunk_count = counts.chunks;
    place->next_page = count_up_to(memory, place, false, cursors.page, block);
    const uint32_t chunks_begun = (uint32_t)least(cursors.chunk + 1, counts.chunks);
    place->next_chunk = (uint32_t)excess(count_up_to(memory, place, true, chunks_begun, block), 1);
    struct entry entry;
    return (read_entry(memory, place, false, place->next_page - 1, &entry) &&
            entry.head.block == block) ||
           (read_entry(memory, place, true, place->next_chunk, &entry) &&
            first_in_chunk(&entry, block) == block);
}

static bool enter_private(struct host_memory *memory, uint64_t address, uint32_t block,
                          struct bitmap_place *place)
{
    struct private_iterator iterator;
    struct private_bitmap bitmap;
    if (!is_address(address, sizeof address) ||
        !host_memory_read(memory, address, BUFFER_OF(iterator)) ||
        !host_memory_read(memory, iterator.bitmap, BUFFER_OF(bitmap)) ||
        bitmap.status != STATUS_HASHED || bitmap.iterating != ITERATING_PRIVATELY)
        return false;
    *place = (struct bitmap_place){address, bitmap.pages, bitmap.chunks, .entries = 0};
    return stand_at(memory, bitmap.counts, iterator.cursors, block, place);
}

static bool enter_shared(struct host_memory *memory, uint64_t address, uint32_t block,
                         struct bitmap_place *place)
{
    struct shared_iterator iterator;
    struct shared_bitmap bitmap;
    if (!is_address(address, sizeof address) ||
        !host_memory_read(
            memory, address,
            buffer_part(BUFFER_OF(iterator), 0, offsetof(struct shared_iterator, result))) ||
        !is_address(iterator.entries, sizeof address) ||
        !host_memory_read(memory, iterator.bitmap, BUFFER_OF(bitmap)))
        return false;
    *place = (struct bitmap_place){address, iterator.pages + sizeof(uint32_t),
                                   iterator.chunks + sizeof(uint32_t),
                                   .entries = iterator.entries + sizeof(uint64_t)};
    return stand_at(memory, bitmap.counts, bitmap.cursors, block, place);
}

static bool enter_by_result(struct host_memory *memory, uint64_t address, uint32_t block,
                            struct bitmap_place *place)
{
    uint32_t result;
    return host_memory_read(memory, address, BUFFER_OF(result)) && result == block &&
           (enter_private(memory, address - offsetof(struct private_iterator, result), block,
                          place) ||
            enter_shared(memory, address - offsetof(struct shared_iterator, result), block, place));
}

/* The table, a snapshot, no keys; then a flag for a shared iterator, and the iterator. */
static bool enter_by_descriptor(struct host_memory *memory, uint64_t address, uint32_t block,
                                struct bitmap_place *place)
{
    uint64_t words[TABLE_DESCRIPTOR_WORDS];
    if (!is_address(address, sizeof *words) ||
        !host_memory_read(memory, address, BUFFER_OF(words)) ||
        !is_address(words[0], sizeof *words) || !is_address(words[1], sizeof *words) ||
        words[3] != 0)
        return false;
    for (uint32_t i = 5; i < TABLE_DESCRIPTOR_WORDS; i++) {
        const uint8_t shared = load8(ITEMS(words, i - 1, 1), 0);
        if (shared <= 1 && (shared ? enter_shared : enter_private)(memory, words[i], block, place))
            return true;
    }
    return false;
}

bool page_list_find(struct host_memory *memory, uint64_t address, uint32_t block,
                    struct block_list *list)
{
    if (!enter_by_result(memory, address, block, &list->bitmap) &&
        !enter_by_descriptor(memory, address, block, &list->bitmap))
        return false;
    list->kind = LIST_OF_PAGES;
    list->index = list->current = 0;
    list->backward = list->complete = false;
    list->before = excess((uint64_t)list->bitmap.next_page + list->bitmap.next_chunk, 1);
    list->blocks[0] = block;
    list->count = 1;
    return true;
}

static bool is_still_there(struct host_memory *memory, const struct bitmap_place *place,
                           uint32_t block)
{
    struct bitmap_place now;
    return (place->entries ? enter_shared : enter_private)(memory, place->iterator, block, &now) &&
           now.pages == place->pages && now.chunks == place->chunks &&
           now.page_count == place->page_count && now.chunk_count == place->chunk_count;
}

/* The next exact pages. Their entries lie all over a hash table. */
struct page_batch {
    uint32_t first;
    struct addresses addresses;
    struct entry_head heads[COUNT_OF((struct addresses){0}.each)];
};

static bool read_next_page(struct host_memory *memory, const struct bitmap_place *place,
                           struct page_batch *batch, uint32_t *block)
{
    struct addresses *const from = &batch->addresses;
    if (place->next_page - batch->first >= from->count) {
        batch->first = place->next_page;
        from->count = (uint32_t)least(place->page_count - batch->first, COUNT_OF(from->each));
        for (uint32_t i = 0; i < from->count; i++)
            from->each[i] = entry_address(memory, place, false, batch->first + i);
        if (!host_memory_gather(memory, from, ROOM(batch->heads, 0, from->count)))
            return false;
    }
    *block = batch->heads[place->next_page - batch->first].block;
    return entry_is_sound(batch->heads[place->next_page - batch->first], false);
}

void page_list_extend(struct host_memory *memory, uint32_t block, uint32_t blocks,
                      struct block_list *list)
{
    struct bitmap_place *place = &list->bitmap;
    struct page_batch batch = {0};
    list->complete = !is_still_there(memory, place, block);
    for (; blocks > 0 && !list->complete && list->count < LISTED_BLOCKS; blocks--) {
        const uint32_t last = list->blocks[list->count - 1];
        uint32_t exact = NO_BLOCK;
        struct entry chunk = {.head.block = NO_BLOCK};
        const bool has_chunk = place->next_chunk < place->chunk_count;
        if ((place->next_page < place->page_count &&
             !read_next_page(memory, place, &batch, &exact)) ||
            (has_chunk && !read_entry(memory, place, true, place->next_chunk, &chunk))) {
            list->complete = memory->copies < memory->most_copies;
            return;
        }
        const uint32_t lossy = first_in_chunk(&chunk, last + 1);
        if (has_chunk && lossy == NO_BLOCK) {
            place->next_chunk++;
            continue;
        }
        const uint32_t next = (uint32_t)least(exact, lossy);
        place->next_page += next == exact;
        list->complete = next == NO_BLOCK || next <= last;
        if (!list->complete)
            list->blocks[list->count++] = next;
    }
}

/*
 * The state of a B-tree scan starts with a flag, the number of its conditions and their address.
 * Among the next words is the address of a record for each list of keys, the first column's first:
 *
 *     13 to 16   int condition, current, marked, count; Datum *keys
 *     17         int condition, current, count; Datum *keys
 *     18 and 19  int condition, count; Datum *keys
 *
 * Each place is tried, and believed only if the keys there ascend.
 */

enum {
    MOST_CONDITIONS = 128,
    MOST_KEYS = 1 << 27, /* in one array of the server's */
    SAMPLED_KEYS = 8,
};

bool key_array_read(struct host_memory *memory, const struct key_array *array, uint32_t place,
                    key_value *value)
{
    uint64_t datum;
    uint8_t bytes[BTREE_KEY_BYTES];
    if (!host_memory_read(memory, array->address + place * sizeof datum, BUFFER_OF(datum)) ||
        (array->by_reference && !host_memory_read(memory, datum, BUFFER_OF(bytes))))
        return false;
    *value = array->by_reference ? key_value_of_bytes(BYTES_OF(bytes))
                                 : key_value_of_integer((int64_t)datum);
    return true;
}

uint32_t key_array_place(struct host_memory *memory, const struct key_array *array, key_value value)
{
    uint32_t from = 0;
    for (uint32_t to = array->count; from < to;) {
        const uint32_t middle = from + (to - from) / 2;
        key_value found;
        if (!key_array_read(memory, array, middle, &found))
            return array->count;
        if (found < value)
            from = middle + 1;
        else
            to = middle;
    }
    return from;
}

/* The first few keys, and the last. */
static bool ascends(struct host_memory *memory, const struct key_array *array)
{
    const uint32_t samples = (uint32_t)least(array->count, SAMPLED_KEYS);
    key_value before = 0, value;
    for (uint32_t i = 0; i < samples; i++, before = value)
        if (!key_array_read(memory, array, i + 1 < samples ? i : array->count - 1, &value) ||
            (i > 0 && value <= before))
            return false;
    return true;
}

/* A cursor can pass for a count, so the longest array wins. */
static void try_record(struct host_memory *memory, const union list_record *record,
                       struct key_array *best)
{
    for (uint32_t field = 1; field <= 3; field++) {
        struct key_array array = *best;
        array.count = record->numbers[field];
        array.address = record->words[field / 2 + 1];
        if (array.count <= most(best->count, 1) || array.count > MOST_KEYS ||
            !is_address(array.address, sizeof(uint64_t)))
            continue;
        array.by_reference = true;
        if (!ascends(memory, &array)) {
            array.by_reference = false;
            if (!ascends(memory, &array))
                continue;
        }
        *best = array;
    }
}

static bool try_state(struct host_memory *memory, uint64_t address, struct key_array *array)
{
    struct btree_state head;
    if (!host_memory_read(memory, address, BUFFER_OF(head)) || head.can_match != 1 ||
        head.conditions > MOST_CONDITIONS || !is_address(head.words[0], sizeof address))
        return false;
    for (uint32_t i = 1; i < COUNT_OF(head.words); i++) {
        union list_record record;
        if (is_address(head.words[i], sizeof address) &&
            host_memory_read(memory, head.words[i], BUFFER_OF(record)) &&
            record.numbers[0] < head.conditions)
            try_record(memory, &record, array);
    }
    return true;
}

bool key_array_find(struct host_memory *memory, uint64_t address, struct key_array *array)
{
    struct descriptor scan;
    if (!is_address(address, sizeof address) ||
        !host_memory_read(memory, address, BUFFER_OF(scan)) ||
        (scan.words[0] != 0 && !is_address(scan.words[0], sizeof address)) ||
        !is_address(scan.words[1], sizeof address) || !is_address(scan.words[2], sizeof address) ||
        (uint32_t)scan.words[3] > MOST_CONDITIONS || scan.words[3] >> 32 > MOST_CONDITIONS)
        return false;
    for (uint32_t i = 4; i < DESCRIPTOR_WORDS; i++)
        if (descriptor_has_state_at(&scan, i)) {
            /* A scan for a bitmap knows no table. */
            *array = (struct key_array){.for_bitmap = scan.words[0] == 0,
                                        .index_only = descriptor_is_index_only(&scan, i)};
            if (try_state(memory, scan.words[i], array))
                return true;
        }
    return false;
}
