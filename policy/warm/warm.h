/*
 * Reads that nothing foretells still show which parts of a file are in use. Their misses are
 * counted by region, together with those of all processes that share the state. A region is then
 * fetched, a few pieces at each further miss, while all of these hold.
 *
 *     bound     FOREREAD_OVERREAD x the bytes that missed  >=  its size, in 32 misses or more
 *     gain      misses x latency  >=  4 x the time that fetching it takes
 *     memory    it fits in free memory and idle cache, with all that are missed about as often
 *     device    the pace allows (pace.c)
 *
 * Each time that a region is fetched in vain, it needs four times the misses.
 */
#pragma once

#include "include/context.h"
#include "include/regions.h"

/* Whether a thread last found memory to have room for what is being warmed. */
struct room {
    uint64_t seen_ns;
    bool enough;
};

/* Takes a read once the predictors have had it, or a sample of the cached reads. */
void warm_read(const struct context *context, struct warm_state *state, struct room *room);
