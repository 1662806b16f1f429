/* The kernel that the shim meets in a simulation. It stands in for shim/os/. */
#pragma once

#include "common/state_layout.h"
#include "tests/sim/fake_platform.h"
#include "tests/sim/page_cache.h"
#include "tests/sim/simulation.h"

#define START_NS (1000 * SECOND)
#define PART_BYTES (1024 * MIB)
#define STATE_PATH "/run/state"

enum { POOL_THREADS = 4, FILES = 3, MOST_MAPPINGS = 512 };

struct thread {
    uint64_t input_bytes;
    uint64_t sleeps;
};

struct process {
    int32_t pid;
    uint32_t thread; /* that is running */
    uint64_t now_ns;
    bool hinting; /* its last system call was a hint */
    bool split;   /* its data is a series of two parts */
    uint64_t index_bytes;
    struct access access;    /* that it is making */
    uintptr_t scan_on_stack; /* where its plan keeps the address of the scan */
    struct thread threads[POOL_THREADS];
    struct readahead readaheads[FILES];
};

struct kernel {
    const struct scenario *scenario;
    struct process *current;
    struct result result;
    struct state *state; /* once the shim has mapped it */
    struct disk_queue queues[2];
    struct cached_file files[FILES];
    struct buffer mappings[MOST_MAPPINGS];
    uint32_t mapping_count;
};

extern struct kernel *kernel;

void kernel_start(const struct scenario *scenario);
void kernel_stop(void);

/* Each takes the time of the current process. Offsets are in the whole series. */
void kernel_read(int32_t fd, uint64_t offset, uint64_t length);
void kernel_hint(int32_t fd, uint64_t offset, uint64_t length);
