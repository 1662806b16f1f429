#include "cli/source.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/environment.h"
#include "cli/text.h"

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
    if (!settings.state[0])
        fail_usage("which state file? Give --state FILE or --pid PID, or set FOREREAD_STATE");
    return allocated(strdup(settings.state));
}

int source_open(struct source *source, enum state_access access)
{
    if (!source->pid && !source->path)
        source->path = path_from_environment();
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
