#include "common/settings/settings.h"

#include <stdlib.h>

#include "common/settings/complaint.h"
#include "common/settings/glob.h"
#include "include/checked.h"

static bool parse_mode(struct settings *settings, struct span value)
{
    bool on;
    if (value_is(value, "observe"))
        settings->mode = MODE_OBSERVE;
    else if (value_to_switch(value, &on))
        settings->mode = on ? MODE_ON : MODE_OFF;
    else
        return false;
    return true;
}

static bool parse_backend(struct settings *settings, struct span value)
{
    const bool ring = value_is(value, "io_uring io-uring iouring uring");
    settings->backend = ring ? BACKEND_IO_URING : BACKEND_FADVISE;
    return ring || value_is(value, "fadvise posix_fadvise");
}

static bool parse_postgres(struct settings *settings, struct span value)
{
    bool on;
    if (value_is(value, "pages page"))
        settings->postgres = POSTGRES_PAGES;
    else if (value_to_switch(value, &on))
        settings->postgres = on ? POSTGRES_ON : POSTGRES_OFF;
    else
        return false;
    return true;
}

static bool parse_sqlite(struct settings *settings, struct span value)
{
    return value_to_switch(value, &settings->sqlite);
}

static bool parse_warm(struct settings *settings, struct span value)
{
    return value_to_switch(value, &settings->warm);
}

static bool parse_scout(struct settings *settings, struct span value)
{
    return value_to_switch(value, &settings->scout);
}

static bool parse_depth(struct settings *settings, struct span value)
{
    return value_to_count(value, 1, 1000, &settings->limits.depth);
}

static bool parse_window(struct settings *settings, struct span value)
{
    return value_to_bytes(value, 4 << 10, 1 << 30, &settings->limits.window);
}

static bool parse_overread(struct settings *settings, struct span value)
{
    return value_to_count(value_without_ending(value, "x \u00d7"), 1, 1000,
                          &settings->limits.overread);
}

static bool parse_rate(struct settings *settings, struct span value)
{
    settings->limits.rate = 0;
    if (value_is(value, "0 none off no false unlimited"))
        return true;
    const struct span before_unit = value_without_ending(value, "s sec second");
    const struct span before_slash = value_without_ending(before_unit, "/");
    const struct span size = before_slash.length < before_unit.length ? before_slash : value;
    return value_to_bytes(size, 4 << 10, UINT64_C(1) << 40, &settings->limits.rate);
}

static bool parse_include(struct settings *settings, struct span value)
{
    return globs_parse(value, &settings->include);
}

static bool parse_exclude(struct settings *settings, struct span value)
{
    return globs_parse(value, &settings->exclude);
}

static bool parse_state(struct settings *settings, struct span value)
{
    bool on;
    const bool is_switch = value_to_switch(value, &on);
    /* Nobody means a file of such a name, and `./off` still names one. */
    if (is_switch ? !on : value_is(value, "none"))
        value.length = 0;
    else if (is_switch || value.length >= sizeof settings->state || *value.start == '~' ||
             *value.start == '$')
        return false;
    copy_bytes(BUFFER_OF(settings->state), text_bytes(value.start, value.length));
    settings->state[value.length] = '\0';
    return true;
}

#define GLOBS_ACCEPTED \
    "path globs separated by colons, without ~, $, ./ or a comment, under 4096 bytes"

const struct setting settings_table[SETTING_COUNT] = {
    [SETTING_MODE] = {"FOREREAD_MODE", "mode", "MODE",
                      "on, observe (predict and count, fetch nothing) or off", "on, observe or off",
                      "on", parse_mode},
    [SETTING_BACKEND] = {"FOREREAD_BACKEND", "backend", "NAME",
                         "how hints reach the kernel: fadvise or io_uring", "fadvise or io_uring",
                         "fadvise", parse_backend},
    [SETTING_POSTGRES] = {"FOREREAD_POSTGRES", "postgres", "on|pages|off",
                          "follow PostgreSQL's scans, or only its index pages", "on, pages or off",
                          "on", parse_postgres},
    [SETTING_SQLITE] = {"FOREREAD_SQLITE", "sqlite", "on|off", "follow scans of SQLite files",
                        "on or off", "on", parse_sqlite},
    [SETTING_WARM] = {"FOREREAD_WARM", "warm", "on|off", "fetch the rest of files read at random",
                      "on or off", "on", parse_warm},
    [SETTING_SCOUT] = {"FOREREAD_SCOUT", "scout", "on|off",
                       "run ahead of PostgreSQL's joins in a confined copy", "on or off", "off",
                       parse_scout},
    [SETTING_DEPTH] = {"FOREREAD_DEPTH", "depth", "N", "most requests ahead of one stream",
                       "a whole number from 1 to 1000", "128", parse_depth},
    [SETTING_WINDOW] = {"FOREREAD_WINDOW", "window", "SIZE", "most bytes ahead of one stream",
                        "a size from 4K to 1G, such as 8M", "16M", parse_window},
    [SETTING_OVERREAD] = {"FOREREAD_OVERREAD", "overread", "N",
                          "most bytes fetched per byte used; 1 never reads gaps",
                          "a whole number from 1 to 1000", "16", parse_overread},
    [SETTING_RATE] = {"FOREREAD_RATE", "rate", "SIZE",
                      "most bytes a second for all who share the state",
                      "bytes a second from 4K to 1T, such as 100M, or none", "none", parse_rate},
    [SETTING_INCLUDE] = {"FOREREAD_INCLUDE", "include", "GLOBS",
                         "prefetch only these paths (a colon list)", GLOBS_ACCEPTED, "all",
                         parse_include},
    [SETTING_EXCLUDE] = {"FOREREAD_EXCLUDE", "exclude", "GLOBS",
                         "never prefetch these paths (a colon list)", GLOBS_ACCEPTED, "none",
                         parse_exclude},
    [SETTING_STATE] = {"FOREREAD_STATE", "state", "FILE", "keep the shared state in this file",
                       "none, or a path without a leading ~ or $ or a comment, under 4096 bytes",
                       "none", parse_state},
};

void settings_set_defaults(struct settings *settings)
{
    settings->mode = MODE_ON;
    settings->backend = BACKEND_FADVISE;
    settings->postgres = POSTGRES_ON;
    settings->sqlite = settings->warm = true;
    settings->scout = false;
    settings->limits = (struct limits){
        .depth = DEFAULT_DEPTH, .window = DEFAULT_WINDOW, .overread = DEFAULT_OVERREAD};
    settings->include[0] = settings->exclude[0] = settings->state[0] = '\0';
}

bool settings_apply(struct settings *settings, const struct setting *setting, const char *value)
{
    if (!value)
        return true;
    const struct span trimmed = value_trim((struct span){value, strlen(value)});
    const struct span bare = value_without_comment(trimmed);
    /* In a path, "# " might be a comment or a name, and a wrong guess would go unnoticed. */
    const bool is_path = setting->parse == parse_include || setting->parse == parse_exclude ||
                         setting->parse == parse_state;
    if (is_path && bare.length < trimmed.length && strstr(bare.start + bare.length, "# "))
        return false;
    return trimmed.length == 0 || setting->parse(settings, is_path ? trimmed : bare);
}

struct span settings_unknown_name(const char *entry)
{
    static const char prefix[] = "foreread_";
    const struct span none = {entry, 0};
    if (!value_is((struct span){entry, strnlen(entry, sizeof prefix - 1)}, prefix))
        return none;
    const struct span name = {entry, strcspn(entry, "=")};
    for (size_t i = 0; i < SETTING_COUNT; i++)
        if (strncmp(entry, settings_table[i].variable, name.length) == 0 &&
            settings_table[i].variable[name.length] == '\0')
            return none;
    return name;
}

bool settings_load(struct settings *settings)
{
    settings_set_defaults(settings);
    for (size_t i = 0; i < SETTING_COUNT; i++) {
        const struct setting *setting = &settings_table[i];
        /* A setuid host takes no orders from its caller's environment. */
        const char *value = secure_getenv(setting->variable);
        if (!settings_apply(settings, setting, value)) {
            complain(setting->variable, value, "expected ", setting->accepted);
            return false;
        }
    }
    return true;
}

bool settings_admit_path(const struct settings *settings, const char *path)
{
    return (!settings->include[0] || globs_match(settings->include, path)) &&
           !globs_match(settings->exclude, path);
}
