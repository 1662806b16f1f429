/* FOREREAD_ variables in this environment or in that of another process. */
#pragma once

#include "common/settings.h"

const char *environment_value(char *const *environment, const char *variable);

/* The setting that an unknown name was most likely meant to be. */
const char *environment_nearest_name(const char *typed);

void environment_warn_of_unknown_names(void);
