/* The part of the governor that prices the ways to fetch a route. */
#pragma once

#include "include/prediction.h"
#include "policy/govern/device_model.h"

enum tactic { TACTIC_NOTHING, TACTIC_EXACT, TACTIC_THROUGH };

struct plan {
    enum tactic tactic;
    uint64_t cost;             /* of the device's time, in nanoseconds for each MiB that is used */
    uint64_t bytes_per_second; /* that the device can fetch in this way */
    uint64_t widest_gap;       /* that is read through */
    uint64_t spread;           /* bytes fetched for CERTAIN bytes of extents */
    bool frugal;               /* it asks the device for no more than the reader would */
    bool foretold;             /* it rests on more than a trend, or the host is hinting anyway */
    bool kernel_may_help;      /* the reads are of a kind that start the kernel's own readahead */
};

/* The cheaper way that `overread` allows, with a leaning to `present`; or TACTIC_NOTHING. */
struct plan tactic_plan(const struct prediction *prediction, const struct device_estimate *device,
                        uint64_t overread, enum tactic present);
