#include "shim/guard/signals.h"

#include "include/os.h"
#include "include/relaxed.h"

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
