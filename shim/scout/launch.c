/*
 * Clones the backend as a scout, watches the clone, and ends it again. The host sees nothing of
 * this: no signal arrives, and its own waits for children do not find the scout.
 */

#include <linux/sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>

#include "include/arithmetic.h"
#include "shim/guard/guard.h"
#include "shim/os/clock.h"
#include "shim/scout/child.h"
#include "shim/scout/launch.h"
#include "shim/scout/permits.h"

/* A scout that has been killed is gone by then, unless it is waiting for a disk. */
#define ENDING_NS (10 * MILLISECOND)

/* About as long as a find takes. */
#define NAP_NS (100 * MICROSECOND)

static const struct mapping_kind report_mapping = {MAP_SHARED | MAP_ANONYMOUS, -1, FENCE_BYTES};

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

/*
 * The clone sends no signal as it ends, and the host's waits do not see it. loans.c says why it
 * shares the table of fds.
 */
static long clone_within_limit(void)
{
    /* Only the kernel knows how many processes the user has, so it is asked with a lower limit. */
    struct rlimit limit;
    if (OS_CALL(prlimit64, 0, RLIMIT_NPROC, NULL, &limit) != 0)
        return -1;
    const struct rlimit lower = {scout_processes_allowed(limit.rlim_cur), limit.rlim_max};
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
