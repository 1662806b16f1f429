#include "tests/sim/disk.h"

uint64_t sim_random(uint64_t *seed)
{
    *seed = *seed * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (*seed ^ *seed >> 29) * UINT64_C(0xbf58476d1ce4e5b9) >> 32;
}

uint64_t disk_request(struct disk_queue *queue, uint64_t bytes, uint64_t now_ns)
{
    const struct disk *disk = queue->disk;
    uint64_t *slot = &queue->slot_free_ns[0];
    for (uint64_t i = 1; i < disk->depth; i++)
        if (queue->slot_free_ns[i] < *slot)
            slot = &queue->slot_free_ns[i];
    uint64_t start_ns = most(now_ns, *slot);
    if (disk->requests_per_second) {
        const uint64_t operations = (bytes + 256 * KIB - 1) / (256 * KIB);
        start_ns = most(start_ns, queue->budget_free_ns);
        queue->budget_free_ns = start_ns + operations * SECOND / disk->requests_per_second;
    }
    const uint64_t percent =
        100 - disk->jitter_percent + sim_random(&queue->seed) % (2 * disk->jitter_percent + 1);
    queue->link_free_ns =
        most(start_ns, queue->link_free_ns) + scale(bytes, SECOND, disk->bytes_per_second);
    *slot = queue->link_free_ns + disk->latency_ns * percent / 100;
    queue->bytes += bytes;
    queue->requests++;
    queue->request_ns += *slot - now_ns;
    return *slot;
}
