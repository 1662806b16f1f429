#include "shim/budget.h"

#include "shim/load.h"
#include "shim/os/clock.h"

/* Enough to map the predictors' memory and touch it, and then for a scan's first hints to arrive.
 */
#define ALLOWANCE_NS (2 * MILLISECOND)
#define OVERDRAFT_NS (3 * MILLISECOND)
/* Some hundreds of waits, or a search while the processor's caches are cold. */
#define BURST_NS (750 * MICROSECOND)
/* No step takes longer. A thread that has lost its processor meanwhile was not watching. */
#define LONGEST_STEP_NS (500 * MICROSECOND)
/* For the first few scouts, one to a level, before anything has been saved. */
#define SCOUTS_OVERDRAFT_NS ((int64_t)(20 * MILLISECOND))
/* Likewise later, when each lives as long as it may. */
#define SCOUTS_CREDIT_NS ((int64_t)(100 * MILLISECOND))

enum {
    TIME_SHARE = 128,
    TIMING_CLOCK_READINGS = 10, /* it makes two, but each waits for the copying before it to end */
    MOST_READS_PASSED = 255,    /* a scan that starts after cached reads is noticed this late */
};

PER_THREAD struct budget budget;
static uint64_t timing_ns;

void budget_start(void)
{
    enum { TRIES = 4 };
    uint64_t reading_ns = MICROSECOND;
    for (uint64_t i = 0, before_ns = clock_now_ns(); i < TRIES; i++) {
        const uint64_t now_ns = clock_now_ns();
        reading_ns = least(reading_ns, now_ns - before_ns);
        before_ns = now_ns;
    }
    timing_ns = TIMING_CLOCK_READINGS * most(reading_ns, 1);
}

static uint64_t limit_of(enum prospect prospect)
{
    return ALLOWANCE_NS + prospect * OVERDRAFT_NS;
}

static void set_spent(uint64_t spent_ns)
{
    budget.spent_ns = spent_ns;
    for (enum prospect prospect = 0; prospect < PROSPECTS; prospect++)
        budget.stopped[prospect] =
            spent_ns + budget.stopped[prospect] * BURST_NS > limit_of(prospect);
}

bool budget_has_surplus(enum prospect prospect)
{
    return budget_allows(prospect) && budget.spent_ns + BURST_NS / 2 < limit_of(prospect);
}

/* Where threads queue for the processors, each holds up the others for as long as it runs. */
static void spend(uint64_t watched_ns)
{
    budget.unreported_ns += least(watched_ns, LONGEST_STEP_NS);
    set_spent(budget.spent_ns + least(watched_ns * load_threads_per_processor(), LONGEST_STEP_NS));
}

void budget_spend(uint64_t watched_ns)
{
    budget.last_step_ns = least(watched_ns, LONGEST_STEP_NS);
    spend(watched_ns);
}

void budget_credit_saving(uint64_t saved_ns)
{
    const uint64_t earned_ns = saved_ns / load_threads_per_processor();
    budget.scouts_debt_ns -= (int64_t)least(excess(earned_ns, budget.spent_ns),
                                            (uint64_t)(budget.scouts_debt_ns + SCOUTS_CREDIT_NS));
    set_spent(excess(budget.spent_ns, earned_ns));
}

void budget_inherit_debt(uint64_t ends_ns, uint64_t now_ns)
{
    const uint64_t debt_ns = excess(ends_ns, now_ns) / TIME_SHARE;
    /* Any more is from before a reboot. */
    if (!budget.has_inherited && debt_ns < (uint64_t)SCOUTS_CREDIT_NS)
        budget.scouts_debt_ns += (int64_t)debt_ns;
    budget.has_inherited = true;
}

uint64_t budget_debt_ends_ns(uint64_t now_ns)
{
    return now_ns + (budget.scouts_debt_ns > 0 ? (uint64_t)budget.scouts_debt_ns * TIME_SHARE : 0);
}

bool budget_allows_scout(void)
{
    return budget.scouts_debt_ns < SCOUTS_OVERDRAFT_NS;
}

void budget_spend_on_scout(uint64_t spent_ns)
{
    budget.scouts_debt_ns += (int64_t)(spent_ns * load_threads_per_processor());
}

void budget_earn_time(uint64_t now_ns)
{
    const uint64_t earned_ns = excess(now_ns, budget.earned_until_ns) / TIME_SHARE;
    budget.earned_until_ns += earned_ns * TIME_SHARE;
    budget.timing_pays = earned_ns > timing_ns * load_threads_per_processor();
    const uint64_t repaid_ns =
        budget.scouts_debt_ns > 0 ? least(earned_ns / 2, (uint64_t)budget.scouts_debt_ns) : 0;
    budget.scouts_debt_ns -= (int64_t)repaid_ns;
    budget.spent_ns = excess(budget.spent_ns, earned_ns - repaid_ns);
    spend(timing_ns);
}

uint32_t budget_earn(uint64_t now_ns)
{
    budget_earn_time(now_ns);
    const uint32_t reads = budget.reads_passed + 1;
    budget.reads_to_pass = 0;
    return reads;
}

/* The interval keeps changing, so it cannot fall in step with the kernel's readahead. */
void budget_choose_next(bool wanted)
{
    const uint32_t before = budget.reads_passed;
    budget.reads_to_pass = budget.reads_passed =
        wanted || budget_has_surplus(PROSPECT_NONE) ? 0
        : budget.timing_pays                        ? before * 7 / 8
                             : (uint32_t)least(before + before / 2 + 1, MOST_READS_PASSED);
}
