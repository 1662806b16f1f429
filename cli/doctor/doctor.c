/*
 * `foreread doctor` says what keeps the library from helping, and whether it could help at all.
 * This file chooses the checks from what was named: a process, a path, a server, or nothing.
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/doctor/checks.h"
#include "cli/doctor/finding.h"
#include "cli/shared/memory.h"
#include "cli/shared/options.h"
#include "common/settings.h"

/* The operand may be a command's bare name. */
static char *search_path(const char *name)
{
    const char *variable = getenv("PATH");
    char *list = text_copy(variable ? variable : "");
    char *rest = list;
    char *found = NULL;
    for (const char *directory; !found && (directory = strsep(&rest, ":"));) {
        char *candidate = text_format("%s/%s", directory, name);
        if (access(candidate, X_OK) == 0)
            found = realpath(candidate, NULL);
        free(candidate);
    }
    free(list);
    return found;
}

static char *resolve(const char *operand)
{
    char *path = realpath(operand, NULL);
    const int error = errno;
    if (!path && !strchr(operand, '/'))
        path = search_path(operand);
    if (!path)
        fail("%s: %s", operand, strerror(error));
    return path;
}

static void check_admission(const struct settings *settings, const char *path, bool is_directory)
{
    /* What counts for a directory is the files in it, which a narrower glob may yet admit. */
    char *subject = text_format("%s%s", path, is_directory ? "/" : "");
    if (!settings_admit_path(settings, subject))
        found(is_directory ? LEVEL_NOTE : LEVEL_PROBLEM,
              "Change FOREREAD_INCLUDE or FOREREAD_EXCLUDE if it is meant to be prefetched.",
              "%s is left out by the path settings", path);
    free(subject);
}

static void check_path(const struct patient *patient, const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        fail("%s: %s", path, strerror(errno));
    if (S_ISREG(status.st_mode) && strcmp(basename(path), "environment") == 0 &&
        strcmp(path, "/etc/environment") != 0) {
        check_cluster_environment(path, true);
        return;
    }
    if (S_ISREG(status.st_mode) && (status.st_mode & 0111) && check_program(path, path))
        return;
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)) {
        found_problem("Give a data file, a directory or a program.", "%s is not a regular file",
                      path);
        return;
    }
    check_storage(path, path, getpid(), true);
    check_admission(&patient->settings, path, S_ISDIR(status.st_mode));
}

/* A PostgreSQL server works in its data directory. */
static void check_working_directory(const struct patient *patient)
{
    const pid_t pid = patient->pid ? patient->pid : getpid();
    char name[PATH_MAX];
    if (!process_read_link(pid, "cwd", name))
        return;
    char *described = text_format("the working directory, %s,", name);
    check_storage(process_path(pid, "cwd").text, described, pid, false);
    free(described);
}

/* With nothing named, the operator most likely means the servers of this machine. */
static void check_servers(void)
{
    check_all_cluster_environments();
    struct found_source *list;
    const size_t count = source_find_all(STATE_TO_READ, &list);
    for (size_t i = 0; i < count; i++) {
        char *remedy = text_format("Run `foreread doctor --pid %d`.", list[i].pid);
        found_note(remedy, "process %d runs with the state file %s", list[i].pid,
                   list[i].mapping.path);
        free(remedy);
    }
    free(list);
}

static void check_here(struct patient *patient, const char *state_path)
{
    check_library();
    check_preload(patient, environ);
    if (check_environment(patient, environ))
        show_settings(patient);
    if (state_path || patient->settings.state[0])
        check_state_path(patient, state_path ? state_path : patient->settings.state);
}

static void check_machine(struct source source, const char *operand)
{
    char *path = operand ? resolve(operand) : NULL;
    char root[32] = "";
    struct patient patient = {.pid = source.pid, .root = root};
    settings_set_defaults(&patient.settings);
    if (patient.pid) {
        snprintf(root, sizeof root, "/proc/%d/root", patient.pid);
        check_process(&patient);
    } else {
        check_here(&patient, source.path);
    }
    check_io_uring(&patient);
    if (path)
        check_path(&patient, path);
    else
        check_working_directory(&patient);
    if (!path && !source.pid && !source.path && !patient.settings.state[0])
        check_servers();
    found_conclusion();
    free(path);
}

int doctor_command(int argc, char **argv)
{
    enum { USUAL_SECONDS = 5 };
    struct options options = options_parse(argc, argv, "postgres for", OPERANDS_PATH);
    if (options.seconds > 0 && !options.conninfo)
        fail_usage("--for is the time for which to watch a server, so it needs --postgres");
    const bool of_machine =
        !options.conninfo || options.path || options.source.pid || options.source.path;
    if (of_machine)
        check_machine(options.source, options.path);
    if (of_machine && options.conninfo)
        putchar('\n');
    if (options.conninfo)
        check_prospects(options.conninfo, options.seconds > 0 ? options.seconds : USUAL_SECONDS);
    options_free(&options);
    return found_any_problem() ? EXIT_FAILURE : EXIT_SUCCESS;
}
