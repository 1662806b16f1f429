/* What the stored numbers are called. Keys are public: they appear in JSON and in metrics. */
#pragma once

#include <stdbool.h>

#include "cli/shared/text.h"
#include "common/state_layout.h"

struct counter_name {
    const char *key;
    const char *meaning;
    bool is_time; /* stored in nanoseconds, shown in seconds */
};

struct reason_name {
    const char *key;
    const char *meaning;
};

/* How to let a role's sessions send scouts, as advice gives it. */
#define ALLOW_SCOUTS_SQL "ALTER ROLE name SET foreread.scout = on"

extern const struct counter_name counter_names[COUNTER_KINDS];

/* The counter as a number for programs, with a time in seconds. */
struct brief counter_exactly(const uint64_t counts[COUNTER_KINDS], enum counter counter);

/* These take numbers from a state file, which may be anything. */
const char *mode_name(uint32_t mode);
const char *backend_name(uint32_t backend);
const char *postgres_setting_name(enum postgres_setting setting);
const char *scout_setting_name(enum scout_setting setting);
const char *pattern_name(uint32_t pattern);
struct reason_name reason_name(uint32_t reason);
struct reason_name obstacle_name(enum obstacle obstacle);
struct brief version_name(uint32_t version);
