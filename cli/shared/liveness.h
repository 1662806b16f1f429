/* Whether the owner of a slot still runs. The library cannot afford to be this sure. */
#pragma once

#include <sys/types.h>

#include "common/state_layout.h"

/* To be called before each pass over the slots. */
void liveness_refresh(void);

/* The owner's pid as seen from here, which differs if it is in a container; 0 if it has ended. */
pid_t liveness_of(const struct state *state, size_t slot);
