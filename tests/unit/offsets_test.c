/* The sources that go by offsets. The cloud disk serves 32 at once, so 3% is the limit. */
#include "tests/sim/patterns.h"

static void assert_fetched_exactly(struct script script, uint64_t most_bytes_percent)
{
    const struct comparison run = compare_on(&cloud_disk, script);
    assert_int_equal(run.shim.pattern, PATTERN_PERIODIC);
    assert_in_range(run.time_percent, 0, 5);
    assert_in_range(run.bytes_percent, 100, most_bytes_percent);
}

static void strides_up_and_down(void **state __attribute__((unused)))
{
    assert_fetched_exactly(every(9, 2000, 0), 105);
    assert_fetched_exactly(every(77, 2000, 13), 105);
    assert_fetched_exactly(every(-31, 2000, 100000), 105);
}

static void a_stride_longer_than_any_leap(void **state __attribute__((unused)))
{
    const struct comparison run = compare_on(&cloud_disk, every(2600, 100, 0));
    assert_in_range(run.time_percent, 0, 15);
}

static void a_stride_after_a_header(void **state __attribute__((unused)))
{
    struct script script = every(40, 2000, 7);
    script.accesses[0].block = 30;
    assert_fetched_exactly(script, 105);
}

static void a_stride_with_holes(void **state __attribute__((unused)))
{
    assert_fetched_exactly(thinned(every(60, 3000, 0), 75, 1), 140);
}

static void bands_with_a_fractional_period(void **state __attribute__((unused)))
{
    assert_fetched_exactly(bands(877, 3, 1000, false), 170);
    assert_fetched_exactly(bands(2504, 9, 500, false), 130);
    assert_fetched_exactly(bands(2504, 9, 500, true), 130);
}

static void several_runs_in_each_period(void **state __attribute__((unused)))
{
    struct script lanes[] = {every(100, 900, 0), every(100, 900, 17), every(100, 900, 61)};
    assert_fetched_exactly(interleaved(lanes, 3), 105);
}

static void interleaved_streams(void **state __attribute__((unused)))
{
    struct script streams[] = {every(45, 800, 0), every(-21, 800, 70000), every(30, 800, 71000),
                               every(64, 800, 150000)};
    assert_fetched_exactly(interleaved(streams, 4), 110);
}

static void evenly_spaced_parallel_scans(void **state __attribute__((unused)))
{
    struct script streams[12];
    for (uint32_t i = 0; i < 12; i++)
        streams[i] = every(20, 400, i * 10000);
    assert_fetched_exactly(interleaved(streams, 12), 105);
}

static void a_stream_among_random_reads(void **state __attribute__((unused)))
{
    struct script streams[] = {every(45, 1500, 0), scattered(1500, 1)};
    const struct comparison run = compare_on(&cloud_disk, interleaved(streams, 2));
    assert_in_range(run.time_percent, 50, 56);
    assert_in_range(run.bytes_percent, 100, 105);
}

static void adjacent_reads_up_and_down(void **state __attribute__((unused)))
{
    const struct comparison up = compare_on(&cloud_disk, every(1, 20000, 0));
    const struct comparison down = compare_on(&cloud_disk, every(-1, 20000, 19999));
    assert_int_equal(up.shim.pattern, PATTERN_SEQUENTIAL);
    assert_int_equal(down.shim.pattern, PATTERN_BACKWARD);
    assert_in_range(up.shim.ns, 0, 400 * MILLISECOND);
    assert_in_range(down.shim.ns, 0, 400 * MILLISECOND);
    assert_int_equal(down.bytes_percent, 100);
}

static void a_scan_up_after_reads_that_went_down(void **state __attribute__((unused)))
{
    struct script script = every(-300, 5, 2000);
    for (uint32_t block = 600; block < 8600; block++)
        script_add(&script, block, NULL);
    const struct comparison run = compare_on(&cloud_disk, script);
    assert_int_equal(run.shim.pattern, PATTERN_SEQUENTIAL);
    assert_in_range(run.time_percent, 0, 5);
}

static void a_detour_does_not_derail_a_scan(void **state __attribute__((unused)))
{
    struct script script = every(-1, 20000, 30000);
    for (size_t i = 400; i < script.count; i += 400)
        script.accesses[i].block -= 700;
    assert_in_range(compare_on(&cloud_disk, script).shim.ns, 0, 550 * MILLISECOND);
}

static void reads_just_behind_do_not_split_a_stream(void **state __attribute__((unused)))
{
    struct script script = {0};
    for (uint32_t i = 0; i < 2000; i++) {
        script_add(&script, 100 + i * 201 / 10, NULL);
        script_add(&script, 101 + i * 201 / 10, NULL);
        if (i % 9 == 8)
            script_add(&script, 100 + i * 201 / 10 - 5 - i % 11, NULL);
    }
    assert_in_range(compare_on(&cloud_disk, script).time_percent, 0, 10);
}

static void dense_irregular_reads_are_read_through(void **state __attribute__((unused)))
{
    const struct comparison run = compare_on(&cloud_disk, thinned(every(1, 30000, 0), 20, 1));
    assert_int_equal(run.shim.pattern, PATTERN_SPARSE);
    assert_in_range(run.time_percent, 0, 3);
}

static void unforeseeable_reads_get_next_to_no_hints(void **state __attribute__((unused)))
{
    for (uint64_t seed = 1; seed <= 10; seed++) {
        assert_in_range(compare_on(&cloud_disk, scattered(1000, seed)).bytes_percent, 100, 101);
        const struct script thin = thinned(every(1, 100000, 0), 1, seed);
        assert_in_range(compare_on(&cloud_disk, thin).bytes_percent, 100, 102);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(strides_up_and_down),
        cmocka_unit_test(a_stride_longer_than_any_leap),
        cmocka_unit_test(a_stride_after_a_header),
        cmocka_unit_test(a_stride_with_holes),
        cmocka_unit_test(bands_with_a_fractional_period),
        cmocka_unit_test(several_runs_in_each_period),
        cmocka_unit_test(interleaved_streams),
        cmocka_unit_test(evenly_spaced_parallel_scans),
        cmocka_unit_test(a_stream_among_random_reads),
        cmocka_unit_test(adjacent_reads_up_and_down),
        cmocka_unit_test(a_scan_up_after_reads_that_went_down),
        cmocka_unit_test(a_detour_does_not_derail_a_scan),
        cmocka_unit_test(reads_just_behind_do_not_split_a_stream),
        cmocka_unit_test(dense_irregular_reads_are_read_through),
        cmocka_unit_test(unforeseeable_reads_get_next_to_no_hints),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
