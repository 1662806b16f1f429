/* Finds libforeread.so, and puts it in LD_PRELOAD. */
#pragma once

#include <stdbool.h>

#define LIBRARY_NAME "libforeread.so"
#define PRELOAD_SEPARATORS ": "

/* The library that was built or installed with this command, or NULL. */
const char *library_find(void);

bool library_is_named(const char *path);

/* Changes the environment so that programs started from here load the library. */
void library_preload(void);

/* Likewise, so that they do not. */
void library_unload(void);
