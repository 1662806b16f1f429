/* What must hold on any disk, for patterns drawn from a seed. */
#include "tests/sim/patterns.h"

enum { SEEDS = 150 };

static struct disk any_disk(uint64_t *seed)
{
    struct disk disk = {.latency_ns = 100 * MICROSECOND << between(seed, 0, 7)};
    disk.depth = UINT64_C(1) << between(seed, 0, 7);
    disk.bytes_per_second = UINT64_C(60000000) << between(seed, 0, 5);
    disk.requests_per_second = between(seed, 0, 2) ? 0 : between(seed, 1000, 16000);
    disk.jitter_percent = between(seed, 0, 1) ? 0 : between(seed, 10, 60);
    return disk;
}

static struct script any_pattern(uint64_t *seed)
{
    const int32_t step = (int32_t)between(seed, 1, 40);
    const uint32_t number = between(seed, 3, 60);
    switch (between(seed, 0, 4)) {
    case 0:
        return every(step, 3000, number);
    case 1:
        return every(-step, 3000, 130000);
    case 2:
        return thinned(every(1, 300000 / number, 0), number, *seed);
    case 3:
        return thinned(every(step, 3000, 0), 40 + number, *seed);
    default:
        return bands(300 + 37 * number, (uint32_t)step / 4 + 1, 600, step % 2);
    }
}

static void never_much_slower_and_within_limits(void **state __attribute__((unused)))
{
    for (uint64_t number = 1; number <= SEEDS; number++) {
        uint64_t seed = number;
        const struct disk disk = any_disk(&seed);
        struct script script = any_pattern(&seed);
        const struct comparison run = compare_on(&disk, script);
        if (run.time_percent > 110 || run.bytes_percent > 110 * DEFAULT_OVERREAD)
            fail_msg("seed %lu: %lu%% of the time, %lu%% of the bytes", number, run.time_percent,
                     run.bytes_percent);
        assert_true(run.shim.counts[COUNT_USED_BYTES] <= run.shim.hinted_bytes);
    }
}

static void a_crowd_is_never_much_slower(void **state __attribute__((unused)))
{
    enum { MOST_READERS = 24 };
    for (uint64_t number = 1; number <= SEEDS / 3; number++) {
        uint64_t seed = number;
        const struct disk disk = any_disk(&seed);
        const uint32_t readers = between(&seed, 2, MOST_READERS), percent = between(&seed, 7, 50);
        const uint32_t part = SIM_FILE_BLOCKS / readers / 2;
        struct script scripts[MOST_READERS];
        for (uint32_t i = 0; i < readers; i++)
            scripts[i] = thinned(every(1, part, 2 * i * part), percent, number + i);
        const struct comparison run =
            compare((struct scenario){.disk = &disk, .scripts = scripts, .readers = readers});
        for (uint32_t i = 0; i < readers; i++)
            script_free(&scripts[i]);
        if (run.time_percent > 115)
            fail_msg("seed %lu: %lu%% of the time", number, run.time_percent);
    }
}

static void a_stride_gets_most_of_what_the_disk_has(void **state __attribute__((unused)))
{
    enum { READS = 8000 };
    for (uint64_t number = 1; number <= SEEDS; number++) {
        uint64_t seed = number;
        struct disk disk = any_disk(&seed);
        disk.jitter_percent = 0;
        const uint64_t link_ns = scale(SIM_BLOCK, SECOND, disk.bytes_per_second);
        const uint64_t capped_ns = disk.requests_per_second ? SECOND / disk.requests_per_second : 0;
        const uint64_t read_ns = most(most((disk.latency_ns + link_ns) / disk.depth, link_ns),
                                      most(capped_ns, 3 * MICROSECOND));
        const uint64_t limit_ns = READS * read_ns + 12 * disk.latency_ns;
        const uint64_t ns =
            compare_on(&disk, every((int32_t)between(&seed, 17, 32), READS, 0)).shim.ns;
        if (ns > limit_ns * 5 / 4)
            fail_msg("seed %lu: %lu%% of the disk's limit", number, scale(ns, 100, limit_ns));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(never_much_slower_and_within_limits),
        cmocka_unit_test(a_crowd_is_never_much_slower),
        cmocka_unit_test(a_stride_gets_most_of_what_the_disk_has),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
