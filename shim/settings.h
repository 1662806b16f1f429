/* The one table of settings, and its parser. */
#pragma once

#include "include/settings.h"

/*
 * Fills `settings` from the environment, with no heap, stdio or lock. After a value that makes no
 * sense it writes one line to stderr and returns false.
 */
bool settings_load(struct settings *settings);

/* Whether FOREREAD_INCLUDE and FOREREAD_EXCLUDE admit this path. Safe in a signal handler. */
bool settings_admit_path(const struct settings *settings, const char *path);
