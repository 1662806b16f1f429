/*
 * The two ways to ask the kernel for pages: fadvise, and a private io_uring. WILLNEED is the only
 * advice that either gives.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* ------------------------------------------------------------
 * The io_uring back end, as shim/backend/backend.c uses it.
 */

/* The length is never 0, which would mean the whole file. */
struct advice {
    int32_t fd;
    uint32_t length;
    uint64_t offset;
};

/* Returns how many pieces, from the first on, the ring carried. The rest are the caller's. */
uint32_t uring_advise(const struct advice *advice, uint32_t count);

/* To be called when the shim starts, and in the child of a fork. */
void uring_note_process(void);

/*
 * Passes the advice on, by fadvise where a ring is not wanted or cannot. It is no cancellation
 * point, takes no blocking lock and is safe in a signal handler. It may change errno. Returns how
 * many pieces went by fadvise.
 */
uint32_t backend_advise(bool by_ring, const struct advice *advice, uint32_t count);
