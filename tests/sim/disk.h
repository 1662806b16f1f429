/* The timing of a modelled disk. */
#pragma once

#include "include/arithmetic.h"

enum { SIM_MOST_DEPTH = 256 };

struct disk {
    uint64_t latency_ns;
    uint64_t depth;
    uint64_t bytes_per_second;
    uint64_t requests_per_second; /* 0 for no cap; as on cloud volumes, each 256 KiB counts */
    uint64_t jitter_percent;      /* latency is spread evenly this far to both sides */
    uint64_t readahead_bytes;     /* of the kernel; 0 for none */
};

struct disk_queue {
    const struct disk *disk;
    uint64_t seed, slot_free_ns[SIM_MOST_DEPTH], link_free_ns, budget_free_ns;
    uint64_t requests, bytes, request_ns;
};

/* Returns when the request will be done. */
uint64_t disk_request(struct disk_queue *queue, uint64_t bytes, uint64_t now_ns);

uint64_t sim_random(uint64_t *seed);
