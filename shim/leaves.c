/*
 * An index is often in the page cache when its heap is not, so leaves pass by while the shim
 * sleeps. Decoding them would tax every cached lookup. Instead the newest leaf of each index is
 * copied aside, and decoded only on waking. Leaves that follow one another with no other read
 * between them may be a bitmap scan's, which needs them all: those are decoded. All this is on a
 * budget that only a real wait refills.
 */
#include "shim/leaves.h"

#include "policy/lease.h"
#include "policy/predict/postgres/postgres.h"
#include "shim/clock.h"
#include "shim/cold_detector.h"
#include "shim/region.h"

enum { SHELVES = 4, PAGES_PER_READ = 32 };

struct shelf {
    bool full;
    bool starts_scan;
    int32_t fd;
    uint32_t fd_reads;
    uint32_t thread_reads;
    uint64_t offset;
};

struct library {
    struct lease lease;

    struct shelf shelves[SHELVES];
    uint8_t pages[SHELVES][PG_PAGE_BYTES];
    struct postgres postgres;
};

_Atomic bool leaves_room_in_use;
static struct region library_region, room_region;
static PER_THREAD volatile bool in_library;

/* The read's page of that number, if it lies whole in one buffer. */
static const uint8_t *page_at(const struct read_call *call, uint64_t number)
{
    uint64_t skip = number * PG_PAGE_BYTES;
    if (number >= PAGES_PER_READ || skip + PG_PAGE_BYTES > call->length)
        return NULL;
    for (int32_t i = 0; i < call->vector_count; i++) {
        const struct iovec *vector = &call->vectors[i];
        if (skip < vector->iov_len)
            return vector->iov_len - skip >= PG_PAGE_BYTES ? (uint8_t *)vector->iov_base + skip
                                                           : NULL;
        skip -= vector->iov_len;
    }
    return NULL;
}

static const uint8_t *next_leaf(const struct read_call *call, uint64_t *number)
{
    for (const uint8_t *page; (page = page_at(call, *number)); ++*number)
        if (btree_page_is_leaf(page))
            return page;
    return NULL;
}

static bool is_index_page(const struct read_call *call)
{
    const uint8_t *page = page_at(call, 0);
    return page && btree_page_possible(page);
}

bool leaves_present(const struct read_call *call)
{
    uint64_t number = 0;
    return call->offset >= 0 && call->offset % PG_PAGE_BYTES == 0 && next_leaf(call, &number);
}

static inline __attribute__((always_inline)) bool enter(struct library *library)
{
    const enum lease_grant grant =
        library ? lease_take(&library->lease, __builtin_frame_address(0)) : LEASE_REFUSED;
    if (grant == LEASE_REFUSED)
        return false;
    in_library = true;
    if (grant == LEASE_INHERITED)
        postgres_reset(&library->postgres);
    return true;
}

static void leave(struct library *library)
{
    const bool in_use = library->postgres.lodger != NULL;
    if (PEEK(leaves_room_in_use) && !in_use)
        region_wipe(&room_region, sizeof(struct many_rows));
    POKE(leaves_room_in_use, in_use);
    in_library = false;
    lease_return(&library->lease);
}

static struct index_watch *decode(struct library *library, const struct leaf_read *read,
                                  struct outcome *outcome)
{
    if (postgres_wants_room(&library->postgres))
        library->postgres.many_rows = region_get(&room_region, sizeof(struct many_rows));
    return postgres_leaf(&library->postgres, read, outcome);
}

static void decode_shelf(struct library *library, uint32_t index, uint64_t now_ns)
{
    struct shelf *shelf = &library->shelves[index];
    const struct leaf_read read = {library->pages[index], shelf->fd, shelf->offset, now_ns,
                                   shelf->starts_scan};
    shelf->full = false;
    decode(library, &read, NULL);
}

static uint32_t shelf_for(const struct library *library, int32_t fd)
{
    uint32_t oldest = 0;
    for (uint32_t i = 0; i < SHELVES; i++) {
        if (library->shelves[i].fd == fd)
            return i;
        if (vigil.reads - library->shelves[i].thread_reads >
            vigil.reads - library->shelves[oldest].thread_reads)
            oldest = i;
    }
    return oldest;
}

void leaves_set_aside(const struct read_call *call, uint32_t fd_reads)
{
    vigil.leaves_asleep++;
    /* Scans read one leaf at a time. Many at once are a vacuum's, or a copy's. */
    if (call->length != PG_PAGE_BYTES)
        return;
    struct library *library = region_get(&library_region, sizeof *library);
    const uint8_t *page = page_at(call, 0);
    if (!page || !enter(library))
        return;
    const uint32_t index = shelf_for(library, call->fd);
    struct shelf *shelf = &library->shelves[index];
    const bool unbroken = shelf->full && shelf->fd == call->fd &&
                          fd_reads - shelf->fd_reads == vigil.reads - shelf->thread_reads;
    if (unbroken)
        decode_shelf(library, index, clock_now_ns());
    memcpy(library->pages[index], page, PG_PAGE_BYTES);
    *shelf =
        (struct shelf){true, !unbroken, call->fd, fd_reads, vigil.reads, (uint64_t)call->offset};
    leave(library);
}

static void catch_up(struct library *library, uint64_t now_ns)
{
    postgres_missed_reads(&library->postgres);
    for (uint32_t i = 0; i < SHELVES; i++)
        if (library->shelves[i].full)
            decode_shelf(library, i, now_ns);
}

static void take_leaves(struct library *library, const struct read_call *call,
                        const struct governor *governor, const struct read_event *event,
                        struct outcome *outcome)
{
    struct index_watch *watch = NULL;
    const uint8_t *page;
    for (uint64_t number = 0; (page = next_leaf(call, &number)); number++) {
        const struct leaf_read read = {page, event->fd, event->offset + number * PG_PAGE_BYTES,
                                       event->now_ns, false};
        watch = decode(library, &read, outcome);
    }
    if (watch)
        postgres_resume(&library->postgres, watch, governor, event, outcome);
}

void leaves_read(const struct read_call *call, const struct governor *governor,
                 const struct read_event *event, struct outcome *outcome)
{
    if (event->offset % PG_PAGE_BYTES != 0 || event->length % PG_PAGE_BYTES != 0)
        return;
    const bool has_leaves = leaves_present(call);
    struct library *library = has_leaves ? region_get(&library_region, sizeof *library)
                                         : atomic_load(&library_region.start);
    const bool overslept = vigil.overslept;
    vigil.overslept = false;
    if (!enter(library))
        return;
    if (overslept)
        catch_up(library, event->now_ns);
    postgres_expire(&library->postgres, event->now_ns);

    if (has_leaves)
        take_leaves(library, call, governor, event, outcome);
    else if (!is_index_page(call))
        postgres_heap_read(&library->postgres, governor, event, outcome);
    leave(library);
}

void leaves_tidy(void)
{
    struct library *library = atomic_load(&library_region.start);
    if (!enter(library))
        return;
    postgres_expire(&library->postgres, clock_now_ns());
    leave(library);
}

void leaves_forked(void)
{
    /* A signal handler may have forked in the middle of a hook, which will go on. */
    if (in_library)
        return;
    region_wipe(&library_region, sizeof(struct library));
    region_wipe(&room_region, sizeof(struct many_rows));
    POKE(leaves_room_in_use, false);
}
