/*
 * One queue for all prefetching.
 *
 * A reader that skips through a file waits out the disk's latency at every block, although the disk
 * could serve dozens of requests in that time. Several sources can tell which blocks come next: a
 * pattern in the offsets, a list in the program's memory, the parents in a tree, a scout, or the
 * demand for a part of a file. They all want the same device, and often the same pages, so none of
 * them gives a hint itself. Each only names blocks, and every hint goes through this file.
 *
 * A hint stays here as a request until its pages have been read, or until the reader has gone past
 * it. Each watched read is looked up once, by file and offset, and gets one of three verdicts:
 *
 *     hit    a request covers the read, and its pages were there in time
 *     late   a request covers the read, but the reader had to wait for it
 *     miss   no request covers the read
 *
 * Here is a backend that joins two tables. An index scan has named blocks 17, 90, 42 and 8 of
 * `orders`, and warming has asked for a piece of `customers`. The backend now reads block 90:
 *
 *                   oldest                                                      newest
 *                 +-----------+-----------+-----------------+-----------+-----------+
 *     the queue   | orders 17 | orders 90 | customers 32-63 | orders 42 | orders 8  |
 *                 +-----------+-----------+-----------------+-----------+-----------+
 *                    passed      this read  '------------- in flight ---------------'
 *
 * The read waited for 0.2 ms, so it is late. Everything else follows from that verdict:
 *
 * - The request was made 1.9 ms ago and has only just arrived. Its age shows how long the device's
 *   queue is, and window.c sets from such ages how many bytes may be in flight.
 * - A device serves requests roughly in order, so all older ones have arrived too, whichever
 *   session made them. That leaves room in the window for new ones.
 * - Block 17 was never read, because the backend had it in its own buffers. It is dropped, and
 *   counts as wasted. A source whose blocks are wasted is trusted less (stream.c).
 * - The read was spared a latency, less the 0.2 ms. That is the time saved (accounts.c), and it
 *   pays for the time that we spend on watching.
 * - The read adds to the demand for its part of `orders`, exactly as a miss would. Once single
 *   blocks have cost enough there, warming names the rest of that part.
 *
 * The queue is private to a process, since only that process will read what it has asked for. The
 * window, the demand and the trust in each source are shared by all sessions of a server.
 *
 * The requests lie in an array, oldest first. A stream's reader wants the oldest, so a search from
 * the front is short. A request is dropped by setting its length to 0, and the array is closed up
 * when half of it has been dropped. A session thus touches only as many pages as it needs.
 */
#include "policy/queue/queue.h"
#include "policy/queue/tuning.h"

/* The first request from this place on that has not been dropped, or NULL. */
static struct request *live_from(const struct queue *queue, uint32_t place)
{
    for (; place < least(queue->end, QUEUE_CAPACITY); place++)
        if (queue->requests[place].bytes != 0)
            return (struct request *)&AT(queue->requests, place);
    return NULL;
}

#define FOR_EACH_REQUEST(request, queue)                                           \
    for (struct request * (request) = live_from(queue, (queue)->first); (request); \
         (request) = live_from(queue, INDEX_OF(request, (queue)->requests) + 1))

static void drop(struct queue *queue, struct request *request)
{
    request->bytes = 0;
    queue->dropped++;
    while (queue->first < least(queue->end, QUEUE_CAPACITY) &&
           queue->requests[queue->first % QUEUE_CAPACITY].bytes == 0) {
        queue->first++;
        queue->dropped -= queue->dropped > 0;
    }
}

/* Moves the requests to the front. If that frees no room, the oldest quarter is given up. */
static void close_up(struct queue *queue)
{
    uint32_t kept = 0;
    if (queue->first == 0 && queue->dropped == 0)
        queue->first = QUEUE_CAPACITY / 4;
    FOR_EACH_REQUEST (request, queue)
        AT(queue->requests, kept++) = *request;
    queue->first = queue->dropped = 0;
    queue->end = kept;
}

static void append(struct queue *queue, const struct request *request)
{
    enum { LEAST_WORTH_CLOSING_UP = 16 };
    const uint64_t unused = (uint64_t)queue->first + queue->dropped;
    if (queue->end >= QUEUE_CAPACITY || unused >= most(queue->end / 2, LEAST_WORTH_CLOSING_UP))
        close_up(queue);
    queue->requests[queue->end++ % QUEUE_CAPACITY] = *request;
}

/*
 * Takes bytes out of FOREREAD_RATE, or returns false if it is used up. One word says until when it
 * is spent, so no process can die while it holds a part of it.
 */
static bool spend_rate(const struct step *step, uint64_t bytes)
{
    const uint64_t rate = step->limits->rate, now_ns = step->now_ns;
    if (rate == 0)
        return true;
    uint64_t spent_until = atomic_load(step->rate_clock);
    const uint64_t possible = now_ns + SECOND + scale(MAX_HINT_BYTES, SECOND, rate);
    const uint64_t from = spent_until > possible ? now_ns : most(spent_until, now_ns);
    return from <= now_ns + RATE_BURST_NS &&
           atomic_compare_exchange_strong(step->rate_clock, &spent_until,
                                          from + scale(bytes, SECOND, rate));
}

enum submission queue_submit(const struct step *step, struct order *order)
{
    const struct open_file *file = order->file;
    struct outcome *outcome = step->outcome;
    const uint64_t file_end = page_ceiling(least(file->bytes, INT64_MAX - PAGE_BYTES));
    order->length = least(least(order->length, excess(file_end, order->offset)), MAX_HINT_BYTES);
    INVARIANT(!step->observing);

    enum submission by_warming;
    if (order->length == 0)
        return SUBMISSION_NEEDLESS;
    if (order->side == LIMIT_REQUESTS && step->offer_to_warming &&
        step->offer_to_warming(step, order, &by_warming))
        return by_warming;
    if (outcome->hint_count == MAX_HINTS_PER_READ)
        return SUBMISSION_DEFERRED;
    if (!spend_rate(step, order->length))
        return SUBMISSION_OVER_RATE;

    const uint32_t bytes = (uint32_t)order->length;
    outcome->hints[outcome->hint_count++] =
        (struct hint){file->fd, bytes, order->offset, order->pattern};
    append(step->queue,
           &(struct request){
               .file = file->id,
               .offset = order->offset,
               .position = order->position,
               .issued_ns = step->now_ns,
               .stamp = window_note_request(order->device, order->side, bytes, step->now_ns),
               .bytes = bytes,
               .fd = file->fd,
               .owner = order->owner,
               .side = (uint8_t)order->side,
               .role = (uint8_t)order->role,
               .may_be_older = order->may_be_older,
           });
    return SUBMISSION_MADE;
}

static uint64_t shared_bytes(struct extent a, struct extent b)
{
    return excess(least(a.to, b.to), most(a.from, b.from));
}

/* Returns the bytes that no read has touched before. Small reads take a page in several pieces. */
static uint64_t mark_as_read(struct request *request, struct extent pages)
{
    const struct extent now = {excess(pages.from, request->offset) / PAGE_BYTES,
                               least(pages.to - request->offset, request->bytes) / PAGE_BYTES};
    const struct extent before = {request->read_from, request->read_to};
    request->read_from = (uint16_t)(before.to ? least(before.from, now.from) : now.from);
    request->read_to = (uint16_t)most(before.to, now.to);
    return (excess(now.to, now.from) - shared_bytes(now, before)) * PAGE_BYTES;
}

/*
 * A read can wait for a hinted page for three reasons. Usually the page is still on its way. If the
 * read had to fetch it again long after the hint, it was evicted. And where the kernel counts no
 * input, a small read that takes a whole latency may not have gone through the cache at all.
 */
static void find_why_late(const struct step *step, const struct request *request,
                          struct lookup *lookup)
{
    const struct read_event *read = step->read;
    const uint64_t latency_ns = step->device.estimate.latency_ns;
    const uint64_t ready_for_ns = excess(read->now_ns, read->duration_ns + request->issued_ns);
    lookup->bypassed = read->unaccounted && read->length < USUAL_READAHEAD_BYTES &&
                       read->duration_ns >= percent_of(latency_ns, CLEAR_GAIN_PERCENT);
    lookup->evicted =
        read->fetched_bytes > 0 && !read->unaccounted && read->duration_ns > latency_ns / 2 &&
        ready_for_ns >
            ROUND_TRIP_LATENCIES * window_target_ns(&step->device, request->side % LIMIT_KINDS);
}

/* Takes one of the requests that cover the step's read. */
static void take_request(struct step *step, struct request *request, struct extent pages)
{
    const struct read_event *read = step->read;
    struct lookup *lookup = &step->lookup;
    const bool is_first_request = lookup->verdict == VERDICT_MISS;
    if (is_first_request) {
        lookup->verdict = read->waited ? VERDICT_LATE : VERDICT_HIT;
        lookup->owner = request->owner;
        lookup->role = (enum role)request->role;
        lookup->issued_ns = request->issued_ns;
        lookup->was_behind =
            request->owner == OWNER_WARMING ||
            (request->side == LIMIT_REQUESTS && request->stamp.queue_bytes[LIMIT_BYTES] > 0);
        if (read->waited)
            find_why_late(step, request, lookup);
    }
    const uint64_t wait_ns = is_first_request && read->waited ? read->duration_ns : 0;
    request->may_be_older |= lookup->bypassed;
    if (!lookup->evicted && (request->read_to == 0 || wait_ns > 0))
        window_note_arrival(&step->device, request, wait_ns, read->now_ns);
    lookup->used_bytes += mark_as_read(request, pages);

    const bool ends_on_pages = (read->offset | read->length) % PAGE_BYTES == 0;
    const bool all_read =
        request->read_from == 0 && request->read_to >= request->bytes / PAGE_BYTES;
    if (all_read && ends_on_pages)
        drop(step->queue, request);
}

void queue_look_up(struct step *step)
{
    const struct read_event *read = step->read;
    const struct extent pages = {page_floor(read->offset),
                                 page_ceiling(read->offset + read->length)};
    uint64_t covered_bytes = 0;
    step->lookup = (struct lookup){.verdict = VERDICT_MISS};
    FOR_EACH_REQUEST (request, step->queue) {
        const bool is_of_file = request->file == read->file.id;
        /* A warmed piece is kept only while it is in flight. After that its region records it. */
        if (request->owner == OWNER_WARMING &&
            (is_of_file ? window_has_arrived(&step->device, request)
                        : distance(read->now_ns, request->issued_ns) > LONGEST_LATENCY_NS)) {
            drop(step->queue, request);
            continue;
        }
        if (!is_of_file)
            continue;
        const uint64_t bytes =
            shared_bytes(pages, (struct extent){request->offset, request->offset + request->bytes});
        if (bytes == 0)
            continue;
        take_request(step, request, pages);
        if ((covered_bytes += bytes) >= pages.to - pages.from)
            return;
    }
    if (step->lookup.verdict == VERDICT_MISS && read->waited && read->fetched_bytes > 0)
        step->lookup.delay_ns = window_note_miss(&step->device, read);
}

struct backlog queue_advance(struct queue *queue, uint16_t owner, struct extent reader)
{
    const struct extent pages = {page_floor(reader.from), page_ceiling(reader.to)};
    struct backlog backlog = {0};
    FOR_EACH_REQUEST (request, queue) {
        if (request->owner != owner)
            continue;
        const uint64_t end = request->position + request->bytes;
        if (end <= pages.from) {
            drop(queue, request);
        } else if (request->role == ROLE_INDIRECT) {
            continue;
        } else if (request->role != ROLE_SEQUENCE) {
            backlog.offered_requests++;
            backlog.offered_bytes += request->bytes;
        } else if (request->position < pages.to) {
            backlog.begun_bytes = excess(end, pages.to);
        } else {
            backlog.requests++;
            backlog.bytes += request->bytes;
        }
    }
    return backlog;
}

void queue_drop_all(struct queue *queue, uint16_t owner)
{
    FOR_EACH_REQUEST (request, queue)
        if (request->owner == owner)
            drop(queue, request);
}

bool queue_holds(const struct queue *queue, uint64_t file, uint64_t offset)
{
    FOR_EACH_REQUEST (request, queue)
        if (request->file == file && offset - request->offset < request->bytes)
            return true;
    return false;
}

const struct request *queue_oldest_in_flight(const struct step *step,
                                             const struct device_state *device, uint64_t *count)
{
    const struct request *oldest = NULL;
    *count = 0;
    FOR_EACH_REQUEST (request, step->queue)
        if (request->owner < OWNER_FIRST_STREAM && !window_has_arrived(device, request) &&
            (*count)++ == 0)
            oldest = request;
    return oldest;
}

void queue_note_arrival_of_oldest(const struct step *step, const struct device_state *device,
                                  uint64_t wait_ns)
{
    uint64_t count;
    const struct request *oldest = queue_oldest_in_flight(step, device, &count);
    if (oldest)
        window_note_arrival(device, oldest, wait_ns, step->now_ns);
}
