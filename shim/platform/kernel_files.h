/* The figures in /proc and in the process's cgroups. Call these only where own_fd.h allows. */
#pragma once

#include "include/checked.h"

enum { KERNEL_LINE_BYTES = 512 };

/* The number after the first place that has this text. A newline stands for the start of a line. */
bool number_after(const char *path, const char *text, uint64_t *number);

struct cgroup {
    char path[KERNEL_LINE_BYTES + 64];
    size_t length;
    size_t mount_length;
};

/* Where a line of /proc/self/cgroup leads, given what comes before its path. */
bool cgroup_find(const char *text, const char *mount, struct cgroup *group);
bool cgroup_find_unified(struct cgroup *group);

/* The path lasts until the next call. */
const char *cgroup_file(struct cgroup *group, const char *name);

/* False at the top. */
bool cgroup_go_up(struct cgroup *group);
