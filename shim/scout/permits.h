/* A scout must not take the last of anything that the server may need. */
#pragma once

#include "include/outcome.h"

/* How much of a limit on processes may be in use, the scout included. */
uint64_t scout_processes_allowed(uint64_t limit);

struct footprint {
    uint64_t mapped_bytes;
    uint64_t private_bytes;
};

/* Measures the backend, and says what stands in the way of copying it. `fd` is one of its files. */
enum obstacle scout_find_obstacle(int32_t fd, uint64_t now_ns, struct footprint *footprint);

/* A permit that this backend holds, unless `place` is NULL. */
struct permit {
    _Atomic uint64_t *place;
    uint64_t value;
};

/* False if the server's other scouts have all the processors or memory that it can spare. */
bool scout_take_permit(scout_permits *all, const struct footprint *footprint, uint64_t now_ns,
                       struct permit *own);
void scout_return_permit(struct permit *own);
