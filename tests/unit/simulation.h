/* A modelled disk and page cache with readers on them, driving the policy in simulated time. */
#pragma once

#include <stddef.h>

#include "policy/predict/offsets/stream_set.h"
#include "policy/predict/postgres/postgres.h"

enum { SIM_BLOCK = 8192, SIM_FILE_BLOCKS = 1 << 18, SIM_MOST_DEPTH = 256 };

struct disk {
    uint64_t latency_ns;
    uint64_t depth;
    uint64_t bytes_per_second;
    uint64_t requests_per_second; /* 0 for no cap */
    uint64_t jitter_percent;      /* latency is spread evenly this far to both sides */
};

extern const struct disk cloud_disk, capped_disk, array_disk, fast_disk;

/* One read of a block of the file, or of an index page if `leaf` is set. */
struct access {
    uint32_t block;
    const uint8_t *leaf;
};

struct script {
    struct access *accesses;
    size_t count;
};

struct scenario {
    const struct disk *disk;
    const struct script *scripts; /* one process each */
    size_t readers;
    struct limits limits;  /* zeros stand for the defaults */
    uint64_t cache_blocks; /* how many hinted blocks survive until read; 0 for all */
    uint64_t
        believed_latency_ns; /* what the device is thought to take at the start; 0 for nothing */
    bool without_shim;
    bool observing;
};

struct result {
    uint64_t ns;
    uint64_t device_bytes;
    uint64_t hinted_bytes;
    uint64_t hints;
    uint64_t most_ahead_bytes; /* hinted and not yet read */
    uint64_t mean_request_ns;  /* what a neighbour's read would have taken */
    uint64_t counts[COUNTER_KINDS];
    enum pattern pattern; /* of the last read */
};

struct result simulate(const struct scenario *scenario);

uint64_t sim_random(uint64_t *seed);
void script_add(struct script *script, uint32_t block, const uint8_t *leaf);
void script_free(struct script *script);
