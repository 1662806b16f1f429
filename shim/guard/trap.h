/*
 * The handler of SIGSEGV and SIGBUS. It stands in front of the host's action for each, which gets
 * every signal but the library's own faults. The host sees only its own action: that is put back
 * for as long as a call of the host's looks at it or changes it.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>

static inline bool trap_takes(int number)
{
    return number == SIGSEGV || number == SIGBUS;
}

/* Takes the host's action as it is now, and goes in front of it. Not if that ignores the signal. */
void trap_set(int number);

/* Puts the host's action back. Returns whether trap_set() may follow. */
bool trap_lift(int number);

/* Asks the kernel whether both are set. A raw system call can replace them unseen. */
bool trap_is_set(void);

/* Whether the host's handler has run in this thread since the last time that this was asked. */
bool trap_take_passed_on(void);
