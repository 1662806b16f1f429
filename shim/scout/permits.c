/*
 * Decides whether the server can spare the memory, the process and the processor that a scout
 * takes. A backend first looks at the limits of its machine and cgroups, and then takes one of the
 * permits that all sessions share.
 */

#include "shim/scout/permits.h"

#include "common/proc.h"
#include "include/arithmetic.h"
#include "shim/os/machine.h"
#include "shim/platform/platform.h"
#include "shim/scout/child.h"

/* A look takes some 0.3 ms. */
#define LOOK_LASTS_NS (100 * MILLISECOND)
/* Cloning more would hold the backend up for longer than a scout may live. */
#define MOST_PRIVATE_BYTES (128 * MIB)

enum { STRICT_OVERCOMMIT = 2, SPARE_PROCESSES = 16, SPARE_PARTS = 10 };

uint64_t scout_processes_allowed(uint64_t limit)
{
    return excess(limit, most(SPARE_PROCESSES, limit / SPARE_PARTS));
}

static bool has_processes_to_spare(void)
{
    struct cgroup group;
    if (!cgroup_find(":pids:", "/sys/fs/cgroup/pids", &group) && !cgroup_find_unified(&group))
        return true;
    do {
        uint64_t limit, current;
        if (number_after(cgroup_file(&group, "pids.max"), "\n", &limit) &&
            (!number_after(cgroup_file(&group, "pids.current"), "\n", &current) ||
             current >= scout_processes_allowed(limit)))
            return false;
    } while (cgroup_go_up(&group));
    return true;
}

/* Counts the processors that the process may run on, or that its cgroups give it the time of. */
static uint64_t count_processors(void)
{
    uint64_t mask[16] = {0}, count = 0, quota, period;
    if (OS_CALL(sched_getaffinity, 0, sizeof mask, mask) < 0)
        count = MOST_SCOUTS_OUT; /* the machine has more than the mask can hold */
    FOR_EACH (word, mask)
        count += count_bits(*word);
    struct cgroup group;
    const bool is_version_1 = cgroup_find(":cpu,cpuacct:", "/sys/fs/cgroup/cpu", &group) ||
                              cgroup_find(":cpu:", "/sys/fs/cgroup/cpu", &group);
    if (!is_version_1 && !cgroup_find_unified(&group))
        return count;
    do
        if (number_after(cgroup_file(&group, is_version_1 ? "cpu.cfs_quota_us" : "cpu.max"), "\n",
                         &quota) &&
            number_after(cgroup_file(&group, is_version_1 ? "cpu.cfs_period_us" : "cpu.max"),
                         is_version_1 ? "\n" : " ", &period))
            count = least(count, most(quotient(quota, period), 1));
    while (cgroup_go_up(&group));
    return count;
}

/* What the server can spare. */
static struct spare {
    uint64_t looked_ns;
    enum obstacle obstacle;
    uint64_t bytes;
    uint64_t processors;
} spare;

static void look(int32_t fd, uint64_t now_ns)
{
    uint64_t overcommit;
    spare = (struct spare){now_ns, OBSTACLE_NONE, memory_within_reach(fd), count_processors()};
    if (!number_after("/proc/sys/vm/overcommit_memory", "\n", &overcommit) ||
        overcommit == STRICT_OVERCOMMIT)
        spare.obstacle = OBSTACLE_OVERCOMMIT;
    else if (!has_processes_to_spare())
        spare.obstacle = OBSTACLE_PROCESSES;
}

/* At worst a scout writes to all of the backend's own memory, and so copies it. */
static uint64_t bytes_needed(const struct footprint *footprint)
{
    return footprint->private_bytes + UINT64_C(2) * SCOUT_MEMORY_BYTES;
}

enum obstacle scout_find_obstacle(int32_t fd, uint64_t now_ns, struct footprint *footprint)
{
    const struct proc_memory pages = proc_memory_of_self();
    *footprint = (struct footprint){pages.mapped * machine_page_bytes,
                                    excess(pages.resident, pages.shared) * machine_page_bytes};
    if (pages.mapped == 0)
        return OBSTACLE_CONFINEMENT;
    if (footprint->private_bytes > MOST_PRIVATE_BYTES)
        return OBSTACLE_LARGE_BACKEND;
    if (now_ns - spare.looked_ns > LOOK_LASTS_NS)
        look(fd, now_ns);
    return spare.obstacle == OBSTACLE_NONE && spare.bytes < bytes_needed(footprint)
               ? OBSTACLE_MEMORY
               : spare.obstacle;
}

/*
 * ---- Permits ----
 *
 * Each scout that is out holds one of the server's permits, of which there is one for each
 * processor. A permit is one word: the time at which it lapses, and the megabytes that its scout
 * may take. So a backend that is killed leaves nothing to clean up.
 */

/* Well beyond the life of a scout and of its launch. */
#define PERMIT_LASTS_NS (250 * MILLISECOND)

enum { PERMIT_MEGABYTES_MASK = (1 << 16) - 1 };

/*
 * A permit that would last for longer than any does is from before a reboot, and permits nothing.
 */
static uint64_t bytes_permitted(uint64_t permit, uint64_t now_ns)
{
    return permit > now_ns && permit - now_ns < 2 * PERMIT_LASTS_NS
               ? (permit & PERMIT_MEGABYTES_MASK) * MIB
               : 0;
}

bool scout_take_permit(scout_permits *all, const struct footprint *footprint, uint64_t now_ns,
                       struct permit *own)
{
    *own = (struct permit){NULL, ((now_ns + PERMIT_LASTS_NS) & ~(uint64_t)PERMIT_MEGABYTES_MASK) |
                                     (bytes_needed(footprint) / MIB)};
    for (uint32_t i = 0; i < least(spare.processors, MOST_SCOUTS_OUT) && !own->place; i++) {
        uint64_t before = atomic_load(&AT(*all, i));
        if (bytes_permitted(before, now_ns) == 0 &&
            atomic_compare_exchange_strong(&AT(*all, i), &before, own->value))
            own->place = &AT(*all, i);
    }
    /* Of two backends that come at once, at least one sees the other's permit. */
    uint64_t bytes = 0;
    FOR_EACH (permit, *all)
        bytes += bytes_permitted(atomic_load(permit), now_ns);
    if (bytes > spare.bytes)
        scout_return_permit(own);
    return own->place;
}

void scout_return_permit(struct permit *own)
{
    if (own->place)
        atomic_compare_exchange_strong(own->place, &own->value, 0);
    own->place = NULL;
}
