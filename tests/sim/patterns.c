#include "tests/sim/patterns.h"

uint32_t between(uint64_t *seed, uint32_t low, uint32_t high)
{
    return low + (uint32_t)(sim_random(seed) % (high - low + 1));
}

struct script every(int32_t step, uint32_t reads, uint32_t start)
{
    struct script script = {0};
    for (uint32_t i = 0; i < reads; i++)
        script_add(&script, start + i * (uint32_t)step, NULL);
    return script;
}

struct script bands(uint32_t period_tenths, uint32_t width, uint32_t count, bool descending)
{
    struct script script = {0};
    for (uint32_t i = 0; i < count; i++) {
        const uint32_t tenths = (descending ? count - i : i) * period_tenths;
        for (uint32_t block = tenths / 10; block < (tenths + 3) / 10 + width; block++)
            script_add(&script, block, NULL);
    }
    return script;
}

struct script column(uint32_t rows)
{
    struct script script = {0};
    for (uint32_t row = 0; row < rows; row++)
        script_append(&script,
                      (struct access){.block = 16 * row, .skew = 2104, .length = 64 * KIB});
    return script;
}

struct script lookups(uint32_t reads, uint32_t first, uint32_t count, uint64_t seed)
{
    struct script script = {0};
    for (uint32_t i = 0; i < reads; i++)
        script_add(&script, first + (uint32_t)(sim_random(&seed) % count), NULL);
    return script;
}

struct script scattered(uint32_t reads, uint64_t seed)
{
    return lookups(reads, 0, SIM_FILE_BLOCKS, seed);
}

struct script thinned(struct script script, uint32_t percent, uint64_t seed)
{
    size_t kept = 0;
    for (size_t i = 0; i < script.count; i++)
        if (sim_random(&seed) % 100 < percent)
            script.accesses[kept++] = script.accesses[i];
    script.count = kept;
    return script;
}

struct script interleaved(struct script *scripts, size_t count)
{
    struct script script = {0};
    for (size_t i = 0; i / count < scripts[i % count].count; i++)
        script_append(&script, scripts[i % count].accesses[i / count]);
    for (size_t i = 0; i < count; i++)
        script_free(&scripts[i]);
    return script;
}

struct comparison compare(struct scenario scenario)
{
    const struct result shim = simulate(&scenario);
    scenario.helper = HELPER_NONE;
    const struct result plain = simulate(&scenario);
    return (struct comparison){shim, scale(shim.ns, 100, plain.ns),
                               scale(shim.device_bytes, 100, plain.device_bytes)};
}

enum { MOST_READERS = 32 };

struct comparison compare_with(struct scenario scenario, struct script script)
{
    scenario.scripts = &script;
    scenario.readers = 1;
    const struct comparison comparison = compare(scenario);
    script_free(&script);
    return comparison;
}

static struct comparison compare_all(struct scenario scenario, struct script *scripts,
                                     uint32_t readers)
{
    scenario.scripts = scripts;
    scenario.readers = readers;
    const struct comparison comparison = compare(scenario);
    for (uint32_t i = 0; i < readers; i++)
        script_free(&scripts[i]);
    return comparison;
}

struct comparison compare_crowd(struct scenario scenario, uint32_t readers, int32_t step,
                                uint32_t percent)
{
    struct script scripts[MOST_READERS];
    const uint32_t part = SIM_FILE_BLOCKS / 2 / readers;
    for (uint32_t i = 0; i < readers; i++)
        scripts[i] = thinned(every(step, part / (uint32_t)step, i * part), percent, i + 1);
    return compare_all(scenario, scripts, readers);
}

struct comparison compare_lookups(struct scenario scenario, uint32_t readers, uint32_t reads,
                                  uint32_t count)
{
    struct script scripts[MOST_READERS];
    for (uint32_t i = 0; i < readers; i++)
        scripts[i] = lookups(reads, 0, count, i + 1);
    return compare_all(scenario, scripts, readers);
}

struct comparison compare_on(const struct disk *disk, struct script script)
{
    return compare_with((struct scenario){.disk = disk}, script);
}
