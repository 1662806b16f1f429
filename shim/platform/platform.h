/* What the policy and the scout need to know of the machine and of the host. */
#pragma once

#include "include/checked.h"
#include "include/platform.h"
#include "include/relaxed.h"
#include "include/server.h"

/* ------------------------------------------------------------
 * What the policy gets from the shim: private memory, and the host's open files.
 */

extern INTERNAL const struct platform shim_platform;

/* Leaves zeros in all the memory, and gives its pages back to the kernel. Pointers stay valid. */
void platform_wipe(void);

/* ------------------------------------------------------------
 * Whether the host is a PostgreSQL server that we know. server.c says how that is decided.
 */

/* To be called once, as the library starts. */
void server_judge_version(void);

/* To be called under the guard before a fork, if it is due. A known server may become unknown. */
bool server_layout_is_due(void);
void server_judge_layout(void);

struct server server_as_judged(void);

/* Unless this is true, the host's memory and the names that it exports must be left alone. */
bool server_is_known(void);

/* ------------------------------------------------------------
 * The figures in /proc and in the process's cgroups. Call these only where guard/own_fd.c allows.
 */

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

/* ------------------------------------------------------------
 * How much memory can be taken without pushing out anything that is in use.
 */

/* For the page cache, which keeps what it takes. */
struct memory_room memory_free_for(const struct platform *self, int32_t fd, uint64_t held_bytes);

/* For a brief need, which is small: what is free, and what the kernel can drop at once. */
uint64_t memory_within_reach(int32_t fd);
