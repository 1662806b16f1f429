/*
 * Checks LD_PRELOAD and the FOREREAD_ variables of an environment, or those that a process has
 * recorded, and shows the settings that they give.
 */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/doctor/checks.h"
#include "cli/doctor/finding.h"
#include "cli/shared/environment.h"
#include "cli/shared/memory.h"
#include "cli/shared/names.h"
#include "cli/shared/process.h"
#include "cli/shared/text.h"

static void report_unknown(const char *name)
{
    char *remedy = text_format("Correct or remove it; the nearest setting is %s.",
                               environment_nearest_name(name));
    found_problem(remedy, "%s is not a setting and is ignored", name);
    free(remedy);
}

static bool check_names(char *const *environment)
{
    bool all_known = true;
    for (; *environment; environment++) {
        char *name = environment_unknown_name(*environment);
        if (!name)
            continue;
        report_unknown(name);
        free(name);
        all_known = false;
    }
    return all_known;
}

bool check_environment(struct patient *patient, char *const *environment)
{
    check_names(environment);
    bool usable = true;
    for (size_t i = 0; i < SETTING_COUNT; i++) {
        const struct setting *setting = &settings_table[i];
        const char *value = environment_value(environment, setting->variable);
        if (settings_apply(&patient->settings, setting, value))
            continue;
        char *remedy = text_format("Give %s.", setting->accepted);
        found_problem(remedy, "%s=\"%s\" makes no sense, and keeps the library off",
                      setting->variable, value);
        free(remedy);
        usable = false;
    }
    if (!usable)
        settings_set_defaults(&patient->settings);
    return usable;
}

static void take_globs(struct settings *settings, enum setting_id id, const char *recorded,
                       char *const *environment)
{
    const struct setting *setting = &settings_table[id];
    const bool is_cut = strncmp(recorded, "...", 3) == 0;
    const char *whole = is_cut ? environment_value(environment, setting->variable) : recorded;
    if (!whole)
        found_note("Look it up where the process is configured; it is left out below.",
                   "%s is too long to have been recorded", setting->variable);
    settings_apply(settings, setting, whole);
}

void check_recorded_settings(struct patient *patient, const struct state_settings *recorded,
                             char *const *environment)
{
    struct settings *settings = &patient->settings;
    settings->mode = (enum mode)recorded->mode;
    settings->backend = (enum backend)recorded->backend;
    settings->postgres = recorded->postgres_lists ? POSTGRES_ON
                         : recorded->postgres     ? POSTGRES_PAGES
                                                  : POSTGRES_OFF;
    settings->sqlite = recorded->sqlite;
    settings->warm = recorded->warm;
    settings->scout = state_scout_setting(recorded);
    settings->limits = recorded->limits;
    patient->server = recorded->server;
    take_globs(settings, SETTING_INCLUDE, recorded->include, environment);
    take_globs(settings, SETTING_EXCLUDE, recorded->exclude, environment);
    if (check_names(environment) && recorded->unknown_name[0])
        report_unknown(recorded->unknown_name);
}

void check_preload(const struct patient *patient, char *const *environment)
{
    const char *variable = environment_value(environment, "LD_PRELOAD");
    char *list = text_copy(variable ? variable : "");
    char *rest = list;
    for (const char *entry; (entry = strsep(&rest, PRELOAD_SEPARATORS));) {
        if (!strstr(entry, "foreread") || !strchr(entry, '/') || strchr(entry, '$'))
            continue;
        char *path = text_format("%s%s", patient->root, entry);
        if (entry[0] != '/')
            found_problem("Give an absolute path: programs change directory.",
                          "LD_PRELOAD names %s, a relative path", entry);
        else if (access(path, R_OK) != 0)
            found_problem("Correct the path; `foreread doctor` alone prints the right one.",
                          "LD_PRELOAD names %s, which cannot be read: %m", entry);
        free(path);
    }
    free(list);
}

/* The library sees paths with their symbolic links resolved. */
static void check_plain_paths(const char *variable, const char *list)
{
    while (*list) {
        const struct span glob = globs_next(&list);
        char *path = allocated(strndup(glob.start, glob.length));
        if (path[0] == '/' && !strpbrk(path, "*?[\\")) {
            char *real = realpath(path, NULL);
            if (!real)
                found_note("Check its spelling.", "%s names %s: %m", variable, path);
            else if (strcmp(real, path) != 0)
                found_problem("Give the resolved path.",
                              "%s names %s, which never matches: it leads to %s", variable, path,
                              real);
            free(real);
        }
        free(path);
    }
}

void show_settings(const struct patient *patient)
{
    const struct settings *settings = &patient->settings;
    const struct limits *limits = &settings->limits;
    found_ok("settings: mode=%s backend=%s postgres=%s depth=%" PRIu64
             " window=%s overread=%" PRIu64 " rate=%s",
             mode_name(settings->mode), backend_name(settings->backend),
             postgres_setting_name(settings->postgres), limits->depth,
             brief_exact_bytes(limits->window).text, limits->overread,
             limits->rate ? brief_exact_bytes(limits->rate).text : "none");
    if (!settings->warm)
        found_ok("settings: warm=off");
    if (settings->scout)
        found_ok("settings: scout=%s", scout_setting_name(settings->scout));
    if (settings->scout == SCOUT_SESSION && settings->postgres != POSTGRES_ON)
        found_problem("Set FOREREAD_POSTGRES=on, or FOREREAD_SCOUT to on or off.",
                      "no scout can go: foreread.scout is not read with FOREREAD_POSTGRES=%s",
                      postgres_setting_name(settings->postgres));
    if (settings->include[0])
        found_ok("settings: include=%s", settings->include);
    if (settings->exclude[0])
        found_ok("settings: exclude=%s", settings->exclude);
    if (patient->pid == 0 || process_shares_our_mounts(patient->pid)) {
        check_plain_paths(settings_table[SETTING_INCLUDE].variable, settings->include);
        check_plain_paths(settings_table[SETTING_EXCLUDE].variable, settings->exclude);
    }
}
