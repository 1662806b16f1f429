/* Keeps the budget that budget.h describes, and measures how busy the processors are. */

#include "shim/budget.h"
#include "common/proc.h"
#include "include/arithmetic.h"
#include "include/os.h"
#include "shim/guard/guard.h"
#include "shim/os/clock.h"

/* A look takes some 20 microseconds, and several time slices make a fair sample. */
#define LOAD_LASTS_NS (100 * MILLISECOND)
/* Waking an idle processor counts as a wait for it. */
#define WAKING_NS (10 * MICROSECOND)

enum { MOST_RIVALS = 15, MOST_SURCHARGE = 15 };

struct load load;
static _Atomic uint64_t looked_ns;

struct look {
    int32_t thread;
    uint64_t at_ns;
    struct proc_schedule schedule;
};

static void look_up(void *argument)
{
    struct look *look = argument;
    look->schedule = proc_schedule_of(look->thread);
}

/*
 * By queueing theory, where threads queue for two processors q times as long as they run, each
 * further nanosecond that they run makes them queue 3q + 2q^2 longer. That is the surcharge. It
 * stays low on an idle virtual machine, where waking a processor can take half as long as a turn.
 * The surcharge is highest once the thread's credit grows only with its own processor time.
 */
uint32_t load_surcharge(uint64_t elapsed_ns, uint64_t ran_ns, uint64_t queued_ns)
{
    const uint64_t full = least(excess(elapsed_ns, ran_ns) / ran_ns, MOST_SURCHARGE);
    const uint64_t added_ns = 3 * queued_ns + scale(2 * queued_ns, queued_ns, ran_ns);
    const uint64_t due = least(added_ns / ran_ns, full);
    return (uint32_t)least(most(due, queued_ns / ran_ns), MOST_SURCHARGE);
}

void load_refresh(uint64_t now_ns)
{
    static PER_THREAD struct look last;
    const uint64_t before_ns = PEEK(looked_ns);
    if (before_ns && distance(now_ns, before_ns) < LOAD_LASTS_NS)
        return;
    POKE(looked_ns, now_ns);
    if (!before_ns) /* a short-lived process never looks */
        return;
    struct look look = {.thread = (int32_t)OS_CALL(gettid), .at_ns = now_ns};
    apart_run(look_up, &look);
    const struct proc_schedule *now = &look.schedule;
    const struct proc_schedule then =
        look.thread == last.thread ? last.schedule : (struct proc_schedule){0};
    const uint64_t queued_ns =
        excess(now->queued_ns, then.queued_ns + excess(now->turns, then.turns) * WAKING_NS);
    const uint64_t ran_ns = most(excess(now->ran_ns, then.ran_ns), MILLISECOND);
    POKE(load.rivals, (uint32_t)least(queued_ns / ran_ns, MOST_RIVALS));

    const uint64_t elapsed_ns =
        distance(now_ns, look.thread == last.thread ? last.at_ns : before_ns);
    POKE(load.surcharge, load_surcharge(elapsed_ns, ran_ns, queued_ns));
    last = look;
}

/* Enough to map the sources' memory and touch it, and then for a scan's first hints to arrive. */
#define ALLOWANCE_NS (2 * MILLISECOND)
#define OVERDRAFT_NS (3 * MILLISECOND)
/* Some hundreds of waits, or a search while the processor's caches are cold. */
#define BURST_NS (750 * MICROSECOND)
/* No step takes longer. A thread that has lost its processor meanwhile was not watching. */
#define LONGEST_STEP_NS (500 * MICROSECOND)
/* A statement's first few scouts, one to a level, have to go before anything has been saved. */
#define SCOUTS_OVERDRAFT_NS ((int64_t)(20 * MILLISECOND))

/*
 * A thread may save up this much of what its scouts have earned, to pay for later ones that live
 * longer.
 */
#define SCOUTS_CREDIT_NS ((int64_t)(100 * MILLISECOND))

/*
 * A statement must have waited for the square of the debt over this. After one scout in vain that
 * is 20 ms, and after eight it is so long that a scout would add under half a percent.
 */
#define DEBT_SCALE_NS (1250 * MICROSECOND)

/* No statement would get past a higher debt. One that seems higher is from before a reboot. */
#define MOST_DEBT_NS (200 * MILLISECOND)

enum {
    TIME_SHARE = 128,
    SCOUTS_TIME_SHARE = 512,    /* for the whole server; with the other share, just under 1% */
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

void budget_forked(void)
{
    budget = (struct budget){0};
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

void budget_spend(uint64_t watched_ns)
{
    budget.unreported_ns += least(watched_ns, LONGEST_STEP_NS);
    set_spent(budget.spent_ns + least(watched_ns, LONGEST_STEP_NS));
}

void budget_credit_saving(uint64_t saved_ns)
{
    set_spent(excess(budget.spent_ns, saved_ns / load_price()));
}

/*
 * Only a thread that is watching looks at the load. Under a high surcharge, counting its waits can
 * cost all that the thread earns, and it would then never watch or look again. So a surcharge lasts
 * only as long as a burst takes to earn at the highest price.
 */
static void let_surcharge_lapse(uint64_t now_ns)
{
    const uint64_t lasts_ns = BURST_NS * TIME_SHARE * (MOST_SURCHARGE + 1);
    if (PEEK(load.surcharge) && distance(now_ns, PEEK(looked_ns)) > lasts_ns)
        POKE(load.surcharge, 0);
}

void budget_earn_time(uint64_t now_ns)
{
    const uint64_t share = (uint64_t)TIME_SHARE * load_price();
    const uint64_t earned_ns = excess(now_ns, budget.earned_until_ns) / share;
    budget.earned_until_ns += earned_ns * share;
    budget.timing_pays = earned_ns > timing_ns;
    budget.spent_ns = excess(budget.spent_ns, earned_ns);
    budget_spend(timing_ns);
    let_surcharge_lapse(now_ns);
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

static uint64_t debt_of(const _Atomic uint64_t *debt_ends_ns, uint64_t now_ns)
{
    const uint64_t debt_ns = excess(PEEK(*debt_ends_ns), now_ns) / SCOUTS_TIME_SHARE;
    return debt_ns > 2 * MOST_DEBT_NS ? 0 : debt_ns;
}

static void set_debt(_Atomic uint64_t *debt_ends_ns, uint64_t debt_ns, uint64_t now_ns)
{
    POKE(*debt_ends_ns, now_ns + least(debt_ns, MOST_DEBT_NS) * SCOUTS_TIME_SHARE);
}

bool budget_allows_scout(const _Atomic uint64_t *debt_ends_ns, const struct scout_orders *orders,
                         uint64_t now_ns)
{
    if (orders->follows_up &&
        budget.scouts_balance_ns + (int64_t)orders->expected_ns > -SCOUTS_OVERDRAFT_NS)
        return true;
    const uint64_t debt_ns = debt_of(debt_ends_ns, now_ns);
    if (orders->waited_ns < scale(debt_ns, debt_ns, DEBT_SCALE_NS))
        return false;
    /* What the thread owed is part of the server's debt, so it may overdraw afresh. */
    if (budget.scouts_balance_ns < 0)
        budget.scouts_balance_ns = 0;
    return true;
}

void budget_spend_on_scout(_Atomic uint64_t *debt_ends_ns, uint64_t spent_ns, uint64_t now_ns)
{
    const uint64_t cost_ns = spent_ns * load_threads_per_processor();
    const uint64_t credit_ns =
        budget.scouts_balance_ns > 0 ? (uint64_t)budget.scouts_balance_ns : 0;
    budget.scouts_balance_ns -= (int64_t)cost_ns;
    if (cost_ns > credit_ns)
        set_debt(debt_ends_ns, debt_of(debt_ends_ns, now_ns) + cost_ns - credit_ns, now_ns);
}

void budget_credit_scout(_Atomic uint64_t *debt_ends_ns, uint64_t saved_ns, uint64_t now_ns)
{
    const uint64_t debt_ns = debt_of(debt_ends_ns, now_ns);
    const uint64_t repaid_ns = least(saved_ns, debt_ns);
    if (repaid_ns > 0)
        set_debt(debt_ends_ns, debt_ns - repaid_ns, now_ns);
    budget.scouts_balance_ns +=
        (int64_t)(budget.scouts_balance_ns < 0 ? saved_ns : saved_ns - repaid_ns);
    if (budget.scouts_balance_ns > SCOUTS_CREDIT_NS)
        budget.scouts_balance_ns = SCOUTS_CREDIT_NS;
}
