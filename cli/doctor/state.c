/*
 * Checks a state file: whether it can be made or opened, whether it is sound, and which mode it
 * puts in force.
 */
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/doctor/checks.h"
#include "cli/doctor/finding.h"
#include "cli/shared/capture.h"
#include "cli/shared/memory.h"
#include "cli/shared/names.h"
#include "cli/shared/source.h"
#include "cli/shared/text.h"
#include "common/settings.h"

static const char choose_another[] =
    "Remove it, or give FOREREAD_STATE another name, and restart the program.";

/* The caller's own FOREREAD_MODE says nothing of processes that are running. */
static enum mode configured_mode(const struct snapshot *snapshot, const struct patient *patient)
{
    const bool is_set_here =
        snapshot->live_count == 0 && getenv(settings_table[SETTING_MODE].variable);
    return patient->pid || is_set_here || !snapshot->configured_mode
               ? patient->settings.mode
               : (enum mode)snapshot->configured_mode;
}

static void check_mode(const struct snapshot *snapshot, enum mode wanted)
{
    const uint32_t commanded = snapshot->commanded_mode;
    if (commanded && commanded != wanted)
        found_advice(
            "Run `foreread reset` if FOREREAD_MODE is to count: a restart does not do that.",
            "the mode is %s, by a command that overrides FOREREAD_MODE=%s", mode_name(commanded),
            mode_name(wanted));
    else if (wanted != MODE_ON)
        found_ok("the mode is %s, so nothing is prefetched", mode_name(wanted));
    const size_t held_back = snapshot_count_held_back(snapshot);
    if (held_back > 0)
        found_ok(
            "foreread.mode is observe or off in %zu live process%s, so nothing is prefetched there",
            held_back, text_es(held_back));
}

void check_internal_faults(uint64_t faults)
{
    if (faults > 0)
        found_problem(
            "Please report this, with the output of `foreread stats`. New processes prefetch as "
            "usual.",
            "the library met a fault of its own in %s process%s, and switched itself off there",
            brief_count(faults).text, text_es(faults));
}

/* In a container /run is often on a disk too, so it is offered only where that would help. */
static const char *remedy_for_disk(const struct patient *patient, const char *path)
{
    char *run = text_format("%s/run", patient->root);
    const int fd = open(run, O_PATH | O_CLOEXEC);
    const bool run_helps = is_in_memory(fd) && strncmp(path, "/run/", strlen("/run/")) != 0 &&
                           strncmp(path, "/var/run/", strlen("/var/run/")) != 0;
    close(fd);
    free(run);
    return run_helps ? "For a server, keep it under /run, where no writeback can delay a counter."
                     : "For a server, mount a tmpfs on its directory (in Docker, with --tmpfs), so "
                       "that no writeback can delay a counter.";
}

void check_state_file(int fd, const char *path, const struct patient *patient)
{
    struct snapshot *snapshot = snapshot_take(fd);
    struct stat status;
    if (!snapshot || fstat(fd, &status) != 0) {
        found_problem("As its owner, empty it and run `foreread run --state FILE true`.",
                      "state file %s has been cut short, so its programs do not prefetch", path);
        free(snapshot);
        return;
    }
    const uint64_t *counts = snapshot->totals.counts;
    if (snapshot->damage)
        found_problem("Remove it and restart its programs. Until then, `foreread off` still works.",
                      "state file %s is damaged: %s", path, snapshot->damage);
    else
        found_ok("state file %s: %zu live process%s, %s reads, %s hints", path,
                 snapshot->live_count, text_es(snapshot->live_count),
                 brief_count(counts[COUNT_READS]).text, brief_count(counts[COUNT_HINTS]).text);
    check_internal_faults(snapshot->totals.internal_faults);
    check_scouts(snapshot_scout_setting(snapshot), snapshot->totals.scouts,
                 snapshot->totals.scout_obstacle);
    if (snapshot->totals.fallback_hints > 0)
        found_note("Unset FOREREAD_BACKEND, or see docs/safety.md for when a ring is not used.",
                   "%s hints went by fadvise, though io_uring was asked for",
                   brief_count(snapshot->totals.fallback_hints).text);
    if (status.st_mode & (S_IWGRP | S_IWOTH))
        found_problem("Run chmod 600 on it.",
                      "other users can write to the state file, so new programs refuse it");
    if (!is_in_memory(fd))
        found_note(remedy_for_disk(patient, path), "the state file is on a disk");
    const enum mode configured = configured_mode(snapshot, patient);
    const uint32_t mode = snapshot->commanded_mode ? snapshot->commanded_mode : configured;
    check_waits(snapshot, (enum mode)mode);
    check_mode(snapshot, configured);
    if (snapshot->live_count == STATE_PROCESSES)
        found_note("Give each server its own state file.",
                   "every slot is taken, so further processes count only in the totals");
    free(snapshot);
}

static void check_future_file(const struct patient *patient, const char *reachable,
                              const char *path)
{
    char *copy = text_copy(reachable);
    if (access(dirname(copy), W_OK | X_OK) != 0)
        found_problem(errno == ENOENT ? "Make that directory, and give it to the program's user."
                                      : "Let the program's user write in that directory.",
                      "state file %s cannot be made in its directory: %m", path);
    else if (patient->pid)
        found_problem("Mend the cause, which it wrote to its stderr or log, and restart it.",
                      "state file %s was not made", path);
    else
        found_ok("state file %s will be made on first use", path);
    free(copy);
}

bool check_state_is_absolute(const char *path)
{
    if (path[0] != '/')
        found_note("Give an absolute path: programs change directory.",
                   "state file %s is a relative path", path);
    return path[0] == '/';
}

static void check_removed_files(const char *path)
{
    struct found_source *list;
    const size_t count = source_find_removed(path, &list);
    for (size_t i = 0; i < count; i++)
        found_problem("Restart that process. Until then, `foreread off` takes root.",
                      "process %d still uses a state file %s that has been removed", list[i].pid,
                      path);
    free(list);
}

void check_state_path(const struct patient *patient, const char *path)
{
    if (!patient->pid)
        check_removed_files(path);
    char *reachable = check_state_is_absolute(path) || !patient->pid
                          ? text_format("%s%s", patient->root, path)
                          : text_format("/proc/%d/cwd/%s", patient->pid, path);

    struct stat status;
    struct stat user;
    const bool exists = lstat(reachable, &status) == 0;
    const char *cause;
    if (!exists || (S_ISREG(status.st_mode) && status.st_size == 0)) {
        check_future_file(patient, reachable, path);
    } else if (patient->pid && stat(process_path(patient->pid, ".").text, &user) == 0 &&
               user.st_uid != status.st_uid) {
        found_problem(choose_another, "state file %s: it belongs to another user", path);
    } else {
        const int fd = state_file_open(reachable, STATE_TO_READ, &cause);
        if (fd < 0) {
            found_problem(choose_another, "state file %s: %s", path, cause);
        } else {
            check_state_file(fd, path, patient);
            close(fd);
        }
    }

    free(reachable);
}
