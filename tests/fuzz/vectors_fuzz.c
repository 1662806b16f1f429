/*
 * Plays pgvector's searches over memory and pages that are sound, damaged or arbitrary. The input
 * lays out a search of any version, reads along it, and changes any part of it in between.
 */
#include <stdlib.h>

#include "tests/fuzz/order.h"
#include "tests/sim/fake_backend.h"
#include "tests/sim/vector_builder.h"

/* For the neighbours and the candidates, each in the known places and then in all. */
enum { MOST_COPIES_PER_READ = 4 * 192, MOST_FILE_COPIES_PER_READ = 64 };
enum { MOST_READS = 600, SEGMENT_BLOCKS = 131072 };

enum page_kind { OF_A_GRAPH, OF_A_LIST, OF_A_TABLE };

static uint32_t blocks[MOST_BUILT_NODES], reads, file_copies;
static struct fuzz_order file_order; /* says what the copies of the file hold */
static bool is_observing;

/* Numbers that follow from a seed. They ascend in steps of about `step`. */
static void draw_blocks(uint32_t *to, uint32_t count, uint32_t seed, uint32_t step)
{
    for (uint32_t i = 0; i < count; i++)
        to[i] = seed + i * step + (seed * i >> 3) % (step + 1);
}

static enum file_copy copy_from_file(const struct platform *self, int32_t fd, uint64_t offset,
                                     bool due, struct buffer to)
{
    (void)self, (void)fd, (void)due;
    static uint8_t bytes[BUILT_PAGE_BYTES];
    const struct image page = {bytes, 0};
    const uint32_t block = (uint32_t)(offset / BUILT_PAGE_BYTES), count = file_order.small % 100U;
    uint32_t listed[MOST_BUILT_NODES];
    if (is_observing || ++file_copies > MOST_FILE_COPIES_PER_READ ||
        offset % BUILT_PAGE_BYTES + to.length > BUILT_PAGE_BYTES)
        abort();
    draw_blocks(listed, 2 * count, block * 40 + 2, file_order.medium % 64U);
    if (to.length < BUILT_PAGE_BYTES)
        build_list_page(page, block + file_order.medium % 3U);
    else if (file_order.kind & 64)
        build_directory_page(page, listed, 1 + count % 8);
    else
        build_graph_page(page, listed, 2 * count);
    /* This spoils the header, a line pointer, or the start of the neighbours' tuple. */
    if (file_order.large % 4 == 1)
        put(page,
            file_order.large & 16 ? 12 + file_order.medium % 20U : (8052 - 12 * count) / 8 * 8 + 2,
            file_order.large >> 8, 2);
    memcpy(to.start, bytes + offset % BUILT_PAGE_BYTES, to.length);
    const uint32_t luck = (file_order.large + block + reads) % 64;
    return luck >= 16                 ? FILE_COPY_DONE
           : file_order.small == luck ? FILE_COPY_REFUSED
                                      : FILE_COPY_NOT_YET;
}

static void read_block(enum page_kind kind, uint32_t block, uint32_t link,
                       const struct fuzz_order *order)
{
    static uint8_t bytes[BUILT_PAGE_BYTES];
    if (kind == OF_A_GRAPH)
        build_graph_page((struct image){bytes, 0}, blocks, 0);
    else if (kind == OF_A_LIST)
        build_list_page((struct image){bytes, 0}, link);
    else
        build_heap_header(bytes);
    const bool waited = (order->large + reads) % 8 != 2;
    const uint64_t duration_ns = waited ? 10 * MILLISECOND : MICROSECOND;
    const struct read_event read = {
        .file = {.fd = DATA_FD,
                 .part = block / SEGMENT_BLOCKS,
                 .series = order->small == UINT8_MAX,
                 .id = DATA_FD + block / SEGMENT_BLOCKS % 2},
        .offset = (uint64_t)(block % SEGMENT_BLOCKS) * BUILT_PAGE_BYTES,
        .length = sizeof bytes,
        .data = BYTES_OF(bytes),
        .stack = FAKE_STACK,
        .cold = true,
        .may_search = true,
        .now_ns = now_ns += duration_ns,
        .duration_ns = duration_ns,
        .waited = waited,
        .fetched_bytes = waited && order->medium % 2 ? sizeof bytes : 0,
    };
    struct outcome outcome;
    reads++;
    fake.copies = file_copies = 0;
    is_observing = order->medium % 64 == 7;
    show_read(&engine, &reader, &read, is_observing, &outcome);
    if (fake.memory_is_open || fake.copies > MOST_COPIES_PER_READ)
        abort();
    for (uint32_t i = 0; i < outcome.hint_count; i++)
        if (outcome.hints[i].length == 0 || outcome.hints[i].offset >= 1024 * MIB)
            abort();
}

/* Changes a number or an address near the start of one of the image's parts. */
static void damage(const struct fuzz_order *order)
{
    static const uint32_t parts[] = {AT_DESCRIPTOR,    AT_STATE,   AT_HEAP,           AT_SORT,
                                     AT_NEIGHBOURS,    AT_CELLS,   AT_HEAP_NODES,     AT_HEAP_NODES,
                                     AT_HEAP_ELEMENTS, AT_RESULTS, AT_RESULT_ELEMENTS};
    const uint64_t at = parts[order->small % COUNT_OF(parts)] + order->medium % 384U;
    if (order->large % 4 == 0)
        put_address(backend_image, at / 8 * 8,
                    at / 64 * 64 + (order->large >> 2) % 4 * BUILT_NODE_BYTES);
    else
        put(backend_image, at, order->large >> 2, order->large % 4);
}

/* Half of all searches are damaged once they have been laid out. */
static void set_stack(uint32_t slot, uint64_t word, const struct fuzz_order *order)
{
    fake.stack[FAKE_STACK_WORDS / 2 + slot] = word;
    if (order->kind >= 128)
        damage(order);
}

static void search_lists(uint32_t version, uint32_t count, const struct fuzz_order *order)
{
    for (uint32_t current = 0; current < least(count, 4); current++) {
        set_stack(0, build_probes(backend_image, version, blocks, count, current), order);
        for (uint32_t page = 0, block = blocks[current]; page <= order->small % 8U; page++) {
            const uint32_t link = block + (page < order->small % 5U ? 1 : order->medium);
            read_block(OF_A_LIST, block, link, order);
            block = link;
        }
    }
}

static void obey(const struct fuzz_order *order)
{
    const uint32_t version = OLDEST_PGVECTOR + order->kind / 8U % 4;
    const uint32_t count =
        1 + order->medium % (order->small < 200 ? 16U : (uint32_t)MOST_BUILT_NODES);
    draw_blocks(blocks, count, order->large >> order->small % 24, order->small);
    switch (order->kind % 8) {
    case 0:
        file_order = *order;
        return;
    case 1:
        search_lists(version, count, order);
        return;
    case 2:
        set_stack(0,
                  order->small % 2 ? build_graph_results(backend_image, version, blocks, count)
                                   : build_sorted_results(backend_image, blocks, count, 0),
                  order);
        break;
    case 3:
        fake.stack[order->medium % FAKE_STACK_WORDS] =
            FAKE_IMAGE + order->large % VECTOR_IMAGE_BYTES;
        return;
    default:
        set_stack(1, build_neighbours(backend_image, version, blocks, count), order);
        set_stack(2, build_candidates(backend_image, version, blocks, order->small % (count + 1)),
                  order);
    }
    for (uint32_t i = 0; i < least(count, 12); i += 1 + (order->large >> i) % 8 / 7)
        read_block(order->kind % 8 == 2 ? OF_A_TABLE : OF_A_GRAPH, blocks[i], 0, order);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    start_backend();
    fake.platform.copy_from_file = copy_from_file;
    file_order = (struct fuzz_order){.small = 8, .medium = 5};
    reads = 0;
    memcpy(fake.image + AT_SORT, data, least(size, VECTOR_IMAGE_BYTES));
    for (struct fuzz_order order; reads < MOST_READS && next_order(&data, &size, &order);)
        obey(&order);
    return 0;
}
