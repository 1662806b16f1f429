/* Tells a state file whose contents no library can have written. */
#pragma once

#include "common/state_layout.h"

/* What is wrong, in words, or NULL. Only the slots that have an owner are looked at. */
const char *damage_in(const struct state *state);
