/* What stands between the library and a running PostgreSQL server's reads. */
#include <glob.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/doctor/checks.h"
#include "cli/doctor/finding.h"
#include "cli/shared/memory.h"
#include "cli/shared/names.h"
#include "cli/shared/process.h"
#include "common/settings.h"

bool is_postgres_server(pid_t pid)
{
    char program[PATH_MAX];
    return process_read_link(pid, "exe", program) &&
           (strcmp(basename(program), "postgres") == 0 ||
            strcmp(basename(program), "postgres (deleted)") == 0);
}

/* The kernel gives the file to root if the process may not dump core. */
static bool can_open_own_memory(pid_t pid)
{
    struct stat status;
    return stat(process_path(pid, "mem").text, &status) == 0 &&
           status.st_uid == process_status(pid, "Uid:");
}

/* 0 if it cannot be read. A server works in its data directory. */
static uint32_t major_version(pid_t pid)
{
    char line[32];
    process_first_line(pid, "cwd/PG_VERSION", line, sizeof line);
    return (uint32_t)strtoul(line, NULL, 10);
}

/* One file speaks for its directory. */
static void check_storage_admitted(const struct patient *patient, const char *directory,
                                   const char *files)
{
    glob_t paths = paths_matching(directory, files);
    char *path = paths.gl_pathc > 0 ? realpath(paths.gl_pathv[0], NULL) : NULL;
    char *name = realpath(directory, NULL);
    if (path && name && !settings_admit_path(&patient->settings, path))
        found_advice("Add it to FOREREAD_INCLUDE, or take it out of FOREREAD_EXCLUDE, and restart.",
                     "the tables in %s are left out by the path settings", name);
    free(name);
    free(path);
    globfree(&paths);
}

static void check_tablespaces(const struct patient *patient)
{
    check_storage_admitted(patient, process_path(patient->pid, "cwd/base").text, "/[0-9]*/[0-9]*");
    glob_t links = paths_matching(process_path(patient->pid, "cwd/pg_tblspc").text, "/[0-9]*");
    for (size_t i = 0; i < links.gl_pathc; i++)
        check_storage_admitted(patient, links.gl_pathv[i], "/PG_*/[0-9]*/[0-9]*");
    globfree(&links);
}

void check_next_start(const struct patient *patient)
{
    static const char option[] = "\"config_file=";
    char options[2 * PATH_MAX];
    process_first_line(patient->pid, "cwd/postmaster.opts", options, sizeof options);
    char *configuration = strstr(options, option);
    if (!configuration || !process_shares_our_mounts(patient->pid))
        return;
    configuration += strlen(option);
    configuration[strcspn(configuration, "\"")] = '\0';
    char *path = text_format("%s/environment", dirname(configuration));
    if (access(path, F_OK) == 0)
        check_cluster_environment(path, false);
    free(path);
}

#define WHAT_IS_LOST                                                                           \
    ", so the library stays out of its memory. It still prefetches, but gains less, sends no " \
    "scouts, and ignores foreread.mode and foreread.scout, even where they are off"
#define HOW_TO_STOP "To stop all prefetching, use `foreread off` or FOREREAD_MODE=off."

bool check_server_is_known(struct server server)
{
    if (!is_unknown_server(server))
        return true;
    if (server.verdict == SERVER_OF_UNKNOWN_LAYOUT)
        found_advice(
            HOW_TO_STOP,
            "the server was not built with pages of 8 kB and segments of 1 GB" WHAT_IS_LOST);
    else if (server.major_version == 0)
        found_advice(HOW_TO_STOP, "the server does not call itself PostgreSQL" WHAT_IS_LOST);
    else
        found_advice(server.major_version > NEWEST_KNOWN_VERSION
                         ? "Look for a newer foreread. " HOW_TO_STOP
                         : HOW_TO_STOP,
                     "PostgreSQL %" PRIu32 " is not a known version (%d to %d)" WHAT_IS_LOST,
                     server.major_version, OLDEST_KNOWN_VERSION, NEWEST_KNOWN_VERSION);
    return false;
}

/* The library is too old to have recorded a verdict, or its record could not be read. */
static void check_unjudged_server(pid_t pid)
{
    const uint32_t major = major_version(pid);
    if (verdict_on_version(major) == SERVER_KNOWN)
        found_ok(
            "PostgreSQL's lists of rows can be followed in a default build of version %" PRIu32,
            major);
    else
        found_note(
            "Restart it with this foreread's library and FOREREAD_STATE set, and ask again.",
            "it is not of a known version (%d to %d), or its PG_VERSION cannot be read. "
            "Whether its lists of rows are followed, and foreread.mode is read, is not known",
            OLDEST_KNOWN_VERSION, NEWEST_KNOWN_VERSION);
}

void check_postgres(const struct patient *patient)
{
    /* A product that is derived from PostgreSQL may have renamed its executable. */
    const bool may_be_known = check_server_is_known(patient->server);
    if (!is_postgres_server(patient->pid))
        return;
    if (process_shares_our_mounts(patient->pid))
        check_tablespaces(patient);
    if (!may_be_known)
        return;
    const bool filtered = process_status(patient->pid, "Seccomp:") > 0;
    if (patient->settings.postgres != POSTGRES_ON)
        found_advice(
            "Restart it with FOREREAD_POSTGRES=on.",
            "PostgreSQL's lists of rows are not followed (postgres=%s), so a scan of a hot "
            "index gains nothing. Nor are foreread.mode and foreread.scout read",
            postgres_setting_name(patient->settings.postgres));
    else if (filtered && !can_open_own_memory(patient->pid))
        found_problem("Start it without setuid bits or file capabilities, and with /proc mounted.",
                      "PostgreSQL's lists of rows are not followed: it cannot open /proc/self/mem");
    else if (patient->server.verdict == SERVER_KNOWN)
        found_ok("PostgreSQL's lists of rows can be followed: the library knows version %" PRIu32,
                 patient->server.major_version);
    else
        check_unjudged_server(patient->pid);
}
