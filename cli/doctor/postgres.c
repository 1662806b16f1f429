/* What stands between the library and a running PostgreSQL server's reads. */
#include <glob.h>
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

enum { NEWEST_TESTED_VERSION = 18 };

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
static unsigned long major_version(pid_t pid)
{
    char line[32];
    process_first_line(pid, "cwd/PG_VERSION", line, sizeof line);
    return strtoul(line, NULL, 10);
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

void check_postgres_version(unsigned long major)
{
    if (major > NEWEST_TESTED_VERSION)
        found_note("Its scans may gain less. Look for a newer foreread, and see what stats says.",
                   "PostgreSQL %lu is newer than any version that this foreread was tested with, "
                   "which ends at %d",
                   major, NEWEST_TESTED_VERSION);
}

void check_postgres(const struct patient *patient)
{
    if (!is_postgres_server(patient->pid))
        return;
    if (process_shares_our_mounts(patient->pid))
        check_tablespaces(patient);
    const unsigned long version = major_version(patient->pid);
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
    else if (version <= NEWEST_TESTED_VERSION)
        found_ok("PostgreSQL's lists of rows can be followed, in versions 13 to %d",
                 NEWEST_TESTED_VERSION);
    check_postgres_version(version);
}
