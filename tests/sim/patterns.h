/* Scripts in the shapes that programs read in, and ways to judge a run of them. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>

#include "tests/sim/simulation.h"

#include <cmocka.h>

uint32_t between(uint64_t *seed, uint32_t low, uint32_t high);

struct script every(int32_t step, uint32_t reads, uint32_t start);
struct script bands(uint32_t period_tenths, uint32_t width, uint32_t count, bool descending);
/* As HDF5 reads one column of a table with rows of 128 KiB: half of each row, off the pages. */
struct script column(uint32_t rows);
struct script scattered(uint32_t reads, uint64_t seed);
/* Blocks at random from among `count` of them. */
struct script lookups(uint32_t reads, uint32_t first, uint32_t count, uint64_t seed);

/* Keeps each access with this chance. It takes over the script. */
struct script thinned(struct script script, uint32_t percent, uint64_t seed);

/* The scripts in turn, until one ends. It takes them over. */
struct script interleaved(struct script *scripts, size_t count);

struct comparison {
    struct result shim;
    uint64_t time_percent;  /* of the time without the shim */
    uint64_t bytes_percent; /* of the bytes without it */
};

struct comparison compare(struct scenario scenario);

/* Compares one reader. It takes over the script. */
struct comparison compare_with(struct scenario scenario, struct script script);

/* Each reader gets its own part of the file, and reads this share of a stride. */
struct comparison compare_crowd(struct scenario scenario, uint32_t readers, int32_t step,
                                uint32_t percent);

/* Each reader makes its own lookups among the first `count` blocks. */
struct comparison compare_lookups(struct scenario scenario, uint32_t readers, uint32_t reads,
                                  uint32_t count);

/* Compares one reader at the default settings. It takes over the script. */
struct comparison compare_on(const struct disk *disk, struct script script);
