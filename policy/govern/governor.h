/* Turns predictions into hints. All depth, ramping and budgets are decided here. */
#pragma once

#include "include/settings.h"
#include "policy/govern/benefit.h"
#include "policy/govern/window.h"

/* What the governor remembers of one scan. It holds no pointer, and is safe with any contents. */
struct course {
    uint64_t route;
    uint64_t cursor; /* the route is dealt with up to this rank */
    uint64_t reached_bytes;
    uint32_t misses; /* reads in a row that waited for a page that was not hinted */
    uint32_t tactic;
    uint32_t held_by_caution; /* not a bool, for which most bytes are no valid value */
    struct referee referee;
    struct pace pace;
    struct ledger ledger;
};

/* What the governor works with, beyond one scan. */
struct governor {
    const struct limits *limits;
    struct device *device;
    _Atomic uint64_t *rate_clock;
    struct reader *reader;
    bool observing; /* count what hints would save, and give none */
};

/* Proofs that a pattern must bring before it gets hints. It grows when scans end early. */
struct caution {
    uint64_t sixteenths;
};

/* Takes one read of a scan, and adds to the outcome. `prediction` is NULL if there is none. */
void governor_step(const struct governor *governor, struct course *course, struct caution *caution,
                   const struct read_event *event, const struct prediction *prediction,
                   struct outcome *outcome);

/* Adds hints for a route that has grown without a read on it. */
void governor_extend(const struct governor *governor, struct course *course,
                     const struct caution *caution, const struct prediction *prediction,
                     struct outcome *outcome);

/* Adds one hint that lies on no route, if the scan is being fetched for. True if it did. */
bool governor_aside(const struct governor *governor, const struct course *course, struct hint hint,
                    uint64_t now_ns, struct outcome *outcome);

/* Ends a scan, learns from what it wasted, and readies the course for another. */
void governor_abandon(struct course *course, struct caution *caution);
