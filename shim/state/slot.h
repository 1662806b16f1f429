/* This process's slot in a state file, and the counting into it. */
#pragma once

#include "include/state.h"
#include "shim/state/record.h"

void state_record_settings(struct state_settings *record, const struct settings *settings);

/* Until this is called, as with anonymous state, nothing is claimed or counted. */
void state_slot_begin(struct state *state, const struct settings *settings);

/* To be called in the child of a fork, which may block, and when the process ends in order. */
void state_forked(void);
void state_exiting(void);

/*
 * Adds to the totals and to the figures of this process and of `file`, which may be NULL. It makes
 * no system call but to name a file that is new to the process.
 */
void state_count(const struct state_file_ref *file, const struct tally *tally);
