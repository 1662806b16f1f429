#include "cli/source.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/environment.h"
#include "cli/text.h"

/* That of examples/deploy, for when its server is down or cannot be looked into. */
#define USUAL_PATH "/run/postgresql/foreread.state"

/* Only root may go this way, which also leads to a file that has been removed. */
static int open_through_mapping(pid_t pid, const struct mapping *mapping, enum state_access access)
{
    char *path =
        text_format("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, mapping->start, mapping->end);
    const int fd = open(path, O_CLOEXEC | (access == STATE_TO_READ ? O_RDONLY : O_RDWR));
    free(path);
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
    char *path = text_format("/proc/%d/root%s", pid, mapping->path);
    fd = state_file_open(path, access, cause);
    free(path);
    struct stat status;
    if (fd >= 0 && (fstat(fd, &status) != 0 || status.st_ino != mapping->inode)) {
        close(fd);
        *cause = gone;
        return -1;
    }
    return fd;
}

static int open_by_pid(struct source *source, enum state_access access, const char **cause)
{
    struct process_maps maps;
    process_read_maps_or_fail(source->pid, &maps);
    if (!maps.library.start)
        fail("process %d has not loaded the library; see: foreread doctor --pid %d", source->pid,
             source->pid);
    if (!maps.state_file.start)
        fail("process %d has no state file; start it with a usable FOREREAD_STATE", source->pid);
    source->path = allocated(strdup(maps.state_file.path));
    return source_open_mapped(source->pid, &maps.state_file, access, cause);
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
    return settings.state[0] ? allocated(strdup(settings.state)) : NULL;
}

static bool find_file_of(pid_t pid, enum state_access access, struct found_source *found)
{
    struct process_maps maps;
    if (pid <= 0 || pid == getpid() || !process_read_maps(pid, &maps) || !maps.library.start ||
        !maps.state_file.start)
        return false;
    const char *cause;
    const int fd = source_open_mapped(pid, &maps.state_file, access, &cause);
    if (fd < 0)
        return false;
    struct stat status;
    const bool known = fstat(fd, &status) == 0;
    close(fd);
    if (!known)
        return false;
    *found = (struct found_source){.pid = pid, .device = status.st_dev, .inode = status.st_ino};
    memcpy(found->path, maps.state_file.path, sizeof found->path);
    return true;
}

size_t source_find_all(enum state_access access, struct found_source **list)
{
    size_t count = 0;
    *list = NULL;
    DIR *processes = opendir("/proc");
    for (const struct dirent *entry; processes && (entry = readdir(processes));) {
        struct found_source found;
        if (!find_file_of((pid_t)strtol(entry->d_name, NULL, 10), access, &found))
            continue;
        size_t at = 0;
        while (at < count &&
               ((*list)[at].device != found.device || (*list)[at].inode != found.inode))
            at++;
        if (at == count) {
            *list = allocated(reallocarray(*list, ++count, sizeof found));
            (*list)[at] = found;
        } else if (process_field((*list)[at].pid, "status", "PPid:", 10) == found.pid) {
            (*list)[at] = found; /* a server outlasts its backends */
        }
    }
    if (processes)
        closedir(processes);
    return count;
}

static void find_source(struct source *source, enum state_access access)
{
    struct found_source *list;
    const size_t count = source_find_all(access, &list);
    for (size_t i = 0; count > 1 && i < count; i++)
        warn_user("--pid %d uses %s", list[i].pid, list[i].path);
    if (count > 1)
        fail_usage("which state file? %zu are in use: give one of the above, or --state FILE",
                   count);
    if (count == 1)
        source->pid = list[0].pid;
    else if (faccessat(AT_FDCWD, USUAL_PATH, F_OK, 0) == 0)
        source->path = allocated(strdup(USUAL_PATH));
    else
        fail_usage("which state file? No process that you may look into uses one. Run this as the "
                   "server's user or root, or give --state FILE");
    free(list);
}

int source_open(struct source *source, enum state_access access)
{
    if (!source->pid && !source->path && !(source->path = path_from_environment()))
        find_source(source, access);
    const char *cause = NULL;
    const int fd = source->pid ? open_by_pid(source, access, &cause)
                               : state_file_open(source->path, access, &cause);
    if (fd < 0)
        fail("state file %s: %s", source->path, cause);
    /* The path labels the metrics, so it must not depend on how it was typed. */
    char *resolved = source->pid ? NULL : realpath(source->path, NULL);
    if (resolved) {
        free(source->path);
        source->path = resolved;
    }
    return fd;
}
