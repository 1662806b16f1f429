/* What watching costs, and what the operator is still told when few reads are watched. */
#include "include/regions.h"
#include "shim/budget.h"
#include "shim/os/machine.h"
#include "shim/wait.h"
#include "tests/sim/backend.h"
#include "tests/sim/kernel.h"

/* What a thread may spend before it has earned any. */
#define FIRST_ALLOWANCE_NS (5 * MILLISECOND)

static struct disk with_latency(uint64_t latency_ns)
{
    return (struct disk){latency_ns, 64, 3000000000, 0, 0, USUAL_READAHEAD_BYTES};
}

static struct script cached_reads(uint32_t reads)
{
    return lookups(reads, 0, 1000, 1);
}

/* It takes over both. */
static struct script joined(struct script first, struct script second)
{
    for (size_t i = 0; i < second.count; i++)
        script_append(&first, second.accesses[i]);
    script_free(&second);
    return first;
}

static struct script workload(uint32_t number)
{
    struct script script = {0};
    switch (number) {
    case 0:
        return scattered(30000, 1);
    case 1:
        return every(1, 200000, 0);
    case 2:
        return thinned(every(1, 200000, 0), 40, 1);
    default:
        for (uint32_t i = 0; i < 30000; i++)
            add_listed_scan(&script, draw_list(BUILT_BTREE, 1, i), 1, 0);
        return script;
    }
}

static void watching_takes_a_hundredth_beyond_what_is_saved(void **state __attribute__((unused)))
{
    for (uint64_t latency_ns = 15 * MICROSECOND; latency_ns < 2 * MILLISECOND; latency_ns *= 4)
        for (uint32_t run = 0; run < 8; run++) {
            const struct disk disk = with_latency(latency_ns);
            const struct scenario scenario = {
                .disk = &disk, .program = "postgres", .observing = run % 2};
            const struct result shim = compare_with(scenario, workload(run / 2)).shim;
            const int64_t saved_ns =
                (int64_t)(shim.counts[COUNT_SAVED_NS] + shim.counts[COUNT_HINT_NS] +
                          !scenario.observing * shim.counts[COUNT_WATCH_NS]);
            assert_in_range(shim.counts[COUNT_WATCH_NS], 1,
                            shim.ns / 100 + FIRST_ALLOWANCE_NS +
                                (saved_ns > 0 ? (uint64_t)saved_ns : 0));
        }
}

static void lookups_on_a_fast_disk_lose_under_two_hundredths(void **state __attribute__((unused)))
{
    const struct disk disk = with_latency(40 * MICROSECOND);
    for (uint32_t run = 0; run < 2; run++) {
        const struct scenario scenario = {.disk = &disk,
                                          .program = "postgres",
                                          .file_bytes = 2048 * MIB,
                                          .free_bytes = 4096 * MIB};
        const struct comparison result = compare_with(scenario, workload(3 * run));
        assert_in_range(result.time_percent, 100, 101);
        assert_in_range(result.bytes_percent, 100, 101);
        assert_in_range(result.shim.engine_reads, 1, 30000 / 4);
    }
}

static void a_brief_process_on_a_fast_disk_is_only_counted(void **state __attribute__((unused)))
{
    const struct disk disk = with_latency(80 * MICROSECOND);
    const struct result run = compare_on(&disk, every(20, 5, 0)).shim;
    assert_int_equal(run.engine_reads, 0);
    assert_int_equal(run.counts[COUNT_WAITS], 5);
}

static void a_slow_disk_never_runs_out(void **state __attribute__((unused)))
{
    const struct result run = compare_on(&capped_disk, scattered(20000, 1)).shim;
    assert_in_range(run.engine_reads, run.waits, run.waits + run.waits / 10);
}

static void a_scan_on_a_fast_disk_pays_its_own_way(void **state __attribute__((unused)))
{
    const struct disk disk = with_latency(40 * MICROSECOND);
    const struct comparison run = compare_on(&disk, every(20, 12000, 0));
    assert_in_range(run.time_percent, 0, 15);
    assert_in_range(run.shim.engine_reads, 11980, 12000);
}

static void a_scan_that_follows_lookups_is_found_in_a_burst(void **state __attribute__((unused)))
{
    const struct disk disk = with_latency(80 * MICROSECOND);
    const struct result run =
        compare_on(&disk, joined(lookups(5000, 240000, 20000, 1), every(20, 12000, 0))).shim;
    assert_in_range(run.counts[COUNT_USED_BYTES] / SIM_BLOCK, 10500, 12000);
}

static void cached_reads_reach_neither_engine_nor_kernel(void **state __attribute__((unused)))
{
    enum { READS = 200000 };
    const struct scenario scenario = {.disk = &cloud_disk, .cached_blocks = 1000};
    const struct comparison run = compare_with(scenario, cached_reads(READS));
    assert_int_equal(run.shim.engine_reads, 0);
    assert_in_range(run.shim.calls, 0, 20);
    assert_in_range(run.shim.clock_readings, 1, READS);
    assert_int_equal(run.shim.counts[COUNT_READS], READS);
    assert_in_range(run.time_percent, 100, 101);
}

static void nor_do_those_between_waits(void **state __attribute__((unused)))
{
    struct script parts[] = {lookups(2000, 2000, 200000, 1), cached_reads(2000),
                             cached_reads(2000)};
    const struct scenario scenario = {.disk = &cloud_disk, .cached_blocks = 1000};
    const struct result run = compare_with(scenario, interleaved(parts, 3)).shim;
    assert_in_range(run.engine_reads, run.waits, run.waits + run.waits / 50);
}

static void a_scan_that_follows_cached_reads_is_soon_found(void **state __attribute__((unused)))
{
    const struct scenario scenario = {.disk = &cloud_disk, .cached_blocks = 1000};
    for (uint32_t reads = 100000; reads < 100010; reads++) {
        const struct result run =
            compare_with(scenario, joined(cached_reads(reads), every(20, 1000, 2000))).shim;
        assert_in_range(run.counts[COUNT_USED_BYTES] / SIM_BLOCK, 960, 1000);
    }
}

static void a_scan_that_has_reached_the_cache_is_let_go(void **state __attribute__((unused)))
{
    const struct scenario scenario = {.disk = &cloud_disk, .cached_blocks = 200000};
    const struct result run = compare_with(scenario, every(-10, 22000, 220000)).shim;
    assert_in_range(run.hints, 1900, 2600);
}

static void waits_are_counted_though_unwatched(void **state __attribute__((unused)))
{
    const struct disk disk = with_latency(40 * MICROSECOND);
    const struct result run = compare_on(&disk, scattered(30000, 1)).shim;
    assert_in_range(scale(run.counts[COUNT_WAITS], 100, run.waits), 97, 103);
    assert_in_range(scale(run.counts[COUNT_WAIT_NS], 100, run.wait_ns), 97, 103);
    assert_in_range(run.waits_by_reason[REASON_NO_PATTERN], run.waits * 9 / 10,
                    run.waits * 11 / 10);
}

static struct script rare_waits(uint32_t waits, uint32_t reads_between)
{
    struct script script = {0};
    uint64_t seed = 1;
    for (uint32_t wait = 0; wait < waits; wait++) {
        script = joined(script, cached_reads(reads_between + between(&seed, 0, 4)));
        script_add(&script, between(&seed, 2000, SIM_FILE_BLOCKS - 1), NULL);
    }
    return script;
}

static void rare_waits_among_untimed_reads_are_estimated(void **state __attribute__((unused)))
{
    const struct scenario scenario = {
        .disk = &cloud_disk, .cached_blocks = 1000, .observing = true};
    assert_in_range(compare_with(scenario, rare_waits(600, 1400)).shim.counts[COUNT_WAITS], 360,
                    840);
}

static void reads_that_a_busy_processor_holds_up_are_no_waits(void **state __attribute__((unused)))
{
    const struct scenario scenario = {.disk = &cloud_disk,
                                      .cached_blocks = 1000,
                                      .observing = true,
                                      .preempted_every = 37,
                                      .preempted_ns = 4 * MILLISECOND};
    assert_in_range(compare_with(scenario, rare_waits(100, 200)).shim.counts[COUNT_WAITS], 95, 110);
}

static void nor_are_slow_copies_that_go_unwatched(void **state __attribute__((unused)))
{
    const struct disk disk = with_latency(80 * MICROSECOND);
    const struct scenario scenario = {.disk = &disk,
                                      .cached_blocks = 1000,
                                      .preempted_every = 2,
                                      .preempted_ns = 20 * MICROSECOND};
    const struct result run = compare_with(scenario, rare_waits(10000, 2)).shim;
    assert_in_range(run.engine_reads, 1, run.waits / 2);
    assert_in_range(scale(run.counts[COUNT_WAITS], 100, run.waits), 90, 110);
}

static void a_busy_machine_is_watched_less(void **state __attribute__((unused)))
{
    const struct disk disk = with_latency(80 * MICROSECOND);
    const struct result run =
        compare_with((struct scenario){.disk = &disk, .rivals = 3}, scattered(60000, 1)).shim;
    assert_in_range(run.counts[COUNT_WATCH_NS], 1, run.ns / 400 + FIRST_ALLOWANCE_NS);
}

/* Counting these waits costs more than a thread earns on a busy machine. */
static void a_busy_machine_does_not_end_watching_for_good(void **state __attribute__((unused)))
{
    const struct scenario scenario = {
        .disk = &cloud_disk, .rivals = 3, .usage_ns = 4 * MICROSECOND};
    for (uint32_t waits = 5000; waits <= 20000; waits *= 2) {
        const struct result run =
            compare_with(scenario, joined(lookups(waits, 100000, 160000, 1), every(20, 4000, 0)))
                .shim;
        assert_in_range(run.counts[COUNT_USED_BYTES] / SIM_BLOCK, 3200, 4000);
    }
}

static void nor_does_it_cost_more_than_counting_and_a_few_bursts(void **state)
{
    (void)state;
    const struct scenario scenario = {
        .disk = &cloud_disk, .rivals = 3, .usage_ns = 4 * MICROSECOND};
    const struct result run = compare_with(scenario, scattered(20000, 1)).shim;
    assert_in_range(run.counts[COUNT_WATCH_NS], 1, run.ns / 400 + FIRST_ALLOWANCE_NS);
}

/* With no credit, only the longest waits are checked. They are no measure of the usual ones. */
static void short_waits_are_counted_among_long_ones(void **state __attribute__((unused)))
{
    struct disk disk = with_latency(1600 * MICROSECOND);
    disk.jitter_percent = 75;
    const struct scenario scenario = {.disk = &disk, .rivals = 3, .usage_ns = 4 * MICROSECOND};
    const struct result run = compare_with(scenario, scattered(20000, 1)).shim;
    assert_in_range(scale(run.counts[COUNT_WAITS], 100, run.waits), 97, 103);
}

static uint64_t judged_bytes(uint64_t kernel_page_bytes, uint64_t input_bytes)
{
    static struct process process;
    const struct disk disk = with_latency(MILLISECOND);
    kernel_start(&(const struct scenario){.disk = &disk});
    kernel->current = &process;
    process.threads[0].input_bytes = input_bytes;
    machine_page_bytes = kernel_page_bytes;
    wait_forked();
    struct read_event read = {.offset = 3 * SIM_BLOCK, .length = SIM_BLOCK, .duration_ns = SECOND};
    wait_judge(&read, ACCOUNTING_EXACT, true);
    kernel_stop();
    return read.fetched_bytes;
}

static void a_large_page_of_the_kernel_does_not_pass_for_readahead(void **state)
{
    (void)state;
    assert_int_equal(judged_bytes(64 * KIB, 64 * KIB), SIM_BLOCK);
    assert_int_equal(machine_pages_in(0, PIECE_BYTES), 4);
    assert_int_equal(judged_bytes(64 * KIB, 128 * KIB), 128 * KIB);
    assert_int_equal(judged_bytes(4 * KIB, 64 * KIB), 64 * KIB);
}

static void only_queueing_for_a_processor_raises_its_price(void **state __attribute__((unused)))
{
    assert_int_equal(load_surcharge(10 * SECOND, 2 * MILLISECOND, 20 * MICROSECOND), 0);
    assert_int_equal(load_surcharge(SECOND, 100 * MILLISECOND, 0), 0);
    assert_int_equal(load_surcharge(SECOND, 100 * MILLISECOND, 100 * MILLISECOND), 5);
    assert_int_equal(load_surcharge(SECOND, 100 * MILLISECOND, 200 * MILLISECOND), 9);
    assert_int_equal(load_surcharge(SECOND, 250 * MILLISECOND, 750 * MILLISECOND), 3);
}

/* A session that reads from a slow disk on a virtual machine, whose processors are mostly idle. */
static void slow_waking_hardly_raises_it(void **state __attribute__((unused)))
{
    assert_int_equal(load_surcharge(2 * SECOND, 74 * MILLISECOND, 28 * MILLISECOND), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_queueing_for_a_processor_raises_its_price),
        cmocka_unit_test(slow_waking_hardly_raises_it),
        cmocka_unit_test(watching_takes_a_hundredth_beyond_what_is_saved),
        cmocka_unit_test(lookups_on_a_fast_disk_lose_under_two_hundredths),
        cmocka_unit_test(a_brief_process_on_a_fast_disk_is_only_counted),
        cmocka_unit_test(a_slow_disk_never_runs_out),
        cmocka_unit_test(a_scan_on_a_fast_disk_pays_its_own_way),
        cmocka_unit_test(a_scan_that_follows_lookups_is_found_in_a_burst),
        cmocka_unit_test(cached_reads_reach_neither_engine_nor_kernel),
        cmocka_unit_test(nor_do_those_between_waits),
        cmocka_unit_test(a_scan_that_follows_cached_reads_is_soon_found),
        cmocka_unit_test(a_scan_that_has_reached_the_cache_is_let_go),
        cmocka_unit_test(waits_are_counted_though_unwatched),
        cmocka_unit_test(rare_waits_among_untimed_reads_are_estimated),
        cmocka_unit_test(reads_that_a_busy_processor_holds_up_are_no_waits),
        cmocka_unit_test(nor_are_slow_copies_that_go_unwatched),
        cmocka_unit_test(a_busy_machine_is_watched_less),
        cmocka_unit_test(a_busy_machine_does_not_end_watching_for_good),
        cmocka_unit_test(nor_does_it_cost_more_than_counting_and_a_few_bursts),
        cmocka_unit_test(short_waits_are_counted_among_long_ones),
        cmocka_unit_test(a_large_page_of_the_kernel_does_not_pass_for_readahead),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
