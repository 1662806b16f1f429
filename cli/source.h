/* Which state file a command is about: --state, --pid or FOREREAD_STATE. */
#pragma once

#include "cli/process.h"
#include "shim/state/file.h"

struct source {
    char *path;
    pid_t pid;
};

/* Returns an fd and fills in the path, or fails. It never makes a file. */
int source_open(struct source *source, enum state_access access);

/* Opens the state file that a process has mapped, even in a container. As state_file_open(). */
int source_open_mapped(pid_t pid, const struct mapping *mapping, enum state_access access,
                       const char **cause);
