/* Searches an array of numbers. */
#pragma once

#include <wchar.h>

#include "include/arithmetic.h"

#define NOT_FOUND UINT32_MAX

/* The C library does it with vector instructions. */
static inline uint32_t find_number(const uint32_t *numbers, uint32_t from, uint32_t end,
                                   uint32_t number)
{
    _Static_assert(sizeof(wchar_t) == sizeof number, "a wide character holds a number");
    const wchar_t *all = (const wchar_t *)numbers;
    const wchar_t *found = wmemchr(all + from, (wchar_t)number, excess(end, from));
    return found ? (uint32_t)(found - all) : NOT_FOUND;
}
