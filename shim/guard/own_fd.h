/*
 * The only way in which the library opens a file. Nobody may meet that fd: another thread or a
 * signal handler would miss the lowest number, or have its own fd closed.
 */
#pragma once

#include <stdbool.h>

/* False, with nothing to leave, if another thread may share the table of fds. It holds signals. */
bool own_fd_enter(void);
void own_fd_leave(void);

/* Between the two, one at a time, for reading. Closing is harmless if none is open. */
int own_fd_open(const char *path);
void own_fd_close(void);

/* What is known of other threads. */
void own_fd_note_thread(void);
bool own_fd_has_seen_thread(void);
void own_fd_forked(void);
