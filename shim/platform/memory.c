/*
 * Works out how much memory can be taken for warming or for a scout, without pushing out anything
 * that is in use. The figures come from /proc and from the process's cgroups.
 */

#include <fcntl.h>
#include <sys/stat.h>

#include "common/proc.h"
#include "include/arithmetic.h"
#include "include/os.h"
#include "shim/fd/fd.h"
#include "shim/guard/guard.h"
#include "shim/guard/sandbox.h"
#include "shim/os/machine.h"
#include "shim/platform/platform.h"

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

/*
 * The least room that there is on the machine and in each cgroup above the process, less a margin.
 * Room is what is free, and the clean cache on the kernel's inactive list that is idle.
 *
 * Under the classic LRU all of that list is idle, since a page that is read twice leaves it. Under
 * the multi-generation LRU, pages that are read through an fd stay on it however often they are
 * read, and no counter tells them apart. There the evidence is what became of earlier evictions:
 * only as much counts as the kernel has evicted without its being read again.
 */

enum {
    /* Reclaim starts at a few percent, and other processes go on allocating between two looks. */
    MARGIN_PARTS = 10,
    /* Where one evicted page in this many was read again, what is cached is not idle. */
    REFAULT_PARTS = 10,
};

static const char machine_file[] = "/proc/meminfo";
static const char version_1_mount[] = "/sys/fs/cgroup/memory";

struct look {
    uint64_t held_bytes; /* they lie on the inactive list too */
    bool must_be_idle;   /* otherwise any cache will do that the kernel can drop at once */
    bool needs_evidence; /* that the inactive list is idle */
    uint64_t machine_bytes;
    uint64_t least_limit;
    uint64_t least_free_bytes; /* of the level whose refaults are given */
    struct memory_room room;
};

/* What the kernel calls these. The last two are counts of pages. */
struct cache_names {
    const char *inactive;
    const char *dirty;
    uint64_t unit;
    const char *events_path; /* NULL if they stand in the same file as the first two */
    const char *evicted;
    const char *refaulted;
};

static bool exists(const char *path)
{
    struct stat unused;
    return OS_CALL(newfstatat, AT_FDCWD, path, &unused, 0) == 0;
}

/*
 * Whether the multi-generation LRU may be on. A kernel that is built without it has no lru_gen
 * folder. Where /sys is hidden we cannot tell, and take it to be on, which warms less.
 */
static bool may_have_generations(void)
{
    uint64_t features;
    if (number_after("/sys/kernel/mm/lru_gen/enabled", "\n0x000", &features))
        return features != 0;
    return exists("/sys/kernel/mm/lru_gen") || !exists("/sys/kernel/mm");
}

static uint64_t evicted_for_good(struct look *look, const char *path,
                                 const struct cache_names *names, uint64_t free_bytes)
{
    uint64_t evicted, refaulted;
    if (!names->evicted || !number_after(path, names->evicted, &evicted) ||
        !number_after(path, names->refaulted, &refaulted))
        return 0;
    /* The kernel evicts at the level that has the least free. */
    if (free_bytes < look->least_free_bytes) {
        look->least_free_bytes = free_bytes;
        look->room.refaulted_bytes = scale(refaulted, machine_page_bytes, 1);
    }
    return scale(excess(evicted, scale(refaulted, REFAULT_PARTS, 1)), machine_page_bytes, 1);
}

static uint64_t idle_cache(struct look *look, const char *path, const struct cache_names *names,
                           uint64_t free_bytes)
{
    uint64_t inactive, dirty;
    if (!number_after(path, names->inactive, &inactive) ||
        !number_after(path, names->dirty, &dirty))
        return 0;
    const uint64_t bytes = excess(scale(excess(inactive, dirty), names->unit, 1), look->held_bytes);
    return look->needs_evidence
               ? least(bytes, evicted_for_good(look, names->events_path ? names->events_path : path,
                                               names, free_bytes))
               : bytes;
}

/* A small container need not leave more free on the machine than within itself. */
static uint64_t room_on_machine(struct look *look)
{
    static const struct cache_names names = {
        "\nInactive(file):", "\nDirty:",        KIB,
        "/proc/vmstat",      "\npgsteal_file ", "\nworkingset_refault_file "};
    uint64_t free_kib;
    if (!number_after(machine_file, "\nMemFree:", &free_kib))
        return 0;
    const uint64_t free_bytes = scale(free_kib, KIB, 1);
    return excess(free_bytes + idle_cache(look, machine_file, &names, free_bytes),
                  look->least_limit / MARGIN_PARTS);
}

/* A limit that is absent, "max" or beyond the machine's memory is none. */
static uint64_t room_below(struct look *look, struct cgroup *group, const char *limit_name,
                           const char *usage_name, const struct cache_names *names)
{
    uint64_t limit, usage;
    if (!number_after(cgroup_file(group, limit_name), "\n", &limit) || limit >= look->machine_bytes)
        return UINT64_MAX;
    look->least_limit = least(look->least_limit, limit);
    if (!number_after(cgroup_file(group, usage_name), "\n", &usage))
        return 0;
    const uint64_t idle_bytes =
        idle_cache(look, cgroup_file(group, "memory.stat"), names, excess(limit, usage));
    return excess(limit - limit / MARGIN_PARTS + least(idle_bytes, usage), usage);
}

/* In a container the group itself may be what is mounted, with a tighter one out of sight above. */
static uint64_t room_in_version_1(struct look *look, struct cgroup *group)
{
    /* Version 1 does not count evictions, and so gives no evidence of idleness. */
    static const struct cache_names names = {
        "\ntotal_inactive_file ", "\ntotal_dirty ", 1, NULL, NULL, NULL};
    uint64_t bytes = UINT64_MAX, top_limit, true_limit;
    do
        bytes = least(bytes, room_below(look, group, "memory.limit_in_bytes",
                                        "memory.usage_in_bytes", &names));
    while (cgroup_go_up(group));
    if (exists(cgroup_file(group, "release_agent")))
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
    static const struct cache_names names = {
        "\ninactive_file ", "\nfile_dirty ", 1, NULL, "\npgsteal ", "\nworkingset_refault_file "};
    uint64_t bytes = exists(cgroup_file(group, "cgroup.controllers")) ? UINT64_MAX : 0;
    do
        bytes =
            least(bytes, least(room_below(look, group, "memory.max", "memory.current", &names),
                               room_below(look, group, "memory.high", "memory.current", &names)));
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
    return !exists("/proc/self/cgroup") && errno == ENOENT ? UINT64_MAX : 0;
}

static void look_up(void *argument)
{
    struct look *const look = argument;
    uint64_t total_kib;
    if (!number_after(machine_file, "\nMemTotal:", &total_kib))
        return;
    look->least_limit = look->machine_bytes = scale(total_kib, KIB, 1);
    look->least_free_bytes = UINT64_MAX;
    look->needs_evidence = look->must_be_idle && may_have_generations();
    const uint64_t in_groups = room_in_groups(look);
    look->room.bytes = in_groups > 0 ? least(in_groups, room_on_machine(look)) : 0;
}

static struct memory_room take_look(int32_t fd, struct look look)
{
    /* ZFS has a cache of its own, with a limit of its own. */
    if (!sandbox_forbids_us() && PEEK(fd_slot(fd)->accounting) != ACCOUNTING_FALSE)
        apart_run(look_up, &look);
    return look.room;
}

struct memory_room memory_free_for(const struct platform *self, int32_t fd, uint64_t held_bytes)
{
    (void)self;
    return take_look(fd, (struct look){.held_bytes = held_bytes, .must_be_idle = true});
}

uint64_t memory_within_reach(int32_t fd)
{
    return take_look(fd, (struct look){0}).bytes;
}
