/* Readers on a modelled disk and page cache, under the real shim, in simulated time. */
#pragma once

#include <stddef.h>

#include "include/device.h"
#include "include/mechanism.h"
#include "include/outcome.h"
#include "include/settings.h"
#include "tests/sim/backend_builder.h"
#include "tests/sim/disk.h"

enum { SIM_BLOCK = 8192, SIM_FILE_BLOCKS = 1 << 18 };

/* These have no readahead, so that a test sees the shim's work alone. */
extern const struct disk cloud_disk, capped_disk, array_disk, fast_disk;

/* One read: of the data, of an index page if `leaf` is set, or of another file. */
struct access {
    uint32_t block;
    const uint8_t *leaf;
    uint32_t skew;   /* bytes past the start of the block */
    uint32_t length; /* 0 for one block */
    bool other_file;
    bool of_table;                 /* the page has a table's header */
    const struct built_list *list; /* that the host has in its memory, if any */
    uint32_t current;              /* its place in that */
    uint32_t pause_seconds;        /* after it */
    uint32_t plan_depth;           /* in frames of the stack */
};

struct script {
    struct access *accesses;
    size_t count;
};

enum helper {
    HELPER_SHIM,
    HELPER_NONE,
    HELPER_EXACT_ORACLE, /* hints each block of the script */
    HELPER_RANGE_ORACLE, /* hints all from its first block to its last */
};

struct scenario {
    const struct disk *disk;
    const struct disk *second_disk; /* if set, the index and the other file lie on it */
    const struct disk *later_disk;  /* if set, the first disk becomes this one after a time */
    uint64_t change_after_ns;
    uint64_t change_for_ns;       /* 0 for good */
    const struct script *scripts; /* one process each */
    size_t readers;
    uint64_t work_ns;             /* after each read */
    uint64_t wake_ns;             /* what the first hint of a run costs more than the others */
    struct limits limits;         /* zeros stand for the defaults */
    uint64_t cache_blocks;        /* how many hinted blocks survive until read; 0 for all */
    uint64_t believed_latency_ns; /* of the device, at the start; 0 for nothing */
    uint64_t cached_blocks;       /* the first of the data, at the start */
    uint32_t rivals;          /* threads that queue for each processor, as the kernel reports it */
    uint64_t usage_ns;        /* what getrusage costs more than other calls, as after a sleep */
    uint64_t preempted_every; /* so many reads, one loses its processor */
    uint64_t preempted_ns;
    bool says_random;
    bool second_part_unseen; /* a backend's is otherwise closed until it reads there */
    const char *program;
    enum helper helper;
    bool observing;
    bool pooled;                /* four threads of a reader take its reads in turn, as Node's do */
    bool unaccounted;           /* as on FUSE, the kernel counts no input */
    bool reads_bypass_cache;    /* as with its direct_io */
    uint64_t stray_input_bytes; /* that a reader has before its first read, as for its own code */
    uint64_t file_bytes;        /* 0 switches warming off */
    uint64_t free_bytes;        /* of memory, at the start */
    uint64_t evict_every_ns;    /* all of the data; 0 for never */
    uint32_t mechanisms_off;    /* a bit for each */
};

struct result {
    uint64_t ns;
    uint64_t first_reader_ns;
    uint64_t device_bytes;
    uint64_t hinted_bytes;
    uint64_t hints;
    uint64_t most_ahead_bytes; /* hinted and not yet read */
    uint64_t mean_request_ns;  /* what a neighbour's read would have taken */
    uint64_t waits;            /* as the kernel saw them */
    uint64_t wait_ns;
    uint64_t calls; /* that the shim made of the kernel */
    uint64_t clock_readings;
    uint64_t engine_reads;
    uint64_t counts[TALLY_KINDS]; /* as the state file has them */
    uint64_t waits_by_reason[REASON_KINDS];
    uint64_t copies; /* of pages of the host's memory */
    uint64_t largest_crowd;
    struct device devices[2];    /* what was learnt of each disk */
    uint64_t requested_bytes[2]; /* through the window of each */
    enum pattern pattern;        /* that foretold the most bytes */
};

struct result simulate(const struct scenario *scenario);

void script_append(struct script *script, struct access access);
void script_add(struct script *script, uint32_t block, const uint8_t *leaf);
void script_free(struct script *script);
