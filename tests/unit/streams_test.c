/* Tactics, depth and budgets, on disks that differ. */
#include "tests/sim/patterns.h"

static void the_disk_decides_the_tactic(void **state __attribute__((unused)))
{
    assert_in_range(compare_on(&cloud_disk, every(3, 5000, 0)).bytes_percent, 280, 320);
    assert_in_range(compare_on(&fast_disk, every(6, 5000, 0)).bytes_percent, 100, 105);
}

static void depth_stops_where_throughput_does(void **state __attribute__((unused)))
{
    const struct result cloud = compare_on(&cloud_disk, every(20, 10000, 0)).shim;
    assert_in_range(cloud.ns, 0, 1050 * MILLISECOND);
    assert_in_range(cloud.mean_request_ns, 0, cloud_disk.latency_ns * 8 / 5);
    const struct result dense = compare_on(&cloud_disk, every(2, 30000, 0)).shim;
    assert_in_range(dense.ns, 0, 1080 * MILLISECOND);
    assert_in_range(dense.mean_request_ns, 0, cloud_disk.latency_ns * 7 / 4);
    const struct result capped = compare_on(&capped_disk, every(20, 5000, 0)).shim;
    assert_in_range(capped.ns, 0, 1750 * MILLISECOND);
    assert_in_range(capped.mean_request_ns, 0, capped_disk.latency_ns * 5 / 2);
}

static void depth_grows_on_a_wider_disk(void **state __attribute__((unused)))
{
    const struct disk wide = {4 * MILLISECOND, 120, 2000000000, 0, 0, 0};
    assert_in_range(compare_on(&wide, every(20, 12000, 0)).shim.ns, 0, 500 * MILLISECOND);
}

static void uneven_latency_does_not_starve_the_queue(void **state __attribute__((unused)))
{
    const struct disk uneven = {4 * MILLISECOND, 32, 500000000, 0, 90, 0};
    assert_in_range(compare_on(&uneven, every(20, 12000, 0)).time_percent, 0, 5);
}

static void few_slots_get_large_requests(void **state __attribute__((unused)))
{
    assert_in_range(compare_on(&array_disk, every(1, 40000, 0)).shim.ns, 0, 2100 * MILLISECOND);
    const struct disk spindle = {6 * MILLISECOND, 1, 150000000, 0, 0, 0};
    assert_in_range(compare_on(&spindle, every(1, 20000, 0)).shim.ns, 0, 3000 * MILLISECOND);
}

static void a_wrong_latency_is_corrected(void **state __attribute__((unused)))
{
    const uint64_t beliefs_ns[] = {30 * MICROSECOND, 200 * MILLISECOND};
    for (size_t i = 0; i < sizeof beliefs_ns / sizeof *beliefs_ns; i++) {
        const struct scenario scenario = {.disk = &cloud_disk,
                                          .believed_latency_ns = beliefs_ns[i]};
        assert_in_range(compare_with(scenario, every(1, 60000, 0)).shim.ns, 0, 3 * SECOND);
        const struct result stride = compare_with(scenario, every(20, 10000, 0)).shim;
        assert_in_range(stride.ns, 0, 1300 * MILLISECOND);
        assert_in_range(stride.mean_request_ns, 0, 2 * cloud_disk.latency_ns);
    }
}

/* Then no read is a lone one, and none shows the latency for certain. */
static void a_low_latency_is_corrected_under_readahead(void **state __attribute__((unused)))
{
    const struct disk disk = {5 * MILLISECOND, 64, 125000000, 0, 0, USUAL_READAHEAD_BYTES};
    for (uint64_t believed_ns = 100 * MICROSECOND; believed_ns < disk.latency_ns;
         believed_ns *= 2) {
        const struct scenario scenario = {.disk = &disk, .believed_latency_ns = believed_ns};
        assert_in_range(compare_with(scenario, every(1, 10000, 0)).time_percent, 0, 65);
    }
}

static void a_crowd_reads_through_only_while_that_pays(void **state __attribute__((unused)))
{
    const struct scenario cloud = {.disk = &cloud_disk}, capped = {.disk = &capped_disk};
    assert_in_range(compare_crowd(cloud, 3, 1, 10).time_percent, 0, 25);
    assert_in_range(compare_crowd(cloud, 32, 1, 10).time_percent, 0, 105);
    assert_in_range(compare_crowd(capped, 8, 1, 10).time_percent, 0, 108);
    assert_in_range(compare_crowd(capped, 16, 20, 100).time_percent, 0, 102);
}

static void the_rate_caps_all_readers_together(void **state __attribute__((unused)))
{
    const uint64_t rate = 30 * MIB;
    const struct scenario scenario = {.disk = &cloud_disk, .limits = {.rate = rate}};
    const struct result run = compare_crowd(scenario, 8, 10, 100).shim;
    assert_in_range(scale(run.hinted_bytes, SECOND, run.ns), rate * 9 / 10, rate * 21 / 20);
}

static void depth_and_window_are_limits(void **state __attribute__((unused)))
{
    struct scenario scenario = {.disk = &cloud_disk, .limits = {.depth = 4}};
    assert_int_equal(compare_with(scenario, every(20, 500, 0)).shim.most_ahead_bytes,
                     4 * SIM_BLOCK);
    scenario.limits = (struct limits){.window = 256 * KIB};
    assert_in_range(compare_with(scenario, every(1, 5000, 0)).shim.most_ahead_bytes, 128 * KIB,
                    256 * KIB);
}

static void an_overread_of_one_forbids_reading_through(void **state __attribute__((unused)))
{
    const struct scenario scenario = {.disk = &cloud_disk, .limits = {.overread = 1}};
    const struct comparison stride = compare_with(scenario, every(3, 5000, 0));
    assert_in_range(stride.bytes_percent, 100, 102);
    assert_in_range(stride.time_percent, 0, 4);
    assert_in_range(compare_with(scenario, thinned(every(1, 9000, 0), 30, 1)).bytes_percent, 100,
                    103);
    assert_in_range(compare_with(scenario, every(1, 5000, 0)).time_percent, 0, 1);
}

static void evicted_pages_shrink_the_window(void **state __attribute__((unused)))
{
    const struct scenario scenario = {.disk = &cloud_disk, .cache_blocks = 100};
    const struct comparison run = compare_with(scenario, every(1, 30000, 0));
    assert_true(run.shim.counts[COUNT_EVICTED_BYTES] > 0);
    assert_in_range(run.time_percent, 0, 10);
    assert_in_range(run.bytes_percent, 100, 115);
}

static void observing_fetches_nothing_and_estimates(void **state __attribute__((unused)))
{
    const struct scenario scenario = {.disk = &cloud_disk, .observing = true};
    const struct result run = compare_with(scenario, every(20, 1000, 0)).shim;
    assert_int_equal(run.hints, 0);
    assert_int_equal(run.counts[COUNT_USED_BYTES], 0);
    assert_in_range(run.counts[COUNT_SAVABLE_NS], run.ns * 9 / 10, run.ns);
}

static void used_bytes_are_counted(void **state __attribute__((unused)))
{
    const struct result run = compare_on(&cloud_disk, every(3, 5000, 0)).shim;
    assert_in_range(run.counts[COUNT_USED_BYTES], 4980 * SIM_BLOCK, 5000 * SIM_BLOCK);
}

/* Its first reads may look like a stride, and hints for that keep the readahead from starting. */
static void a_dense_scan_of_a_fast_disk_is_left_to_the_kernel(void **state __attribute__((unused)))
{
    const struct disk disk = {70 * MICROSECOND, 64, 3000000000, 0, 0, 512 * KIB};
    const struct scenario scenario = {.disk = &disk, .wake_ns = 300 * MICROSECOND};
    uint32_t slowed = 0;
    for (uint64_t seed = 1; seed <= 60; seed++) {
        const uint64_t percent =
            compare_with(scenario, thinned(every(1, 40000, 0), 33, seed)).time_percent;
        assert_in_range(percent, 0, 135);
        slowed += percent > 102;
    }
    /* Now and then the readahead loses its way for longer than the scan is watched. */
    assert_in_range(slowed, 0, 1);
}

static void a_serial_device_that_counts_no_input_is_read_through(void **state
                                                                 __attribute__((unused)))
{
    const struct disk serial = {3 * MILLISECOND, 1, 500000000, 0, 0, 0};
    const struct scenario scenario = {.disk = &serial, .unaccounted = true};
    assert_in_range(compare_with(scenario, every(3, 5000, 0)).time_percent, 0, 10);
}

static void hints_that_reads_bypass_are_few_and_unused(void **state __attribute__((unused)))
{
    const struct scenario scenario = {.disk = &cloud_disk, .reads_bypass_cache = true};
    for (int32_t step = 1; step < 30; step += 4) {
        const struct comparison run = compare_with(scenario, every(step, 8000, 0));
        assert_in_range(run.time_percent, 0, 102);
        assert_in_range(run.bytes_percent, 0, 110);
        assert_in_range(run.shim.counts[COUNT_USED_BYTES], 0, 10 * SIM_BLOCK);
    }
}

/* The reads that follow are quicker than the first ones, which must not pass for a gain. */
static void a_stall_at_the_start_does_not_hide_that_reads_bypass_hints(void **state
                                                                       __attribute__((unused)))
{
    for (uint64_t percent = 140; percent < 1000; percent += percent / 2) {
        struct disk stalled = cloud_disk;
        stalled.latency_ns = percent_of(cloud_disk.latency_ns, percent);
        const struct scenario scenario = {.disk = &stalled,
                                          .later_disk = &cloud_disk,
                                          .change_after_ns = 4 * stalled.latency_ns,
                                          .reads_bypass_cache = true};
        const struct comparison run = compare_with(scenario, every(7, 8000, 0));
        assert_in_range(run.bytes_percent, 0, 110);
        assert_in_range(run.shim.waits_by_reason[REASON_NO_GAIN], 7500, 8000);
    }
}

static void nor_does_input_that_was_counted_for_something_else(void **state __attribute__((unused)))
{
    for (uint64_t bytes = PAGE_BYTES; bytes <= USUAL_READAHEAD_BYTES; bytes *= 2) {
        const struct scenario scenario = {
            .disk = &cloud_disk, .reads_bypass_cache = true, .stray_input_bytes = bytes};
        const struct result run = compare_with(scenario, every(7, 440, 0)).shim;
        assert_in_range(run.waits_by_reason[REASON_NO_GAIN], 200, 440);
    }
}

static void a_scan_that_a_thread_pool_reads_gains_as_much(void **state __attribute__((unused)))
{
    const struct disk disks[] = {cloud_disk, capped_disk, array_disk};
    for (size_t disk = 0; disk < sizeof disks / sizeof *disks; disk++)
        for (int32_t step = 1; step < 30; step = 2 * step + 1) {
            struct scenario scenario = {.disk = &disks[disk]};
            const uint64_t alone_ns = compare_with(scenario, every(step, 8000, 0)).shim.ns;
            scenario.pooled = true;
            const struct result pool = compare_with(scenario, every(step, 8000, 0)).shim;
            assert_in_range(scale(pool.ns, 100, alone_ns), 0, 115);
        }
}

static void a_device_that_counts_no_input_is_fetched_for(void **state __attribute__((unused)))
{
    const struct scenario scenario = {.disk = &capped_disk, .unaccounted = true};
    assert_in_range(compare_with(scenario, every(7, 440, 10)).shim.counts[COUNT_USED_BYTES] /
                        SIM_BLOCK,
                    440 * 85 / 100, 440);
}

static void small_reads_on_a_fast_disk_are_fetched_to_the_end(void **state __attribute__((unused)))
{
    const struct disk disk = {40 * MICROSECOND, 64, 3000000000, 0, 0, 0};
    struct script script = {0};
    for (uint32_t record = 0; record < 2000; record++)
        script_append(&script, (struct access){.block = 20 * record, .length = 16});
    assert_in_range(compare_on(&disk, script).shim.waits_by_reason[REASON_NO_GAIN], 0, 0);
}

static struct script short_runs(void)
{
    struct script script = {0};
    for (uint64_t seed = 1; script.count < 4000;)
        for (uint32_t block = between(&seed, 0, SIM_FILE_BLOCKS - 10),
                      end = block + between(&seed, 2, 5);
             block < end; block++)
            script_add(&script, block, NULL);
    return script;
}

static void a_host_that_says_random_is_believed_until_a_pattern_is_proven(void **state
                                                                          __attribute__((unused)))
{
    const struct scenario scenario = {.disk = &cloud_disk, .says_random = true};
    assert_int_equal(compare_with(scenario, short_runs()).shim.hints, 0);
    assert_in_range(compare_with(scenario, every(20, 4000, 0)).time_percent, 0, 5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_disk_decides_the_tactic),
        cmocka_unit_test(depth_stops_where_throughput_does),
        cmocka_unit_test(depth_grows_on_a_wider_disk),
        cmocka_unit_test(uneven_latency_does_not_starve_the_queue),
        cmocka_unit_test(few_slots_get_large_requests),
        cmocka_unit_test(a_wrong_latency_is_corrected),
        cmocka_unit_test(a_low_latency_is_corrected_under_readahead),
        cmocka_unit_test(a_crowd_reads_through_only_while_that_pays),
        cmocka_unit_test(the_rate_caps_all_readers_together),
        cmocka_unit_test(depth_and_window_are_limits),
        cmocka_unit_test(an_overread_of_one_forbids_reading_through),
        cmocka_unit_test(evicted_pages_shrink_the_window),
        cmocka_unit_test(observing_fetches_nothing_and_estimates),
        cmocka_unit_test(used_bytes_are_counted),
        cmocka_unit_test(a_scan_that_a_thread_pool_reads_gains_as_much),
        cmocka_unit_test(a_serial_device_that_counts_no_input_is_read_through),
        cmocka_unit_test(hints_that_reads_bypass_are_few_and_unused),
        cmocka_unit_test(a_stall_at_the_start_does_not_hide_that_reads_bypass_hints),
        cmocka_unit_test(nor_does_input_that_was_counted_for_something_else),
        cmocka_unit_test(a_device_that_counts_no_input_is_fetched_for),
        cmocka_unit_test(small_reads_on_a_fast_disk_are_fetched_to_the_end),
        cmocka_unit_test(a_host_that_says_random_is_believed_until_a_pattern_is_proven),
        cmocka_unit_test(a_dense_scan_of_a_fast_disk_is_left_to_the_kernel),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
