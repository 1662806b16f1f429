/* For each mechanism of the queue, a run that meets its bar with it and misses it without. */
#include "tests/sim/backend.h"
#include "tests/sim/index.h"

/* Few slots, a fast link, and readahead that suits them. */
static const struct disk spindles = {10 * MILLISECOND, 2, 500000000, 0, 0, 4 * MIB};

static uint64_t percent_of_latency(struct result run, const struct disk *disk)
{
    return scale(run.mean_request_ns, 100, disk->latency_ns);
}

static uint64_t queue_after_a_wrong_latency(struct scenario scenario)
{
    scenario.disk = &cloud_disk;
    scenario.believed_latency_ns = 200 * MILLISECOND;
    return percent_of_latency(compare_with(scenario, every(20, 10000, 0)).shim, &cloud_disk);
}

/* At first the link is too slow for gaps to be worth reading. */
static uint64_t time_after_a_faster_link(struct scenario scenario)
{
    static const struct disk throttled = {MILLISECOND, 32, 30000000, 0, 0, 0};
    static const struct disk released = {MILLISECOND, 32, 1000000000, 0, 0, 0};
    scenario.disk = &throttled;
    scenario.later_disk = &released;
    scenario.change_after_ns = 300 * MILLISECOND;
    return compare_with(scenario, thinned(every(1, 200000, 0), 10, 1)).time_percent;
}

static uint64_t time_of_a_crowd(struct scenario scenario)
{
    scenario.disk = &capped_disk;
    return compare_crowd(scenario, 8, 1, 10).time_percent;
}

static uint64_t time_where_the_kernel_keeps_up(struct scenario scenario)
{
    scenario.disk = &spindles;
    return compare_with(scenario, every(2, 1120, 0)).time_percent;
}

static uint64_t time_where_hints_are_dear(struct scenario scenario)
{
    static const struct disk disk = {500 * MICROSECOND, 32, 800000000, 0, 0, 128 * KIB};
    scenario.disk = &disk;
    scenario.wake_ns = 4 * MILLISECOND;
    return compare_with(scenario, every(1, 100000, 0)).time_percent;
}

/* Half of the hinted blocks are in shared buffers, and the disk is busy as the scan begins. */
static uint64_t time_after_a_stall(struct scenario scenario)
{
    static const struct disk busy = {3 * MILLISECOND, 2, 500000000, 0, 0, 0};
    scenario.disk = &cloud_disk;
    scenario.later_disk = &busy;
    scenario.change_for_ns = 30 * MILLISECOND;
    scenario.program = "postgres";
    build_index(20, 300, 1);
    return compare_with(scenario, index_scan(100, 5000, 1, 50)).time_percent;
}

static uint64_t bytes_where_reads_bypass_the_cache(struct scenario scenario)
{
    scenario.disk = &cloud_disk;
    scenario.reads_bypass_cache = true;
    return compare_with(scenario, every(20, 4000, 0)).bytes_percent;
}

static uint64_t time_over_the_oracle_on_an_uneven_disk(struct scenario scenario)
{
    static const struct disk uneven = {4 * MILLISECOND, 128, 500000000, 0, 90, 0};
    scenario.disk = &uneven;
    const uint64_t ns = compare_with(scenario, every(20, 12000, 0)).shim.ns;
    scenario.helper = HELPER_EXACT_ORACLE;
    return scale(ns, 100, compare_with(scenario, every(20, 12000, 0)).shim.ns);
}

static uint64_t queue_on_a_narrow_link(struct scenario scenario)
{
    scenario.disk = &capped_disk;
    return percent_of_latency(compare_with(scenario, every(1, 40000, 0)).shim, &capped_disk);
}

static uint64_t time_after_a_longer_latency(struct scenario scenario)
{
    static const struct disk farther = {6 * MILLISECOND, 64, 500000000, 0, 0, 0};
    scenario.disk = &cloud_disk;
    scenario.later_disk = &farther;
    scenario.change_after_ns = 100 * MILLISECOND;
    return compare_with(scenario, every(20, 12000, 0)).time_percent;
}

static uint64_t time_where_the_device_must_be_woken(struct scenario scenario)
{
    scenario.disk = &fast_disk;
    scenario.wake_ns = 10 * MICROSECOND;
    return compare_with(scenario, every(20, 10000, 0)).time_percent;
}

static uint64_t bytes_in_a_small_cache(struct scenario scenario)
{
    scenario.disk = &cloud_disk;
    scenario.cache_blocks = 100;
    return compare_with(scenario, every(1, 30000, 0)).bytes_percent;
}

static uint64_t bytes_of_short_runs(struct scenario scenario)
{
    uint64_t seed = 7;
    struct script script = {0};
    for (uint32_t run = 0; run < 200; run++) {
        const uint32_t start = between(&seed, 0, SIM_FILE_BLOCKS - 1000);
        for (uint32_t i = 0; i < 7; i++)
            script_add(&script, start + 30 * i, NULL);
    }
    scenario.disk = &cloud_disk;
    return compare_with(scenario, script).bytes_percent;
}

/* Their first reads look like one long stride, which is followed until it proves wrong. */
static uint64_t time_of_evenly_spaced_scans(struct scenario scenario)
{
    struct script streams[12];
    for (uint32_t i = 0; i < 12; i++)
        streams[i] = every(20, 400, i * 10000);
    scenario.disk = &cloud_disk;
    return compare_with(scenario, interleaved(streams, 12)).time_percent;
}

static uint64_t time_of_short_scans(struct scenario scenario)
{
    struct script script = {0};
    for (uint32_t query = 0; query < 25; query++)
        add_listed_scan(&script, draw_list(BUILT_BTREE, 40, query), 40, 0);
    scenario.disk = &cloud_disk;
    scenario.program = "postgres";
    return compare_with(scenario, script).time_percent;
}

/* Eight backends each make 24 scans of 20 to 200 rows. */
static struct comparison run_backends(struct scenario scenario, const struct disk *disk)
{
    struct script scripts[8] = {0};
    uint64_t seed = 1;
    for (uint32_t query = 0; query < 8 * 24; query++) {
        const uint32_t rows = between(&seed, 20, 200);
        add_listed_scan(&scripts[query % 8], draw_list(BUILT_BTREE, rows, query), rows, 0);
    }
    scenario.disk = disk;
    scenario.program = "postgres";
    scenario.scripts = scripts;
    scenario.readers = 8;
    const struct comparison run = compare(scenario);
    for (uint32_t i = 0; i < 8; i++)
        script_free(&scripts[i]);
    return run;
}

static uint64_t queue_among_backends(struct scenario scenario)
{
    return percent_of_latency(run_backends(scenario, &cloud_disk).shim, &cloud_disk);
}

/* Seven sessions scan and one looks up rows. Returns the first one's time as a share of plain. */
static uint64_t time_in_a_mixed_load(struct scenario scenario, const struct disk *disk,
                                     bool first_looks_up)
{
    struct script scripts[8] = {0};
    scripts[first_looks_up ? 0 : 7] = lookups(first_looks_up ? 600 : 3000, 0, 131072, 1);
    uint64_t seed = 1;
    for (uint32_t query = 0; query < 7 * 24; query++) {
        const uint32_t rows = between(&seed, 20, 200);
        add_listed_scan(&scripts[first_looks_up + query % 7], draw_list(BUILT_BTREE, rows, query),
                        rows, 0);
    }
    scenario.disk = disk;
    scenario.program = "postgres";
    scenario.scripts = scripts;
    scenario.readers = 8;
    const uint64_t ns = simulate(&scenario).first_reader_ns;
    scenario.helper = HELPER_NONE;
    const uint64_t percent = scale(ns, 100, simulate(&scenario).first_reader_ns);
    FOR_EACH (script, scripts)
        script_free(script);
    return percent;
}

static uint64_t time_of_lookups_beside_scans(struct scenario scenario)
{
    static const struct disk volume = {MILLISECOND, 64, 500000000, 12000, 0, 0};
    return time_in_a_mixed_load(scenario, &volume, true);
}

/* Three quarters of the disk's 32 slots are over three for each scan. */
static uint64_t time_of_scans_beside_lookups(struct scenario scenario)
{
    return time_in_a_mixed_load(scenario, &cloud_disk, false);
}

static const struct disk uneven_cloud_disk = {3 * MILLISECOND, 32, 500000000, 0, 50, 0};

/* Slow requests must not pass for a queue, or the scans would give way to nothing. */
static uint64_t time_of_scans_beside_lookups_on_an_uneven_disk(struct scenario scenario)
{
    return time_in_a_mixed_load(scenario, &uneven_cloud_disk, false);
}

/* The disk has four times as many slots as there are backends. */
static uint64_t time_of_backends_together(struct scenario scenario)
{
    return run_backends(scenario, &cloud_disk).time_percent;
}

/* With no hints at all, eight readers make it 267%. */
static uint64_t queue_on_a_saturated_disk(struct scenario scenario)
{
    return percent_of_latency(run_backends(scenario, &capped_disk).shim, &capped_disk);
}

static struct scenario warming(struct scenario scenario, const struct disk *disk,
                               uint64_t free_bytes)
{
    scenario.disk = disk;
    scenario.file_bytes = 2048 * MIB;
    scenario.free_bytes = free_bytes;
    return scenario;
}

/*
 * The time of a reader elsewhere on the disk, over its time beside the same readers with no shim.
 */
static uint64_t time_beside_warming(struct scenario scenario, struct script own, uint32_t others,
                                    uint32_t blocks)
{
    struct script scripts[5] = {own};
    for (uint32_t i = 1; i <= others; i++)
        scripts[i] = lookups(5000, 0, blocks, i);
    scenario.scripts = scripts;
    scenario.readers = others + 1;
    const uint64_t ns = simulate(&scenario).first_reader_ns;
    scenario.file_bytes = 0;
    const uint64_t percent = scale(ns, 100, simulate(&scenario).first_reader_ns);
    for (uint32_t i = 0; i <= others; i++)
        script_free(&scripts[i]);
    return percent;
}

static uint64_t time_of_lookups_beside_warming(struct scenario scenario)
{
    static const struct disk narrow = {MILLISECOND, 32, 60000000, 0, 0, 0};
    return time_beside_warming(warming(scenario, &narrow, 4096 * MIB),
                               lookups(1000, 131072, 131072, 99), 4, 16384);
}

static uint64_t bytes_where_a_quarter_fits(struct scenario scenario)
{
    return compare_with(warming(scenario, &cloud_disk, 256 * MIB), lookups(12000, 0, 131072, 1))
        .bytes_percent;
}

static uint64_t bytes_where_all_is_evicted(struct scenario scenario)
{
    scenario.evict_every_ns = 2 * SECOND;
    scenario.work_ns = MILLISECOND;
    return compare_with(warming(scenario, &cloud_disk, 256 * MIB), lookups(40000, 0, 4096, 1))
               .shim.device_bytes *
           100 / (40000 * (uint64_t)SIM_BLOCK);
}

static const struct pin {
    const char *name;
    uint64_t (*percent)(struct scenario scenario);
    uint64_t bar;
} pins[MECHANISM_KINDS] = {
#define PIN(mechanism, percent, bar) [MECHANISM_##mechanism] = {#mechanism, percent, bar}
    PIN(LATENCY_CORRECTION, queue_after_a_wrong_latency, 200),
    PIN(LIMITS_LAPSE, time_after_a_faster_link, 20),
    PIN(BACKOFF, time_of_a_crowd, 108),
    PIN(SHARED_WINDOW, queue_among_backends, 130),
    PIN(GIVE_WAY, time_of_lookups_beside_scans, 105),
    PIN(AWAIT_READAHEAD, time_where_the_kernel_keeps_up, 105),
    PIN(TOLERANCE, time_over_the_oracle_on_an_uneven_disk, 120),
    PIN(TRIM, queue_on_a_narrow_link, 400),
    PIN(PROBE, time_after_a_longer_latency, 5),
    PIN(BATCH, time_where_the_device_must_be_woken, 10),
    PIN(MEMORY_CEILING, bytes_in_a_small_cache, 115),
    PIN(CAUTION, bytes_of_short_runs, 130),
    PIN(PRECEDENT, time_of_short_scans, 10),
    PIN(REPLAN, time_of_evenly_spaced_scans, 5),
    PIN(WARM_REST, time_of_lookups_beside_warming, 240),
    PIN(WARM_RIVALS, bytes_where_a_quarter_fits, 105),
    PIN(WARM_LOSSES, bytes_where_all_is_evicted, 150),
};

static void is_needed(void **state)
{
    const struct pin *pin = *state;
    assert_non_null(pin->percent);
    const uint64_t with = pin->percent((struct scenario){0});
    const uint64_t without = pin->percent((struct scenario){.mechanisms_off = 1U << (pin - pins)});
    print_message("# %s: %lu%% with it, %lu%% without\n", pin->name, with, without);
    assert_in_range(with, 0, pin->bar);
    assert_in_range(without, pin->bar + 1, UINT64_MAX);
}

/* The bare model and the back-off must cope with these. */
static const struct pin hard_cases[] = {
#define HARD_CASE(percent, bar) \
    {                           \
#percent, percent, bar  \
    }
    HARD_CASE(queue_on_a_saturated_disk, 320),
    HARD_CASE(time_of_backends_together, 28),
    HARD_CASE(time_where_hints_are_dear, 125),
    HARD_CASE(time_after_a_stall, 10),
    HARD_CASE(bytes_where_reads_bypass_the_cache, 110),
    HARD_CASE(time_of_scans_beside_lookups, 40),
    HARD_CASE(time_of_scans_beside_lookups_on_an_uneven_disk, 50),
};

static void meets_its_bar(void **state)
{
    const struct pin *pin = *state;
    const uint64_t percent = pin->percent((struct scenario){0});
    print_message("# %s: %lu%%\n", pin->name, percent);
    assert_in_range(percent, 1, pin->bar);
}

int main(void)
{
    struct CMUnitTest tests[MECHANISM_KINDS + COUNT_OF(hard_cases)];
    for (enum mechanism mechanism = 0; mechanism < MECHANISM_KINDS; mechanism++)
        tests[mechanism] = (struct CMUnitTest){pins[mechanism].name ? pins[mechanism].name : "?",
                                               is_needed, NULL, NULL, (void *)&pins[mechanism]};
    for (size_t i = 0; i < COUNT_OF(hard_cases); i++)
        tests[MECHANISM_KINDS + i] = (struct CMUnitTest){hard_cases[i].name, meets_its_bar, NULL,
                                                         NULL, (void *)&hard_cases[i]};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
