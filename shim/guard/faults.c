/*
 * Catches the library's own faults, and only those. A fault in guarded work jumps back to where
 * that work began. Every other SIGSEGV or SIGBUS goes on to the action that the host has set, as if
 * we were not there.
 */

#include "include/arithmetic.h"
#include "include/os.h"
#include "include/relaxed.h"
#include "shim/guard/guard.h"
#include "shim/guard/sandbox.h"

static PER_THREAD volatile uint32_t holds;
static PER_THREAD uint64_t host_mask;

bool signals_mask(int how, uint64_t set, uint64_t *before)
{
    return OS_CALL(rt_sigprocmask, how, &set, before, sizeof set) == 0;
}

/* A fault signal that the host has blocked may be pending, so it is let in only under a hold. */
bool signals_hold(void)
{
    uint64_t before;
    if (holds == 0) {
        if (!signals_mask(SIG_BLOCK, HELD_SIGNALS, &before))
            return false;
        host_mask = before;
    }
    if (++holds == 1 && (host_mask & FAULT_SIGNALS))
        signals_mask(SIG_UNBLOCK, FAULT_SIGNALS, NULL);
    return true;
}

void signals_release(void)
{
    if (holds == 1 && (host_mask & FAULT_SIGNALS))
        signals_mask(SIG_BLOCK, FAULT_SIGNALS, NULL);
    if (--holds == 0)
        signals_mask(SIG_SETMASK, host_mask, NULL);
}

uint32_t signals_holds(void)
{
    return holds;
}

bool signals_are_waiting(void)
{
    uint64_t pending;
    return OS_CALL(rt_sigpending, &pending, sizeof pending) != 0 || (pending & ~host_mask);
}

bool signals_exchange(int number, const struct signal_action *action, struct signal_action *before)
{
    return OS_CALL(rt_sigaction, number, action, before, sizeof action->mask) == 0;
}

/* Far more than any work takes, with a sanitizer too. */
enum { DEEPEST_WORK_BYTES = 32 << 10 };

struct attempt {
    uintptr_t frame; /* 0 unless work is in hand */
    struct bytes host_buffer;
};

/* From the linker: the two ends of the library's code. */
extern INTERNAL const uint8_t __ehdr_start[], _etext[];

static struct bytes state_file;
static PER_THREAD struct attempt in_hand;

/* A signal handler of the host's may begin one attempt within another. */
enum fault fault_attempt(work_function *work, void *argument)
{
    const struct attempt outer = in_hand;
    const enum fault fault = (enum fault)machine_call(work, argument, NULL, &in_hand.frame);
    if (fault != FAULT_NONE)
        UNPOISON((void *)(in_hand.frame - DEEPEST_WORK_BYTES), DEEPEST_WORK_BYTES);
    in_hand = outer;
    return fault;
}

void fault_raise(enum fault fault)
{
    if (!in_hand.frame)
        __builtin_trap();
    machine_abandon(in_hand.frame, fault);
}

/* In a checking build, no test may miss it. */
void check_failed(void)
{
#ifdef FOREREAD_CHECKS
    __builtin_trap();
#endif
    fault_raise(FAULT_OF_OUR_OWN);
}

void fault_expect_in_state_file(struct bytes mapping)
{
    state_file = mapping;
}

void fault_expect_in_host_buffer(struct bytes buffer)
{
    in_hand.host_buffer = buffer;
    atomic_signal_fence(memory_order_seq_cst);
}

static bool lies_in(struct bytes memory, uintptr_t address)
{
    return address - (uintptr_t)memory.start < memory.length;
}

/*
 * For the signal handler. If the fault is the library's, the attempt ends as the handler returns.
 * The host may fault in a handler that has interrupted the work, or after jumping out of one.
 */
static bool fault_catch(uintptr_t address, ucontext_t *context)
{
    const struct bytes code = {__ehdr_start, (uintptr_t)_etext - (uintptr_t)__ehdr_start};
    const bool in_state_file = lies_in(state_file, address);
    if (in_hand.frame - machine_stack_of(context) > DEEPEST_WORK_BYTES ||
        !(in_state_file || lies_in(code, machine_instruction_of(context))))
        return false;
    machine_abandon_on_return(context, in_hand.frame,
                              in_state_file                           ? FAULT_STATE_FILE
                              : lies_in(in_hand.host_buffer, address) ? FAULT_HOST_BUFFER
                                                                      : FAULT_OF_OUR_OWN);
    return true;
}

/* The handler reads the two fields at any time. */
static struct host_action {
    _Atomic uintptr_t handler;
    _Atomic uint64_t flags;
    struct signal_action whole;
} host_actions[2];

static PER_THREAD volatile bool passed_on;

static struct host_action *host_action_for(int number)
{
    return number == SIGSEGV ? &host_actions[0] : &host_actions[1];
}

/* It arrives once the mask that `context` holds lets it. */
static void send_again(int number, const siginfo_t *about)
{
    const long process = OS_CALL(getpid), thread = OS_CALL(gettid);
    signals_mask(SIG_BLOCK, SIGNAL_SET(number), NULL);
    if (about->si_code == SI_TKILL)
        OS_CALL(rt_tgsigqueueinfo, process, thread, number, about);
    else if (OS_CALL(rt_sigqueueinfo, process, number, about) != 0)
        OS_CALL(kill, process, number);
}

static void block_on_return(int number, ucontext_t *context)
{
    uint64_t mask;
    copy_from(BUFFER_OF(mask), BYTES_OF(context->uc_sigmask), 0);
    mask |= SIGNAL_SET(number);
    copy_bytes(BUFFER_OF(context->uc_sigmask), BYTES_OF(mask));
}

/* A fault comes again by itself, so the core dump and the kernel's log are as without us. */
static __attribute__((noinline)) void act_by_default(int number, const siginfo_t *about,
                                                     bool is_fault, ucontext_t *context)
{
    if (!is_fault || !sandbox_forbids_us())
        signals_exchange(number, &(const struct signal_action){.handler = (uintptr_t)SIG_DFL},
                         NULL);
    /* That kills too, where a seccomp filter allows no change of action. */
    if (is_fault)
        block_on_return(number, context);
    else
        send_again(number, about);
}

/*
 * Whether the fault is a stack overflow that could be delivered only on our signal stack. Without
 * us the host would have died before its own handler ran, so that handler must not run now.
 */
static bool leaves_host_no_stack(const siginfo_t *about, const ucontext_t *context)
{
    enum { NEAR_BYTES = 1024 }; /* the kernel puts more than this on a stack for any handler */
    return signal_stack_is_in_use() && about->si_signo == SIGSEGV &&
           distance((uintptr_t)about->si_addr, machine_stack_of(context)) < NEAR_BYTES;
}

static void handle(int number, siginfo_t *about, void *context)
{
    const bool is_fault =
        about->si_code > 0 && !(number == SIGBUS && about->si_code == BUS_MCEERR_AO);
    if (is_fault && fault_catch((uintptr_t)about->si_addr, context))
        return;
    const int saved_errno = errno;
    struct host_action *const host = host_action_for(number);
    if (!is_fault && signals_holds() > 0) {
        block_on_return(number, context);
        send_again(number, about);
        errno = saved_errno;
        return;
    }
    const uintptr_t handler = PEEK(host->flags) & SA_RESETHAND
                                  ? atomic_exchange(&host->handler, (uintptr_t)SIG_DFL)
                                  : PEEK(host->handler);
    if (handler == (uintptr_t)SIG_DFL || (is_fault && leaves_host_no_stack(about, context))) {
        act_by_default(number, about, is_fault, context);
        errno = saved_errno;
        return;
    }
    passed_on = true;
    ((signal_handler *)handler)(number, about, context);
}

void trap_set(int number)
{
    struct host_action *const host = host_action_for(number);
    struct signal_action action;
    /* Only the kernel can ignore a signal so that it interrupts nothing, and past an exec. */
    if (!signals_exchange(number, NULL, &action) || action.handler == (uintptr_t)SIG_IGN ||
        action.handler == (uintptr_t)handle)
        return;
    host->whole = action;
    POKE(host->flags, action.flags);
    POKE(host->handler, action.handler);
    if (number == SIGSEGV)
        signal_stack_note_default(action.handler == (uintptr_t)SIG_DFL);
    if (action.handler == (uintptr_t)SIG_DFL)
        action = (struct signal_action){.flags = KERNEL_SA_RESTORER |
                                                 (number == SIGSEGV ? SA_ONSTACK : 0),
                                        .restorer = (uintptr_t)machine_signal_return};
    action.handler = (uintptr_t)handle;
    action.flags = (action.flags | SA_SIGINFO) & ~(uint64_t)SA_RESETHAND;
    signals_exchange(number, &action, NULL);
}

bool trap_lift(int number)
{
    const struct host_action *const host = host_action_for(number);
    struct signal_action action;
    if (!signals_exchange(number, NULL, &action))
        return false;
    /* A handler that came unseen may pass signals on to ours, which must not pass them back. */
    if (action.handler != (uintptr_t)handle)
        return action.handler == (uintptr_t)SIG_DFL || action.handler == (uintptr_t)SIG_IGN;
    action = host->whole;
    action.handler = PEEK(host->handler);
    return signals_exchange(number, &action, NULL);
}

static bool is_set(int number)
{
    struct signal_action action;
    return signals_exchange(number, NULL, &action) && action.handler == (uintptr_t)handle;
}

bool trap_is_set(void)
{
    return is_set(SIGSEGV) && is_set(SIGBUS);
}

bool trap_take_passed_on(void)
{
    const bool was = passed_on;
    if (was)
        passed_on = false;
    return was;
}
