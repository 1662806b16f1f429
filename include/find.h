/* Searches an array of numbers. */
#pragma once

#include "include/arithmetic.h"

#define NOT_FOUND UINT32_MAX

static inline uint32_t find_number(const uint32_t *numbers, uint32_t from, uint32_t end,
                                   uint32_t number)
{
    enum { LANES = 4, GROUP = 4 * LANES };
    typedef uint32_t __attribute__((vector_size(16), aligned(4), may_alias)) lanes;
    typedef uint64_t __attribute__((vector_size(16))) halves;
    for (; excess(end, from) >= GROUP; from += GROUP) {
        const lanes *group = (const lanes *)(numbers + from);
        const halves hits = (halves)((group[0] == number) | (group[1] == number) |
                                     (group[2] == number) | (group[3] == number));
        if (hits[0] | hits[1])
            break;
    }
    while (from < end && numbers[from] != number)
        from++;
    return from < end ? from : NOT_FOUND;
}
