/*
 * How large a scan's requests are, where that is ours to choose. A device may serve few at once, so
 * they grow with the window until it is full. But others wait for each of them, so they then shrink
 * for as long as that costs nothing.
 */
#pragma once

#include "policy/govern/round.h"

struct request_size {
    uint64_t bytes;
    uint64_t untrimmed_bytes_per_second; /* before the last trim; 0 once that is judged */
    uint64_t rounds_to_trim;
};

void request_size_grow(struct request_size *size, uint64_t window_bytes);

/* Takes a round on a full device. Requests of `harmless_bytes` need not shrink. */
void request_size_trim(struct request_size *size, const struct summary *round,
                       uint64_t harmless_bytes);
