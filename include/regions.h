/*
 * What is known of the parts of files that are being read at random. It is part of the stored
 * format. Many processes update it without a lock, so each field stands alone.
 */
#pragma once

#include "include/device.h"
#include "include/relaxed.h"

/* Large enough that a few reads that fall together by chance do not pass for a hot region. */
#define REGION_BYTES_EACH (32 * MIB)
/* The most that cloud volumes bill as one request. */
#define PIECE_BYTES (256 * KIB)

enum {
    STATE_REGIONS = CAPACITY(8192, 16),
    REGION_WAYS = 8, /* a record lies in one set of this many */
    REGION_PIECES = REGION_BYTES_EACH / PIECE_BYTES,
    /* Misses that come more slowly than this halves them would take hours to fill a region. */
    REGION_HALF_LIFE_SECONDS = 600,
};

/*
 * A region's number in its file takes the low bits of one field. The others count, in units, what
 * was not fetched of the pieces taken: holes, and pages that were cached.
 */
enum { REGION_NUMBER_BITS = 19, UNFETCHED_UNIT_BYTES = 8192 };

struct file_region {
    _Atomic uint64_t key; /* a hash of file and number; 0 while free */
    _Atomic uint64_t file;
    _Atomic uint64_t taken[REGION_PIECES / 64]; /* a bit for each piece that has been dealt with */
    _Atomic uint32_t number_and_unfetched;
    _Atomic uint32_t file_pages;
    _Atomic uint32_t faded_at_seconds; /* CLOCK_MONOTONIC */
    _Atomic uint32_t taken_at_ms;
    _Atomic uint16_t misses;         /* what its reads have waited, in latencies */
    _Atomic uint16_t hit_share;      /* of the reads of what is not yet taken, out of UINT16_MAX */
    _Atomic uint32_t demanded_pages; /* that reads have had from the device, hinted or not */
    _Atomic uint32_t unused_bytes;   /* estimate, of those taken */
    _Atomic uint8_t misses_in_taken;
    _Atomic uint8_t losses;   /* times that it was warmed in vain */
    _Atomic uint8_t observed; /* 1 in a record of 0.2.0 or before whose pieces were only imagined */
    _Atomic uint8_t reason;
};

/* Whether cache that is evicted is being missed. Its times are those of CLOCK_MONOTONIC. */
struct refault_watch {
    _Atomic uint64_t refaulted_bytes; /* the kernel's count, as of `counted_ns` */
    _Atomic uint64_t counted_ns;
    _Atomic uint64_t missed_ns; /* when that count last rose fast */
};

struct warm_state {
    uint64_t unused[8 * STATE_DEVICES];
    _Atomic uint64_t begun; /* 1 once anything has been warmed */
    struct refault_watch refaults;
    uint64_t reserved[60];
    struct file_region regions[STATE_REGIONS];
};

static inline uint64_t region_half_lives(const struct file_region *region, uint64_t now_ns)
{
    return least(distance(now_ns / SECOND, region->faded_at_seconds) / REGION_HALF_LIFE_SECONDS,
                 32);
}

/* The last of a file may be short. */
static inline uint64_t region_bytes(const struct file_region *region)
{
    const uint64_t number = region->number_and_unfetched % (1U << REGION_NUMBER_BITS);
    return least(excess((uint64_t)region->file_pages * PAGE_BYTES, number * REGION_BYTES_EACH),
                 REGION_BYTES_EACH);
}

static inline uint64_t region_taken_bytes(const struct file_region *region)
{
    uint64_t pieces = 0;
    for (uint32_t i = 0; i < REGION_PIECES / 64; i++)
        pieces += count_bits(region->taken[i]);
    return least(pieces * PIECE_BYTES, region_bytes(region));
}

static inline uint64_t region_fetched_bytes(const struct file_region *region)
{
    const uint64_t units = region->number_and_unfetched >> REGION_NUMBER_BITS;
    return excess(region_taken_bytes(region), units * UNFETCHED_UNIT_BYTES);
}

static inline uint64_t region_key(uint64_t file, uint64_t offset)
{
    const uint64_t mixed = (file * GOLDEN_RATIO) ^ (offset / REGION_BYTES_EACH * 2);
    return (mixed ^ mixed >> 32) * GOLDEN_RATIO | 1;
}

static inline struct file_region *region_way(struct warm_state *state, uint64_t key, uint32_t way)
{
    return &AT(state->regions, (key >> 32) % (STATE_REGIONS / REGION_WAYS) * REGION_WAYS + way);
}

/* The record of the region in which this offset lies, or NULL if it has none. */
static inline struct file_region *region_find(struct warm_state *state, uint64_t file,
                                              uint64_t offset)
{
    const uint64_t key = region_key(file, offset);
    for (uint32_t way = 0; way < REGION_WAYS; way++)
        if (PEEK(region_way(state, key, way)->key) == key)
            return region_way(state, key, way);
    return NULL;
}

static inline uint32_t region_piece_at(uint64_t offset)
{
    return (uint32_t)(offset % REGION_BYTES_EACH / PIECE_BYTES);
}

static inline bool region_has_taken(const struct file_region *region, uint64_t offset)
{
    const uint32_t piece = region_piece_at(offset);
    return PEEK(AT(region->taken, piece / 64)) >> piece % 64 & 1;
}

/* How long ago its latest piece was taken. Another session may have done so just after `now_ns`. */
static inline uint64_t region_taken_ago_ns(const struct file_region *region, uint64_t now_ns)
{
    const uint32_t ago_ms = (uint32_t)(now_ns / MILLISECOND) - PEEK(region->taken_at_ms);
    return ago_ms > UINT32_MAX - 1000 ? 0 : ago_ms * MILLISECOND;
}

_Static_assert(sizeof(struct file_region) == 64, "stored format");
