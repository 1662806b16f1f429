/* Sends a scout ahead of a backend, and turns what it finds into hints. */
#pragma once

#include "include/scout.h"

void reconnaissance_start(void);
void reconnaissance_forked(void);

/*
 * To be called last in a hook, since it also returns in the scout, where the library is off. `fd`
 * is that of the read. It leaves errno as it was.
 */
void reconnaissance_run(int32_t fd, const struct scout_orders *orders);
