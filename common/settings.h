/*
 * The FOREREAD_ variables: their one table, and the parsing of their values, for the library and
 * the command alike. Nothing here allocates or depends on the host's locale.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "include/settings.h"

/* ------------------------------------------------------------
 * Values as people type them.
 */

/* A stretch of a text, which need not end in a terminator. */
struct span {
    const char *start;
    size_t length;
};

/* Drops the blanks and quotes at both ends. */
struct span value_trim(struct span value);

/* Whether the value is, in any letter case, one of these space-separated lower-case words. */
bool value_is(struct span value, const char *words);

bool value_to_count(struct span value, uint64_t least, uint64_t most, uint64_t *count);

/* ------------------------------------------------------------
 * Colon lists of path globs. fnmatch(3) will not do: it may allocate.
 */

/* Takes the next glob off a parsed list. */
struct span globs_next(const char **list);

/* ------------------------------------------------------------
 * What the library prints about a variable that it cannot use.
 */

/* Writes `foreread: VARIABLE="VALUE": LEADCAUSE; prefetching is off`, and raises no signal. */
void complain(const char *variable, const char *value, const char *lead, const char *cause);

/* ------------------------------------------------------------
 * The one table of settings, and its parser.
 */

struct setting {
    const char *variable;
    const char *flag; /* of `foreread run`, without its dashes */
    const char *placeholder;
    const char *meaning;
    const char *accepted;
    const char *fallback; /* the default, in words */
    bool (*parse)(struct settings *settings, struct span value);
};

enum setting_id {
    SETTING_MODE,
    SETTING_BACKEND,
    SETTING_POSTGRES,
    SETTING_SQLITE,
    SETTING_WARM,
    SETTING_SCOUT,
    SETTING_DEPTH,
    SETTING_WINDOW,
    SETTING_OVERREAD,
    SETTING_RATE,
    SETTING_INCLUDE,
    SETTING_EXCLUDE,
    SETTING_STATE,
    SETTING_COUNT
};

extern const struct setting settings_table[SETTING_COUNT];

void settings_set_defaults(struct settings *settings);

/* Takes a value as people type it. NULL or an empty one changes nothing. */
bool settings_apply(struct settings *settings, const struct setting *setting, const char *value);

/* The name in a NAME=VALUE entry if it looks meant for us but is no setting; else empty. */
struct span settings_unknown_name(const char *entry);

/*
 * Fills `settings` from the environment, with no heap, stdio or lock. After a value that makes no
 * sense it writes one line to stderr and returns false.
 */
bool settings_load(struct settings *settings);

/* Whether FOREREAD_INCLUDE and FOREREAD_EXCLUDE admit this path. Safe in a signal handler. */
bool settings_admit_path(const struct settings *settings, const char *path);

/* ------------------------------------------------------------
 * The settings inside PostgreSQL. Any user of the database can give them any text.
 */

struct session_setting {
    const char *name;
    const char *accepted;
    bool (*parse)(struct session_choice *choice, struct span value);
};

enum { SESSION_SETTING_COUNT = 2 };

extern const struct session_setting session_settings_table[SESSION_SETTING_COUNT];

/* NULL or an empty value changes nothing. A bad one counts as off, and gives false. */
bool session_setting_apply(struct session_choice *choice, const struct session_setting *setting,
                           const char *value);

/* Writes one line about a bad value to stderr, which is the server's log. */
void complain_in_server(const struct session_setting *setting, const char *value);
