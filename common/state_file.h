/* Opens, checks and makes state files, for the library and the command alike. */
#pragma once

#include "common/state_layout.h"

enum state_access {
    STATE_AS_HOST, /* makes the file if need be; it must be the caller's own */
    STATE_TO_READ,
    STATE_TO_COMMAND,
};

extern const struct state_signature state_signature;

/* Returns an fd of a whole state file, or -1 and the cause in words. */
int state_file_open(const char *path, enum state_access access, const char **cause);

/* Whether a mapped file still has its end. It makes one system call, and may change errno. */
bool state_file_is_whole(const struct state *mapped);
