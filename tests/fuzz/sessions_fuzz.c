/*
 * Plays a backend's long session of well-formed pages and lists: leaves of several indexes, and the
 * rows that they name, of any table and in any order. Now and then a call is cut off, as by a
 * fault.
 */
#include <setjmp.h>
#include <stdlib.h>

#include "include/arithmetic.h"
#include "policy/engine.h"
#include "tests/fuzz/order.h"
#include "tests/sim/btree_builder.h"
#include "tests/sim/fake_platform.h"

enum {
    INDEXES = 8,
    TABLES = 3,
    FIRST_INDEX_FD = 20,
    MOST_READS = 2500,
    GATHERED_ROWS = 512,
    TABLE_BLOCKS = 2 * PG_SEGMENT_BLOCKS,
};

/* Bits of `kind`, above the three that choose what is done. */
enum { BACKWARD = 0x08, LISTED = 0x10, CACHED = 0x20, SKIPPING = 0x40, POSTINGS_DESCEND = 0x80 };

static struct index {
    uint32_t number; /* of the last leaf read */
    uint8_t page[PG_PAGE_BYTES];
    struct btree_leaf leaf;
    uint32_t gathered[GATHERED_ROWS];
    uint32_t gathered_count;
} indexes[INDEXES];

static struct device devices[STATE_DEVICES];
static struct traffic traffic[STATE_DEVICES];
static _Atomic uint64_t rate_clock;
static struct fake_platform fake;
static struct settings settings;
static struct reader reader;
static uint64_t now_ns;
static uint32_t reads, calls_to_cut;
static bool observing;
static jmp_buf cut;
static const struct engine engine = {.settings = &settings,
                                     .platform = &fake.platform,
                                     .devices = &devices,
                                     .traffic = &traffic,
                                     .rate_clock = &rate_clock};

static bool find_part_or_cut(const struct platform *self, int32_t fd, uint32_t part, uint64_t at_ns,
                             struct open_file *found)
{
    if (calls_to_cut > 0 && --calls_to_cut == 0)
        longjmp(cut, 1);
    return fake_platform_functions.find_part(self, fd, part, at_ns, found);
}

static enum file_copy copy_nothing_yet(const struct platform *self, int32_t fd, uint64_t offset,
                                       bool due, struct buffer to)
{
    (void)self, (void)fd, (void)offset, (void)due, (void)to;
    return FILE_COPY_NOT_YET;
}

static void make_read(struct read_event read, const struct fuzz_order *order)
{
    read.file.series = (uint64_t)read.file.fd;
    read.file.id = read.file.series + (read.file.fd == DATA_FD ? read.file.part % 2 : 0);
    read.may_search = true;
    read.cold = !(order->kind & CACHED) || order->medium % 4;
    read.waited = !(order->kind & CACHED);
    read.duration_ns = read.waited ? 10 * MILLISECOND : MICROSECOND;
    read.fetched_bytes = read.waited ? read.length : 0;
    read.now_ns = now_ns += read.duration_ns;
    read.file_reads = read.thread_reads = ++reads;
    read.stack = FAKE_STACK + (uint64_t)(order->small >> 6) * 16;
    struct outcome outcome;
    if (setjmp(cut) != 0) {
        engine_handle(&engine, &reader, &(struct event){.kind = EVENT_ABANDON}, &outcome);
        return;
    }
    show_read(&engine, &reader, &read, observing, &outcome);
    if (fake.memory_is_open || outcome.hint_count > (observing ? 0 : MAX_HINTS_PER_READ))
        abort();
}

/* Most orders are for one of two, or no long story would be told of any. */
static struct index *index_of(const struct fuzz_order *order)
{
    return &indexes[order->medium >> 13 ? order->small % 8 == 0 : order->small % INDEXES];
}

/* The table is in the index's order, nearly so, or shuffled. */
static uint32_t block_for(const struct fuzz_order *order, uint32_t leaf, uint32_t item)
{
    const uint32_t row = leaf * 64 + item;
    const uint32_t blocks[] = {row / 2, row * 3, row * 2654435761U >> 14, row * 2654435761U >> 20};
    return blocks[order->large >> 30] % (TABLE_BLOCKS - BTREE_MAX_ROWS);
}

/* Every other index has aged, so that its leaves lie all over the file. */
static uint32_t block_of_leaf(const struct index *index, uint32_t number)
{
    return (index - indexes) % 2 ? number * 37 % 1021 : number;
}

static void fill_leaf(struct index *index, const struct fuzz_order *order)
{
    const uint32_t items = 1 + order->large % (BTREE_MAX_ITEMS + 4);
    const uint32_t postings = 1 + (order->large >> 12 & 1) * (order->large >> 13 & 15);
    build_leaf(index->page, block_of_leaf(index, index->number - 1),
               index->number % 64 ? block_of_leaf(index, index->number + 1) : 0);
    if (index->number % 64)
        build_item(index->page, (struct built_item){.key_words = 1, .rows = 1});
    for (uint32_t item = 0; item < items / (order->large >> 17 & 1 ? postings : 1); item++) {
        const uint32_t block = block_for(order, index->number, item);
        uint8_t *const at = build_item(
            index->page, (struct built_item){item >> (order->large >> 18 & 3) * 2, 1, block,
                                             postings, (order->large >> 20 & 7) == item % 16});
        for (uint32_t row = 1; at && row < postings && order->large >> 31; row++)
            built_put_row(at + 16 + (size_t)6 * row, (block + row * 301) % TABLE_BLOCKS, 1);
    }
}

static void read_next_leaf(const struct fuzz_order *order)
{
    struct index *index = index_of(order);
    index->number = 1 + (index->number + (order->kind & BACKWARD ? 254 : 0)) % 256;
    fill_leaf(index, order);
    btree_page_decode(BYTES_OF(index->page), DEAD_ITEMS_SKIPPED, &index->leaf);
    for (uint32_t row = 0; row < index->leaf.rows; row++)
        index->gathered[index->gathered_count++ % GATHERED_ROWS] = index->leaf.blocks[row];
    make_read(
        (struct read_event){.file.fd = FIRST_INDEX_FD + (int32_t)(index - indexes),
                            .offset = (uint64_t)block_of_leaf(index, index->number) * PG_PAGE_BYTES,
                            .length = PG_PAGE_BYTES,
                            .data = BYTES_OF(index->page)},
        order);
}

/* `list` has the blocks in the order of reading. */
static void read_blocks(const struct built_list *list, uint32_t count,
                        const struct fuzz_order *order)
{
    static const int32_t fds[TABLES] = {DATA_FD, OTHER_FD, FAKE_FDS};
    static uint8_t pages[3 * PG_PAGE_BYTES];
    build_heap_header(pages);
    const size_t bytes = (order->medium % 32 == 1 ? 3 : 1) * (size_t)PG_PAGE_BYTES;
    fake.list = order->kind & LISTED ? list : NULL;
    for (uint32_t i = 0; i < least(count, list->count) && reads < MOST_READS;
         i += order->kind & SKIPPING ? 1 + order->medium / 256 % 8 * (i % 3) : 1) {
        fake.current = i;
        make_read((struct read_event){.file = {.fd = fds[order->small / INDEXES % 8 % TABLES],
                                               .part = list->blocks[i] / PG_SEGMENT_BLOCKS},
                                      .offset = (uint64_t)(list->blocks[i] % PG_SEGMENT_BLOCKS) *
                                                PG_PAGE_BYTES,
                                      .length = bytes,
                                      .data = ITEMS(pages, 0, bytes)},
                  order);
    }
    fake.list = NULL;
    fake.stack[FAKE_STACK_WORDS / 2] = 0;
}

static void read_in_index_order(const struct fuzz_order *order, uint32_t first, uint32_t count)
{
    static uint32_t blocks[BTREE_MAX_ROWS];
    const struct btree_leaf *leaf = &index_of(order)->leaf;
    const bool backward = order->kind & BACKWARD;
    uint32_t rows = 0;
    for (uint32_t end = leaf->rows, start = end; backward && start-- > 0;)
        for (; (leaf->marks[start] & ROW_STARTS_ITEM) && end > start; end = start)
            for (uint32_t i = 0; i < end - start; i++)
                blocks[rows++] =
                    leaf->blocks[order->kind & POSTINGS_DESCEND ? end - 1 - i : start + i];
    for (; rows < leaf->rows; rows++)
        blocks[rows] = leaf->blocks[rows];
    first = (uint32_t)least(first, rows);
    read_blocks(&(struct built_list){backward ? BUILT_BTREE_BACKWARD : BUILT_BTREE,
                                     (uint32_t)least(rows - first, MOST_BUILT_ROWS),
                                     blocks + first},
                count, order);
}

static int ascending(const void *a, const void *b)
{
    return (*(const uint32_t *)a > *(const uint32_t *)b) -
           (*(const uint32_t *)a < *(const uint32_t *)b);
}

static void read_in_block_order(const struct fuzz_order *order)
{
    struct index *index = index_of(order);
    const uint32_t gathered = (uint32_t)least(index->gathered_count, GATHERED_ROWS);
    qsort(index->gathered, gathered, sizeof *index->gathered, ascending);
    index->gathered_count = 0;
    for (uint32_t i = 0; i < gathered; i++)
        if (i == 0 || index->gathered[i] != index->gathered[index->gathered_count - 1])
            index->gathered[index->gathered_count++] = index->gathered[i];
    /* All from the start, or a few from anywhere, as lookups that meet them by chance. */
    const bool few = order->medium % 2;
    const uint32_t first = few ? (order->large >> 8) % (index->gathered_count + 1) : 0;
    read_blocks(&(struct built_list){BUILT_BITMAP + order->large % 4, index->gathered_count - first,
                                     index->gathered + first},
                few ? 1 + order->medium / 2 % 3U : 1U << order->medium / 2 % 10, order);
}

/* An index-only scan, and between its leaves some lookups in any table that meet its rows. */
static void read_leaves_among_lookups(const struct fuzz_order *order, uint32_t rounds)
{
    const struct index *index = index_of(order);
    unsigned seed = order->large;
    for (uint32_t round = 0; round < rounds && reads < MOST_READS; round++) {
        for (int leaves = 1 + rand_r(&seed) % 4; leaves > 0; leaves--)
            read_next_leaf(order);
        for (int lookups = rand_r(&seed) % 5; lookups > 0; lookups--) {
            const uint32_t row = index->gathered_count - 1 - (uint32_t)rand_r(&seed) % 128;
            read_blocks(
                &(struct built_list){BUILT_BITMAP, 1, &index->gathered[row % GATHERED_ROWS]}, 1,
                &(struct fuzz_order){.small = (uint8_t)(rand_r(&seed) % TABLES * INDEXES)});
        }
    }
}

static void change_surroundings(const struct fuzz_order *order)
{
    observing = order->small % 8 == 0;
    settings.postgres = order->small % 8 == 1 ? POSTGRES_PAGES : POSTGRES_ON;
    fake.refuses_memory = order->small % 16 == 2;
    fake.second_part_closed = order->small % 8 == 3;
    fake.file = (const char *[]){"standby.signal", "recovery.signal", "recovery.conf",
                                 NULL}[least(order->small / 16, 3)];
    calls_to_cut = order->medium % 4 ? 0 : order->medium / 4 % 16;
    now_ns += order->large % 4 ? 0 : 2 * SECOND;
    index_of(order)->number += order->kind & SKIPPING ? order->medium : 0;
}

static void obey(const struct fuzz_order *order)
{
    const uint32_t leaves = 1U << order->medium % 5;
    switch (order->kind % 8) {
    case 0:
    case 1:
        for (uint32_t i = 0; i < leaves; i++)
            read_next_leaf(order);
        break;
    case 2:
        read_in_index_order(order, order->large % 32, 1U << order->medium % 7);
        break;
    case 3:
        read_in_block_order(order);
        break;
    case 4:
        read_leaves_among_lookups(order, leaves);
        break;
    case 5:
        change_surroundings(order);
        break;
    default:
        for (uint32_t i = 0; i < leaves && reads < MOST_READS; i++) {
            read_next_leaf(order);
            read_in_index_order(order, 0, BTREE_MAX_ROWS);
        }
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fake_platform_free(&fake);
    memset(&fake, 0, sizeof fake);
    memset(devices, 0, sizeof devices);
    memset(traffic, 0, sizeof traffic);
    memset(indexes, 0, sizeof indexes);
    fake.platform = fake_platform_functions;
    fake.platform.find_part = find_part_or_cut;
    fake.platform.copy_from_file = copy_nothing_yet;
    fake.split = true;
    fake.program = "postgres";
    settings.postgres = POSTGRES_ON;
    settings.limits = (struct limits){DEFAULT_DEPTH, DEFAULT_WINDOW, DEFAULT_OVERREAD, 0};
    reader = (struct reader){.id = 1};
    now_ns = SECOND;
    reads = calls_to_cut = 0;
    observing = false;
    for (struct fuzz_order order; reads < MOST_READS && next_order(&data, &size, &order);)
        obey(&order);
    return 0;
}
