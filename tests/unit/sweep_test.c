/*
 * Disks and patterns drawn by seed, with the kernel's readahead at work: how far the engine is from
 * a reader that knows the future, and that it does no harm. SWEEP_SEEDS sets how many are drawn,
 * and SWEEP_LOG prints each.
 */
#include <stdio.h>
#include <stdlib.h>

#include "tests/sim/patterns.h"

/* About how long the best reader takes. The first few latencies of any scan are lost. */
#define RUN_NS (700 * MILLISECOND)

#define ONE_OF(seed, ...) \
    ((const uint64_t[]){__VA_ARGS__}[sim_random(seed) % (sizeof(uint64_t[]){__VA_ARGS__} / 8)])

enum shape { STRIDE, DENSE_STRIDE, SEQUENCE, BACKWARD, SHARE, COLUMN, SCATTER, SHAPES };
static const char *const shape_names[SHAPES] = {"stride", "dense-stride", "sequence", "backward",
                                                "share",  "column",       "scatter"};

static struct disk draw_disk(uint64_t *seed)
{
    struct disk disk = {0};
    disk.latency_ns = ONE_OF(seed, 200, 500, 1000, 2000, 4000, 7000, 10000) * MICROSECOND;
    disk.depth = ONE_OF(seed, 2, 4, 8, 16, 32, 64, 128);
    disk.bytes_per_second = ONE_OF(seed, 60, 125, 250, 500, 800) * 1000000;
    disk.requests_per_second = ONE_OF(seed, 0, 0, 0, 1500, 3000, 6000, 12000);
    disk.readahead_bytes = ONE_OF(seed, 128, 128, 512, 4096) * KIB;
    return disk;
}

static struct script draw_script(uint64_t *seed, enum shape shape, const struct disk *disk)
{
    const uint64_t requests =
        least(scale(disk->depth, RUN_NS, disk->latency_ns),
              scale(disk->requests_per_second ? disk->requests_per_second : 20000, RUN_NS, SECOND));
    const uint32_t span =
        (uint32_t)least(scale(disk->bytes_per_second / SIM_BLOCK, RUN_NS, SECOND), 16 * requests);
    const uint32_t step = between(seed, 17, 40), dense_step = between(seed, 2, 6);
    const uint32_t singles = (uint32_t)least(least(requests, span), SIM_FILE_BLOCKS / step - 1);
    switch (shape) {
    case STRIDE:
        return step % 2 ? every((int32_t)step, singles, 0)
                        : every(-(int32_t)step, singles, SIM_FILE_BLOCKS - 1);
    case DENSE_STRIDE:
        return every((int32_t)dense_step, span / dense_step, 0);
    case SEQUENCE:
        return every(1, span, 0);
    case BACKWARD:
        return every(-1, span, span + 5000);
    case SHARE:
        return thinned(every(1, span, 0), (uint32_t)ONE_OF(seed, 10, 25, 40, 60), *seed);
    case COLUMN:
        return column(span / 16);
    default:
        return scattered((uint32_t)(RUN_NS / disk->latency_ns), *seed);
    }
}

struct distances {
    uint64_t to_best_percent;
    uint64_t to_plain_percent;
    uint64_t bytes_percent; /* of the most that any of the others reads */
};

/* Where gaps are random no source can know them, so the limit is the reader of the range. */
static struct distances run_one(enum shape shape, uint64_t number)
{
    uint64_t seed = number * SHAPES + shape;
    const struct disk disk = draw_disk(&seed);
    struct script script = draw_script(&seed, shape, &disk);
    struct scenario scenario = {.disk = &disk, .scripts = &script, .readers = 1};
    const struct result engine = simulate(&scenario);
    scenario.helper = HELPER_NONE;
    const struct result plain = simulate(&scenario);
    uint64_t best_ns = plain.ns, bytes = plain.device_bytes;
    for (scenario.helper = HELPER_EXACT_ORACLE;
         scenario.helper <= HELPER_RANGE_ORACLE && shape != SCATTER; scenario.helper++) {
        if (scenario.helper == (shape == SHARE ? HELPER_EXACT_ORACLE : HELPER_RANGE_ORACLE) &&
            (shape == SHARE || shape == STRIDE))
            continue;
        const struct result oracle = simulate(&scenario);
        best_ns = least(best_ns, oracle.ns);
        bytes = most(bytes, oracle.device_bytes);
    }
    script_free(&script);
    const struct distances distances = {scale(engine.ns, 100, best_ns),
                                        scale(engine.ns, 100, plain.ns),
                                        scale(engine.device_bytes, 100, bytes)};
    if (getenv("SWEEP_LOG"))
        printf("# %s %lu: %lu us, %lu deep, %lu MB/s, %lu IOPS, readahead %lu KiB: %lu ms, "
               "best %lu plain %lu bytes %lu\n",
               shape_names[shape], number, disk.latency_ns / MICROSECOND, disk.depth,
               disk.bytes_per_second / 1000000, disk.requests_per_second,
               disk.readahead_bytes / KIB, engine.ns / MILLISECOND, distances.to_best_percent,
               distances.to_plain_percent, distances.bytes_percent);
    return distances;
}

struct bars {
    enum shape shape;
    uint64_t usual_percent; /* of the best reader's time, for 19 disks in 20 */
    uint64_t worst_percent;
    uint64_t plain_percent; /* of the time without the engine, on every disk */
    uint64_t bytes_percent;
};

static void sweep(void **state)
{
    const struct bars *bars = *state;
    const char *const wanted = getenv("SWEEP_SEEDS");
    const uint64_t seeds = wanted ? strtoul(wanted, NULL, 10) : 60;
    uint64_t unusual = 0, failures = 0;
    for (uint64_t number = 1; number <= seeds; number++) {
        const struct distances run = run_one(bars->shape, number);
        unusual += run.to_best_percent > bars->usual_percent;
        if (run.to_best_percent > bars->worst_percent ||
            run.to_plain_percent > bars->plain_percent || run.bytes_percent > bars->bytes_percent) {
            print_error("seed %lu: %lu%% of the best time, %lu%% of plain, %lu%% of the bytes\n",
                        number, run.to_best_percent, run.to_plain_percent, run.bytes_percent);
            failures++;
        }
    }
    assert_int_equal(failures, 0);
    assert_in_range(unusual, 0, seeds / 20);
}

int main(void)
{
    static struct bars bars[SHAPES] = {
        {STRIDE, 112, 120, 100, 110},
        /* Where the kernel reads through the gaps, exact hints are tried late. */
        {DENSE_STRIDE, 150, 200, 112, 130},
        {SEQUENCE, 112, 120, 112, 120},
        {BACKWARD, 112, 120, 100, 130},
        {SHARE, 115, 120, 110, 130},
        {COLUMN, 165, 200, 110, 120},
        {SCATTER, 101, 101, 101, 102},
    };
    struct CMUnitTest tests[SHAPES];
    for (enum shape shape = 0; shape < SHAPES; shape++)
        tests[shape] = (struct CMUnitTest){shape_names[shape], sweep, NULL, NULL, &bars[shape]};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
