/*
 * Runs a piece of the library's work so that it can be abandoned at any point. Before each run it
 * makes sure that a fault would reach our handler, and that there is enough stack.
 */

#include "shim/guard/guard.h"
#include "include/os.h"
#include "shim/guard/sandbox.h"

/* Raw system calls change signals unseen, so the kernel is asked again after this many runs. */
enum { RUNS_PER_LOOK = 256 };

struct job {
    work_function *work;
    void *argument;
};

static recovery *recover;
static _Atomic int32_t own_pid; /* 0 until the trap is in use */
static _Atomic uint32_t threads_at_work;
static _Atomic bool trap_is_lent;
static _Atomic uint32_t trap_loans;
static _Atomic bool handlers_block_faults;

static PER_THREAD volatile struct {
    uintptr_t outermost_run; /* on the stack; a jump out of a hook leaves it until one as shallow */
    bool trap_is_set;
    bool mask_is_known;
    bool blocks_faults; /* it has been seen to, so a jump or a return may bring that back */
    uint32_t runs_to_look;
    uint32_t trap_loans;
} thread;

void guard_start(recovery *recover_with)
{
    recover = recover_with;
    stack_start();
    trap_set(SIGSEGV);
    trap_set(SIGBUS);
    signal_stack_start();
    atomic_store(&own_pid, (int32_t)OS_CALL(getpid));
}

void guard_forked(void)
{
    POKE(own_pid, (int32_t)OS_CALL(getpid));
    POKE(threads_at_work, (thread.outermost_run != 0));
    if (atomic_exchange(&trap_is_lent, false))
        thread.runs_to_look = 0;
    stack_forked();
    own_fd_forked();
}

static void recover_from(void *fault)
{
    if (recover)
        recover(*(const enum fault *)fault);
}

static void attempt(void *argument)
{
    const struct job *job = argument;
    const uint32_t holds = signals_holds();
    enum fault fault = fault_attempt(job->work, job->argument);
    if (LIKELY(fault == FAULT_NONE))
        return;
    own_fd_close();
    /* Counting one fault can meet another. */
    if ((fault = fault_attempt(recover_from, &fault)) != FAULT_NONE)
        fault_attempt(recover_from, &fault);
    while (signals_holds() > holds)
        signals_release();
}

void guard_attempt(work_function *work, void *argument)
{
    attempt(&(struct job){work, argument});
}

static bool trap_stands(void)
{
    const uint32_t loans = PEEK(trap_loans);
    if (UNLIKELY(thread.runs_to_look-- == 0 || thread.trap_loans != loans)) {
        thread.runs_to_look = RUNS_PER_LOOK;
        thread.mask_is_known = false;
        thread.trap_is_set = trap_is_set();
        thread.trap_loans = loans;
    }
    return thread.trap_is_set;
}

static bool faults_get_through(void)
{
    if (thread.blocks_faults || PEEK(handlers_block_faults))
        return false;
    if (UNLIKELY(trap_take_passed_on() || !thread.mask_is_known)) {
        uint64_t mask = FAULT_SIGNALS;
        signals_mask(SIG_BLOCK, 0, &mask);
        thread.blocks_faults = mask & FAULT_SIGNALS;
        thread.mask_is_known = true;
    }
    return !thread.blocks_faults;
}

struct job_off_stack {
    struct job *job;
    stack_t signal_stack;
};

/*
 * The kernel starts a handler at the top of the signal stack unless it finds the thread on that
 * already. So while we are away from one that is in use, a fault must not be handled there.
 */
static void attempt_off_stack(void *argument)
{
    struct job_off_stack *const away = argument;
    const bool in_use = away->signal_stack.ss_flags & SS_ONSTACK;
    if (in_use && OS_CALL(sigaltstack, &(const stack_t){.ss_flags = SS_DISABLE}, NULL) != 0)
        return;
    attempt(away->job);
    away->signal_stack.ss_flags &= ~SS_ONSTACK;
    if (in_use)
        OS_CALL(sigaltstack, &away->signal_stack, NULL);
}

/* A handler that ran on a spare stack could mislead a garbage collector, or a check of depth. */
static bool attempt_on_spare_stack(struct job *job)
{
    struct job_off_stack away = {.job = job};
    if (OS_CALL(sigaltstack, NULL, &away.signal_stack) != 0 || !signals_hold())
        return false;
    const struct spare_stack stack = stack_borrow();
    if (stack.top) {
        uintptr_t frame;
        machine_call(attempt_off_stack, &away, stack.top, &frame);
        stack_give_back(stack);
    }
    signals_release();
    return stack.top;
}

bool guard_run(work_function *work, void *argument)
{
    const int saved_errno = errno;
    struct job job = {work, argument};
    /* A handler may come between any two steps, so only the outermost run counts. */
    const uintptr_t here = (uintptr_t)&job;
    const bool outermost = here >= thread.outermost_run;
    if (!thread.outermost_run)
        atomic_fetch_add(&threads_at_work, 1);
    if (outermost)
        thread.outermost_run = here;
    /* Whoever has set one of these flags either sees this thread at work, or is seen here. */
    bool begun = !atomic_load(&sandbox_confined) && !atomic_load(&trap_is_lent) && trap_stands();
    if (begun && stack_has_room() && faults_get_through())
        attempt(&job);
    else if (begun)
        begun = attempt_on_spare_stack(&job);
    if (outermost && thread.outermost_run) {
        thread.outermost_run = 0;
        atomic_fetch_sub(&threads_at_work, 1);
    }
    errno = saved_errno;
    return begun;
}

void guard_drain(void)
{
    WAIT_WHILE(atomic_load(&threads_at_work) > (thread.outermost_run != 0));
}

/* A child of vfork has actions of its own, in its parent's memory. */
struct trap_loan guard_lend_trap(int number)
{
    struct trap_loan loan = {0};
    if (!atomic_load(&own_pid))
        return loan;
    const int saved_errno = errno;
    uint64_t before;
    loan.exclusive = !sandbox_forbids_us() && OS_CALL(getpid) == PEEK(own_pid) &&
                     signals_mask(SIG_BLOCK, HELD_SIGNALS, &before);
    if (loan.exclusive) {
        loan.blocked = HELD_SIGNALS & ~before;
        WAIT_WHILE(atomic_exchange(&trap_is_lent, true));
        guard_drain();
    }
    loan.to_be_set_again = trap_lift(number) && loan.exclusive;
    errno = saved_errno;
    return loan;
}

void guard_take_trap_back(int number, struct trap_loan loan)
{
    const int saved_errno = errno;
    if (loan.to_be_set_again) {
        trap_set(number);
        signal_stack_provide();
    }
    atomic_fetch_add(&trap_loans, 1);
    if (loan.exclusive) {
        atomic_store(&trap_is_lent, false);
        signals_mask(SIG_UNBLOCK, loan.blocked, NULL);
    }
    errno = saved_errno;
}

void guard_note_mask_change(void)
{
    thread.mask_is_known = false;
}

void guard_note_handler_mask(uint64_t mask)
{
    if (mask & FAULT_SIGNALS)
        POKE(handlers_block_faults, true);
}
