#include "shim/scout/confinement.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <time.h>

#include "include/arithmetic.h"
#include "shim/guard/fault.h"
#include "shim/scout/copies.h"
#include "shim/scout/mappings.h"

/* Both machines are little-endian, so of an argument this loads the lower half. */
#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define SKIP_IF(test, value, count) BPF_JUMP(BPF_JMP | (test) | BPF_K, value, count, 0)
#define SKIP_UNLESS(test, value, count) BPF_JUMP(BPF_JMP | (test) | BPF_K, value, 0, count)
#define ALLOW BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
/* Unlike a kill, this is not logged. */
#define TRAP BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP)
#define ALLOW_CALL(name) SKIP_UNLESS(BPF_JEQ, SYS_##name, 1), ALLOW

#define PRIVATE_MAP_FLAGS (MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_POPULATE | MAP_NORESERVE)

/* clang-format off */
static const struct sock_filter rules[] = {
    LOAD(arch), SKIP_IF(BPF_JEQ, MACHINE_AUDIT_ARCH, 1), TRAP,
    LOAD(nr),
    ALLOW_CALL(rt_sigreturn), ALLOW_CALL(exit_group), ALLOW_CALL(brk), ALLOW_CALL(munmap),
    ALLOW_CALL(mincore), ALLOW_CALL(fstat), ALLOW_CALL(clock_gettime), ALLOW_CALL(gettimeofday),
    ALLOW_CALL(getrusage), ALLOW_CALL(sched_yield),

    /* It moves no offset, and a pipe or a socket refuses it. */
    SKIP_UNLESS(BPF_JEQ, SYS_pread64, 4),
        LOAD(args[5]), SKIP_IF(BPF_JEQ, REAL_READ, 1), TRAP, ALLOW,

    /* Private memory, or a view of a file that only mincore can use. */
    SKIP_UNLESS(BPF_JEQ, SYS_mmap, 6),
        LOAD(args[3]), SKIP_IF(BPF_JSET, ~(uint32_t)PRIVATE_MAP_FLAGS, 4),
        SKIP_IF(BPF_JSET, MAP_ANONYMOUS, 2),
        LOAD(args[2]), SKIP_UNLESS(BPF_JEQ, PROT_NONE, 1), ALLOW,
    TRAP,
};
/* clang-format on */

static void take_fault(int number, siginfo_t *about, void *context)
{
    (void)context;
    if (number != SIGSEGV || about->si_code != SEGV_ACCERR)
        mission_end(OBSTACLE_NONE);
    mission_give_way();
    copies_take_fault((uintptr_t)about->si_addr);
}

/* A crash that is handled is not logged. All other signals stay blocked. */
static bool take_over_signals(signal_handler *answer_call)
{
    static const int caught[] = {SIGSYS, SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP};
    static BULKY uint8_t stack[64 * KIB];
    uint64_t blocked = UINT64_MAX;
    if (OS_CALL(sigaltstack, (&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}), NULL) != 0)
        return false;
    FOR_EACH (number, caught) {
        const struct signal_action action = {
            .handler = (uintptr_t)(*number == SIGSYS ? answer_call : take_fault),
            .flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER | KERNEL_SA_RESTORER,
            .restorer = (uintptr_t)machine_signal_return};
        if (!signals_exchange(*number, &action, NULL))
            return false;
        blocked &= ~SIGNAL_SET(*number);
    }
    return signals_mask(SIG_SETMASK, blocked, NULL);
}

/* The limit comes first: the backend has just made that call, so no filter kills for it. */
static bool forbid_core_dump(void)
{
    return OS_CALL(prlimit64, 0, RLIMIT_CORE, &(struct rlimit){0}, NULL) == 0 &&
           OS_CALL(prctl, PR_SET_DUMPABLE, 0) == 0;
}

/* The kernel ends it even if its backend has died, or has been stopped. */
static bool limit_life(const struct mission *mission)
{
    const struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    const struct itimerspec lifetime = {.it_value.tv_nsec = (long)mission->orders.lifetime_ns};
    int32_t timer;
    return OS_CALL(prctl, PR_SET_PDEATHSIG, SIGKILL) == 0 && OS_CALL(getppid) == mission->backend &&
           OS_CALL(timer_create, CLOCK_MONOTONIC, &event, &timer) == 0 &&
           OS_CALL(timer_settime, timer, 0, &lifetime, NULL) == 0;
}

static bool limit_memory(uint64_t mapped_bytes)
{
    struct rlimit limit;
    if (OS_CALL(prlimit64, 0, RLIMIT_AS, NULL, &limit) != 0)
        return false;
    limit.rlim_cur = least(limit.rlim_cur, mapped_bytes + SCOUT_MEMORY_BYTES);
    return OS_CALL(prlimit64, 0, RLIMIT_AS, &limit, NULL) == 0;
}

static bool install_filter(void)
{
    const struct sock_fprog program = {COUNT_OF(rules), (struct sock_filter *)rules};
    return OS_CALL(prctl, PR_SET_NO_NEW_PRIVS, 1) == 0 &&
           OS_CALL(prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

struct confining {
    const struct mission *mission;
    signal_handler *answer_call;
    bool done;
};

static void take_each_step(void *argument)
{
    struct confining *const confining = argument;
    const struct mission *const mission = confining->mission;
    uint64_t mapped_bytes = mission->mapped_bytes;
    confining->done = forbid_core_dump() && limit_life(mission) &&
                      take_over_signals(confining->answer_call) &&
                      mappings_cut_off(mission->report, &mapped_bytes) &&
                      limit_memory(mapped_bytes) && install_filter();
}

void confine(const struct mission *mission, signal_handler *answer_call)
{
    /* A failed check must come back here, and not to the hook, which would return to the host. */
    struct confining confining = {mission, answer_call, false};
    if (fault_attempt(take_each_step, &confining) != FAULT_NONE || !confining.done)
        mission_end(OBSTACLE_CONFINEMENT);
    atomic_store(&mission->report->confined, true);
}
