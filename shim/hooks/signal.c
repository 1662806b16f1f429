/* The calls that decide whether a fault of the library's can be caught, and on which stack. */
#include <signal.h>

#include "shim/guard/guard.h"
#include "shim/guard/signal_stack.h"
#include "shim/guard/stack.h"
#include "shim/guard/trap.h"
#include "shim/hooks/real.h"

/* A host may still call them. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

/* The real call finds the host's own action in place, so its results are the true ones. */
#define WITH_TRAP_LENT(name, failure, ...)                                    \
    if (!trap_takes(number))                                                  \
        return CALL_REAL(name, failure, __VA_ARGS__);                         \
    const struct trap_loan loan = guard_lend_trap(number);                    \
    const __typeof__(failure) result = CALL_REAL(name, failure, __VA_ARGS__); \
    guard_take_trap_back(number, loan);                                       \
    return result

HOOK int sigaction(int number, const struct sigaction *action, struct sigaction *before)
{
    const bool sets_handler =
        action && action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
    if (sets_handler && (action->sa_flags & SA_ONSTACK))
        signal_stack_note_host_handler();
    if (sets_handler && !trap_takes(number))
        guard_note_handler_mask(load32(BYTES_OF(action->sa_mask), 0));
    WITH_TRAP_LENT(sigaction, -1, number, action, before);
}

#define SETS_HANDLER(name)                                   \
    HOOK sighandler_t name(int number, sighandler_t handler) \
    {                                                        \
        WITH_TRAP_LENT(name, SIG_ERR, number, handler);      \
    }

sighandler_t bsd_signal(int number, sighandler_t handler);
#ifndef __GLIBC__
sighandler_t __sysv_signal(int number, sighandler_t handler);
#endif

SETS_HANDLER(signal)
SETS_HANDLER(bsd_signal)
SETS_HANDLER(__sysv_signal)
SETS_HANDLER(sigset)
#ifdef __GLIBC__
SETS_HANDLER(sysv_signal)
#endif

HOOK int sigignore(int number)
{
    WITH_TRAP_LENT(sigignore, -1, number);
}

/* On both sides, since a handler may read a file at any moment. */
#define CHANGES_MASK(name)                                                                         \
    HOOK int name(int how, const sigset_t *set, sigset_t *before)                                  \
    {                                                                                              \
        guard_note_mask_change();                                                                  \
        const int result =                                                                         \
            CALL_REAL(name, (int)OS_CALL(rt_sigprocmask, how, set, before, sizeof(uint64_t)), how, \
                      set, before);                                                                \
        guard_note_mask_change();                                                                  \
        return result;                                                                             \
    }

CHANGES_MASK(sigprocmask)
CHANGES_MASK(pthread_sigmask)

/* One may lie within the thread's own stack. */
HOOK int sigaltstack(const stack_t *stack, stack_t *before)
{
    const int result =
        CALL_REAL(sigaltstack, (int)OS_CALL(sigaltstack, stack, before), stack, before);
    if (result != 0)
        return result;
    if (stack)
        stack_note_signal_stack(stack->ss_sp, stack->ss_flags & SS_DISABLE ? 0 : stack->ss_size);
    if (before)
        signal_stack_hide(before);
    if (stack)
        signal_stack_provide();
    return 0;
}
