/* What the library does when a process starts, forks and ends. Each leaves errno as it was. */
#pragma once

#include <stdbool.h>

/*
 * `watch_forks` arranges for lifecycle_forking() to be called before each fork, and
 * lifecycle_forked() in each child, or returns false.
 */
void lifecycle_start(bool (*watch_forks)(void));
void lifecycle_forking(void);
void lifecycle_forked(void);
void lifecycle_finish(void);
