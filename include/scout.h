/* What the scout, the governor and the operator's figures have in common. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "include/check.h"

enum { SCOUTED_BLOCK_BYTES = 8192, MOST_FINDS = CAPACITY(256, 8) };

struct scout_orders {
    uint32_t finds;       /* blocks that it may name; 0 if none is to be sent */
    bool has_finds;       /* of an earlier one, that have yet to be hinted */
    uint64_t lifetime_ns; /* in all */
    uint64_t patience_ns; /* from one find to the next */
};

/* Why a scout that was due did not run. The numbers are stored in state files. */
enum obstacle {
    OBSTACLE_NONE,
    OBSTACLE_THREADS,
    OBSTACLE_OVERCOMMIT,
    OBSTACLE_MEMORY,
    OBSTACLE_LARGE_BACKEND,
    OBSTACLE_PROCESSES,
    OBSTACLE_CONFINEMENT, /* a step of it failed */
    OBSTACLE_FILTER,      /* the server's own kills for a call of the scout's */
    OBSTACLE_HUGE_PAGES,
    OBSTACLE_KINDS
};
