/*
 * The least room that there is on the machine and in each cgroup above the process, less a margin.
 * Room is what is free, and the clean cache on the kernel's inactive list: that was read once or
 * long ago, and is dropped first. Pages that somebody keeps reading are on the active list.
 */
#include "shim/platform/free_memory.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "include/arithmetic.h"
#include "include/os.h"
#include "shim/fd/table.h"
#include "shim/guard/apart.h"
#include "shim/platform/kernel_files.h"
#include "shim/sandbox/sandbox.h"

enum {
    /* Reclaim starts at a few percent, and other processes go on allocating between two looks. */
    MARGIN_PARTS = 10,
};

static const char machine_file[] = "/proc/meminfo";
static const char version_1_mount[] = "/sys/fs/cgroup/memory";

struct look {
    uint64_t held_bytes; /* they lie on the inactive list too */
    uint64_t machine_bytes;
    uint64_t least_limit;
    uint64_t room;
};

/* What the kernel calls these, in one of its files. */
struct cache_names {
    const char *inactive;
    const char *dirty;
    uint64_t unit;
};

static uint64_t cold_cache(const struct look *look, const char *path, struct cache_names names)
{
    uint64_t inactive, dirty;
    return number_after(path, names.inactive, &inactive) && number_after(path, names.dirty, &dirty)
               ? excess(scale(excess(inactive, dirty), names.unit, 1), look->held_bytes)
               : 0;
}

/* A small container need not leave more free on the machine than within itself. */
static uint64_t room_on_machine(const struct look *look)
{
    const struct cache_names names = {"\nInactive(file):", "\nDirty:", KIB};
    uint64_t free_kib;
    return number_after(machine_file, "\nMemFree:", &free_kib)
               ? excess(scale(free_kib, KIB, 1) + cold_cache(look, machine_file, names),
                        look->least_limit / MARGIN_PARTS)
               : 0;
}

static bool has_file(struct cgroup *group, const char *name)
{
    struct stat unused;
    return OS_CALL(newfstatat, AT_FDCWD, cgroup_file(group, name), &unused, 0) == 0;
}

/* A limit that is absent, "max" or beyond the machine's memory is none. */
static uint64_t room_below(struct look *look, struct cgroup *group, const char *limit_name,
                           const char *usage_name, struct cache_names names)
{
    uint64_t limit, usage;
    if (!number_after(cgroup_file(group, limit_name), "\n", &limit) || limit >= look->machine_bytes)
        return UINT64_MAX;
    look->least_limit = least(look->least_limit, limit);
    return number_after(cgroup_file(group, usage_name), "\n", &usage)
               ? excess(
                     limit - limit / MARGIN_PARTS +
                         least(cold_cache(look, cgroup_file(group, "memory.stat"), names), usage),
                     usage)
               : 0;
}

/* In a container the group itself may be what is mounted, with a tighter one out of sight above. */
static uint64_t room_in_version_1(struct look *look, struct cgroup *group)
{
    const struct cache_names names = {"\ntotal_inactive_file ", "\ntotal_dirty ", 1};
    uint64_t bytes = UINT64_MAX, top_limit, true_limit;
    do
        bytes = least(bytes, room_below(look, group, "memory.limit_in_bytes",
                                        "memory.usage_in_bytes", names));
    while (cgroup_go_up(group));
    if (has_file(group, "release_agent"))
        return bytes;
    return number_after(cgroup_file(group, "memory.limit_in_bytes"), "\n", &top_limit) &&
                   number_after(cgroup_file(group, "memory.stat"), "\nhierarchical_memory_limit",
                                &true_limit) &&
                   true_limit >= top_limit
               ? bytes
               : 0;
}

static uint64_t room_in_version_2(struct look *look, struct cgroup *group)
{
    const struct cache_names names = {"\ninactive_file ", "\nfile_dirty ", 1};
    uint64_t bytes = has_file(group, "cgroup.controllers") ? UINT64_MAX : 0;
    do
        bytes =
            least(bytes, least(room_below(look, group, "memory.max", "memory.current", names),
                               room_below(look, group, "memory.high", "memory.current", names)));
    while (cgroup_go_up(group));
    return bytes;
}

static uint64_t room_in_groups(struct look *look)
{
    struct cgroup group;
    if (cgroup_find(":memory:", version_1_mount, &group))
        return group.path[group.mount_length] == '/' ? room_in_version_1(look, &group) : 0;
    /* A version 1 line that names other controllers too, or is too long, leaves no such mount. */
    if (cgroup_find_unified(&group))
        return group.path[group.mount_length] == '/' && !strstr(group.path, "/..")
                   ? room_in_version_2(look, &group)
                   : 0;
    /* The kernel may have been built without cgroups. */
    struct stat unused;
    return OS_CALL(newfstatat, AT_FDCWD, "/proc/self/cgroup", &unused, 0) != 0 && errno == ENOENT
               ? UINT64_MAX
               : 0;
}

static void look_up(void *argument)
{
    struct look *const look = argument;
    uint64_t total_kib;
    if (!number_after(machine_file, "\nMemTotal:", &total_kib))
        return;
    look->least_limit = look->machine_bytes = scale(total_kib, KIB, 1);
    const uint64_t in_groups = room_in_groups(look);
    look->room = in_groups > 0 ? least(in_groups, room_on_machine(look)) : 0;
}

uint64_t memory_free_for(const struct platform *self, int32_t fd, uint64_t held_bytes)
{
    (void)self;
    /* ZFS has a cache of its own, with a limit of its own. */
    if (sandbox_forbids_us() || PEEK(fd_slot(fd)->accounting) == ACCOUNTING_FALSE)
        return 0;
    struct look look = {.held_bytes = held_bytes};
    apart_run(look_up, &look);
    return look.room;
}
