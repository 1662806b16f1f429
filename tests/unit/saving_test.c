/* The estimates for the operator, against what hints really save on a simulated disk. */
#include <stdlib.h>

#include "tests/sim/backend.h"

enum { PATTERNS = 6 };

static struct script pattern(uint32_t number)
{
    switch (number) {
    case 0:
        return every(20, 2000, 0);
    case 1:
        return every(-1, 2000, 2000);
    case 2:
        return thinned(every(1, 20000, 0), 10, 1);
    case 3:
        return every(1, 20000, 0);
    case 4:
        return every(3, 100, 0);
    default:
        return scattered(500, 1);
    }
}

static void assert_near(uint64_t estimate_ns, uint64_t plain_ns, uint64_t hinted_ns)
{
    const uint64_t saved_ns = excess(plain_ns, hinted_ns);
    assert_in_range(distance(estimate_ns + plain_ns, saved_ns + plain_ns), 0,
                    most(saved_ns / 4, plain_ns / 20));
}

static void the_gain_is_reported_and_never_more_than_was_promised(void **state
                                                                  __attribute__((unused)))
{
    struct disk disk = cloud_disk;
    disk.readahead_bytes = USUAL_READAHEAD_BYTES;
    for (uint32_t i = 0; i < PATTERNS; i++) {
        const struct result on = compare_on(&disk, pattern(i)).shim;
        const struct result observed =
            compare_with((struct scenario){.disk = &disk, .observing = true}, pattern(i)).shim;
        assert_near(on.counts[COUNT_SAVED_NS], observed.ns, on.ns);
        assert_in_range(observed.counts[COUNT_SAVABLE_NS], excess(observed.ns, on.ns),
                        observed.counts[COUNT_WAIT_NS]);
        assert_int_equal(observed.counts[COUNT_SAVED_NS] | on.counts[COUNT_SAVABLE_NS], 0);
    }
}

/* At most a quarter and a twentieth of the run too high, and at least half of a clear gain. */
static void assert_not_flattering(struct scenario scenario, struct script script)
{
    scenario.scripts = &script;
    scenario.readers = 1;
    const struct result on = simulate(&scenario);
    scenario.helper = HELPER_NONE;
    const int64_t plain_ns = (int64_t)simulate(&scenario).ns, gain_ns = plain_ns - (int64_t)on.ns;
    const int64_t saved_ns = (int64_t)on.counts[COUNT_SAVED_NS];
    script_free(&script);
    assert_true(saved_ns <= gain_ns + llabs(gain_ns) / 4 + plain_ns / 20);
    assert_true(2 * gain_ns < plain_ns || 2 * saved_ns >= gain_ns);
}

static void no_disk_is_flattered(void **state __attribute__((unused)))
{
    const struct disk *const disks[] = {&cloud_disk, &capped_disk, &array_disk, &fast_disk};
    for (uint32_t run = 0; run < 4 * 3 * PATTERNS; run++) {
        struct disk disk = *disks[run % 4];
        disk.readahead_bytes = (uint64_t)USUAL_READAHEAD_BYTES << run / 4 % 3 * 2;
        assert_not_flattering((struct scenario){.disk = &disk}, pattern(run / 12));
    }
}

/* As after a stall, or on a fast disk, where our own queue is taken for the device's latency. */
static void a_latency_that_is_believed_too_long_adds_nothing(void **state __attribute__((unused)))
{
    for (uint32_t i = 0; i < PATTERNS; i++)
        assert_not_flattering((struct scenario){.disk = &cloud_disk,
                                                .believed_latency_ns = 8 * cloud_disk.latency_ns},
                              pattern(i));
}

/* As an index scan reads a table in key order, some of whose rows have been updated. */
static void steps_aside_do_not_end_the_kernels_readahead(void **state __attribute__((unused)))
{
    uint32_t blocks[300];
    const struct built_list list = {BUILT_BTREE, COUNT_OF(blocks), blocks};
    for (uint32_t place = 0; place < list.count; place++)
        blocks[place] = place % 10 == 9 ? 90000 + place / 10 : 1000 + place - place / 10;
    struct script script = {0};
    add_listed_scan(&script, &list, list.count, 0);
    struct disk disk = cloud_disk;
    disk.readahead_bytes = USUAL_READAHEAD_BYTES;
    assert_not_flattering((struct scenario){.disk = &disk, .program = "postgres"}, script);
}

static void watching_is_a_loss_where_nothing_is_gained(void **state __attribute__((unused)))
{
    const struct result run = compare_on(&fast_disk, scattered(5000, 1)).shim;
    assert_true(run.counts[COUNT_WATCH_NS] > 0);
    assert_true((int64_t)(run.counts[COUNT_SAVED_NS] + run.counts[COUNT_WATCH_NS]) <= 0);
}

static void reads_in_no_order_are_promised_next_to_nothing(void **state __attribute__((unused)))
{
    const struct scenario scenario = {.disk = &cloud_disk, .observing = true};
    const struct result run = compare_with(scenario, scattered(2000, 1)).shim;
    assert_in_range(run.counts[COUNT_SAVABLE_NS], 0, run.wait_ns / 20);
}

/* On a full device, one reader's hints only make the others wait. */
static void a_crowd_on_a_full_device_is_not_flattered(void **state __attribute__((unused)))
{
    for (uint32_t readers = 4; readers <= 16; readers *= 2) {
        const struct comparison run =
            compare_crowd((struct scenario){.disk = &capped_disk}, readers, 20, 100);
        const int64_t gain_percent = 100 - (int64_t)run.time_percent;
        assert_true((int64_t)run.shim.counts[COUNT_SAVED_NS] <=
                    (int64_t)(readers * run.shim.ns) * (gain_percent > 0 ? gain_percent : 0) / 100);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_gain_is_reported_and_never_more_than_was_promised),
        cmocka_unit_test(no_disk_is_flattered),
        cmocka_unit_test(a_latency_that_is_believed_too_long_adds_nothing),
        cmocka_unit_test(steps_aside_do_not_end_the_kernels_readahead),
        cmocka_unit_test(watching_is_a_loss_where_nothing_is_gained),
        cmocka_unit_test(reads_in_no_order_are_promised_next_to_nothing),
        cmocka_unit_test(a_crowd_on_a_full_device_is_not_flattered),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
