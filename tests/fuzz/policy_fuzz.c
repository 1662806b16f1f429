/*
 * Drives the whole policy with arbitrary reads and leaves. Between reads it scribbles over the
 * stream set and the device record, as any process that shares them might.
 */
#include <stddef.h>
#include <stdlib.h>

#include "policy/predict/offsets/stream_set.h"
#include "policy/predict/postgres/postgres.h"
#include "tests/unit/btree_builder.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

struct order {
    uint8_t kind;
    uint8_t repeats;
    uint16_t small;
    uint32_t medium;
    uint64_t large;
};

static struct stream_set set;
static struct device device;
static struct postgres postgres;
static struct many_rows many_rows;
static _Atomic uint64_t rate_clock;
static struct reader reader;
static struct limits limits;
static struct read_event event;
static const struct governor governor = {&limits, &device, &rate_clock, &reader, false};

static void scribble(void *target, size_t bytes, const struct order *order)
{
    memcpy((uint64_t *)target + order->medium % (bytes / sizeof(uint64_t)), &order->large,
           sizeof order->large);
}

static void read_at(uint64_t offset, uint64_t length, const struct order *order)
{
    event.offset = offset & INT64_MAX;
    event.length = length;
    event.coasted = order->kind & 0x20 ? least(event.offset, order->medium) : 0;
    event.coasted_from = event.offset - event.coasted;
    event.duration_ns = order->kind & 0x80 ? 3 * MILLISECOND : MICROSECOND;
    event.waited = event.fetched = order->kind & 0x80;
    event.host_hints = order->kind & 0x40;
    event.host_lead = event.host_hints ? order->small : 0;
    event.now_ns += event.duration_ns;

    struct outcome outcome = {0};
    postgres_heap_read(&postgres, &governor, &event, &outcome);
    stream_set_read(&set, &governor, &event, &outcome);
    for (uint32_t i = 0; i < outcome.hint_count; i++)
        if (outcome.hints[i].length == 0 || outcome.hints[i].length > MIB)
            abort();
}

static void read_leaf(const struct order *order, uint32_t number)
{
    static uint8_t page[PG_PAGE_BYTES];
    build_leaf(page, number - 1, number + 1);
    for (uint32_t item = 0; item < 40; item++)
        build_item(page,
                   (struct built_item){item / 2, 1, order->medium % 4096 + item * order->small,
                                       (uint32_t)(1 + order->large % 30), false});
    if (postgres_wants_room(&postgres))
        postgres.many_rows = &many_rows;
    const struct leaf_read read = {page, order->kind >> 5, (uint64_t)number * PG_PAGE_BYTES,
                                   event.now_ns, false};
    struct outcome outcome = {0};
    struct index_watch *watch = postgres_leaf(&postgres, &read, &outcome);
    if (watch)
        postgres_resume(&postgres, watch, &governor, &event, &outcome);
}

static void obey(const struct order *order, uint32_t turn)
{
    switch (order->kind % 8) {
    case 0:
        scribble(&set, offsetof(struct stream_set, courses), order);
        break;
    case 1:
        scribble(&set.courses[order->small % SET_STREAMS],
                 offsetof(struct course, ledger.requests[4]), order);
        break;
    case 2:
        scribble(&device, sizeof device, order);
        rate_clock = order->large;
        limits.rate = order->small;
        break;
    case 3:
        read_leaf(order, turn + 2);
        break;
    case 4:
        read_at(order->large + (uint64_t)turn * order->medium, 1 + order->small, order);
        break;
    case 5:
        read_at(order->large - (uint64_t)turn * order->medium, 1 + order->small, order);
        break;
    default:
        read_at((order->medium % 4096 + (uint64_t)turn * order->small) * PG_PAGE_BYTES,
                (1 + order->large % 3) * PG_PAGE_BYTES, order);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    memset(&set, 0, sizeof set);
    memset(&device, 0, sizeof device);
    postgres_reset(&postgres);
    limits = (struct limits){DEFAULT_DEPTH, DEFAULT_WINDOW, DEFAULT_OVERREAD, 0};
    event = (struct read_event){.file_bytes = INT64_MAX, .now_ns = SECOND};
    for (struct order order; size >= sizeof order; data += sizeof order, size -= sizeof order) {
        memcpy(&order, data, sizeof order);
        for (uint32_t turn = 0; turn <= order.repeats % 32U; turn++)
            obey(&order, turn);
    }
    return 0;
}
