/* Reads in no order, on a simulated disk: when the rest of their file is fetched, and when not. */
#include "tests/sim/backend.h"

enum { FILE_BLOCKS = 16384, REGION_BLOCKS = 4096 };

static struct scenario with_room(const struct disk *disk)
{
    return (struct scenario){
        .disk = disk, .file_bytes = (uint64_t)FILE_BLOCKS * SIM_BLOCK, .free_bytes = 1024 * MIB};
}

static void a_file_that_keeps_missing_is_fetched(void **state __attribute__((unused)))
{
    static const struct disk uneven = {4 * MILLISECOND, 128, 500000000, 0, 90, 0};
    const struct {
        const struct disk *disk;
        uint64_t most_percent;
    } runs[] = {{&cloud_disk, 15}, {&uneven, 10}, {&array_disk, 15}, {&capped_disk, 30}};
    for (size_t i = 0; i < sizeof runs / sizeof *runs; i++) {
        const struct comparison run =
            compare_with(with_room(runs[i].disk), lookups(40000, 0, FILE_BLOCKS, 1));
        assert_in_range(run.time_percent, 0, runs[i].most_percent);
        assert_in_range(run.shim.device_bytes, 0, (uint64_t)FILE_BLOCKS * SIM_BLOCK);
        assert_in_range(run.shim.counts[COUNT_USED_BYTES], run.shim.hinted_bytes / 2,
                        run.shim.hinted_bytes);
    }
}

static void on_a_fast_disk_it_is_not(void **state __attribute__((unused)))
{
    const struct comparison run =
        compare_with(with_room(&fast_disk), lookups(40000, 0, FILE_BLOCKS, 1));
    assert_in_range(run.time_percent, 0, 101);
    assert_in_range(run.bytes_percent, 100, 102);
}

/* On a busy machine the reader is watched only in bursts. */
static void unwatched_waits_add_to_the_demand(void **state __attribute__((unused)))
{
    struct scenario scenario = with_room(&capped_disk);
    scenario.rivals = 3;
    scenario.usage_ns = 30 * MICROSECOND;
    const struct comparison run = compare_with(scenario, lookups(40000, 0, FILE_BLOCKS, 1));
    assert_in_range(run.shim.engine_reads, 1, run.shim.waits / 20);
    assert_in_range(run.shim.hinted_bytes, 16 * MIB, 128 * MIB);
    assert_in_range(run.time_percent, 0, 95);
}

static void unwatched_waits_count_only_for_their_own_region(void **state __attribute__((unused)))
{
    struct scenario scenario = with_room(&cloud_disk);
    scenario.file_bytes = 2048 * MIB;
    scenario.free_bytes = 4096 * MIB;
    scenario.rivals = 3;
    scenario.usage_ns = 4 * MICROSECOND;
    enum { REGIONS = SIM_FILE_BLOCKS / REGION_BLOCKS, READS_EACH = 100 };
    struct script script = {0};
    uint64_t seed = 1;
    for (uint32_t read = 0; read < REGIONS * READS_EACH; read++)
        script_add(&script,
                   read / READS_EACH * REGION_BLOCKS + between(&seed, 0, REGION_BLOCKS - 1), NULL);
    const struct comparison run = compare_with(scenario, script);
    assert_in_range(run.bytes_percent, 0, 101);
}

static void reads_that_bypass_the_cache_are_not_blamed_on_memory(void **state
                                                                 __attribute__((unused)))
{
    struct scenario scenario = with_room(&capped_disk);
    scenario.file_bytes = 24 * MIB;
    scenario.reads_bypass_cache = true;
    const struct result run = compare_with(scenario, lookups(600, 0, 3072, 1)).shim;
    assert_int_equal(run.waits_by_reason[REASON_MEMORY], 0);
    assert_in_range(run.waits_by_reason[REASON_NO_GAIN], 200, 600);
}

static void however_soon_the_reads_end_the_bounds_hold(void **state __attribute__((unused)))
{
    const struct disk disks[] = {cloud_disk, capped_disk, fast_disk};
    for (size_t disk = 0; disk < sizeof disks / sizeof *disks; disk++)
        for (uint64_t overread = 1; overread <= 256; overread *= 4)
            for (uint32_t reads = 20; reads < 4000; reads += reads / 2) {
                struct scenario scenario = with_room(&disks[disk]);
                scenario.limits.overread = overread;
                const struct comparison run =
                    compare_with(scenario, lookups(reads, 0, REGION_BLOCKS, reads));
                assert_in_range(run.bytes_percent, 0, 100 * overread + 5);
                assert_in_range(run.time_percent, 0, 125);
            }
}

static void only_the_hot_part_is_fetched_though_the_file_would_not_fit(void **state
                                                                       __attribute__((unused)))
{
    struct scenario scenario = with_room(&cloud_disk);
    scenario.file_bytes = 2048 * MIB;
    scenario.free_bytes = 128 * MIB;
    struct script parts[] = {
        lookups(5000, SIM_FILE_BLOCKS - 2 * REGION_BLOCKS, 2 * REGION_BLOCKS, 1),
        lookups(5000, SIM_FILE_BLOCKS - 2 * REGION_BLOCKS, 2 * REGION_BLOCKS, 2),
        lookups(5000, 0, SIM_FILE_BLOCKS, 3)};
    const struct comparison run = compare_with(scenario, interleaved(parts, 3));
    assert_in_range(run.shim.hinted_bytes, 60 * MIB, 70 * MIB);
    assert_in_range(run.time_percent, 0, 60);
}

static void a_trickle_starts_nothing(void **state __attribute__((unused)))
{
    struct scenario scenario = with_room(&cloud_disk);
    scenario.work_ns = 60 * SECOND; /* for a week */
    assert_in_range(compare_with(scenario, lookups(10080, 0, REGION_BLOCKS, 1)).bytes_percent, 0,
                    101);
}

static void without_room_nothing_is_fetched(void **state __attribute__((unused)))
{
    struct scenario scenario = with_room(&cloud_disk);
    scenario.free_bytes = 0;
    const struct comparison run = compare_with(scenario, lookups(5000, 0, FILE_BLOCKS, 1));
    assert_in_range(run.bytes_percent, 0, 101);
    assert_in_range(run.shim.waits_by_reason[REASON_NO_ROOM], 2000, 5000);
}

static void many_short_readers_warm_a_file_once(void **state __attribute__((unused)))
{
    const struct comparison run = compare_lookups(with_room(&cloud_disk), 32, 1000, FILE_BLOCKS);
    assert_in_range(run.shim.hinted_bytes, 100 * MIB, 130 * MIB);
    assert_in_range(run.time_percent, 0, 90);
}

static void the_rate_is_kept(void **state __attribute__((unused)))
{
    struct scenario scenario = with_room(&cloud_disk);
    scenario.limits.rate = 8 * MIB;
    const struct result run = compare_with(scenario, lookups(3000, 0, FILE_BLOCKS, 1)).shim;
    assert_in_range(scale(run.hinted_bytes, SECOND, run.ns), 2 * MIB, 8 * MIB);
}

static void a_scan_is_no_evidence(void **state __attribute__((unused)))
{
    struct scenario scenario = with_room(&cloud_disk);
    const uint64_t bytes = compare_with(scenario, every(12, 1300, 0)).shim.device_bytes;
    scenario.file_bytes = 0;
    assert_int_equal(bytes, compare_with(scenario, every(12, 1300, 0)).shim.device_bytes);
}

static void observing_fetches_nothing_and_bounds_the_gain(void **state __attribute__((unused)))
{
    struct scenario scenario = with_room(&cloud_disk);
    const uint64_t warmed_ns = compare_with(scenario, lookups(10000, 0, FILE_BLOCKS, 1)).shim.ns;
    scenario.observing = true;
    const struct result run = compare_with(scenario, lookups(10000, 0, FILE_BLOCKS, 1)).shim;
    assert_int_equal(run.hints, 0);
    assert_in_range(scale(run.counts[COUNT_SAVABLE_NS], 100, run.ns - warmed_ns), 100, 115);
}

enum { MOST_SCANS = 900, ROWS = 40 };

/*
 * As a nested loop does: each scan takes 40 rows from all over the table, and its list names them.
 */
static struct comparison run_short_scans(struct scenario scenario, uint32_t sessions,
                                         uint32_t scans)
{
    static uint32_t blocks[MOST_SCANS][ROWS];
    static struct built_list lists[MOST_SCANS];
    struct script scripts[4] = {0};
    uint64_t seed = 1;
    for (uint32_t scan = 0; scan < scans; scan++) {
        FOR_EACH (block, blocks[scan])
            *block = between(&seed, 0, (uint32_t)(scenario.file_bytes / SIM_BLOCK) - 1);
        lists[scan] = (struct built_list){BUILT_BTREE, ROWS, blocks[scan]};
        add_listed_scan(&scripts[scan % sessions], &lists[scan], ROWS, 0);
    }
    scenario.program = "postgres";
    scenario.scripts = scripts;
    scenario.readers = sessions;
    struct comparison run = {.shim = simulate(&scenario)};
    scenario.limits.overread = 1;
    const struct result unwarmed = simulate(&scenario);
    FOR_EACH (script, scripts)
        script_free(script);
    run.time_percent = scale(run.shim.ns, 100, unwarmed.ns);
    run.bytes_percent = scale(run.shim.device_bytes, 100, unwarmed.device_bytes);
    return run;
}

/* The percentages are of the same run with every block hinted, and none warmed. */
static void hinted_reads_add_to_the_demand_too(void **state __attribute__((unused)))
{
    for (uint32_t sessions = 1; sessions <= 4; sessions *= 2) {
        const struct comparison run = run_short_scans(with_room(&capped_disk), sessions, 400);
        assert_in_range(run.time_percent, 0, sessions == 1 ? 40 : 60);
        assert_in_range(run.shim.device_bytes, 0, (uint64_t)FILE_BLOCKS * SIM_BLOCK);
    }
}

/* It loses most on a disk with a slow link, if it ends just after warming has begun. */
static void hinted_work_that_ends_early_still_gains(void **state __attribute__((unused)))
{
    static const struct disk volume = {MILLISECOND, 64, 500000000, 12000, 0, 0};
    const struct disk *const disks[] = {&volume, &capped_disk, &cloud_disk, &array_disk};
    FOR_EACH (disk, disks)
        for (uint32_t scans = 10; scans < 400; scans += scans / 3) {
            const struct comparison run = run_short_scans(with_room(*disk), 1, scans);
            const uint64_t unhinted_ns = (uint64_t)scans * ROWS * (*disk)->latency_ns;
            assert_in_range(run.shim.ns, 0, percent_of(unhinted_ns, 70));
            assert_in_range(run.time_percent, 0, *disk == &capped_disk ? 190 : 145);
            assert_in_range(run.bytes_percent, 0, scans <= 13 ? 100 : 100 * DEFAULT_OVERREAD);
        }
}

static void a_table_that_does_not_fit_is_only_hinted(void **state __attribute__((unused)))
{
    struct scenario scenario = with_room(&capped_disk);
    scenario.free_bytes = 64 * MIB;
    const struct comparison run = run_short_scans(scenario, 1, 400);
    assert_in_range(run.time_percent, 99, 101);
    assert_in_range(run.bytes_percent, 99, 101);
}

/* The same report runs each night, and the cache has long forgotten it in between. */
static void a_file_that_was_warmed_long_ago_is_warmed_as_soon_again(void **state
                                                                    __attribute__((unused)))
{
    enum { READS = 10000, NIGHTS = 3 };
    struct scenario scenario = with_room(&cloud_disk);
    const uint64_t first_ns =
        compare_with(scenario, lookups(READS, 0, FILE_BLOCKS, 1)).shim.wait_ns;
    struct script script = lookups(NIGHTS * READS, 0, FILE_BLOCKS, 1);
    for (size_t night = 1; night < NIGHTS; night++)
        script.accesses[night * READS - 1].pause_seconds = 24 * 3600;
    scenario.evict_every_ns = 3600 * SECOND;
    assert_in_range(compare_with(scenario, script).shim.wait_ns, 0, NIGHTS * first_ns * 125 / 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_that_keeps_missing_is_fetched),
        cmocka_unit_test(on_a_fast_disk_it_is_not),
        cmocka_unit_test(unwatched_waits_add_to_the_demand),
        cmocka_unit_test(unwatched_waits_count_only_for_their_own_region),
        cmocka_unit_test(reads_that_bypass_the_cache_are_not_blamed_on_memory),
        cmocka_unit_test(however_soon_the_reads_end_the_bounds_hold),
        cmocka_unit_test(only_the_hot_part_is_fetched_though_the_file_would_not_fit),
        cmocka_unit_test(a_trickle_starts_nothing),
        cmocka_unit_test(without_room_nothing_is_fetched),
        cmocka_unit_test(many_short_readers_warm_a_file_once),
        cmocka_unit_test(the_rate_is_kept),
        cmocka_unit_test(a_scan_is_no_evidence),
        cmocka_unit_test(observing_fetches_nothing_and_bounds_the_gain),
        cmocka_unit_test(hinted_reads_add_to_the_demand_too),
        cmocka_unit_test(hinted_work_that_ends_early_still_gains),
        cmocka_unit_test(a_table_that_does_not_fit_is_only_hinted),
        cmocka_unit_test(a_file_that_was_warmed_long_ago_is_warmed_as_soon_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
