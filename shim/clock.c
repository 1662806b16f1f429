#include "shim/clock.h"

#include <time.h>

#include "include/arithmetic.h"

enum { RATE_UNIT = 1024, SLOWEST_RATE = 2 * RATE_UNIT, FASTEST_RATE = RATE_UNIT / 8 };

#define FIRST_CALIBRATION_NS (50 * MICROSECOND)
#define CALIBRATION_NS (100 * MILLISECOND)

/* The rate is measured as the host runs, so that start-up never waits for it. */
static _Atomic uint64_t anchor_ticks, anchor_ns;
static _Atomic uint64_t ns_per_unit = RATE_UNIT / 2;
static _Atomic uint64_t calibrate_after_ns = FIRST_CALIBRATION_NS;

#if defined(__aarch64__)
uint64_t clock_multiplier;
#endif

uint64_t clock_now_ns(void)
{
    struct timespec now = {0};
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

void clock_start(void)
{
#if defined(__aarch64__)
    uint64_t frequency;
    __asm__("mrs %0, cntfrq_el0" : "=r"(frequency));
    clock_multiplier = most(quotient(2 * SECOND, frequency), 1);
#endif
    POKE(anchor_ns, clock_now_ns());
    POKE(anchor_ticks, clock_ticks());
}

uint64_t clock_ticks_to_ns(uint64_t ticks, uint64_t now_ns)
{
    const uint64_t elapsed_ns = excess(now_ns, PEEK(anchor_ns));
    if (elapsed_ns > PEEK(calibrate_after_ns)) {
        const uint64_t now_ticks = clock_ticks();
        const uint64_t rate = scale(elapsed_ns, RATE_UNIT, now_ticks - PEEK(anchor_ticks));
        /* A suspended or migrated machine gives a rate that no processor has. */
        if (rate >= FASTEST_RATE && rate <= SLOWEST_RATE)
            POKE(ns_per_unit, rate);
        POKE(anchor_ns, now_ns);
        POKE(anchor_ticks, now_ticks);
        POKE(calibrate_after_ns, least(4 * elapsed_ns, CALIBRATION_NS));
    }
    /* Counters that differ between cores can make a span negative. */
    return (int64_t)ticks < 0 ? 0 : scale(ticks, PEEK(ns_per_unit), RATE_UNIT);
}
