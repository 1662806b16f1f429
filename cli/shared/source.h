/* Which state file a command is about: --state, --pid, FOREREAD_STATE or the one in use. */
#pragma once

#include "cli/shared/process.h"
#include "common/state_file.h"

struct source {
    char *path;
    pid_t pid;
};

/* Fills in the path, and the pid if the file was found through a process. It may fail. */
void source_locate(struct source *source, enum state_access access);

/* Locates the file if need be, and returns an fd of it or fails. It never makes a file. */
int source_open(struct source *source, enum state_access access);

/* Opens the state file that a process has mapped, even in a container. As state_file_open(). */
int source_open_mapped(pid_t pid, const struct mapping *mapping, enum state_access access,
                       const char **cause);

struct found_source {
    pid_t pid; /* of one of its users */
    struct mapping mapping;
};

/* The state files of running processes that the caller can open so. The caller frees the list. */
size_t source_find_all(enum state_access access, struct found_source **list);

/*
 * Lists the files that once had this path. They have been removed or replaced, but processes still
 * use them, and pay no heed to what is there now. The caller frees the list.
 */
size_t source_find_removed(const char *path, struct found_source **list);

/*
 * Warns of processes that still use a removed file of the source's path, since no figures include
 * them. A source that was named by a pid is that process's own file, so it gets no warning.
 */
void source_warn_of_removed(const struct source *source);

/* Fails for a process whose state file has been removed, and says what would reach that file. */
_Noreturn void source_fail_as_out_of_reach(pid_t pid, const char *path);
