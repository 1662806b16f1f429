/*
 * Watching is not free: a miss costs some microseconds, a tenth of a wait on a local SSD. So each
 * thread has an allowance, which fills with
 *
 *     1/128 of the time that passes  +  the waiting that its hints were seen to save
 *
 * and from which the time measured inside the library is taken, other than hinting. Slow disks
 * never run out, and on a fast one a scan pays its own way. With nothing left, reads are only
 * counted until there is enough for a burst of consecutive ones, long enough to show a scan.
 *
 * What promises a gain may overdraw: a scan that has been found and has yet to pay, or a long wait.
 *
 *     spent   0                   2 ms                         5 ms
 *             |-------------=======|-----------------------=======|
 *                            burst  stop                    burst  stop, however promising
 *
 * A scout costs more than all of that at once, and pays only as the backend comes to its finds. So
 * scouts run up a debt, which takes half of the time's share and what is saved beyond the
 * allowance.
 */
#pragma once

#include "include/arithmetic.h"
#include "include/relaxed.h"

enum prospect { PROSPECT_NONE, PROSPECT_OF_GAIN, PROSPECTS };

/* Zeros are a full allowance. */
struct budget {
    uint64_t spent_ns;
    int64_t scouts_debt_ns;
    uint64_t earned_until_ns;
    uint64_t unreported_ns; /* of the spending */
    uint64_t last_step_ns;
    uint32_t reads_to_pass; /* untimed, before the next that is timed */
    uint32_t reads_passed;  /* before that one, in all */
    bool timing_pays;       /* the last timed read had earned its two readings of the clock */
    bool has_inherited;
    bool stopped[PROSPECTS];
};

extern INTERNAL PER_THREAD struct budget budget;

/* Measures what timing a read costs. */
void budget_start(void);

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

/* For work that may well be in vain: a search, or a look at a cached read. */
bool budget_has_surplus(enum prospect prospect);

/* Takes the end of any call that was timed. */
void budget_earn_time(uint64_t now_ns);

/* Likewise, of a read. Returns how many reads that one stands for. */
uint32_t budget_earn(uint64_t now_ns);

void budget_credit_saving(uint64_t saved_ns);
void budget_spend(uint64_t watched_ns);

/* A session takes over the debt of the last, or many brief ones would each have their own tries. */
void budget_inherit_debt(uint64_t ends_ns, uint64_t now_ns);
uint64_t budget_debt_ends_ns(uint64_t now_ns);

bool budget_allows_scout(void);
void budget_spend_on_scout(uint64_t spent_ns);

/* Decides how many reads go untimed. None do if the next is `wanted`. */
void budget_choose_next(bool wanted);
