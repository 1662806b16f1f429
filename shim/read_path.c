#include "shim/read_path.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "include/arithmetic.h"
#include "shim/fd/identity.h"
#include "shim/hints.h"
#include "shim/leaves.h"
#include "shim/report.h"
#include "shim/state/state.h"

/* The kernel's first readahead covers most of a file smaller than this. */
#define SMALL_FILE (64 * KIB)
/* A read this long may be of a file system whose input the kernel does not count. */
#define SUSPICIOUS_NS (100 * MICROSECOND)
#define FARTHEST_HOST_LEAD (256 * MIB)

enum { HOST_HINT_LASTS_READS = 16 };

/* Writes, and reads through a shared or duplicated fd, move the position unseen. */
static bool find_offset(struct fd_entry *entry, struct read_call *call, bool waited)
{
    if (call->style == READ_AT_POSITION && (call->offset < 0 || (waited && !call->offset_sure))) {
        const int64_t position = syscall(SYS_lseek, (long)call->fd, 0L, (long)SEEK_CUR);
        POKE(entry->position, position);
        call->offset = position < 0 ? NO_POSITION : position - (int64_t)call->length;
    }
    return call->offset >= 0;
}

static void describe(const struct fd_entry *entry, const struct read_call *call,
                     struct read_event *event)
{
    event->file = PEEK(entry->inode) + (PEEK(entry->device) << 40);
    event->family = PEEK(entry->family);
    event->segment = PEEK(entry->segment);
    event->offset = (uint64_t)call->offset;
    event->file_bytes = PEEK(entry->bytes);
    event->coasted_from = PEEK(entry->coast_start);
    if (PEEK(entry->coast_end) == event->offset + event->length &&
        event->coasted_from <= event->offset)
        event->coasted = excess(PEEK(entry->coast_bytes), event->length);

    const uint32_t host_hint_read = PEEK(entry->host_hint_read);
    event->host_hints =
        host_hint_read && PEEK(entry->reads) - host_hint_read < HOST_HINT_LASTS_READS;
    const uint64_t lead = excess(PEEK(entry->host_hint_end), event->offset + event->length);
    event->host_lead = event->host_hints && lead < FARTHEST_HOST_LEAD ? lead : 0;
}

static __attribute__((noinline)) void govern(struct fd_entry *entry, const struct read_call *call,
                                             const struct read_event *event, bool relayed)
{
    const struct governor governor = {
        .limits = &shim_settings.limits,
        .device = state_device(PEEK(entry->device), event->now_ns),
        .rate_clock = state_rate_clock(),
        .reader = &vigil.reader,
        .observing = state_mode() == MODE_OBSERVE,
    };
    struct outcome outcome;
    outcome.hint_count = 0;
    outcome.claimed = outcome.may_coast = outcome.foreseen = false;
    outcome.tally = (struct tally){.restraint = RESTRAINT_NO_PATTERN};

    if (vigil.awake && shim_settings.postgres)
        leaves_read(call, &governor, event, &outcome);
    if (vigil.awake)
        streams_read(&governor, event, &outcome);
    POKE(entry->coast_bytes, 0);
    POKE(entry->coast_start, event->offset + event->length);
    POKE(entry->coast_end, outcome.may_coast ? event->offset + event->length : 0);
    if (relayed)
        streams_relay(&governor, event, &outcome);
    if (outcome.hint_count > 0)
        hints_issue(&outcome, event);

    vigil.hint_ns = outcome.tally.counts[COUNT_HINT_NS];
    vigil_account(event, &outcome);
    outcome.tally.counts[COUNT_WAITS] = event->waited;
    outcome.tally.counts[COUNT_WAIT_NS] = event->waited ? event->duration_ns : 0;
    report_tally(entry, call->fd, &outcome.tally);
}

static void judge(struct fd_entry *entry, const struct read_call *call, struct read_event *event)
{
    if (PEEK(entry->reads) > 1 && !vigil_is_listening(event->duration_ns))
        return;
    /* Waiting is what pipes and sockets do. Once known, they are not timed again. */
    if (!PEEK(entry->positioned) || event->duration_ns >= SUSPICIOUS_NS ||
        PEEK(entry->kind) > FD_FILE)
        identity_confirm(entry, call->fd, SMALL_FILE, event->now_ns);
    if (PEEK(entry->kind) <= FD_FILE)
        vigil_judge(event, PEEK(entry->unaccounted));
}

/* Returns false if the read is not one for the policy. */
static bool follow(struct fd_entry *entry, struct read_call *call, bool has_leaves)
{
    const bool slow = vigil_is_slow(call->ticks, call->length);
    const bool may_relay = streams_may_relay(entry);
    if (!slow && !vigil.awake && !may_relay)
        return false;
    struct read_event event = {
        .fd = call->fd,
        .length = call->length,
        .now_ns = clock_now_ns(),
        .hint_ns = vigil.hint_ns,
    };
    event.duration_ns = clock_ticks_to_ns(call->ticks, event.now_ns);
    if (slow)
        judge(entry, call, &event);

    const bool relayed = may_relay && streams_try_relay(event.waited, event.now_ns);
    if (!vigil.awake && !relayed)
        return false;
    /* A file that has never made the reader wait is not worth a question to the kernel. */
    const bool worth_asking = event.waited || has_leaves || relayed;
    if (worth_asking)
        identity_confirm(entry, call->fd, has_leaves ? 0 : SMALL_FILE, event.now_ns);
    if (PEEK(entry->kind) != FD_FILE || !find_offset(entry, call, event.waited)) {
        vigil_account(&event, &(const struct outcome){0});
        return false;
    }
    describe(entry, call, &event);
    govern(entry, call, &event, relayed);
    return true;
}

static void do_routine(struct fd_entry *entry, int fd)
{
    if (PEEK(leaves_room_in_use))
        leaves_tidy();
    if (!shim_reports())
        return;
    if (PEEK(entry->kind) == FD_UNKNOWN)
        identity_confirm(entry, fd, 0, clock_now_ns());
    report_tally(entry, fd, &(struct tally){.restraint = RESTRAINT_CACHED});
}

void watch_attend(struct fd_entry *entry, struct read_call *call)
{
    /* Another thread may have confined the process during the read. */
    if (!shim_active())
        return;
    const int saved_errno = errno;
    bool followed = false;
    if (state_mode() == MODE_OFF) {
        vigil.awake = false;
    } else {
        if (watch_may_hold_leaves(call))
            POKE(entry->holds_index, true);
        const bool has_leaves = watch_may_hold_leaves(call) && leaves_present(call);
        followed = follow(entry, call, has_leaves);
        if (has_leaves && !vigil.awake && vigil_wants_leaves() && PEEK(entry->kind) <= FD_FILE)
            leaves_set_aside(call, PEEK(entry->reads));
    }
    if (!followed && PEEK(entry->reads) % READS_PER_ROUTINE == 0)
        do_routine(entry, call->fd);
    errno = saved_errno;
}
