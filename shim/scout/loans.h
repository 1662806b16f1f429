/* The files that a backend opens for its scout. loans.c says why. */
#pragma once

#include <sys/resource.h>

#include "shim/scout/child.h"

enum { MOST_LOANS = 2 * MOST_FINDS };

struct loans {
    struct rlimit limit; /* on fds, as the host has it */
    int32_t lowest_free_fd;
    uint32_t count;
    int32_t fds[MOST_LOANS];
};

/* Whether the path looks like that of a table or an index, from the server's data directory. */
bool loan_path_is_allowed(const char *path);

/* The rest is for a backend that has one thread, and is holding its signals. */

/* To be called before the clone. Unless it returns false, loans_end() must follow. */
bool loans_begin(struct loans *loans);

/* Opens the file for reading, if it is allowed and lies on this device. Returns its fd, or -1. */
int32_t loans_open(struct loans *loans, const char *path, uint64_t device);

/* Closes all that were opened. The scout must have ended, or at least be confined. */
void loans_end(struct loans *loans);
