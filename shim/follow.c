#include "shim/follow.h"

#include "include/os.h"
#include "shim/budget.h"
#include "shim/hints.h"
#include "shim/load.h"
#include "shim/platform/platform.h"
#include "shim/postgres/io_workers.h"
#include "shim/postgres/statement.h"
#include "shim/process.h"
#include "shim/relay.h"
#include "shim/state/state.h"
#include "shim/wait.h"

#define FARTHEST_HOST_LEAD_BYTES (256 * MIB)

enum {
    HOST_HINT_LASTS_READS = 16,
    SCAN_LIVES_READS = 64, /* of others, as on the inner side of a join */
};

struct engine shim_engine;
PER_THREAD struct follower follower;

void follow_start(void)
{
    shim_engine = (struct engine){.settings = &shim_settings,
                                  .platform = &shim_platform,
                                  .devices = state_devices(),
                                  .rate_clock = state_rate_clock(),
                                  .relay = relay_start(),
                                  .warm = state_warm()};
}

void follow_forked(void)
{
    /* A signal handler may have forked in the middle of a hook, which will go on. */
    if (!follower.reader.held)
        platform_wipe();
    follower.reader.id = follower.scan_reads = 0;
    follower.reader.has_been_cold = false;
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
    read->idle_hint_share = hints_idle_share();
    read->threads_per_processor = load_threads_per_processor();
    read->statement = statement_reading(PEEK(entry->name));
    read->for_others = io_workers_include_us();
}

struct reader *follow_reader(void)
{
    /* Processes may share an address, and those of two pid namespaces an id, but hardly both. */
    if (!follower.reader.id)
        follower.reader.id = ((uint64_t)OS_CALL(gettid) << 40 ^ (uintptr_t)&follower) | 1;
    return &follower.reader;
}

void follow_consult(const struct read_event *read, struct outcome *outcome)
{
    engine_read(&shim_engine, follow_reader(), read, state_mode() == MODE_OBSERVE, outcome);
    const int64_t saved_ns = (int64_t)outcome->tally.counts[COUNT_SAVED_NS];
    /* With all processors busy, a lookup that warming has spared a wait only queues for one. */
    if (saved_ns > 0 && (outcome->foreseen || read->threads_per_processor == 1))
        budget_credit_saving((uint64_t)saved_ns);
}

void follow_read(struct fd_entry *entry, const struct read_event *read, struct outcome *outcome)
{
    follow_consult(read, outcome);
    follower.shown_read = follower.reads;
    if (read->relayed && (read->waited || outcome->foreseen))
        relay_note_cold(read->now_ns);
    if (outcome->hint_count > 0)
        follower.hint_ns = hints_issue(outcome, read->file.fd);
    /* A scan is wanted on its fd, which a pool of threads may share, and in its thread, which may
     * read an index for it. The hits that follow the kernel's readahead tell if that keeps up. */
    if (wait_is_cold() && (outcome->scan_is_live || read->fetched_bytes > pages_of(read))) {
        POKE(entry->wanted_reads, SCAN_LIVES_READS);
        POKE(entry->has_scan, outcome->scan_is_live);
        follower.scan_reads = outcome->scan_is_live ? SCAN_LIVES_READS : follower.scan_reads;
    }
}

void follow_keep_watching(void)
{
    follower.scan_reads = SCAN_LIVES_READS;
}
