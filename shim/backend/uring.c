/*
 * Carries a batch of advice to the kernel in one io_uring_enter, on a ring that the host cannot
 * see or disturb.
 *
 * - A ring never has an fd, not even while it is made: it lives in our own memory and is known by
 *   a number private to its thread (Linux 6.5). liburing's queue functions map rings through an
 *   fd, so only its barriers and request builders are used.
 * - The caller waits until the advice has been given, as it does in fadvise; nobody waits for the
 *   data. A request looks up its fd late, in a kernel worker, and under DEFER_TASKRUN holds that
 *   file until the thread next enters the ring. Left behind, it would keep a closed file's flock
 *   held, or a socket that took over the number open.
 * - The requests of a batch are not linked to each other. Each link would pass from the worker to
 *   the caller and back, which takes as long as a read of a fast disk.
 * - Signals are blocked meanwhile, so no handler re-enters the ring or jumps out of it.
 */
#include "shim/backend/backend.h"

#ifdef WITHOUT_LIBURING

uint32_t uring_advise(const struct advice *advice, uint32_t count)
{
    (void)advice;
    (void)count;
    return 0;
}

void uring_note_process(void)
{
}

#else

#include <fcntl.h>
#include <liburing.h>
#include <sys/auxv.h>

#include "include/os.h"
#include "include/relaxed.h"
#include "shim/guard/guard.h"

/* Headers from before Linux 6.5. */
#ifndef IORING_SETUP_NO_MMAP
#define IORING_SETUP_NO_MMAP (1U << 14)
#define IORING_SETUP_REGISTERED_FD_ONLY (1U << 15)
#define user_addr resv2
#endif

enum {
    MAX_RINGS = 16,    /* further threads use fadvise */
    RING_ENTRIES = 64, /* the requests fill one 4 KiB page, and the queues fit in another */
    MAX_BATCH = RING_ENTRIES / 2,
    /* Some kernels retry for ever to start a worker in a process that may have no more threads. */
    PATIENCE_SECONDS = 2,
};

struct ring {
    _Atomic pid_t owner; /* a thread id, or 0 */
    uint32_t number;     /* among the owner's registered rings */
    uint32_t unfinished;
    struct io_uring_sqe *requests; /* the start of the ring's two pages */
    uint32_t *request_tail;
    const struct io_uring_cqe *results;
    uint32_t *result_head;
    const uint32_t *result_tail;
    uint32_t result_mask;
};

static struct ring rings[MAX_RINGS];

/* The process that `rings` belongs to. A child of vfork or of a raw clone has another id. */
static pid_t home;
static size_t page_bytes;

static PER_THREAD struct {
    struct ring *ring;
    bool refused;
} this_thread;

/* The parent's rings are left to be claimed: their owners are no threads of this process. */
void uring_note_process(void)
{
    this_thread.ring = NULL;
    this_thread.refused = false;
    home = (pid_t)OS_CALL(getpid);
    page_bytes = page_bytes ? page_bytes : getauxval(AT_PAGESZ);
}

/* The kernel frees a ring when its thread ends. The slot is taken over here. */
static struct ring *claim_slot(pid_t thread)
{
    for (struct ring *ring = rings; ring < rings + MAX_RINGS; ring++) {
        pid_t owner = atomic_load(&ring->owner);
        const bool vacant =
            owner == 0 || owner == thread || (OS_CALL(tgkill, home, owner, 0) && errno == ESRCH);
        if (vacant && atomic_compare_exchange_strong(&ring->owner, &owner, thread))
            return ring;
    }
    return NULL;
}

static bool set_up(struct ring *ring)
{
    if (ring->requests)
        mapping_remove(ring->requests, 2 * page_bytes, &private_mapping);
    ring->requests = mapping_make(2 * page_bytes, &private_mapping);
    if (!ring->requests)
        return false;
    char *const queues = (char *)ring->requests + page_bytes;

    struct io_uring_params params = {
        .flags = IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN | IORING_SETUP_NO_MMAP |
                 IORING_SETUP_REGISTERED_FD_ONLY,
        .sq_off.user_addr = (uintptr_t)ring->requests,
        .cq_off.user_addr = (uintptr_t)queues,
    };
    const long number = OS_CALL(io_uring_setup, RING_ENTRIES, &params);
    if (number < 0)
        return false;

    ring->number = (uint32_t)number;
    ring->unfinished = 0;
    ring->request_tail = (uint32_t *)(queues + params.sq_off.tail);
    ring->results = (const struct io_uring_cqe *)(queues + params.cq_off.cqes);
    ring->result_head = (uint32_t *)(queues + params.cq_off.head);
    ring->result_tail = (const uint32_t *)(queues + params.cq_off.tail);
    ring->result_mask = params.cq_entries - 1;
    uint32_t *const order = (uint32_t *)(queues + params.sq_off.array);
    for (uint32_t i = 0; i < RING_ENTRIES; i++)
        order[i] = i;
    return true;
}

/* A child of vfork runs on its parent's thread-local data, and must leave them as they are. */
static struct ring *own_ring(void)
{
    const pid_t thread = (pid_t)OS_CALL(gettid);
    if (this_thread.ring)
        return atomic_load(&this_thread.ring->owner) == thread ? this_thread.ring : NULL;
    if (OS_CALL(getpid) != home)
        return NULL;

    struct ring *const ring = claim_slot(thread);
    if (ring && set_up(ring)) {
        this_thread.ring = ring;
        return ring;
    }
    if (ring)
        atomic_store(&ring->owner, 0);
    this_thread.refused = true;
    return NULL;
}

/* Submits `fresh` requests and waits for all. Returns the number submitted, or minus an errno. */
static int enter(const struct ring *ring, uint32_t fresh, int64_t seconds)
{
    const struct __kernel_timespec patience = {.tv_sec = seconds};
    struct io_uring_getevents_arg wait = {.ts = (uintptr_t)&patience};
    const long submitted =
        OS_CALL(io_uring_enter, ring->number, fresh, ring->unfinished + fresh,
                (IORING_ENTER_REGISTERED_RING | IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG),
                &wait, sizeof wait);
    return submitted < 0 ? -errno : (int)submitted;
}

static void collect_results(struct ring *ring)
{
    const uint32_t tail = io_uring_smp_load_acquire(ring->result_tail);
    for (uint32_t head = *ring->result_head; head != tail; head++) {
        /* No worker could be started. Any other error is the advice's own, as with fadvise. */
        if (ring->results[head & ring->result_mask].res == -ECANCELED)
            this_thread.refused = true;
        ring->unfinished--;
    }
    io_uring_smp_store_release(ring->result_head, tail);
}

/* Returns whether the ring is idle. A stop signal or a debugger can cut a wait short. */
static bool finish(struct ring *ring, int64_t seconds)
{
    collect_results(ring);
    while (ring->unfinished > 0) {
        const uint32_t before = ring->unfinished;
        const int outcome = enter(ring, 0, seconds);
        collect_results(ring);
        if (outcome != -EINTR && ring->unfinished == before)
            return false;
    }
    return true;
}

/* From liburing 2.6, a builder leaves the fields that it does not know of as they were. */
static struct io_uring_sqe *blank_request(const struct ring *ring, uint32_t number)
{
    struct io_uring_sqe *const request = &ring->requests[number % RING_ENTRIES];
    *request = (struct io_uring_sqe){0};
    return request;
}

static bool carry_batch(struct ring *ring, const struct advice *advice, uint32_t count)
{
    uint32_t tail = *ring->request_tail;
    for (uint32_t i = 0; i < count; i++) {
        struct io_uring_sqe *const request = blank_request(ring, tail++);
        io_uring_prep_fadvise(request, advice[i].fd, advice[i].offset, advice[i].length,
                              POSIX_FADV_WILLNEED);
        io_uring_sqe_set_flags(request, IOSQE_IO_HARDLINK);
        /* A request may still hold its file when its result is in, but not when its link's is. */
        io_uring_prep_nop(blank_request(ring, tail++));
    }
    io_uring_smp_store_release(ring->request_tail, tail);

    const int submitted = enter(ring, 2 * count, PATIENCE_SECONDS);
    if (submitted > 0)
        ring->unfinished += (uint32_t)submitted;
    /* Requests left in the queue would be stale by the next batch. */
    if (submitted != 2 * (int)count)
        this_thread.refused = true;
    return finish(ring, PATIENCE_SECONDS) && !this_thread.refused;
}

static uint32_t carry(const struct advice *advice, uint32_t count)
{
    struct ring *const ring = own_ring();
    if (!ring || !finish(ring, 0))
        return 0;
    uint32_t carried = 0;
    while (carried < count) {
        const uint32_t batch = count - carried < MAX_BATCH ? count - carried : MAX_BATCH;
        if (!carry_batch(ring, advice + carried, batch))
            break;
        carried += batch;
    }
    /* Publishes the slot to the thread that will take it over. */
    atomic_fetch_or(&ring->owner, 0);
    return carried;
}

uint32_t uring_advise(const struct advice *advice, uint32_t count)
{
    if (this_thread.refused || !signals_hold())
        return 0;
    const uint32_t carried = carry(advice, count);
    signals_release();
    return carried;
}

#endif
