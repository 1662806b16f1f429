/* Adds up the reads that the policy has asked not to see, while the kernel keeps up with a scan. */
#pragma once

#include "include/arithmetic.h"
#include "include/relaxed.h"

struct coast {
    _Atomic uint64_t start;
    _Atomic uint64_t end; /* 0 if the policy wants every read */
    _Atomic uint64_t bytes;
};

/* Returns whether the read lies close enough above the last. */
static inline bool coast_add(struct coast *coast, uint64_t offset, uint64_t length)
{
    const uint64_t end = PEEK(coast->end);
    if (end == 0 || offset - end > WIDEST_COASTED_GAP_BYTES)
        return false;
    POKE(coast->bytes, PEEK(coast->bytes) + length);
    POKE(coast->end, offset + length);
    return true;
}

/* Tells the policy what came before this read. */
static inline void coast_describe(const struct coast *coast, struct read_event *read)
{
    read->coasted_from = PEEK(coast->start);
    if (PEEK(coast->end) == read->offset + read->length && read->coasted_from <= read->offset)
        read->coasted = excess(PEEK(coast->bytes), read->length);
}

static inline void coast_restart(struct coast *coast, const struct read_event *read, bool allowed)
{
    POKE(coast->bytes, 0);
    POKE(coast->start, read->offset + read->length);
    POKE(coast->end, allowed ? read->offset + read->length : 0);
}
