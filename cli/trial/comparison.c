/* Works out the ratio of the times in two arms, its interval and its verdict. */
#include "cli/trial/comparison.h"

#include <math.h>
#include <stdint.h>

#include "include/checked.h"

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
