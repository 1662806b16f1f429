/*
 * Runs scans and lookups through SQLite's and PostgreSQL's trees, of any shape, while their pages
 * and the list of keys are being damaged. The input is also decoded as a page by itself.
 */
#include <stdlib.h>

#include "include/arithmetic.h"
#include "policy/sources/postgres/btree.h"
#include "policy/sources/sqlite.h"
#include "tests/fuzz/order.h"
#include "tests/sim/tree_host.h"

enum { MOST_READS = 4000 };

static struct tree_host host;
static uint64_t key, stride;

static uint32_t page_bytes(uint32_t number)
{
    return (uint32_t)least(512U << number % 8, SQLITE_LARGEST_PAGE_BYTES);
}

static void decode_raw_page(const uint8_t *data, size_t size)
{
    static uint32_t children[SQLITE_MOST_CHILDREN];
    const uint32_t bytes = page_bytes((uint32_t)size / 2);
    uint8_t *const page = calloc(1, bytes);
    if (!page)
        abort();
    memcpy(page, data, least(size, bytes));
    /*
     * Every other input is an interior page whose cells overlap, so that it may claim any number.
     */
    for (uint32_t at = 12; size % 2 && at < bytes; at += 2)
        memcpy(page + at, (const uint8_t[]){(uint8_t)((bytes - 8) >> 8), (uint8_t)(bytes - 8)}, 2);
    if (size % 2) {
        const uint32_t cells = (uint32_t)(size * 31 % (bytes / 2 - 10));
        memcpy(page,
               (const uint8_t[]){5, 0, 0, (uint8_t)(cells >> 8), (uint8_t)cells,
                                 (uint8_t)((bytes - 8) >> 8), (uint8_t)(bytes - 8), 0, 1},
               9);
    }
    if (sqlite_page_children((struct bytes){page, bytes}, &children) > bytes / 7 + 1)
        abort();
    free(page);
}

static uint32_t leaf_of(uint64_t of_key)
{
    return (uint32_t)(of_key / KEYS_PER_LEAF % tree_host_width(&host, 0));
}

static void scan(const struct fuzz_order *order)
{
    const bool backward = order->large & 1, descends = order->large & 2, rows = order->large & 4;
    for (uint32_t turn = 0; turn <= order->small && host.reads < MOST_READS; turn++) {
        const uint32_t earlier = leaf_of(key);
        key = backward ? key - stride : key + stride;
        if (descends)
            tree_host_descend(&host, leaf_of(key), &earlier);
        else if (leaf_of(key) != earlier)
            tree_host_read(&host, tree_host_page(0, leaf_of(key)));
        if (rows)
            tree_host_read_row(&host, key);
    }
}

static void wound(const struct fuzz_order *order)
{
    /* Headers, the special area and the first items matter most. */
    const uint32_t places[] = {order->medium % 64U, 8188 - order->medium % 64U,
                               host.shape.sqlite_page_bytes - 4 - order->medium % 64U,
                               order->medium};
    const uint32_t page = tree_host_page(order->large % 6, order->large >> 8 & 7);
    const uint32_t values[] = {order->large, page, page << 16 | page >> 16,
                               __builtin_bswap32(page + 1)};
    host.wound_count %= MOST_WOUNDS;
    if (order->large >> 29 == 0) {
        enum { ROOT_LEVEL_FIELD = 44 };
        host.wounds[host.wound_count++] =
            (struct wound){0, UINT32_MAX, ROOT_LEVEL_FIELD, order->large % 12};
        return;
    }
    host.wounds[host.wound_count++] =
        (struct wound){order->small % 6U, order->small / 32U, places[order->kind / 8 % 4],
                       values[order->kind / 64]};
}

static void obey(const struct fuzz_order *order)
{
    static const uint32_t parts[] = {AT_DESCRIPTOR, AT_ITERATOR, AT_STATE, AT_PAGES};
    const struct image image = {host.fake.image, FAKE_IMAGE};
    const uint64_t place = parts[order->small % 4] + order->medium % 128;
    switch (order->kind % 8) {
    case 0:
        key = order->large % (1 << 17);
        stride = 1 + order->medium % 256;
        tree_host_set_keys(&host, 16 + order->small % 3U, key, (uint32_t)stride, order->medium / 16,
                           order->small & 4);
        key += order->small & 8 ? stride * (order->medium / 16) : 0;
        tree_host_descend(&host, leaf_of(key), NULL);
        break;
    case 1:
        wound(order);
        break;
    case 2:
        if (order->kind & 8)
            put_address(image, place / 8 * 8, order->large % (2 * IMAGE_BYTES));
        else
            put(image, place, order->large, 1 + order->kind / 16 % 4);
        break;
    case 3:
        tree_host_read(&host, order->large);
        break;
    case 4:
        stride = order->small % 2 ? KEYS_PER_LEAF : 1 + order->medium % 64;
        host.observing = order->small == 2;
        host.refuses_copies = order->small == 3;
        break;
    default:
        scan(order);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct fuzz_order order;
    decode_raw_page(data, size);
    if (!next_order(&data, &size, &order))
        return 0;
    tree_host_start(&host, (struct tree_shape){order.kind & 1 ? page_bytes(order.kind / 2U) : 0,
                                               (order.medium >> order.small / 16) %
                                                   (order.kind & 1 ? 65536U : BTREE_MAX_ITEMS + 4),
                                               1 + order.small % 5U});
    key = 0;
    stride = KEYS_PER_LEAF;
    while (host.reads < MOST_READS && next_order(&data, &size, &order))
        obey(&order);
    return 0;
}
