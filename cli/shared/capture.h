/* Takes snapshots of a state file. */
#pragma once

#include "cli/shared/snapshot.h"

/* The caller frees the snapshot. The first returns NULL if the file has been cut short. */
struct snapshot *snapshot_take(int fd);
struct snapshot *snapshot_take_or_fail(int fd);

/* Makes a copy of stored settings safe to use: their texts may lack a terminator. */
void terminate_texts(struct state_settings *settings);
