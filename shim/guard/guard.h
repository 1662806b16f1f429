/*
 * Keeps the library from harming its host, even when the library itself goes wrong.
 *
 * This header has all that the folder offers: signal masks, a way out of work that has faulted,
 * fenced memory and spare stacks, the only safe way to open a file, and, at the end, guard_run(),
 * which puts those together. docs/safety.md lists the promises that rest on them.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "include/arithmetic.h"
#include "include/checked.h"
#include "shim/os/clock.h"
#include "shim/os/machine.h"

/* ------------------------------------------------------------
 * The thread's signal mask, and the actions for signals.
 */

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

/* ------------------------------------------------------------
 * Gets out of work that has gone wrong, back to where it was begun.
 */

enum fault {
    FAULT_NONE,
    FAULT_OF_OUR_OWN,  /* a failed check, or an access that no check stopped */
    FAULT_STATE_FILE,  /* it has been cut short */
    FAULT_HOST_BUFFER, /* the host has taken it away */
};

enum fault fault_attempt(work_function *work, void *argument);

/* Ends the attempt in hand. */
_Noreturn void fault_raise(enum fault fault);

/* Memory that others can take away: for good, and during the attempt in hand. */
void fault_expect_in_state_file(struct bytes mapping);
void fault_expect_in_host_buffer(struct bytes buffer);

/* ------------------------------------------------------------
 * Memory of the library's own, with inaccessible pages on both sides.
 */

/* A whole number of pages of any size. */
enum { FENCE_BYTES = 64 << 10 };

struct mapping_kind {
    int flags; /* of mmap(2) */
    int fd;
    size_t fence_bytes;
};

extern const struct mapping_kind private_mapping;

/* NULL if it fails. */
void *mapping_make(size_t bytes, const struct mapping_kind *kind);
void mapping_remove(void *start, size_t bytes, const struct mapping_kind *kind);

/*
 * Whether the host's stack has room for the library's work, and spare stacks for when it may not.
 */

/* To be called in the main thread. */
void stack_start(void);

/* What the host's calls show. */
void stack_note_thread(size_t bytes);
void stack_note_signal_stack(const void *start, size_t bytes);

/* The top of the stack in the main thread, and 0 in any other. */
uintptr_t stack_main_top(void);

/* True only in the upper half of a thread's own stack, and a large one. It makes no system call. */
bool stack_has_room(void);

struct spare_stack {
    void *top; /* NULL if none is free */
    size_t number;
};

/* No handler of the host's may run between the two. */
struct spare_stack stack_borrow(void);
void stack_give_back(struct spare_stack stack);

void stack_forked(void);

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

/*
 * The handler of SIGSEGV and SIGBUS. It stands in front of the host's action for each, which gets
 * every signal but the library's own faults. The host sees only its own action: that is put back
 * for as long as a call of the host's looks at it or changes it.
 */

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

/* ------------------------------------------------------------
 * Waiting for another thread, which may be stopped or gone. It makes no system call of its own.
 */

/* As `while`, with no body, and for half a second at most. */
#define WAIT_WHILE(condition)                                     \
    for (uint64_t until_ns_ = 0; (condition);) {                  \
        const uint64_t now_ns_ = clock_now_ns();                  \
        until_ns_ = until_ns_ ? until_ns_ : now_ns_ + SECOND / 2; \
        if (now_ns_ == 0 || now_ns_ > until_ns_)                  \
            break;                                                \
    }

/*
 * The only way in which the library opens a file. Nobody may meet that fd: another thread or a
 * signal handler would miss the lowest number, or have its own fd closed.
 */

/* False, with nothing to leave, if another thread may share the table of fds. It holds signals. */
bool own_fd_enter(void);
void own_fd_leave(void);

/* Between the two, one at a time, for reading. Closing is harmless if none is open. */
int own_fd_open(const char *path);
void own_fd_close(void);

/* What is known of other threads. */
void own_fd_note_thread(void);
bool own_fd_has_seen_thread(void);

/* Says that the host has rings, and uses them only to read. Their workers then do not count. */
void own_fd_note_reading_rings(void);
void own_fd_forked(void);

/* ------------------------------------------------------------
 * Whether a seccomp filter that the shim has not seen binds the thread.
 */

enum filter_status { FILTER_UNKNOWN, FILTER_NONE, FILTER_PRESENT };

/* Unknown only after an error that may pass. An inherited filter cannot kill for the asking. */
enum filter_status filter_status(void);

/* ------------------------------------------------------------
 * Runs work that opens files, also where the host's threads share the table of fds.
 */

/* The work may use own_fd_open(). False if it could not be run. */
bool apart_run(work_function *work, void *argument);

/* To be called once the host has closed an fd, so that no helper still holds its file. */
void apart_await_copies(void);

void apart_forked(void);

/*
 * All the library's work beyond timing a call runs under this guard, so that it can be abandoned.
 *
 * Usually that costs no system call: the work runs on the host's stack, and a fault in it reaches
 * the trap. Where the stack may be short, or the host may have blocked the signals of faults, the
 * work runs on a spare stack with the host's signals held. Where the trap is not set, none is done.
 */

/* Puts right what abandoned work has left. It is itself attempted, and may be called again. */
typedef void recovery(enum fault fault);

/* For work before the start, in which only failed checks are caught. */
void guard_attempt(work_function *work, void *argument);

void guard_start(recovery *recover);
void guard_forked(void);

/* Returns whether the work was begun. It leaves errno as it was. */
bool guard_run(work_function *work, void *argument);

/* Waits, for a bounded time, until no other thread is at work. */
void guard_drain(void);

/*
 * The two sides of a call of the host's that looks at, or changes, the action for a trapped signal.
 */
struct trap_loan {
    bool exclusive;
    bool to_be_set_again;
    uint64_t blocked;
};

struct trap_loan guard_lend_trap(int number);
void guard_take_trap_back(int number, struct trap_loan loan);

/* What the host's calls show. */
void guard_note_mask_change(void);
void guard_note_handler_mask(uint64_t mask);
