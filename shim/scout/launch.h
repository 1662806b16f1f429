/* Starting, watching and ending a scout, as its backend does it. */
#pragma once

#include "include/outcome.h"
#include "shim/scout/child.h"

/* A scout as its backend sees it. The backend must have one thread, and be holding its signals. */
struct scout {
    int32_t pid; /* 0 in the scout itself */
    struct scout_report *report;
    struct scout_orders orders;
    uint64_t launched_ns;
    uint64_t last_news_ns;
    uint32_t progress; /* as last seen */
    uint32_t taken;
    uint32_t loans_answered;
    uint64_t last_loan_ns;
    bool reaped;
    int status;
};

/* If it succeeds it returns twice, as fork(2) does, and the backend must call scout_end(). */
enum obstacle scout_launch(struct scout_brief *brief, struct scout *scout);

/* False once it has ended or ought to, or the host has a signal to take. */
bool scout_goes_on(struct scout *scout);

/* The next block that it has named, if there is one. */
bool scout_take_find(struct scout *scout, struct block *block);

/* Whether it is waiting for a file to be opened. The path may be any text. */
bool scout_asks_for_loan(const struct scout *scout, char (*path)[LOAN_PATH_BYTES]);
void scout_answer_loan(struct scout *scout, struct loan loan);

/* For less than a second. */
void scout_sleep(uint64_t ns);

/* Lets a moment pass. A scout has no way to wake its backend. */
void scout_await_news(const struct scout *scout);

/* When this returns, it runs no more. If it is stuck on a disk, it stays as a straggler. */
enum obstacle scout_end(struct scout *scout);

/*
 * Returns whether no straggler is left. A backend must wait for its own before it ends. Otherwise a
 * postmaster that is a container's first process would inherit it, and take its end for a crash.
 */
bool scout_reap_straggler(bool waits);
