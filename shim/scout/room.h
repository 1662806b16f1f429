/* A scout must not take the last of anything that the server may need. */
#pragma once

#include "include/scout.h"

struct footprint {
    uint64_t mapped_bytes;
    uint64_t private_bytes;
};

/* Measures the backend, and says what stands in the way of copying it. `fd` is one of its files. */
enum obstacle room_for_scout(int32_t fd, uint64_t now_ns, struct footprint *footprint);

/* How much of a limit on processes may be in use, the scout included. */
uint64_t processes_allowed(uint64_t limit);
