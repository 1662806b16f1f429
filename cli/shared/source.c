/*
 * Finds and opens the state file that a command is about. The file may be in a container, or may
 * have been removed while a server still uses it, so it is often reached through a process that
 * has it mapped.
 */
#include "cli/shared/source.h"

#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/shared/environment.h"
#include "cli/shared/memory.h"

/* That of examples/deploy, for when its server is down or cannot be looked into. */
#define USUAL_PATH "/run/postgresql/foreread.state"

/* Only root may go this way, which also leads to a file that has been removed. */
static int open_through_mapping(pid_t pid, const struct mapping *mapping, enum state_access access)
{
    const int fd =
        open(process_path(pid, "map_files/%" PRIx64 "-%" PRIx64, mapping->start, mapping->end).text,
             O_CLOEXEC | (access == STATE_TO_READ ? O_RDONLY : O_RDWR));
    if (fd < 0)
        return -1;
    struct state_signature found;
    if (pread(fd, &found, sizeof found, 0) == sizeof found &&
        memcmp(&found, &state_signature, sizeof found) == 0)
        return fd;
    close(fd);
    return -1;
}

int source_open_mapped(pid_t pid, const struct mapping *mapping, enum state_access access,
                       const char **cause)
{
    static const char gone[] = "it was removed or replaced after the process began";
    int fd = open_through_mapping(pid, mapping, access);
    if (fd >= 0)
        return fd;
    *cause = gone;
    if (mapping->deleted)
        return -1;
    fd = state_file_open(process_path(pid, "root%s", mapping->path).text, access, cause);
    struct stat status;
    if (fd >= 0 && (fstat(fd, &status) != 0 || status.st_ino != mapping->inode)) {
        close(fd);
        *cause = gone;
        return -1;
    }
    return fd;
}

static struct mapping state_mapping_of(pid_t pid)
{
    struct process_maps maps;
    process_read_maps_or_fail(pid, &maps);
    if (!maps.library.start)
        fail("process %d has not loaded the library; see: foreread doctor --pid %d", pid, pid);
    if (!maps.state_file.start)
        fail("process %d has no state file; start it with a usable FOREREAD_STATE", pid);
    return maps.state_file;
}

static char *path_from_environment(void)
{
    const struct setting *setting = &settings_table[SETTING_STATE];
    const char *value = getenv(setting->variable);
    struct settings settings;
    settings_set_defaults(&settings);
    environment_warn_of_unknown_names();
    if (!settings_apply(&settings, setting, value))
        fail("%s=\"%s\": expected %s", setting->variable, value, setting->accepted);
    return settings.state[0] ? text_copy(settings.state) : NULL;
}

typedef bool source_filter(const struct found_source *found, const void *context);

/* Of two users of one file the parent is kept, since a server outlasts its backends. */
static bool absorb_user(void *kept_user, const void *other_user)
{
    struct found_source *const kept = kept_user;
    const struct found_source *const other = other_user;
    if (kept->mapping.device != other->mapping.device ||
        kept->mapping.inode != other->mapping.inode)
        return false;
    if (process_status(kept->pid, "PPid:") == other->pid)
        *kept = *other;
    return true;
}

/* Lists each state file once, with the topmost of the processes that use it. */
static size_t find_files(source_filter *is_wanted, const void *context, struct found_source **list)
{
    size_t count = 0;
    *list = NULL;
    for (struct process_walk walk = {0}; process_walk_on(&walk);) {
        struct process_maps maps;
        if (walk.pid == getpid() || !process_read_maps(walk.pid, &maps) || !maps.library.start ||
            !maps.state_file.start)
            continue;
        const struct found_source found = {walk.pid, maps.state_file};
        if (is_wanted(&found, context))
            APPEND(*list, count, found);
    }
    return *list ? merge_rows(*list, count, sizeof **list, absorb_user) : 0;
}

/* A removed file counts even if it is out of reach, lest another server be switched instead. */
static bool can_be_meant(const struct found_source *found, const void *access)
{
    const char *cause;
    const int fd =
        source_open_mapped(found->pid, &found->mapping, *(const enum state_access *)access, &cause);
    if (fd >= 0)
        close(fd);
    return fd >= 0 || found->mapping.deleted;
}

size_t source_find_all(enum state_access access, struct found_source **list)
{
    return find_files(can_be_meant, &access, list);
}

/* Paths are compared by where they lead, since a container may have its own file of that path. */
static bool was_removed_from(const struct found_source *found, const void *path)
{
    if (!found->mapping.deleted)
        return false;
    char *theirs = text_format("/proc/%d/root%s", found->pid, found->mapping.path);
    char *ours = text_copy(path);
    const bool same_name = strcmp(strrchr(theirs, '/') + 1, basename(ours)) == 0;
    struct stat their_directory, our_directory;
    const bool same =
        stat(dirname(theirs), &their_directory) == 0
            ? same_name && stat(dirname(ours), &our_directory) == 0 &&
                  their_directory.st_dev == our_directory.st_dev &&
                  their_directory.st_ino == our_directory.st_ino
            : strcmp(found->mapping.path, path) == 0 && process_shares_our_mounts(found->pid);
    free(ours);
    free(theirs);
    return same;
}

size_t source_find_removed(const char *path, struct found_source **list)
{
    return find_files(was_removed_from, path, list);
}

void source_warn_of_removed(const struct source *source)
{
    if (source->pid)
        return;
    struct found_source *list;
    const size_t count = source_find_removed(source->path, &list);
    for (size_t i = 0; i < count; i++)
        warn_user("process %d is left out: it still uses a file %s that has been removed. Restart "
                  "it, or as root give --pid %d",
                  list[i].pid, source->path, list[i].pid);
    free(list);
}

static void find_source(struct source *source, enum state_access access)
{
    struct found_source *list;
    const size_t count = source_find_all(access, &list);
    for (size_t i = 0; count > 1 && i < count; i++)
        warn_user("--pid %d uses %s", list[i].pid, list[i].mapping.path);
    if (count > 1)
        fail_usage("which state file? %zu are in use: give one of the above, or --state FILE",
                   count);
    if (count == 1)
        source->pid = list[0].pid;
    else if (faccessat(AT_FDCWD, USUAL_PATH, F_OK, 0) == 0)
        source->path = text_copy(USUAL_PATH);
    else
        fail_usage("which state file? No process that you may look into uses one. Run this as the "
                   "server's user or root, or give --state FILE");
    free(list);
}

void source_fail_as_out_of_reach(pid_t pid, const char *path)
{
    fail("process %d cannot be reached: its state file %s has been removed. %s", pid, path,
         geteuid() == 0 ? "Restart it, or run this as root outside its container"
                        : "Run this as root, or restart it");
}

void source_locate(struct source *source, enum state_access access)
{
    if (!source->pid && !source->path && !(source->path = path_from_environment()))
        find_source(source, access);
    if (!source->path)
        source->path = text_copy(state_mapping_of(source->pid).path);
}

int source_open(struct source *source, enum state_access access)
{
    source_locate(source, access);
    const char *cause = NULL;
    const struct mapping mapping =
        source->pid ? state_mapping_of(source->pid) : (struct mapping){0};
    const int fd = source->pid ? source_open_mapped(source->pid, &mapping, access, &cause)
                               : state_file_open(source->path, access, &cause);
    if (fd < 0 && mapping.deleted)
        source_fail_as_out_of_reach(source->pid, source->path);
    if (fd < 0) {
        source_warn_of_removed(source);
        fail("state file %s: %s", source->path, cause);
    }
    /* The path labels the metrics, so it must not depend on how it was typed. */
    char *resolved = source->pid ? NULL : realpath(source->path, NULL);
    if (resolved) {
        free(source->path);
        source->path = resolved;
    }
    return fd;
}
