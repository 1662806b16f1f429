/*
 * The one budget that pays for the time that the library takes from its host.
 *
 * Watching is not free: a miss costs some microseconds, a tenth of a wait on a local SSD. So each
 * thread has an allowance. The time measured inside the library, other than that of giving hints,
 * is taken from it. It fills with
 *
 *     1/128 of the time that passes  +  the waiting that its hints were seen to save
 *
 * A slow disk never runs out, and on a fast one a scan pays its own way. With nothing left, reads
 * are only counted until there is enough for a burst of consecutive ones, long enough to show a
 * scan. What promises a gain may overdraw: a scan that has yet to pay, or a long wait.
 *
 *     spent   0                   2 ms                         5 ms
 *             |-------------=======|-----------------------=======|
 *                            burst  stop                    burst  stop, however promising
 *
 * Where threads queue for the processors, our time is taken from all of them. Eight sessions that
 * mostly wait must not each spend a hundredth of their waiting on one processor, so the allowance
 * then fills by the thread's processor time instead.
 *
 * A scout costs more than the whole allowance at once, and pays only as its finds are used. What a
 * thread's scouts have not earned becomes a debt of the whole server, which new sessions meet too.
 * The higher that debt is, the longer a statement must have waited before it may send a scout.
 */
#pragma once

#include "include/arithmetic.h"
#include "include/outcome.h"
#include "include/relaxed.h"

/* ---- The load on the processors ---- */

extern INTERNAL struct load {
    _Atomic uint32_t rivals;    /* threads that queue for each processor */
    _Atomic uint32_t surcharge; /* on our time, in multiples of that time */
} load;

/* Runnable threads that share one. It is 1 if a processor is free when it is wanted. */
static inline uint32_t load_threads_per_processor(void)
{
    return PEEK(load.rivals) + 1;
}

/* How much waiting a nanosecond of our processor time is worth. It is 1 on an idle machine. */
static inline uint32_t load_price(void)
{
    return PEEK(load.surcharge) + 1;
}

/* What the surcharge becomes for a thread that has run and queued so long. It must have run. */
uint32_t load_surcharge(uint64_t elapsed_ns, uint64_t ran_ns, uint64_t queued_ns);

/* Asks the kernel again, unless some thread of the process has done so lately. */
void load_refresh(uint64_t now_ns);

/* ---- Watching ---- */

enum prospect { PROSPECT_NONE, PROSPECT_OF_GAIN, PROSPECTS };

/* Zeros are a full allowance. */
struct budget {
    uint64_t spent_ns;
    int64_t scouts_balance_ns; /* what the thread's scouts have saved, less what they have cost */
    uint64_t earned_until_ns;
    uint64_t unreported_ns; /* of the spending */
    uint32_t reads_to_pass; /* untimed, before the next that is timed */
    uint32_t reads_passed;  /* before that one, in all */
    bool timing_pays;       /* the last timed read had earned its two readings of the clock */
    bool stopped[PROSPECTS];
};

extern INTERNAL PER_THREAD struct budget budget;

/* Measures what timing a read costs. */
void budget_start(void);

/* Gives the child of a fork a full allowance. */
void budget_forked(void);

static inline bool budget_times_read(void)
{
    if (budget.reads_to_pass == 0)
        return true;
    budget.reads_to_pass--;
    return false;
}

static inline bool budget_allows(enum prospect prospect)
{
    return !budget.stopped[prospect];
}

/* Whether there is time for work that may well be in vain: a search, or a look at a cached read. */
bool budget_has_surplus(enum prospect prospect);

/* Takes the end of any call that was timed. */
void budget_earn_time(uint64_t now_ns);

/* Takes the end of a timed read. Returns how many reads that one stands for. */
uint32_t budget_earn(uint64_t now_ns);

void budget_credit_saving(uint64_t saved_ns);
void budget_spend(uint64_t watched_ns);

/* Decides how many reads go untimed. None do if the next is `wanted`. */
void budget_choose_next(bool wanted);

/* ---- Scouts. The server's debt is kept as the time at which time alone would repay it. ---- */

bool budget_allows_scout(const _Atomic uint64_t *debt_ends_ns, const struct scout_orders *orders,
                         uint64_t now_ns);
void budget_spend_on_scout(_Atomic uint64_t *debt_ends_ns, uint64_t spent_ns, uint64_t now_ns);

/* Takes the waiting that a scout's find has saved, now that it has been used. */
void budget_credit_scout(_Atomic uint64_t *debt_ends_ns, uint64_t saved_ns, uint64_t now_ns);
