/* Arithmetic that is defined for any operands, since shared state may hold anything. */
#pragma once

#include "include/read.h"

#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)
#define MICROSECOND UINT64_C(1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)

/* Multiplying by this spreads numbers that lie close together over all 64 bits. */
#define GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)

/* Shares and chances are out of this. */
enum { CERTAIN = 1024 };

static inline uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t most(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static inline uint64_t clamp(uint64_t value, uint64_t low, uint64_t high)
{
    return least(most(value, low), high);
}

/* How far `a` is beyond `b`; 0 if it is not. */
static inline uint64_t excess(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}

static inline uint64_t distance(uint64_t a, uint64_t b)
{
    return a > b ? a - b : b - a;
}

static inline uint64_t quotient(uint64_t a, uint64_t b)
{
    return a / most(b, 1);
}

/* value * times / per, saturating. */
static inline uint64_t scale(uint64_t value, uint64_t times, uint64_t per)
{
    uint64_t product;
    if (!__builtin_mul_overflow(value, times, &product))
        return quotient(product, per);
    const unsigned __int128 wide = (unsigned __int128)value * times / most(per, 1);
    return wide > UINT64_MAX ? UINT64_MAX : (uint64_t)wide;
}

static inline uint64_t page_floor(uint64_t offset)
{
    return offset & ~(uint64_t)(PAGE_BYTES - 1);
}

static inline uint64_t page_ceiling(uint64_t offset)
{
    return page_floor(offset + PAGE_BYTES - 1);
}

/* In bytes. */
static inline uint64_t pages_of(const struct read_event *read)
{
    return page_ceiling(read->offset + read->length) - page_floor(read->offset);
}

static inline uint64_t percent_of(uint64_t value, uint64_t percent)
{
    return scale(value, percent, 100);
}

static inline uint64_t count_bits(uint64_t bits)
{
    uint64_t count = 0;
    for (; bits; bits &= bits - 1)
        count++;
    return count;
}

/* FNV-1a. */
static inline uint64_t hash_of(struct bytes bytes)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (uint64_t i = 0; i < bytes.length; i++)
        hash = (hash ^ load8(bytes, i)) * UINT64_C(0x100000001b3);
    return hash;
}
