/*
 * The statistics of a trial: the ratio of the times in its two arms, the 99th percentile of their
 * waits, and how far each can be trusted.
 */
#include "cli/trial/comparison.h"

#include <math.h>
#include <stdint.h>

/* Where code and stack happen to lie can do this much, and so can loading one more library. */
#define LEAST_RATIO 1.03
#define LEAST_SECONDS_A_PAIR 0.002
/* For looking at the figures after each pair, and stopping when they please. */
#define CAUTION_TO_STOP 2.0

/* Student's t for a two-sided 95%. Beyond the table, the formula is within 0.5%. */
static double t_quantile(size_t degrees)
{
    static const double few[] = {0, 12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262};
    return degrees < COUNT_OF(few) ? few[degrees] : 1.96 + 2.6 / (double)degrees;
}

static struct effort total_but(const struct series *series, enum arm arm, size_t pairs,
                               size_t left_out)
{
    struct effort total = {0};
    for (size_t pair = 0; pair < pairs; pair++) {
        if (pair == left_out)
            continue;
        total.count += series->pairs[pair][arm].count;
        total.seconds += series->pairs[pair][arm].seconds;
    }
    return total;
}

struct effort series_total(const struct series *series, enum arm arm, size_t pairs)
{
    return total_but(series, arm, pairs, SIZE_MAX);
}

static double log_ratio(const struct series *series, size_t count, size_t pairs, size_t left_out,
                        double *seconds_without)
{
    double seconds_with = 0;
    *seconds_without = 0;
    for (const struct series *kind = series; kind < series + count; kind++) {
        const struct effort without = total_but(kind, ARM_WITHOUT, pairs, left_out);
        const struct effort with = total_but(kind, ARM_WITH, pairs, left_out);
        if (without.count > 0 && with.count > 0) {
            *seconds_without += without.seconds;
            seconds_with += with.seconds / with.count * without.count;
        }
    }
    return seconds_with > 0 && *seconds_without > 0 ? log(seconds_with / *seconds_without) : NAN;
}

struct comparison compare_arms(const struct series *series, size_t count, size_t pairs)
{
    const double n = (double)pairs;
    double partial[MOST_PAIRS], mean = 0, squares = 0, seconds_without;
    for (size_t pair = 0; pair < pairs; pair++) {
        partial[pair] = log_ratio(series, count, pairs, pair, &seconds_without);
        mean += partial[pair] / n;
    }
    if (pairs < LEAST_PAIRS || isnan(mean))
        return (struct comparison){NAN, NAN, NAN, LEAST_RATIO, 0};
    for (size_t pair = 0; pair < pairs; pair++)
        squares += (partial[pair] - mean) * (partial[pair] - mean);
    const double ratio = exp(log_ratio(series, count, pairs, SIZE_MAX, &seconds_without));
    const double spread = exp(t_quantile(pairs - 1) * sqrt(squares * (n - 1) / n));
    return (struct comparison){ratio, ratio / spread, ratio * spread,
                               fmax(LEAST_RATIO, 1 + n * LEAST_SECONDS_A_PAIR / seconds_without),
                               seconds_without};
}

static double spread_of(const struct comparison *comparison, double caution)
{
    return pow(comparison->high / comparison->ratio, caution);
}

enum verdict verdict_of(const struct comparison *comparison, double caution)
{
    const double factor = spread_of(comparison, caution) * comparison->margin;
    return comparison->ratio * factor < 1 ? VERDICT_FASTER
           : comparison->ratio > factor   ? VERDICT_SLOWER
                                          : VERDICT_UNCLEAR;
}

bool comparison_is_settled(const struct comparison *comparison)
{
    const double factor = fmax(comparison->ratio, 1 / comparison->ratio);
    return verdict_of(comparison, CAUTION_TO_STOP) != VERDICT_UNCLEAR ||
           factor * spread_of(comparison, CAUTION_TO_STOP) < comparison->margin;
}

/* ---- The 99th percentile of waits ---- */

#define TAIL_SHARE 0.01

static double waits_from(const struct slice_waits *slice, uint32_t first_bucket)
{
    double waits = 0;
    for (uint32_t i = first_bucket; i < WAIT_BUCKETS; i++)
        waits += slice->buckets[i];
    return waits;
}

static double reads_in(const struct slice_waits *slice, enum population population)
{
    return waits_from(slice, 0) + (population == AMONG_ALL_READS ? slice->without_wait : 0);
}

static double start_of(uint32_t bucket)
{
    return bucket == 0 ? 0 : (double)wait_bound_ns(bucket - 1) / SECOND;
}

/*
 * The percentile lies beyond the start of a bucket if over a hundredth of the reads are in that
 * bucket or a later one. So this tests that share at each bucket in turn. Its error is the one
 * that the scatter among the slices shows, and at least that of reads drawn one by one.
 */
struct percentile percentile_of(const struct slice_waits *slices, size_t count,
                                enum population population)
{
    const struct slice_waits *const end = slices + count;
    double reads = 0;
    for (const struct slice_waits *slice = slices; slice < end; slice++)
        reads += reads_in(slice, population);
    if (count < LEAST_PAIRS || reads < LEAST_READS_FOR_PERCENTILE)
        return (struct percentile){reads, NAN, NAN};

    const double n = (double)count, least_variance = TAIL_SHARE * (1 - TAIL_SHARE) / reads;
    struct percentile percentile = {reads, 0, INFINITY};
    for (uint32_t bucket = 0; bucket < WAIT_BUCKETS && isinf(percentile.high_seconds); bucket++) {
        double share = 0, variance = 0;
        for (const struct slice_waits *slice = slices; slice < end; slice++)
            share += waits_from(slice, bucket) / reads;
        for (const struct slice_waits *slice = slices; slice < end; slice++) {
            const double surplus = waits_from(slice, bucket) - share * reads_in(slice, population);
            variance += surplus * surplus / (reads * reads) * n / (n - 1);
        }
        const double error = t_quantile(count - 1) * sqrt(fmax(variance, least_variance));
        if (share - error > TAIL_SHARE)
            percentile.low_seconds = start_of(bucket);
        else if (share + error < TAIL_SHARE)
            percentile.high_seconds = start_of(bucket);
    }
    return percentile;
}

enum verdict percentile_verdict(const struct percentile arms[ARMS])
{
    return arms[ARM_WITH].high_seconds < arms[ARM_WITHOUT].low_seconds   ? VERDICT_FASTER
           : arms[ARM_WITH].low_seconds > arms[ARM_WITHOUT].high_seconds ? VERDICT_SLOWER
                                                                         : VERDICT_UNCLEAR;
}
