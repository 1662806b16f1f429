/*
 * Checks that the server can spare the memory and the process that a scout takes, clones the
 * backend, and ends the clone again. The host sees nothing of this: no signal arrives, and its own
 * waits for children do not find the scout.
 */

#include <linux/sched.h>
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

/* Those that the process may run on, or as many as its cgroups give it the time of. */
static uint64_t count_processors(void)
{
    uint64_t mask[16] = {0}, count = 0, quota, period;
    if (OS_CALL(sched_getaffinity, 0, sizeof mask, mask) < 0)
        count = MOST_SCOUTS_OUT; /* the machine has more than the mask can hold */
    FOR_EACH (word, mask)
        for (uint64_t bits = *word; bits; bits &= bits - 1)
            count++;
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

/* A scout that has been killed, but that had yet to end when its backend went on; or 0. */
static int32_t straggler;

static bool reap(int32_t pid, int *status, int flags)
{
    const long reaped = OS_CALL(wait4, pid, status, (__WCLONE | (uint32_t)flags));
    return reaped > 0 || (reaped < 0 && errno != EINTR);
}

bool scout_reap_straggler(bool waits)
{
    while (straggler && !reap(straggler, NULL, waits ? 0 : WNOHANG))
        if (!waits)
            return false;
    straggler = 0;
    return true;
}

enum obstacle scout_find_obstacle(int32_t fd, uint64_t now_ns, struct footprint *footprint)
{
    if (!scout_reap_straggler(false))
        return OBSTACLE_OTHER_SCOUTS;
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

/* One that would last for longer than any does is from before a reboot. */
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

/* ---- The life of a scout ---- */

/* A scout that has been killed is gone by then, unless it is waiting for a disk. */
#define ENDING_NS (10 * MILLISECOND)

/* About as long as a find takes. */
#define NAP_NS (100 * MICROSECOND)

static const struct mapping_kind report_mapping = {MAP_SHARED | MAP_ANONYMOUS, -1, FENCE_BYTES};

/*
 * It sends no signal as it ends, and the host's waits do not see it. loans.c says why it shares the
 * table of fds.
 */
static long clone_within_limit(void)
{
    /* Only the kernel knows how many processes the user has, so it is asked with a lower limit. */
    struct rlimit limit;
    if (OS_CALL(prlimit64, 0, RLIMIT_NPROC, NULL, &limit) != 0)
        return -1;
    const struct rlimit lower = {processes_allowed(limit.rlim_cur), limit.rlim_max};
    if (OS_CALL(prlimit64, 0, RLIMIT_NPROC, &lower, NULL) != 0)
        return -1;
    const long pid = OS_CALL(clone, CLONE_FILES);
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

static bool has_ended(struct scout *scout)
{
    return scout->reaped = scout->reaped || reap(scout->pid, &scout->status, WNOHANG);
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
           !has_ended(scout);
}

bool scout_take_find(struct scout *scout, struct block *block)
{
    if (scout->taken >= least(atomic_load(&scout->report->found), scout->orders.finds))
        return false;
    const __typeof__(*scout->report->finds) *find = &AT(scout->report->finds, scout->taken++);
    *block = (struct block){PEEK(find->fd), (uint64_t)PEEK(find->number) * SCOUTED_BLOCK_BYTES};
    return true;
}

bool scout_asks_for_loan(const struct scout *scout, char (*path)[LOAN_PATH_BYTES])
{
    if (atomic_load(&scout->report->loans_asked) == scout->loans_answered)
        return false;
    copy_bytes(BUFFER_OF(*path), BYTES_OF(scout->report->path));
    AT(*path, LOAN_PATH_BYTES - 1) = '\0';
    return true;
}

void scout_answer_loan(struct scout *scout, struct loan loan)
{
    scout->report->loan = loan;
    scout->last_loan_ns = scout->last_news_ns = clock_now_ns();
    atomic_store(&scout->report->loans_answered, ++scout->loans_answered);
}

void scout_sleep(uint64_t ns)
{
    OS_CALL(clock_nanosleep, CLOCK_MONOTONIC, 0, &(struct timespec){.tv_nsec = (long)ns});
}

/* A scout that has just asked for a file will mostly ask for more, and waits for each. */
void scout_await_news(const struct scout *scout)
{
    if (scout->loans_answered > 0 && clock_now_ns() - scout->last_loan_ns < 4 * NAP_NS)
        scout_give_way();
    else
        scout_sleep(NAP_NS);
}

/*
 * The kernel cannot end a process that is waiting for some kinds of read. The backend does not wait
 * for that, since a scout that has been killed runs no more code. But one that is not confined yet
 * may have a file open in the backend's table, so it must be gone first.
 */
static void kill_and_reap(struct scout *scout)
{
    OS_CALL(kill, scout->pid, SIGKILL);
    const uint64_t killed_ns = clock_now_ns();
    while (!has_ended(scout)) {
        if (atomic_load(&scout->report->confined) && clock_now_ns() - killed_ns > ENDING_NS) {
            straggler = scout->pid;
            return;
        }
        scout_sleep(NAP_NS);
    }
}

enum obstacle scout_end(struct scout *scout)
{
    if (!scout->reaped)
        kill_and_reap(scout);
    const bool confined = PEEK(scout->report->confined);
    mapping_remove(scout->report, sizeof *scout->report, &report_mapping);
    if (WIFSIGNALED(scout->status))
        return WTERMSIG(scout->status) == SIGSYS ? OBSTACLE_FILTER : OBSTACLE_NONE;
    /* Once confined, the host's code may end it with any status. */
    return confined                                            ? OBSTACLE_NONE
           : WEXITSTATUS(scout->status) == OBSTACLE_HUGE_PAGES ? OBSTACLE_HUGE_PAGES
                                                               : OBSTACLE_CONFINEMENT;
}
