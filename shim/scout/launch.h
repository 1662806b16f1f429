/* Starting, watching and ending a scout, as its backend does it. */
#pragma once

#include "include/outcome.h"
#include "shim/scout/child.h"

/* ------------------------------------------------------------
 * A scout must not take the last of anything that the server may need.
 */

struct footprint {
    uint64_t mapped_bytes;
    uint64_t private_bytes;
};

/* Measures the backend, and says what stands in the way of copying it. `fd` is one of its files. */
enum obstacle scout_find_obstacle(int32_t fd, uint64_t now_ns, struct footprint *footprint);

/* ------------------------------------------------------------
 * A scout as its backend sees it. The backend must have one thread, and be holding its signals.
 */

struct scout {
    int32_t pid; /* 0 in the scout itself */
    struct scout_report *report;
    struct scout_orders orders;
    uint64_t launched_ns;
    uint64_t last_news_ns;
    uint32_t progress; /* as last seen */
    uint32_t taken;
    bool reaped;
    int status;
};

/* If it succeeds it returns twice, as fork(2) does, and the backend must call scout_end(). */
enum obstacle scout_launch(struct scout_brief *brief, struct scout *scout);

/* False once it has ended or ought to, or the host has a signal to take. */
bool scout_goes_on(struct scout *scout);

/* The next block that it has named, if there is one. */
bool scout_take_find(struct scout *scout, struct block *block);

/* A scout has no way to wake its backend. */
void scout_nap(void);

/* When this returns, nothing is left of it. */
enum obstacle scout_end(struct scout *scout);
