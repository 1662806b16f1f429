/*
 * The link between the library and its policy. It describes a read in the engine's terms, hands it
 * over, and carries the hints that come back to the back end. What the hints saved goes to the
 * budget, and all counts go to the operator's figures.
 */
#include "shim/follow.h"

#include "include/os.h"
#include "shim/backend/backend.h"
#include "shim/budget.h"
#include "shim/os/clock.h"
#include "shim/platform/platform.h"
#include "shim/postgres.h"
#include "shim/process.h"
#include "shim/scout/pages.h"
#include "shim/state/state.h"
#include "shim/stats.h"
#include "shim/wait.h"

#define FARTHEST_HOST_LEAD_BYTES (256 * MIB)

/* After this long without a cold read, cached ones are no part of a relayed stream. */
#define RELAY_LASTS_NS SECOND

enum {
    HOST_HINT_LASTS_READS = 16,
    STREAM_LIVES_READS = 64, /* of others, as on the inner side of a join */
    RELAY_READS_PER_PROCESS = 32,
    ADVICE_PER_BATCH = 16,
};

struct relay {
    _Atomic uint64_t cold_at_ns;
    _Alignas(64) uint8_t policy[STATE_RELAY_BYTES - 64];
};

_Static_assert(sizeof(struct relay) == STATE_RELAY_BYTES, "it fills its room");

struct engine shim_engine;
PER_THREAD struct follower follower;
_Atomic uint32_t relay_reads_left;

/* The bytes of the thread's last few hints, and the part of them that was not cached already. */
static PER_THREAD struct {
    uint64_t hinted_bytes;
    uint64_t fetched_bytes;
} recent;

void follow_start(void)
{
    struct relay *relay = state_relay();
    POKE(relay_reads_left, relay ? RELAY_READS_PER_PROCESS : 0);
    shim_engine = (struct engine){.settings = &shim_settings,
                                  .platform = &shim_platform,
                                  .devices = state_devices(),
                                  .traffic = state_traffic(),
                                  .rate_clock = state_rate_clock(),
                                  .relay = relay ? BUFFER_OF(relay->policy) : (struct buffer){0},
                                  .warm = state_warm()};
}

void follow_forked(void)
{
    /* A signal handler may have forked in the middle of a hook, which will go on. */
    if (!follower.reader.held_source && !follower.reader.held_queue)
        platform_wipe();
    follower.reader.id = follower.stream_reads = 0;
    follower.reader.has_been_cold = false;
    follower.reader.record.job_seen_ns = 0;
    /* A server's children each run scans of their own, which the relay would mix up. */
    POKE(relay_reads_left, 0);
}

bool relay_takes(bool waited, uint64_t now_ns)
{
    const struct relay *relay = state_relay();
    POKE(relay_reads_left, (uint32_t)excess(PEEK(relay_reads_left), 1));
    return waited || distance(now_ns, PEEK(relay->cold_at_ns)) < RELAY_LASTS_NS;
}

/* ---- Giving hints ---- */

struct batch {
    struct advice advice[ADVICE_PER_BATCH];
    uint32_t count;
    uint64_t fallbacks;
};

static void flush(struct batch *batch)
{
    /* Another thread may confine the process at any time. A filter may well kill for a ring. */
    if (batch->count > 0 && !sandbox_forbids_us()) {
        const bool wants_ring = shim_settings.backend == BACKEND_IO_URING;
        /* A ring's workers are threads, and a process that has threads sends no scout. */
        const bool uses_ring = wants_ring && !shim_settings.scout && !sandbox_has_filter();
        const uint32_t by_fadvise = backend_advise(uses_ring, batch->advice, batch->count);
        batch->fallbacks += wants_ring ? by_fadvise : 0;
    }
    batch->count = 0;
}

static void add_advice(struct batch *batch, int fd, uint64_t offset, uint64_t length)
{
    if (batch->count == ADVICE_PER_BATCH)
        flush(batch);
    batch->advice[batch->count++] = (struct advice){fd, (uint32_t)length, offset};
}

/*
 * Linux cuts one hint to the larger of the device's readahead and request sizes, and says nothing.
 * Few devices have both below the usual readahead. A longer hint is therefore followed by pieces
 * of that size: they fetch the rest if it was cut, and find it on its way if not.
 */
static void add_hint(struct batch *batch, const struct hint *hint, struct tally *tally)
{
    const uint64_t length = hint->length;
    add_advice(batch, hint->fd, hint->offset, length);
    for (uint64_t done = USUAL_READAHEAD_BYTES; done < length; done += USUAL_READAHEAD_BYTES)
        add_advice(batch, hint->fd, hint->offset + done,
                   least(length - done, USUAL_READAHEAD_BYTES));
    tally->counts[COUNT_HINTS] += (length + USUAL_READAHEAD_BYTES - 1) / USUAL_READAHEAD_BYTES;
    tally->counts[COUNT_HINTED_BYTES] += length;
}

uint64_t follow_hints(struct outcome *outcome, int32_t fd)
{
    if (outcome->hint_count == 0)
        return 0;
    const uint64_t started_ns = clock_now_ns();
    uint64_t bytes = 0;
    struct batch batch;
    batch.fallbacks = batch.count = 0;
    for (uint32_t i = 0; i < outcome->hint_count; i++) {
        const struct hint *hint = &outcome->hints[i];
        bytes += hint->length;
        if (hint->fd == fd && hint->pattern == outcome->tally.pattern) {
            add_hint(&batch, hint, &outcome->tally);
        } else {
            struct tally apart = {.pattern = hint->pattern};
            add_hint(&batch, hint, &apart);
            stats_add(fd_slot(hint->fd), &apart);
        }
    }
    flush(&batch);
    if (sandbox_forbids_us())
        return 0;
    const uint64_t spent_ns = excess(clock_now_ns(), started_ns);
    recent.hinted_bytes = recent.hinted_bytes / 2 + bytes;
    recent.fetched_bytes =
        recent.fetched_bytes / 2 + wait_note_hints(bytes, PEEK(fd_slot(fd)->accounting));
    outcome->tally.counts[COUNT_FALLBACK_HINTS] += batch.fallbacks;
    outcome->tally.counts[COUNT_HINT_NS] += spent_ns;
    return spent_ns;
}

/* ---- Events ---- */

void follow_event(struct event event, struct outcome *outcome)
{
    /* Processes may share an address, and those of two pid namespaces an id, but hardly both. */
    if (!follower.reader.id && event.kind != EVENT_ABANDON)
        follower.reader.id = ((uint64_t)OS_CALL(gettid) << 40 ^ (uintptr_t)&follower) | 1;
    event.observing = state_mode() == MODE_OBSERVE;
    engine_handle(&shim_engine, &follower.reader, &event, outcome);
}

void follow_describe(const struct fd_entry *entry, struct read_event *read)
{
    read->file = (struct file){.fd = read->file.fd,
                               .part = PEEK(entry->part),
                               .series = PEEK(entry->series),
                               .id = PEEK(entry->id),
                               .device = PEEK(entry->device),
                               .bytes = PEEK(entry->bytes)};
    const uint32_t host_hint_read = PEEK(entry->host_hint_read);
    read->host_hints = host_hint_read && read->file_reads - host_hint_read < HOST_HINT_LASTS_READS;
    const uint64_t lead = excess(PEEK(entry->host_hint_end), read->offset + read->length);
    read->host_lead = read->host_hints && lead < FARTHEST_HOST_LEAD_BYTES ? lead : 0;
    read->host_depth = read->host_lead ? PEEK(entry->host_hints_unread) : 0;
    read->said_random = PEEK(entry->said_random);
    read->unseen_reads = follower.reads - follower.shown_read - 1;
    read->idle_hint_share =
        scale(excess(recent.hinted_bytes, recent.fetched_bytes), CERTAIN, recent.hinted_bytes);
    read->threads_per_processor = load_threads_per_processor();
    read->statement = statement_reading(PEEK(entry->name));
    read->scouts_withheld = !state_allows_scouts();
    read->for_others = io_workers_include_us();
}

static void credit_budget(const struct read_event *read, const struct outcome *outcome)
{
    const int64_t saved_ns = (int64_t)outcome->tally.counts[COUNT_SAVED_NS];
    const uint64_t gain_ns = saved_ns > 0 ? (uint64_t)saved_ns : 0;
    /* With all processors busy, a lookup that warming has spared a wait only queues for one. */
    if (gain_ns > 0 && (outcome->hit || read->threads_per_processor == 1))
        budget_credit_saving(gain_ns);
    if (outcome->scouted)
        budget_credit_scout(&state_scouts()->debt_ends_ns, gain_ns + outcome->orders.find_price_ns,
                            read->now_ns);
}

void follow_read(struct fd_entry *entry, const struct read_event *read, struct outcome *outcome)
{
    follow_event((struct event){EVENT_READ, read->now_ns, .read = read}, outcome);
    credit_budget(read, outcome);
    if (read->statement && !read->scouts_withheld && read->data.length > 0)
        POKE(entry->page_kind, (uint8_t)page_kind_of(read->data));
    if (!read->sampled_reads) {
        follower.shown_read = follower.reads;
        follower.hint_ns = follow_hints(outcome, read->file.fd);
    }
    stats_add(entry, &outcome->tally);
    if (read->relayed && (read->waited || outcome->hit))
        POKE(((struct relay *)state_relay())->cold_at_ns, read->now_ns);

    /*
     * A live stream wants the next reads of its fd, which a pool of threads may share, and those of
     * its thread, which may read an index for it. The reads after the kernel's own readahead are
     * wanted too, since they tell whether that keeps up.
     */
    if (wait_is_cold() && (outcome->stream_is_live || read->fetched_bytes > pages_of(read))) {
        POKE(entry->wanted_reads, STREAM_LIVES_READS);
        POKE(entry->has_stream, outcome->stream_is_live);
        if (outcome->stream_is_live)
            follow_keep_watching();
    }
}

void follow_keep_watching(void)
{
    follower.stream_reads = STREAM_LIVES_READS;
}
