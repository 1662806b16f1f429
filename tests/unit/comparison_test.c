/* The statistics of foreread trial, on drawn times. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>

#include "cli/trial/comparison.h"
#include "tests/sim/disk.h"

#include <cmocka.h>

enum { TRIALS = 1000 };

/* Within `noise` of 1 either way, but one in ten is a stall. */
static double disturbance(uint64_t *seed, double noise)
{
    const double stall = sim_random(seed) % 10 == 0 ? 4 * noise : 0;
    return 1 + noise * ((double)(sim_random(seed) % 2001) / 1000 - 1) + stall;
}

/* As a trial of a command goes: it stops as soon as the figures allow. */
static struct comparison try_until_settled(uint64_t *seed, double ratio, double noise)
{
    struct series series;
    struct comparison comparison;
    size_t pairs = 0;
    do {
        series.pairs[pairs][ARM_WITHOUT] = (struct effort){1, disturbance(seed, noise)};
        series.pairs[pairs][ARM_WITH] = (struct effort){1, ratio * disturbance(seed, noise)};
        comparison = compare_arms(&series, 1, ++pairs);
    } while (pairs < 30 && (pairs < 5 || !comparison_is_settled(&comparison)));
    return comparison;
}

static uint32_t count_verdicts(enum verdict verdict, double ratio, double noise)
{
    uint64_t seed = 1;
    uint32_t count = 0;
    for (uint32_t i = 0; i < TRIALS; i++) {
        const struct comparison comparison = try_until_settled(&seed, ratio, noise);
        count += verdict_of(&comparison, 1) == verdict;
    }
    return count;
}

static void no_difference_is_seldom_taken_for_one(void **state __attribute__((unused)))
{
    const double noises[] = {0.005, 0.05, 0.2, 0.6};
    for (size_t i = 0; i < sizeof noises / sizeof *noises; i++)
        assert_in_range(count_verdicts(VERDICT_UNCLEAR, 1, noises[i]), TRIALS * 95 / 100, TRIALS);
}

static void a_difference_is_found_either_way(void **state __attribute__((unused)))
{
    assert_in_range(count_verdicts(VERDICT_FASTER, 0.5, 0.2), TRIALS * 99 / 100, TRIALS);
    assert_in_range(count_verdicts(VERDICT_SLOWER, 1.15, 0.05), TRIALS * 95 / 100, TRIALS);
}

static void the_interval_holds_the_truth_19_times_in_20(void **state __attribute__((unused)))
{
    uint64_t seed = 1;
    for (size_t pairs = LEAST_PAIRS; pairs <= MOST_PAIRS; pairs *= 2) {
        uint32_t held = 0;
        for (uint32_t i = 0; i < TRIALS; i++) {
            struct series series;
            for (size_t pair = 0; pair < pairs; pair++)
                for (enum arm arm = 0; arm < ARMS; arm++)
                    series.pairs[pair][arm] =
                        (struct effort){1, (arm ? 0.3 : 1) * disturbance(&seed, 0.1)};
            const struct comparison comparison = compare_arms(&series, 1, pairs);
            held += comparison.low <= 0.3 && 0.3 <= comparison.high;
        }
        assert_in_range(held, TRIALS * 93 / 100, TRIALS * 98 / 100);
    }
}

static void a_query_that_gains_counts_no_more_for_running_more(void **state __attribute__((unused)))
{
    static struct series queries[3];
    for (size_t pair = 0; pair < 8; pair++) {
        queries[0].pairs[pair][ARM_WITHOUT] = (struct effort){1, 1};
        queries[0].pairs[pair][ARM_WITH] = (struct effort){10, 1};
        queries[1].pairs[pair][ARM_WITHOUT] = queries[1].pairs[pair][ARM_WITH] =
            (struct effort){100, 1};
    }
    queries[2].pairs[0][ARM_WITH] = (struct effort){1, 500};
    assert_true(fabs(compare_arms(queries, 3, 8).ratio - 0.55) < 1e-9);
    assert_true(isnan(compare_arms(&queries[2], 1, 8).ratio));
    assert_true(isnan(compare_arms(queries, 3, LEAST_PAIRS - 1).ratio));
}

static void a_millisecond_is_no_difference(void **state __attribute__((unused)))
{
    struct series series;
    for (size_t pair = 0; pair < 8; pair++)
        for (enum arm arm = 0; arm < ARMS; arm++)
            series.pairs[pair][arm] = (struct effort){1, arm ? 0.004 : 0.003};
    const struct comparison comparison = compare_arms(&series, 1, 8);
    assert_int_equal(verdict_of(&comparison, 1), VERDICT_UNCLEAR);
    assert_true(comparison_is_settled(&comparison));
}

static void a_wait_goes_to_the_first_bucket_that_holds_it(void **state __attribute__((unused)))
{
    for (uint32_t bucket = 0; bucket < WAIT_BOUNDS; bucket++) {
        const uint64_t bound_ns = wait_bound_ns(bucket),
                       before_ns = bucket ? wait_bound_ns(bucket - 1) : 10 * MICROSECOND;
        assert_int_equal(wait_bucket_of(bound_ns), bucket);
        assert_int_equal(wait_bucket_of(bound_ns + 1), bucket + 1);
        assert_in_range(bound_ns, before_ns + 1, before_ns * 5 / 4);
    }
    assert_int_equal(wait_bound_ns(WAIT_BOUNDS - 1), SECOND);
    assert_int_equal(wait_bucket_of(0), 0);
    assert_int_equal(wait_bucket_of(UINT64_MAX), WAIT_BOUNDS);
}

enum { SLICES = 8 };

/* Between 0 and 1, and never either. */
static double chance(uint64_t *seed)
{
    return ((double)(sim_random(seed) % 1000000) + 0.5) / 1000000;
}

/*
 * Waits are exponential, so their 99th percentile is ln 100 times their mean. They come in bursts
 * of equal ones, as when the device stalls or one timed read stands for many.
 */
static struct percentile draw_percentile(uint64_t *seed, double p99_seconds, uint32_t bursts,
                                         uint32_t burst_reads)
{
    struct slice_waits slices[SLICES] = {0};
    for (uint32_t i = 0; i < bursts; i++) {
        const double seconds = -log(chance(seed)) * p99_seconds / log(100);
        slices[i % SLICES].buckets[wait_bucket_of((uint64_t)(seconds * SECOND))] += burst_reads;
    }
    return percentile_of(slices, SLICES, AMONG_WAITED_READS);
}

static void the_range_holds_the_true_percentile(void **state __attribute__((unused)))
{
    const uint32_t shapes[][2] = {{1000, 1}, {4000, 1}, {1000, 50}};
    uint64_t seed = 1;
    for (size_t shape = 0; shape < sizeof shapes / sizeof *shapes; shape++) {
        uint32_t held = 0;
        for (uint32_t i = 0; i < TRIALS; i++) {
            const double truth = 0.001 * pow(10, chance(&seed));
            const struct percentile range =
                draw_percentile(&seed, truth, shapes[shape][0], shapes[shape][1]);
            held += range.low_seconds <= truth && truth <= range.high_seconds;
        }
        assert_in_range(held, TRIALS * 95 / 100, TRIALS);
    }
}

static void only_a_real_change_of_the_percentile_is_called_one(void **state __attribute__((unused)))
{
    const struct {
        double ratio;
        enum verdict verdict;
    } cases[] = {{1, VERDICT_UNCLEAR}, {2, VERDICT_SLOWER}, {0.5, VERDICT_FASTER}};
    uint64_t seed = 1;
    for (size_t c = 0; c < sizeof cases / sizeof *cases; c++) {
        uint32_t right = 0;
        for (uint32_t i = 0; i < 100; i++) {
            const double truth = 0.001 * pow(10, chance(&seed));
            struct percentile arms[ARMS];
            arms[ARM_WITHOUT] = draw_percentile(&seed, truth, 20000, 1);
            arms[ARM_WITH] = draw_percentile(&seed, truth * cases[c].ratio, 20000, 1);
            right += percentile_verdict(arms) == cases[c].verdict;
        }
        assert_in_range(right, 95, 100);
    }
}

static void too_few_reads_or_slices_give_no_percentile(void **state __attribute__((unused)))
{
    uint64_t seed = 1;
    const struct percentile arms[ARMS] = {
        draw_percentile(&seed, 0.1, LEAST_READS_FOR_PERCENTILE - 1, 1), {1e6, 0.001, 0.0012}};
    assert_true(isnan(arms[0].low_seconds) && isnan(arms[0].high_seconds));
    assert_int_equal(percentile_verdict(arms), VERDICT_UNCLEAR);
    const struct slice_waits slices[LEAST_PAIRS] = {{.buckets[5] = 1e6}, {.buckets[5] = 1e6}};
    assert_true(isnan(percentile_of(slices, LEAST_PAIRS - 1, AMONG_WAITED_READS).low_seconds));
}

static void reads_that_did_not_wait_count_only_among_all_reads(void **state __attribute__((unused)))
{
    struct slice_waits slices[SLICES] = {0};
    for (size_t i = 0; i < SLICES; i++) {
        slices[i].without_wait = 1e6;
        slices[i].buckets[wait_bucket_of(1100 * MICROSECOND)] = 1000;
    }
    const struct percentile waited = percentile_of(slices, SLICES, AMONG_WAITED_READS);
    assert_true(waited.low_seconds == 0.001 && waited.high_seconds == 0.0012);
    assert_true(percentile_of(slices, SLICES, AMONG_ALL_READS).high_seconds == 0);
}

static void a_stall_in_one_slice_widens_the_range(void **state __attribute__((unused)))
{
    struct slice_waits slices[SLICES] = {0};
    for (size_t i = 0; i < SLICES; i++)
        slices[i].buckets[wait_bucket_of(1100 * MICROSECOND)] = 10000;
    slices[0].buckets[WAIT_BOUNDS] = 2000;
    const struct percentile range = percentile_of(slices, SLICES, AMONG_WAITED_READS);
    assert_true(range.low_seconds == 0.001 && isinf(range.high_seconds));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_difference_is_seldom_taken_for_one),
        cmocka_unit_test(a_difference_is_found_either_way),
        cmocka_unit_test(the_interval_holds_the_truth_19_times_in_20),
        cmocka_unit_test(a_query_that_gains_counts_no_more_for_running_more),
        cmocka_unit_test(a_millisecond_is_no_difference),
        cmocka_unit_test(a_wait_goes_to_the_first_bucket_that_holds_it),
        cmocka_unit_test(the_range_holds_the_true_percentile),
        cmocka_unit_test(only_a_real_change_of_the_percentile_is_called_one),
        cmocka_unit_test(too_few_reads_or_slices_give_no_percentile),
        cmocka_unit_test(reads_that_did_not_wait_count_only_among_all_reads),
        cmocka_unit_test(a_stall_in_one_slice_widens_the_range),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
