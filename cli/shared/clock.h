/* The command's clocks, in nanoseconds as the state file has them and in seconds. */
#pragma once

#include <time.h>

#include "include/arithmetic.h"

static inline uint64_t clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

static inline double clock_seconds(void)
{
    return (double)clock_ns(CLOCK_MONOTONIC) / SECOND;
}

/* Takes a time that clock_seconds() will give. A signal that is handled ends the sleep early. */
static inline void clock_sleep_until(double seconds)
{
    const uint64_t until_ns = (uint64_t)(seconds * SECOND);
    const struct timespec until = {(time_t)(until_ns / SECOND), (long)(until_ns % SECOND)};
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
}
