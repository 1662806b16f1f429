/*
 * What a backend and its scout agree on: the orders that the scout is given, the one page through
 * which it reports, and the steps by which a new clone becomes a scout.
 */
#pragma once

#include <signal.h>

#include "include/checked.h"
#include "include/os.h"
#include "include/outcome.h"
#include "include/relaxed.h"
#include "shim/guard/guard.h"
#include "shim/scout/pages.h"

/* ------------------------------------------------------------
 * What a scout is told, and all that it can tell.
 */

struct block {
    int32_t fd;
    uint64_t offset;
};

/* What the library knows of a file. */
struct file_facts {
    uint64_t id; /* 0 if it has not been asked about */
    uint32_t segment;
    enum page_kind kind;
    bool is_foreign; /* it gets no hints */
    bool is_catalog; /* with a page of it left empty, a statement would only fail */
};

/* A file that the backend has opened for its scout. */
struct loan {
    int32_t fd; /* -1 if it was refused */
    struct file_facts facts;
};

enum { LOAN_PATH_BYTES = 96 };

/* The only memory that a scout shares with anybody. It may hold anything. */
struct scout_report {
    _Atomic uint32_t confined;
    _Atomic uint32_t progress; /* blocks that it has found, or that were requested before */
    _Atomic uint32_t found;
    struct {
        _Atomic int32_t fd;
        _Atomic uint32_t number;
    } finds[MOST_FINDS];

    /* A scout asks for one file at a time, and waits until the two counts are equal again. */
    _Atomic uint32_t loans_asked;
    _Atomic uint32_t loans_answered;
    char path[LOAN_PATH_BYTES];
    struct loan loan;
};

/* A copy of what is waiting in the socket from which the backend gets its statements. */
struct queued_input {
    int32_t fd;
    struct bytes bytes;
};

struct scout_brief {
    struct scout_orders orders;
    uint64_t mapped_bytes; /* of the backend */
    uintptr_t frame;       /* on the host's stack, below all of the host's own */
    struct queued_input input;
    /* These three run in the scout. */
    bool (*is_wanted)(void);
    struct file_facts (*describe)(int32_t fd);
    bool (*is_requested)(uint64_t file, uint64_t offset);

    /* Filled in at the launch. */
    int32_t backend;
    struct scout_report *report;
};

/* What a scout may allocate, and as much again for its copies of shared memory. */
enum { SCOUT_MEMORY_BYTES = 32 << 20 };

/* Or a session that wakes on the scout's processor could wait a whole time slice for it. */
static inline void scout_give_way(void)
{
    OS_CALL(sched_yield);
}

/* A scout's exit status is its obstacle. */
static inline _Noreturn void scout_exit(enum obstacle obstacle)
{
    OS_CALL(exit_group, obstacle);
    __builtin_trap();
}

/*
 * A scout runs the host's code on false data, so the kernel must keep it from doing harm, whatever
 * that code does. It cannot write to shared memory. A seccomp filter leaves it a few calls that
 * change nothing outside it, and turns any other into a signal. It cannot undo either.
 */

/* The last argument of a read that is to reach the kernel. It guards nothing. */
enum { REAL_READ = 0x5C0075 };

/*
 * To be called in the new process, with all signals blocked. It returns only once it is confined.
 */
void confine(const struct scout_brief *brief, signal_handler *answer_call);

/* Runs work that may read from wild addresses. At the first such read, it returns at once. */
void scout_attempt(work_function *work, void *argument);

/* ------------------------------------------------------------
 * Each page of shared memory that a scout writes to is replaced, in the scout alone, by a copy.
 */

/* Makes a buffer writable that is about to be filled. That is quicker than letting it fault. */
void copies_make_room(struct buffer contents);

/* emulation.c answers the calls that the filter traps. */
void emulation_begin(const struct scout_brief *brief);

/* The handler of SIGSYS. */
void emulation_answer(int number, siginfo_t *about, void *context);
