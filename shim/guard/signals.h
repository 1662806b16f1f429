/* The thread's signal mask, and the actions for signals. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Sets of signals, as the kernel has them. A fault whose signal is blocked kills the process. */
#define SIGNAL_SET(number) (UINT64_C(1) << ((number)-1))
#define FAULT_SIGNALS (SIGNAL_SET(SIGSEGV) | SIGNAL_SET(SIGBUS))

/* A seccomp filter may trap a call of ours for the host's handler to answer. Blocked, it kills. */
#define HELD_SIGNALS (~(FAULT_SIGNALS | SIGNAL_SET(SIGSYS)))

/* sigprocmask(2). `before` may be NULL. */
bool signals_mask(int how, uint64_t set, uint64_t *before);

/* Keeps the host's handlers from running, and lets faults through. Holds nest, at no cost. */
bool signals_hold(void);
void signals_release(void);
uint32_t signals_holds(void);

/* Whether a signal is being held that the host would have taken by now. */
bool signals_are_waiting(void);

enum { KERNEL_SA_RESTORER = 0x04000000 };

/* The kernel gives every handler all three arguments. */
typedef void signal_handler(int number, siginfo_t *about, void *context);

/* As rt_sigaction(2) has it. */
struct signal_action {
    uintptr_t handler;
    uint64_t flags;
    uintptr_t restorer;
    uint64_t mask;
};

/* sigaction(2). Either may be NULL. */
bool signals_exchange(int number, const struct signal_action *action, struct signal_action *before);
