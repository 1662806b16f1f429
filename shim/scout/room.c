#include "shim/scout/room.h"

#include "common/state/proc.h"
#include "include/arithmetic.h"
#include "shim/os/machine.h"
#include "shim/platform/free_memory.h"
#include "shim/platform/kernel_files.h"
#include "shim/scout/mission.h"

/* A look takes some 0.3 ms. */
#define LOOK_LASTS_NS (100 * MILLISECOND)
/* Cloning more would hold the backend up for longer than a scout may live. */
#define MOST_PRIVATE_BYTES (128 * MIB)

enum { STRICT_OVERCOMMIT = 2, SPARE_PROCESSES = 16, SPARE_PARTS = 10 };

uint64_t processes_allowed(uint64_t limit)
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
             current >= processes_allowed(limit)))
            return false;
    } while (cgroup_go_up(&group));
    return true;
}

/* At worst a scout writes to all of the backend's own memory, and so copies it. */
static enum obstacle look(int32_t fd, uint64_t private_bytes)
{
    uint64_t overcommit;
    if (!number_after("/proc/sys/vm/overcommit_memory", "\n", &overcommit) ||
        overcommit == STRICT_OVERCOMMIT)
        return OBSTACLE_OVERCOMMIT;
    if (memory_within_reach(fd) < private_bytes + UINT64_C(2) * SCOUT_MEMORY_BYTES)
        return OBSTACLE_MEMORY;
    return has_processes_to_spare() ? OBSTACLE_NONE : OBSTACLE_PROCESSES;
}

enum obstacle room_for_scout(int32_t fd, uint64_t now_ns, struct footprint *footprint)
{
    static uint64_t looked_ns;
    static enum obstacle seen;
    const struct proc_memory pages = proc_memory_of_self();
    *footprint = (struct footprint){pages.mapped * machine_page_bytes,
                                    excess(pages.resident, pages.shared) * machine_page_bytes};
    if (pages.mapped == 0)
        return OBSTACLE_CONFINEMENT;
    if (footprint->private_bytes > MOST_PRIVATE_BYTES)
        return OBSTACLE_LARGE_BACKEND;
    if (now_ns - looked_ns > LOOK_LASTS_NS) {
        looked_ns = now_ns;
        seen = look(fd, footprint->private_bytes);
    }
    return seen;
}
