#include "cli/doctor/checks.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/doctor/finding.h"
#include "cli/shared/options.h"
#include "cli/shared/source.h"
#include "cli/shared/text.h"
#include "common/settings.h"

/* The operand may be a command's bare name. */
static char *search_path(const char *name)
{
    const char *variable = getenv("PATH");
    char *list = allocated(strdup(variable ? variable : ""));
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
        (is_directory ? found_note : found_problem)(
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
    char *link = text_format("/proc/%d/cwd", pid);
    char name[PATH_MAX] = {0};
    if (readlink(link, name, sizeof name - 1) > 0) {
        char *described = text_format("the working directory, %s,", name);
        check_storage(link, described, pid, false);
        free(described);
    }
    free(link);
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
    enum { OPTION_POSTGRES = OPTION_OWN, OPTION_FOR };
    enum { USUAL_SECONDS = 5 };
    static const struct option options[] = {HELP_OPTION,
                                            SOURCE_OPTIONS,
                                            {"postgres", required_argument, NULL, OPTION_POSTGRES},
                                            {"for", required_argument, NULL, OPTION_FOR},
                                            {0}};
    struct source source = {0};
    const char *conninfo = NULL;
    double seconds = 0;
    for (int option; (option = options_next(argc, argv, options, &source)) != -1;) {
        if (option == OPTION_FOR)
            seconds = options_seconds();
        else
            conninfo = options_conninfo();
    }
    if (seconds > 0 && !conninfo)
        fail_usage("--for is the time for which to watch a server, so it needs --postgres");
    if (argc - optind > 1)
        fail_usage("doctor takes one PATH, but \"%s\" is a second", argv[optind + 1]);
    const bool of_machine = !conninfo || argv[optind] || source.pid || source.path;
    if (of_machine)
        check_machine(source, argv[optind]);
    if (of_machine && conninfo)
        putchar('\n');
    if (conninfo)
        check_prospects(conninfo, seconds > 0 ? seconds : USUAL_SECONDS);
    free(source.path);
    return found_any_problem() ? EXIT_FAILURE : EXIT_SUCCESS;
}
