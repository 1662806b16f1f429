/* Plays a backend's waits for its I/O workers, with queues of any length, sound or damaged. */
#include <stdlib.h>

#include "tests/fuzz/order.h"
#include "tests/sim/fake_backend.h"

enum { MOST_IOS = 160, MOST_COPIES_PER_WAIT = 8, MOST_WAITS = 400 };

static struct built_io ios[MOST_IOS];
static uint32_t count, next_block, waits;

static void end_wait(const struct fuzz_order *order)
{
    struct delegated_reads reads;
    waits++;
    fake.copies = 0;
    show_worker_wait(&engine, &reader, FAKE_IMAGE + AT_BACKEND, now_ns += MILLISECOND, &reads);
    if (fake.memory_is_open || fake.copies > MOST_COPIES_PER_WAIT)
        abort();
    for (uint32_t i = 0; i < reads.count; i++) {
        const struct read_event read = {.file = {.fd = DATA_FD,
                                                 .part = reads.each[i].part,
                                                 .id = DATA_FD + reads.each[i].part % 2},
                                        .offset = reads.each[i].offset,
                                        .length = reads.each[i].length,
                                        .stack = FAKE_STACK,
                                        .cold = true,
                                        .delegated = true,
                                        .now_ns = now_ns,
                                        .duration_ns = MILLISECOND,
                                        .waited = i + 1 == reads.count};
        struct outcome outcome;
        if (read.length == 0)
            abort();
        /* The shim passes over a read whose file it cannot find. */
        if (order->large % 16 != 5)
            show_read(&engine, &reader, &read, order->large % 16 == 6, &outcome);
    }
}

static void move_on(const struct fuzz_order *order)
{
    const uint32_t taken = (uint32_t)least(order->small % 8, count);
    memmove(ios, ios + taken, (count -= taken) * sizeof *ios);
    for (; count < 1 + order->medium % (order->medium < 60000 ? 20U : (uint32_t)MOST_IOS);
         count++) {
        const uint32_t blocks = 1 + (order->large >> count % 24) % (order->kind < 128 ? 2 : 16);
        ios[count] = (struct built_io){1 + (order->large % 64 == count), next_block, blocks};
        next_block += blocks + (order->large >> 8) % 4 * (count * count % 97);
    }
    build_queue(backend_image, ios, count);
}

static void obey(const struct fuzz_order *order)
{
    const uint64_t at = AT_BACKEND + order->medium % (1024 + 20 * BUILT_HANDLE_BYTES);
    switch (order->kind % 8) {
    case 0:
        put(backend_image, at, order->large, 1 + order->small % 4);
        break;
    case 1:
        put_address(backend_image,
                    AT_HANDLES + order->small % 20 * (uint64_t)BUILT_HANDLE_BYTES + 32, at / 8 * 8);
        break;
    case 2:
        next_block = order->large >> order->small % 20;
        break;
    default:
        for (uint32_t turn = 0; turn < order->small / 16U; turn++) {
            move_on(order);
            end_wait(order);
        }
    }
    end_wait(order);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    start_backend();
    count = next_block = waits = 0;
    for (struct fuzz_order order; waits < MOST_WAITS && next_order(&data, &size, &order);)
        obey(&order);
    return 0;
}
