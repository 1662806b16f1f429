/*
 * The source for PostgreSQL 18 and 19, whose backends hand their reads to I/O workers. It copies
 * the backend's queue of such reads, tells the engine which of them have been made since the last
 * look, and names the ones that are still to come.
 */

#include "include/read.h"
#include "include/source.h"
#include "policy/sources/postgres/backend.h"
#include "policy/sources/postgres/backend_layout.h"
#include "policy/sources/postgres/btree.h"

/* ------------------------------------------------------------
 * The reads that a backend has handed to its I/O workers, and has yet to take back.
 */

struct queued_read {
    uint32_t block;
    uint32_t blocks;
};

/* Those of the relation that was asked for last, the oldest first. */
struct io_queue {
    uint32_t relation;
    uint32_t count;
    struct queued_read reads[MOST_DELEGATED_READS];
};

/*
 * Several scans of one plan share the queue. Each asks for more as it takes a block, so the newest
 * read is of the scan that is running. It takes its reads in order, so it waits for its oldest.
 */

enum { MOST_HANDLES = CAPACITY(128, 8), MOST_BLOCKS = 128 };

static bool read_handle(struct host_memory *memory, uint64_t node, struct io_handle *handle)
{
    return host_memory_read(memory, node - offsetof(struct io_handle, node), BUFFER_OF(*handle));
}

static bool reads_main_fork(const struct io_handle *handle)
{
    return handle->state >= IO_SUBMITTED && handle->state <= IO_COMPLETED &&
           handle->target == IO_OF_A_RELATION && handle->operation == IO_READS &&
           handle->fork == 0 && handle->blocks > 0 && handle->blocks <= MOST_BLOCKS;
}

/* Takes the address of a PgAioBackend. The queue is empty if that is none. */
static void io_queue_copy(struct host_memory *memory, uint64_t backend, struct io_queue *queue)
{
    const uint64_t head = backend + IN_FLIGHT_FIELD;
    struct ring_node ends;
    struct io_handle handle;
    queue->count = 0;
    if (!host_memory_read(memory, head, BUFFER_OF(ends)) || ends.previous == head ||
        !read_handle(memory, ends.previous, &handle))
        return;
    queue->relation = handle.relation;
    uint64_t node = ends.next;
    for (uint32_t seen = 0; seen < MOST_HANDLES && queue->count < MOST_DELEGATED_READS &&
                            node != head && read_handle(memory, node, &handle);
         seen++, node = handle.node.next)
        if (reads_main_fork(&handle) && handle.relation == queue->relation)
            queue->reads[queue->count++] = (struct queued_read){handle.block, handle.blocks};
}

/* ------------------------------------------------------------
 * Follows a scan by the reads that it has queued for PostgreSQL's I/O workers.
 */

struct queued_scan {
    uint64_t generation; /* changes with the relation */
    uint64_t reads;      /* that came before the queue's first */
    uint64_t position;   /* of that one */
    uint64_t shown_to;   /* the end of the last read that the queue was shown */
    struct file file;
    struct io_queue queue;
    struct host_memory memory;
};

/*
 * A backend queues sixteen reads, and a few workers make them one at a time. Hints put all of them
 * before the device. That is all that can be known of the blocks that VACUUM or ANALYZE will pick.
 *
 * A read's position is the sum of the lengths of those before it.
 */

enum { MOST_HANDLE_COPIES = 8 }; /* a backend's handles lie side by side */

static uint64_t bytes_of(struct queued_read read)
{
    return (uint64_t)read.blocks * PG_PAGE_BYTES;
}

static void add_read(struct delegated_reads *reads, struct queued_read read)
{
    const struct place place =
        place_in_relation(0, (uint64_t)read.block * PG_PAGE_BYTES, bytes_of(read));
    reads->each[reads->count++] =
        (struct delegated_read){place.part, (uint32_t)place.length, place.offset};
}

static void queued_scan_find_delegated(void *state, const struct platform *platform,
                                       uint64_t backend, struct delegated_reads *reads)
{
    struct queued_scan *scan = state;
    struct io_queue now;
    host_memory_open(&scan->memory, platform, MOST_HANDLE_COPIES);
    io_queue_copy(&scan->memory, backend, &now);
    host_memory_close(&scan->memory);
    if (now.count == 0)
        return;
    const struct io_queue *before = &scan->queue;
    const uint32_t known = now.relation == before->relation ? before->count : 0;
    scan->generation += known == 0;
    scan->reads = known ? scan->reads : 0;

    /* The first of the earlier queue was shown then. */
    uint32_t taken = 0;
    for (; taken < known && before->reads[taken].block != now.reads[0].block; taken++) {
        scan->position += bytes_of(before->reads[taken]);
        if (taken > 0)
            add_read(reads, before->reads[taken]);
    }
    if (taken > 0 || known == 0)
        add_read(reads, now.reads[0]);
    reads->name = now.relation;
    reads->incomplete = taken == known;
    scan->reads += taken;
    scan->queue = now;
}

/* The place in the queue of the read at this position, and where that starts. */
static uint32_t place_of(const struct queued_scan *scan, uint64_t position, uint64_t *start)
{
    uint32_t place = 0;
    for (*start = scan->position;
         place < scan->queue.count && *start + bytes_of(scan->queue.reads[place]) <= position;)
        *start += bytes_of(scan->queue.reads[place++]);
    return place;
}

static bool next(const struct prediction *self, uint64_t position, struct extent *extent)
{
    const struct queued_scan *scan = self->source;
    const uint64_t second = scan->position + bytes_of(scan->queue.reads[0]);
    const uint32_t place = place_of(scan, most(position, second), &extent->from);
    if (place == scan->queue.count)
        return false;
    extent->to = extent->from + bytes_of(scan->queue.reads[place]);
    return true;
}

static struct place locate(const struct prediction *self, struct extent extent)
{
    const struct queued_scan *scan = self->source;
    uint64_t start;
    const uint64_t block = AT(scan->queue.reads, place_of(scan, extent.from, &start)).block;
    return place_in_relation(scan->file.fd, block * PG_PAGE_BYTES + extent.from - start,
                             extent.to - extent.from);
}

/* Offsets see farther in such a scan, and know when to leave it to the kernel's readahead. */
static bool is_dense(const struct io_queue *queue)
{
    for (uint32_t place = 1; place < queue->count; place++) {
        const struct queued_read before = queue->reads[place - 1];
        if (queue->reads[place].block - before.block - before.blocks >=
            USUAL_READAHEAD_BYTES / PG_PAGE_BYTES)
            return false;
    }
    return true;
}

static void queued_scan_predict(void *state, const struct question *question, struct answer *answer)
{
    struct queued_scan *scan = state;
    const struct read_event *read = question->read;
    struct heap_blocks blocks;
    if (scan->queue.count == 0 || !heap_blocks_of(read, &blocks))
        return;
    const uint64_t from =
        blocks.first == scan->queue.reads[0].block ? scan->position : scan->shown_to;
    uint64_t end;
    place_of(scan, UINT64_MAX, &end);
    scan->shown_to = from + read->length;
    scan->file = read->file;
    answer->stream = 0;
    answer->generation = scan->generation;
    answer->predicted = !is_dense(&scan->queue);
    /* What has been queued will be read, whatever becomes of the scan. */
    answer->prediction = (struct prediction){
        .pattern = PATTERN_QUEUE,
        .evidence = {BASIS_GATHERED_LIST, scan->reads + scan->queue.count, end - from},
        .from_host_memory = true,
        .sequence = scan->generation,
        .device = read->file.device,
        .reader = {from, scan->shown_to},
        .extent_bytes = page_ceiling((end - scan->position) / scan->queue.count),
        .density = CERTAIN,
        .next = next,
        .locate = locate,
        .source = scan,
    };
}

static void queued_scan_reset(void *state)
{
    ((struct queued_scan *)state)->queue.count = 0;
}

static bool may_read_memory(const struct settings *settings)
{
    return settings->postgres == POSTGRES_ON;
}

const struct source postgres_workers_source = {
    .is_enabled = may_read_memory,
    .state_kind = STATE_TRUSTED,
    .state_bytes = sizeof(struct queued_scan),
    .copies = 1,
    .predict = queued_scan_predict,
    .find_delegated = queued_scan_find_delegated,
    .reset = queued_scan_reset,
};
