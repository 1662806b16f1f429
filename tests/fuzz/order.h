/* An input is a sequence of orders, each of which may stand for many reads. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

struct fuzz_order {
    uint8_t kind;
    uint8_t small;
    uint16_t medium;
    uint32_t large;
};

static inline bool next_order(const uint8_t **data, size_t *size, struct fuzz_order *order)
{
    if (*size < sizeof *order)
        return false;
    memcpy(order, *data, sizeof *order);
    *data += sizeof *order;
    *size -= sizeof *order;
    return true;
}
