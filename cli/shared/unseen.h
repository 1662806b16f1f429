/* Whether the kernel's counts show that a program mostly waits where no hook can see it. */
#pragma once

#include <stdbool.h>

#include "include/arithmetic.h"
#include "include/outcome.h"

/* Any program takes a few to load its code. */
static inline bool unseen_faults_matter(uint64_t major_faults, const uint64_t counts[COUNTER_KINDS])
{
    return major_faults > most(counts[COUNT_WAITS], 32);
}

/* A read that waits may bring a large readahead, and a copy the whole file. */
static inline bool unseen_input_matters(uint64_t input_bytes, const uint64_t counts[COUNTER_KINDS])
{
    const uint64_t most_bytes_per_ns = 16;
    const uint64_t explained = counts[COUNT_HINTED_BYTES] + counts[COUNT_READS] * MIB / 4 +
                               counts[COUNT_WAIT_NS] * most_bytes_per_ns;
    return input_bytes > explained + MIB;
}
