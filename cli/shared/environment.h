/* The FOREREAD_ variables and LD_PRELOAD, in this environment or in that of another process. */
#pragma once

#include "common/settings.h"

const char *environment_value(char *const *environment, const char *variable);

/* The name in a NAME=VALUE that begins with FOREREAD_ but is no setting, or NULL. Free it. */
char *environment_unknown_name(const char *entry);

/* The setting that an unknown name was most likely meant to be. */
const char *environment_nearest_name(const char *typed);

void environment_warn_of_unknown_names(void);

/* The settings in this command's own environment. A bad value is passed over. */
struct settings environment_settings(void);

#define LIBRARY_NAME "libforeread.so"
#define PRELOAD_SEPARATORS ": "

/* The library that was built or installed with this command, or NULL. */
const char *library_find(void);

bool library_is_named(const char *path);

/* Changes the environment so that programs started from here load the library. */
void library_preload(void);

/* Changes the environment so that programs started from here do not load it. */
void library_unload(void);
