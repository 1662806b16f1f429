#include "shim/platform/kernel_files.h"

#include "common/state/proc.h"
#include "include/os.h"
#include "shim/guard/own_fd.h"

/* Returns the rest of the first line that has this text, or NULL. A longer line is passed over. */
static const char *after(const char *path, const char *text, char (*line)[KERNEL_LINE_BYTES])
{
    const long fd = own_fd_open(path);
    if (fd < 0)
        return NULL;
    const char *found = NULL;
    char chunk[KERNEL_LINE_BYTES];
    size_t length = 1;
    AT(*line, 0) = '\n'; /* so that a text can stand for the start of a line */
    for (long got; !found && (got = OS_CALL(read, fd, chunk, sizeof chunk)) > 0;)
        for (long i = 0; i < got && !found; i++) {
            if (length < KERNEL_LINE_BYTES)
                AT(*line, length++) = (char)(chunk[i] == '\n' ? '\0' : chunk[i]);
            if (chunk[i] == '\n') {
                found = AT(*line, length - 1) == '\0' ? strstr(*line, text) : NULL;
                length = 1;
            }
        }
    own_fd_close();
    return found ? found + strlen(text) : NULL;
}

bool number_after(const char *path, const char *text, uint64_t *number)
{
    char line[KERNEL_LINE_BYTES];
    const char *rest = after(path, text, &line);
    return rest && proc_take_number(&rest, number);
}

__attribute__((noinline)) bool cgroup_find(const char *text, const char *mount,
                                           struct cgroup *group)
{
    char line[KERNEL_LINE_BYTES];
    const char *name = after("/proc/self/cgroup", text, &line);
    if (!name)
        return false;
    group->mount_length = strlen(mount);
    group->length = 0;
    append_text(BUFFER_OF(group->path), &group->length, mount);
    append_text(BUFFER_OF(group->path), &group->length, name);
    return true;
}

bool cgroup_find_unified(struct cgroup *group)
{
    return cgroup_find("\n0::", "/sys/fs/cgroup", group);
}

const char *cgroup_file(struct cgroup *group, const char *name)
{
    size_t length = group->length;
    append_text(BUFFER_OF(group->path), &length, "/");
    append_text(BUFFER_OF(group->path), &length, name);
    return group->path;
}

bool cgroup_go_up(struct cgroup *group)
{
    if (group->length <= group->mount_length)
        return false;
    while (group->path[--group->length] != '/')
        continue;
    return true;
}
