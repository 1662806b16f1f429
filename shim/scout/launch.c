/*
 * Checks that the server can spare the memory and the process that a scout takes, clones the
 * backend, and ends the clone again. The host sees nothing of this: no signal arrives, and its own
 * waits for children do not find the scout.
 */

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>

#include "common/proc.h"
#include "include/arithmetic.h"
#include "shim/guard/guard.h"
#include "shim/os/clock.h"
#include "shim/os/machine.h"
#include "shim/platform/platform.h"
#include "shim/scout/child.h"
#include "shim/scout/launch.h"

/* A look takes some 0.3 ms. */
#define LOOK_LASTS_NS (100 * MILLISECOND)
/* Cloning more would hold the backend up for longer than a scout may live. */
#define MOST_PRIVATE_BYTES (128 * MIB)

enum { STRICT_OVERCOMMIT = 2, SPARE_PROCESSES = 16, SPARE_PARTS = 10 };

/* How much of a limit on processes may be in use, the scout included. */
static uint64_t processes_allowed(uint64_t limit)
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

enum obstacle scout_find_obstacle(int32_t fd, uint64_t now_ns, struct footprint *footprint)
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

/* About as long as a find takes. */
#define NAP_NS (100 * MICROSECOND)

static const struct mapping_kind report_mapping = {MAP_SHARED | MAP_ANONYMOUS, -1, FENCE_BYTES};

/* With no flags it sends no signal as it ends, and the host's waits do not see it. */
static long clone_within_limit(void)
{
    /* Only the kernel knows how many processes the user has, so it is asked with a lower limit. */
    struct rlimit limit;
    if (OS_CALL(prlimit64, 0, RLIMIT_NPROC, NULL, &limit) != 0)
        return -1;
    const struct rlimit lower = {processes_allowed(limit.rlim_cur), limit.rlim_max};
    if (OS_CALL(prlimit64, 0, RLIMIT_NPROC, &lower, NULL) != 0)
        return -1;
    const long pid = OS_CALL(clone, 0);
    if (pid != 0)
        OS_CALL(prlimit64, 0, RLIMIT_NPROC, &limit, NULL);
    return pid;
}

enum obstacle scout_launch(struct scout_brief *brief, struct scout *scout)
{
    brief->backend = (int32_t)OS_CALL(getpid);
    brief->report = mapping_make(sizeof *brief->report, &report_mapping);
    if (!brief->report)
        return OBSTACLE_MEMORY;
    *scout = (struct scout){
        .pid = -1, .report = brief->report, .orders = brief->orders, .launched_ns = clock_now_ns()};
    uint64_t mask;
    if (signals_mask(SIG_SETMASK, UINT64_MAX, &mask)) {
        scout->pid = (int32_t)clone_within_limit();
        if (scout->pid == 0) {
            confine(brief, emulation_answer);
            emulation_begin(brief);
            return OBSTACLE_NONE;
        }
        signals_mask(SIG_SETMASK, mask, NULL);
    }
    scout->last_news_ns = clock_now_ns();
    if (scout->pid > 0)
        return OBSTACLE_NONE;
    const int error = errno;
    mapping_remove(scout->report, sizeof *scout->report, &report_mapping);
    return error == EAGAIN   ? OBSTACLE_PROCESSES
           : error == ENOMEM ? OBSTACLE_MEMORY
                             : OBSTACLE_CONFINEMENT;
}

static bool reap(struct scout *scout, int flags)
{
    if (!scout->reaped) {
        const long pid = OS_CALL(wait4, scout->pid, &scout->status, (__WCLONE | (uint32_t)flags));
        scout->reaped = pid > 0 || (pid < 0 && errno != EINTR);
    }
    return scout->reaped;
}

bool scout_goes_on(struct scout *scout)
{
    const uint64_t now_ns = clock_now_ns();
    const uint32_t progress = PEEK(scout->report->progress);
    if (!PEEK(scout->report->confined) || progress != scout->progress)
        scout->last_news_ns = now_ns;
    scout->progress = progress;
    return now_ns - scout->launched_ns < scout->orders.lifetime_ns &&
           now_ns - scout->last_news_ns < scout->orders.patience_ns && !signals_are_waiting() &&
           !reap(scout, WNOHANG);
}

bool scout_take_find(struct scout *scout, struct block *block)
{
    if (scout->taken >= least(atomic_load(&scout->report->found), scout->orders.finds))
        return false;
    const __typeof__(*scout->report->finds) *find = &AT(scout->report->finds, scout->taken++);
    *block = (struct block){PEEK(find->fd), (uint64_t)PEEK(find->number) * SCOUTED_BLOCK_BYTES};
    return true;
}

void scout_nap(void)
{
    OS_CALL(clock_nanosleep, CLOCK_MONOTONIC, 0, &(struct timespec){.tv_nsec = NAP_NS});
}

enum obstacle scout_end(struct scout *scout)
{
    if (!scout->reaped)
        OS_CALL(kill, scout->pid, SIGKILL);
    while (!reap(scout, 0))
        continue;
    const bool confined = PEEK(scout->report->confined);
    mapping_remove(scout->report, sizeof *scout->report, &report_mapping);
    if (WIFSIGNALED(scout->status))
        return WTERMSIG(scout->status) == SIGSYS ? OBSTACLE_FILTER : OBSTACLE_NONE;
    /* Once confined, the host's code may end it with any status. */
    return confined                                            ? OBSTACLE_NONE
           : WEXITSTATUS(scout->status) == OBSTACLE_HUGE_PAGES ? OBSTACLE_HUGE_PAGES
                                                               : OBSTACLE_CONFINEMENT;
}
