/* Sends a scout ahead of a backend, and hands what it finds to the engine. */
#pragma once

#include "include/outcome.h"

void scouting_start(void);
void scouting_forked(void);

/* To be called as the process ends, even if the library has switched itself off. */
void scouting_finish(void);

/*
 * Carries out the engine's orders. It must come last in a hook, since it also returns in the scout,
 * where the library is off. `fd` is that of the read. It leaves errno as it was.
 */
void scouting_run(int32_t fd, const struct scout_orders *orders);
