#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/doctor/doctor.h"
#include "cli/doctor/finding.h"
#include "cli/names.h"
#include "cli/snapshot.h"
#include "cli/text.h"
#include "shim/state/file.h"

static const char choose_another[] =
    "Set FOREREAD_STATE to a new file in a directory of the program's user, under /run.";

void check_state_file(int fd, const char *path, enum mode configured)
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
    if (snapshot->totals.fallback_hints > 0)
        found_note("Unset FOREREAD_BACKEND, or see docs/safety.md for when a ring is not used.",
                   "%s hints went by fadvise, though io_uring was asked for",
                   brief_count(snapshot->totals.fallback_hints).text);
    if (status.st_mode & (S_IWGRP | S_IWOTH))
        found_problem("Run chmod 600 on it.",
                      "other users can write to the state file, so new programs refuse it");
    if (!is_in_memory(fd))
        found_note("For a server, keep it under /run, where no writeback can delay a counter.",
                   "the state file is on a disk");
    const uint32_t mode = snapshot->commanded_mode ? snapshot->commanded_mode : configured;
    if (mode != MODE_ON || mode != configured)
        found_note(mode == MODE_ON ? "Use `foreread off` or `foreread observe` to change it."
                                   : "Run `foreread on` to prefetch.",
                   "the mode is %s%s", mode_name(mode),
                   snapshot->commanded_mode ? ", by a command that overrides FOREREAD_MODE" : "");
    if (snapshot->live_count == STATE_PROCESSES)
        found_note("Give each server its own state file.",
                   "every slot is taken, so further processes count only in the totals");
    free(snapshot);
}

static void check_future_file(const struct patient *patient, const char *reachable,
                              const char *path)
{
    char *copy = allocated(strdup(reachable));
    if (access(dirname(copy), W_OK | X_OK) != 0)
        found_problem(choose_another, "state file %s cannot be made in its directory: %m", path);
    else if (patient->pid)
        found_problem(choose_another, "state file %s was not made; its stderr says why", path);
    else
        found_ok("state file %s will be made on first use", path);
    free(copy);
}

void check_state_path(const struct patient *patient, const char *path)
{
    if (path[0] != '/')
        found_note("Give an absolute path: programs change directory.",
                   "state file %s is a relative path", path);
    char *reachable = path[0] == '/' || !patient->pid
                          ? text_format("%s%s", patient->root, path)
                          : text_format("/proc/%d/cwd/%s", patient->pid, path);
    char *self = text_format("/proc/%d", patient->pid ? patient->pid : getpid());
    struct stat status;
    struct stat user;
    const bool exists = lstat(reachable, &status) == 0;
    const char *cause;
    if (!exists || (S_ISREG(status.st_mode) && status.st_size == 0)) {
        check_future_file(patient, reachable, path);
    } else if (patient->pid && stat(self, &user) == 0 && user.st_uid != status.st_uid) {
        found_problem(choose_another, "state file %s: it belongs to another user", path);
    } else {
        const int fd = state_file_open(reachable, STATE_TO_READ, &cause);
        if (fd < 0) {
            found_problem(choose_another, "state file %s: %s", path, cause);
        } else {
            check_state_file(fd, path, patient->settings.mode);
            close(fd);
        }
    }
    free(self);
    free(reachable);
}
