/* Finds B-tree leaves in what the host has read, and keeps the PostgreSQL predictors' memory. */
#pragma once

#include "include/relaxed.h"
#include "policy/govern/governor.h"
#include "shim/read_call.h"

/* Whether a large scan's memory is in use. */
extern INTERNAL _Atomic bool leaves_room_in_use;

bool leaves_present(const struct read_call *call);

/* While the shim sleeps: keeps the newest leaf of each index, undecoded, in case it wakes. */
void leaves_set_aside(const struct read_call *call, uint32_t fd_reads);

/* Takes any read while the shim is awake. */
void leaves_read(const struct read_call *call, const struct governor *governor,
                 const struct read_event *event, struct outcome *outcome);

/* Frees a large scan's memory, if that scan has gone idle. */
void leaves_tidy(void);

void leaves_forked(void);
