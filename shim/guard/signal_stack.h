/*
 * A stack for the trap's handler to run on when a thread has used up its own. Without one, the
 * kernel could not deliver the fault, and would kill the host with another that has no address.
 *
 * A thread gets one if the host leaves SIGSEGV at its default, and only while the thread has no
 * signal stack of the host's. The host's calls of sigaltstack do not show it.
 *
 * The kernel also runs the host's SA_ONSTACK handlers on it, which without us would have had the
 * thread's whole stack. So a thread that installs such a handler gets a signal stack of full size,
 * and threads that start later get none.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>

struct thread_start {
    void *(*body)(void *argument);
    void *argument;
};

/* To be called in the main thread, once the trap is set. */
void signal_stack_start(void);

/* Gives the calling thread the stack that it should have by now. It leaves errno as it was. */
void signal_stack_provide(void);

/* Takes a stack for a thread that is about to be made. NULL if that thread is to have none. */
struct signal_stack *signal_stack_reserve(struct thread_start start);
void signal_stack_cancel(struct signal_stack *stack);

/* The new thread calls these first and last. The first returns what the thread is to run. */
struct thread_start signal_stack_enter(struct signal_stack *stack);
void signal_stack_leave(void *unused);

/* Whether the calling thread is now running on the signal stack that we gave it. */
bool signal_stack_is_in_use(void);

/* Says whether the host's action for SIGSEGV is now the default one. */
void signal_stack_note_default(bool is_default);

/* Says that the host is about to install a handler that asks for a signal stack. */
void signal_stack_note_host_handler(void);

/* If the host's call of sigaltstack has returned a stack of ours, makes that look like none. */
void signal_stack_hide(stack_t *shown);
