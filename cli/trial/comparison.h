/*
 * The statistics of a trial. It is made of pairs: two runs or slices of time, one in each arm, in
 * random order. In each, some kinds of work are done some number of times.
 *
 * The ratio is that of the work done without the library: what it would have taken at the mean
 * times with it, over what it took. A query that gains also runs more often, and must not count for
 * more on that account. The interval is a jackknife's over the pairs, on the logarithm.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/state_layout.h"

enum arm { ARM_WITHOUT, ARM_WITH, ARMS };
enum { LEAST_PAIRS = 3, MOST_PAIRS = 60 };

enum verdict { VERDICT_UNCLEAR, VERDICT_FASTER, VERDICT_SLOWER };

struct effort {
    double count;
    double seconds;
};

/* One kind of work. */
struct series {
    struct effort pairs[MOST_PAIRS][ARMS];
};

struct comparison {
    double ratio; /* with over without; NAN if there is too little to go by */
    double low;   /* of the 95% interval */
    double high;
    double margin; /* a ratio within this factor of 1 counts as no difference */
    double seconds_without;
};

struct comparison compare_arms(const struct series *series, size_t count, size_t pairs);
struct effort series_total(const struct series *series, enum arm arm, size_t pairs);

/* The interval is first made `caution` times as wide, where there are many chances to be wrong. */
enum verdict verdict_of(const struct comparison *comparison, double caution);

/* Whether more pairs would be a waste: the difference is beyond doubt, or so is the lack of one. */
bool comparison_is_settled(const struct comparison *comparison);

/*
 * ---- The 99th percentile of waits ----
 *
 * It is known only as a range. The buckets of the histogram have some width, and waits come in
 * bursts, so that one slice can differ far more from the next than chance alone would explain.
 * The range reaches from one bound of a bucket to another, and is about a 95% interval.
 */

/* With fewer reads, the percentile would rest on under ten of them. */
enum { LEAST_READS_FOR_PERCENTILE = 1000 };

/* The reads of one slice, by how long they waited. */
struct slice_waits {
    double without_wait;
    double buckets[WAIT_BUCKETS];
};

/* Which reads a percentile is taken over. In the first, a read that did not wait counts as 0. */
enum population { AMONG_ALL_READS, AMONG_WAITED_READS, POPULATIONS };

struct percentile {
    double reads;        /* that it is taken over */
    double low_seconds;  /* both are NAN if there is too little to go by */
    double high_seconds; /* INFINITY if it may lie beyond the last bound */
};

/* Takes the slices of one arm. */
struct percentile percentile_of(const struct slice_waits *slices, size_t count,
                                enum population population);

/* It is unclear unless there is a gap between the two ranges. */
enum verdict percentile_verdict(const struct percentile arms[ARMS]);
