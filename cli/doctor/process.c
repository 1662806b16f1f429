/*
 * Checks a running process: whether it has loaded the library, in which version and with which
 * settings, and whether its reads can be prefetched for at all.
 */
#include <dirent.h>
#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/doctor/checks.h"
#include "cli/doctor/finding.h"
#include "cli/shared/capture.h"
#include "cli/shared/environment.h"
#include "cli/shared/memory.h"
#include "cli/shared/names.h"
#include "cli/shared/postgres/file_name.h"
#include "cli/shared/source.h"
#include "include/version.h"

#define RESTART_FOR_NEW_LIBRARY "Restart the process to use the new library."

static bool runs_in_secure_mode(pid_t pid)
{
    FILE *file = process_open(pid, "auxv");
    if (!file)
        return false;
    bool secure = false;
    for (Elf64_auxv_t entry; fread(&entry, sizeof entry, 1, file) == 1;)
        secure |= entry.a_type == AT_SECURE && entry.a_un.a_val != 0;
    fclose(file);
    return secure;
}

static void explain_absence(struct patient *patient, char *const *environment)
{
    const char *preload = environment_value(environment, "LD_PRELOAD");
    found_problem(preload && strstr(preload, LIBRARY_NAME)
                      ? "LD_PRELOAD names it: see below, or the loader's warning on its stderr."
                      : "Restart it with LD_PRELOAD set, or through `foreread run`. For a cluster "
                        "of Debian's,\n            set it in "
                        "/etc/postgresql/VERSION/CLUSTER/environment: systemd's is discarded.",
                  "process %d has not loaded the library", patient->pid);
    check_preload(patient, environment);

    if (runs_in_secure_mode(patient->pid))
        found_problem("Start it as its final user, without setuid bits or file capabilities.",
                      "it runs in secure-execution mode, in which LD_PRELOAD is ignored");
    else
        check_program(process_path(patient->pid, "exe").text, "its program");
    check_environment(patient, environment);
}

static void check_version(const struct mapping *library, uint32_t version)
{
    if (version == VERSION_NUMBER) {
        found_ok("it runs version %s, which is the installed one", version_name(version).text);
        return;
    }
    /* A restart alone would load the same file again. */
    found_advice(library->deleted ? RESTART_FOR_NEW_LIBRARY
                                  : "Point LD_PRELOAD at the library that `foreread doctor` alone "
                                    "prints, and restart the process.",
                 "it runs version %s, but %s is installed", version_name(version).text,
                 version_name(VERSION_NUMBER).text);
}

static void check_with_state_file(struct patient *patient, const struct process_maps *maps,
                                  char *const *environment)
{
    const struct mapping *const mapping = &maps->state_file;
    const char *cause;
    const int fd = source_open_mapped(patient->pid, mapping, STATE_TO_READ, &cause);
    struct snapshot *snapshot = fd >= 0 ? snapshot_take(fd) : NULL;
    size_t at = 0;
    while (snapshot && at < snapshot->live_count && snapshot->processes[at].pid != patient->pid)
        at++;
    if (snapshot && at < snapshot->live_count) {
        check_version(&maps->library, snapshot->processes[at].settings.version);
        check_recorded_settings(patient, &snapshot->processes[at].settings, environment);
    } else {
        check_environment(patient, environment);
    }
    show_settings(patient);
    if (snapshot && at < snapshot->live_count)
        check_unseen_waits(&snapshot->processes[at]);
    free(snapshot);

    if (mapping->deleted)
        found_problem(fd >= 0 ? "Restart the process. Until then, `foreread off` takes root."
                      : geteuid() == 0 ? "Restart the process. Nothing else switches it from here."
                                       : "Restart the process. Until then, root can switch it.",
                      "state file %s has been removed", mapping->path);
    else if (fd < 0)
        found_problem(remedy_for_denial(), "state file %s: %s", mapping->path, cause);
    if (fd >= 0) {
        check_state_file(fd, mapping->path, patient);
        close(fd);
    }
}

/* This takes the right to trace the process. */
static bool read_anonymous_header(pid_t pid, const struct process_maps *maps,
                                  struct state_header *header)
{
    FILE *memory = process_open(pid, "mem");
    if (!memory)
        return false;
    bool found = false;
    for (size_t i = 0; i < maps->anonymous_count && !found; i++)
        found = pread(fileno(memory), header, sizeof *header, (off_t)maps->anonymous_state[i]) ==
                    sizeof *header &&
                memcmp(&header->signature, &state_signature, sizeof state_signature) == 0;
    fclose(memory);
    return found;
}

static void check_with_anonymous_state(struct patient *patient, const struct process_maps *maps,
                                       char *const *environment)
{
    struct state_header header;
    if (read_anonymous_header(patient->pid, maps, &header)) {
        check_version(&maps->library, header.anonymous_settings.version);
        check_internal_faults(header.internal_faults);
        check_scouts(state_scout_setting(&header.anonymous_settings), header.scouts.sent,
                     state_last_obstacle(&header.scouts));
        terminate_texts(&header.anonymous_settings);
        check_recorded_settings(patient, &header.anonymous_settings, environment);
    } else {
        found_note(remedy_for_denial(),
                   "its memory is closed, so its version is not known, and its settings are taken "
                   "from its environment, which it may have overwritten");
        check_environment(patient, environment);
    }
    show_settings(patient);
    found_note("To use off, trial, stats and top, restart it with FOREREAD_STATE set.",
               "it has no state file, so there is no off switch but a restart");
}

static void explain_stillness(struct patient *patient, char *const *environment)
{
    const bool usable = check_environment(patient, environment);
    if (usable && patient->settings.mode == MODE_OFF && !patient->settings.state[0]) {
        found_advice("Restart it without FOREREAD_MODE=off to prefetch.", "the mode is off");
        return;
    }
    found_problem("Mend the cause, which it wrote to its stderr or log, and restart it.",
                  "the library switched itself off when the process began");
    if (usable && patient->settings.state[0])
        check_state_path(patient, patient->settings.state);
}

/* ---- Reads that the library cannot fetch for, or cannot see ---- */

struct survey {
    char direct_file[PATH_MAX]; /* empty if there is none */
    bool has_ring;
};

static void survey_process(pid_t pid, struct survey *survey)
{
    DIR *directory = opendir(process_path(pid, "fd").text);
    if (!directory)
        return;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        char name[PATH_MAX] = {0};
        if (readlinkat(dirfd(directory), entry->d_name, name, sizeof name - 1) <= 0)
            continue;
        survey->has_ring |= strcmp(name, "anon_inode:[io_uring]") == 0;
        /* PostgreSQL opens its log for reading too, but scans do not read it. */
        if (survey->direct_file[0] || name[0] != '/' || is_wal_segment(name))
            continue;
        char *info = text_format("fdinfo/%s", entry->d_name);
        const int64_t flags = process_field(pid, info, "flags:", 8);
        free(info);
        if (flags >= 0 && (flags & O_DIRECT) && (flags & O_ACCMODE) != O_WRONLY)
            memcpy(survey->direct_file, name, sizeof name);
    }
    closedir(directory);
}

static void check_descriptors(pid_t pid)
{
    struct survey survey = {0};
    survey_process(pid, &survey);
    /* The postmaster opens no table itself. */
    const bool is_server = is_postgres_server(pid);
    for (struct process_walk walk = {0}; is_server && process_walk_on(&walk);)
        if (process_status(walk.pid, "PPid:") == pid)
            survey_process(walk.pid, &survey);
    if (survey.direct_file[0])
        found_problem(
            is_server ? "Take `data` out of debug_io_direct, and restart the server."
                      : "Switch direct I/O off in the program: it bypasses the page cache.",
            "it reads %s with direct I/O, which cannot be prefetched for", survey.direct_file);
    if (survey.has_ring)
        found_advice(
            "In PostgreSQL, the default, io_method = worker, lets the library see all reads.",
            "it uses io_uring, and reads made that way are invisible");
}

/* ---- The process as a whole ---- */

void check_process(struct patient *patient)
{
    struct process_maps maps;
    process_read_maps_or_fail(patient->pid, &maps);
    char **environment = process_environment(patient->pid);
    if (maps.library.start)
        found_ok("process %d has loaded %s", patient->pid, maps.library.path);
    if (maps.library.deleted)
        found_advice(RESTART_FOR_NEW_LIBRARY, "the library has been replaced or removed since");

    if (!maps.library.start)
        explain_absence(patient, environment);
    else if (maps.state_file.start)
        check_with_state_file(patient, &maps, environment);
    else if (maps.anonymous_count > 0)
        check_with_anonymous_state(patient, &maps, environment);
    else
        explain_stillness(patient, environment);
    if (maps.state_file.start || maps.anonymous_count > 0)
        check_postgres(patient);
    check_descriptors(patient->pid);
    if (is_postgres_server(patient->pid))
        check_next_start(patient);
    if (maps.library.start && process_status(patient->pid, "Seccomp:") > 0)
        found_note(
            "If stats counts no reads, that is why; one set by systemd or Docker is fine.",
            "it has a seccomp filter; the library stands aside if a program confines itself");

    for (char **entry = environment; *entry; entry++)
        free(*entry);
    free(environment);
}
