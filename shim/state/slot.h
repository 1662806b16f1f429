/* This process's slot in a state file, and the counting into it. */
#pragma once

#include "shim/state/state.h"

void state_record_settings(struct state_settings *record, const struct settings *settings);

/* Until this is called, as with anonymous state, nothing is claimed or counted. */
void state_slot_begin(struct state *state, const struct settings *settings);
