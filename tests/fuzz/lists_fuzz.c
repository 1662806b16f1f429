/*
 * Runs the search for a backend's lists over arbitrary memory. Random bytes are seldom a scan, so
 * the input can also lay out a sound one, and then damage it or point its words anywhere.
 */
#include <stdlib.h>

#include "include/arithmetic.h"
#include "tests/fuzz/order.h"
#include "tests/sim/fake_backend.h"

/* A search, and one extension of a bitmap's list. */
enum { MOST_COPIES_PER_READ = 2 * 192, BLOCK_BYTES = 8192, SEGMENT_BLOCKS = 131072 };
enum { MOST_READS = 1000 };

static uint32_t blocks[MOST_BUILT_PAGES], current, reads;
static struct built_list list;

static void read_block(uint32_t block, const struct fuzz_order *order)
{
    static uint8_t pages[3 * BLOCK_BYTES];
    build_heap_header(pages);
    const struct bytes data = {pages, (size_t)(order->large % 16 == 1 ? 3 : 1) * BLOCK_BYTES};
    const bool waited = order->large % 8 != 2;
    const struct read_event read = {
        .file = {.fd = DATA_FD,
                 .part = block / SEGMENT_BLOCKS,
                 .id = DATA_FD + block / SEGMENT_BLOCKS % 2},
        .offset = (uint64_t)(block % SEGMENT_BLOCKS) * BLOCK_BYTES,
        .length = data.length,
        .data = data,
        .stack = FAKE_STACK + (uint64_t)(order->large >> 28) * 16,
        .cold = true,
        .may_search = true,
        .now_ns = now_ns += waited ? 10 * MILLISECOND : MICROSECOND,
        .duration_ns = waited ? 10 * MILLISECOND : MICROSECOND,
        .waited = waited,
    };
    struct outcome outcome;
    reads++;
    fake.copies = 0;
    show_read(&engine, &reader, &read, false, &outcome);
    if (fake.memory_is_open || fake.copies > MOST_COPIES_PER_READ)
        abort();
    for (uint32_t i = 0; i < outcome.hint_count; i++)
        if (outcome.hints[i].length == 0 || outcome.hints[i].offset >= 1024 * MIB)
            abort();
}

static void lay_out(const struct fuzz_order *order)
{
    list = (struct built_list){order->small % BUILT_KINDS, 0, blocks};
    list.count = 1 + (order->medium >> order->kind / 32) %
                         (list.kind < BUILT_BITMAP ? (uint32_t)MOST_BUILT_ROWS : 2500U);
    for (uint32_t i = 0; i < list.count; i++)
        blocks[i] = (order->large >> 12) + i + i * (order->large % 256) / 4;
    current = order->small / 16 % (uint32_t)most(list.count, 1);
    fake.stack[FAKE_STACK_WORDS / 2] = build_scan(backend_image, &list, current);
}

/* Most of what matters lies near the start of one of a few parts of the image. */
static uint64_t place_of(const struct fuzz_order *order)
{
    static const uint32_t parts[] = {AT_DESCRIPTOR, AT_ITERATOR, AT_STATE,        AT_PAGES,
                                     AT_CHUNKS,     AT_ENTRIES,  AT_STATE + 24576};
    return parts[order->small % 7] + (order->small < 128 ? order->medium % 512 : order->medium);
}

static void obey(const struct fuzz_order *order)
{
    switch (order->kind % 8) {
    case 0:
        lay_out(order);
        break;
    case 1:
        put(backend_image, place_of(order), order->large, 1 + order->kind / 8 % 4);
        break;
    case 2:
        put_address(backend_image, place_of(order) / 8 * 8, order->large % (2 * IMAGE_BYTES));
        break;
    case 3:
        fake.stack[order->medium % FAKE_STACK_WORDS] =
            FAKE_IMAGE + order->large % (2 * IMAGE_BYTES);
        break;
    case 4:
        read_block(order->large, order);
        break;
    case 5:
        if (list.count > 0)
            build_scan(backend_image, &list, current % list.count);
        break;
    default:
        for (uint32_t turn = 0; turn <= order->small % 64 && list.count > 0; turn++) {
            read_block(blocks[current % list.count], order);
            current += order->medium % 4 ? 1 : order->medium % 256;
        }
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    start_backend();
    list.count = reads = 0;

    memcpy(fake.image, data, least(size, IMAGE_BYTES));
    for (uint32_t i = 0; i < FAKE_STACK_WORDS / 8; i++)
        fake.stack[FAKE_STACK_WORDS - 1 - i] = FAKE_IMAGE + 4 * (uint64_t)i;
    for (struct fuzz_order order; reads < MOST_READS && next_order(&data, &size, &order);)
        obey(&order);
    return 0;
}
