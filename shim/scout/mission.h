/* What a scout is told, and all that it can tell. */
#pragma once

#include "include/checked.h"
#include "include/os.h"
#include "include/relaxed.h"
#include "include/scout.h"

struct block {
    int32_t fd;
    uint64_t offset;
};

/* The only memory that a scout shares with anybody. It may hold anything. */
struct scout_report {
    _Atomic uint32_t confined;
    _Atomic uint32_t progress; /* blocks that it has found, or that earlier scouts had */
    _Atomic uint32_t found;
    struct {
        _Atomic int32_t fd;
        _Atomic uint32_t number;
    } finds[MOST_FINDS];
};

enum acquaintance {
    BLOCK_NEW,
    BLOCK_HINTED,  /* for an earlier scout, and so worth waiting for */
    BLOCK_FOREIGN, /* its file gets no hints */
};

struct mission {
    struct scout_orders orders;
    uint64_t mapped_bytes; /* of the backend */
    /* These two run in the scout. */
    enum acquaintance (*recognise)(struct block block);
    void (*invent)(struct block block, struct buffer contents);

    /* Filled in at the launch. */
    int32_t backend;
    struct scout_report *report;
};

/* What a scout may allocate, and as much again for its copies of shared memory. */
enum { SCOUT_MEMORY_BYTES = 32 << 20 };

/* Or a session that wakes on the scout's processor could wait a whole time slice for it. */
static inline void mission_give_way(void)
{
    OS_CALL(sched_yield);
}

/* A scout's exit status is its obstacle. */
static inline _Noreturn void mission_end(enum obstacle obstacle)
{
    OS_CALL(exit_group, obstacle);
    __builtin_trap();
}
