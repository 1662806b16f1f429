/*
 * Gathers each fd's counts, and reports them to the shared state at the times that stats.h gives.
 */
#include "shim/stats.h"

#include "shim/budget.h"
#include "shim/fd/fd.h"
#include "shim/guard/guard.h"
#include "shim/os/clock.h"
#include "shim/process.h"
#include "shim/state/state.h"

/* Time at stake, for a report. After a sleep one takes up to 10 µs, which predicting needs more. */
#define REPORTED_AT_LEISURE_NS MILLISECOND
#define REPORTED_NS (64 * MILLISECOND)

enum {
    LEAST_BATCH_READS = 64,
    MOST_BATCH_READS = 1024,
    READS_OF_A_LARGE_FILE = 16, /* which is worth a record of its own */
};

static bool is_due(const struct unreported *unreported)
{
    const int64_t saved_ns = (int64_t)PEEK(unreported->counts[COUNT_SAVED_NS]);
    return PEEK(unreported->counts[COUNT_WAIT_NS]) + PEEK(unreported->counts[COUNT_HINT_NS]) +
               (saved_ns > 0 ? (uint64_t)saved_ns : 0) >=
           (budget_has_surplus(PROSPECT_NONE) ? REPORTED_AT_LEISURE_NS : REPORTED_NS);
}

/* Whether prefetching could have shortened waits that observe mode has given this reason for. */
static bool could_be_saved(enum reason reason)
{
    return reason == REASON_MODE || reason == REASON_UNPROVEN || reason == REASON_WORKER ||
           reason == REASON_ROW_BY_ROW;
}

/*
 * Our own time comes off what was saved, at its price. What could be saved is a plain upper bound.
 */
static void finish_estimates(struct tally *tally)
{
    uint64_t *const counts = tally->counts;
    if (state_mode() == MODE_OBSERVE && could_be_saved(tally->reason))
        counts[COUNT_SAVABLE_NS] = counts[COUNT_WAIT_NS];
    counts[COUNT_SAVED_NS] -= counts[COUNT_HINT_NS] * load_threads_per_processor();
    if (state_mode() == MODE_ON)
        counts[COUNT_SAVED_NS] -= counts[COUNT_WATCH_NS] * load_price();
}

/* `file` is NULL for reads that belong to no known file. */
static void report(struct unreported *unreported, const struct state_file_ref *file, uint32_t reads)
{
    struct tally tally = {.pattern = PEEK(unreported->pattern),
                          .reason = file ? PEEK(unreported->reason) : REASON_SMALL_FILE};
    for (size_t i = 0; i < TALLY_KINDS; i++)
        tally.counts[i] = unreported_take(unreported, i);
    tally.counts[COUNT_READS] += reads;
    tally.counts[COUNT_WATCH_NS] = budget.unreported_ns;
    budget.unreported_ns = 0;
    if (!state_refresh())
        return;
    if (!record_is_cold(&tally)) {
        tally.pattern = PATTERN_NONE;
        tally.reason = state_mode() == MODE_OFF ? REASON_MODE : REASON_CACHED;
    }
    finish_estimates(&tally);
    state_count(file, &tally);
}

static bool orphans_are_due(void)
{
    return PEEK(fd_orphans.counts[COUNT_READS]) >= LEAST_BATCH_READS || is_due(&fd_orphans);
}

void stats_report(struct fd_entry *entry)
{
    const int fd = fd_of(entry);
    const uint32_t reads = fd_take_unreported_reads(entry);
    if (PEEK(entry->kind) == FD_UNKNOWN && PEEK(entry->reads) >= READS_OF_A_LARGE_FILE)
        identity_confirm(entry, fd, 0, clock_now_ns());
    const struct state_file_ref file = {
        PEEK(entry->device), PEEK(entry->inode),
        PEEK(entry->id),     PEEK(entry->series) + PEEK(entry->part),
        &entry->total_hint,  fd};
    if (identity_is_file(entry, fd))
        report(&entry->unreported, PEEK(entry->kind) == FD_UNKNOWN ? NULL : &file, reads);
    else
        unreported_move(&(struct unreported){0}, &entry->unreported);
    if (orphans_are_due())
        report(&fd_orphans, NULL, 0);
}

/* Waits and hinted bytes are also added up by reason and by pattern. */
static void give_verdict(struct fd_entry *entry, enum pattern pattern, enum reason reason)
{
    struct unreported *const unreported = &entry->unreported;
    if ((PEEK(unreported->reason) != reason && PEEK(unreported->counts[COUNT_WAITS])) ||
        (PEEK(unreported->pattern) != pattern && PEEK(unreported->counts[COUNT_HINTS])))
        stats_report(entry);
    POKE(unreported->pattern, (uint8_t)pattern);
    POKE(unreported->reason, (uint8_t)reason);
}

void stats_add(struct fd_entry *entry, const struct tally *tally)
{
    if (!shim_reports())
        return;
    if (tally->reason != REASON_CACHED || tally->counts[COUNT_HINTS])
        give_verdict(entry, tally->pattern, tally->reason);
    for (size_t i = 0; i < TALLY_KINDS; i++)
        record_add(&AT(entry->unreported.counts, i), tally->counts[i]);
}

void stats_add_waits(struct fd_entry *entry, uint32_t waits, uint64_t each_ns, bool followed)
{
    if (!shim_reports())
        return;
    struct unreported *const unreported = &entry->unreported;
    if (PEEK(entry->kind) == FD_EXCLUDED)
        POKE(unreported->reason, REASON_EXCLUDED);
    else if (state_mode() == MODE_OFF)
        POKE(unreported->reason, REASON_MODE);
    else if (!followed && PEEK(unreported->reason) == REASON_NONE)
        POKE(unreported->reason, REASON_NO_GAIN);
    ADD(unreported->counts[COUNT_WAITS], waits);
    ADD(unreported->counts[COUNT_WAIT_NS], waits * each_ns);
    /* An fd that is only guessed to be a file may be a pipe. Only its own counts can be undone. */
    if (PEEK(entry->kind) != FD_UNKNOWN || PEEK(entry->seekable))
        state_gather_waits(waits, each_ns);
}

void stats_add_hinting(struct fd_entry *entry, uint64_t spent_ns)
{
    if (!shim_reports())
        return;
    ADD(entry->unreported.counts[COUNT_HINT_NS], spent_ns);
}

/* The batches grow, up to an eighth of the fd's reads so far. */
bool stats_batch_is_full(const struct fd_entry *entry)
{
    return PEEK(entry->unseen_hits) >=
           clamp(PEEK(entry->reads) / 8, LEAST_BATCH_READS, MOST_BATCH_READS);
}

bool stats_are_due(const struct fd_entry *entry)
{
    return shim_reports() && PEEK(entry->kind) <= FD_FILE &&
           (stats_batch_is_full(entry) || is_due(&entry->unreported) || orphans_are_due());
}

void stats_add_copy(int fd, uint64_t waited_ns)
{
    struct fd_entry *const entry = fd_get(fd);
    POKE(entry->reads, PEEK(entry->reads) + 1);
    POKE(entry->position, NO_POSITION);
    if (waited_ns == 0 || !state_refresh())
        return;
    identity_confirm(entry, fd, SMALL_FILE_BYTES, clock_now_ns());
    stats_report(entry);
    const struct tally tally = {.counts = {[COUNT_WAITS] = 1, [COUNT_WAIT_NS] = waited_ns},
                                .reason = REASON_COPY};
    state_gather_waits(1, waited_ns);
    if (PEEK(entry->kind) == FD_UNKNOWN) {
        state_count(NULL, &tally);
        return;
    }
    stats_add(entry, &tally);
    stats_report(entry);
}

static void report_closing(void *entry)
{
    stats_report(entry);
}

/* What is not reported here joins the orphans. Only a file that is known has a record to lose. */
void stats_close(struct fd_entry *entry)
{
    const uint8_t kind = PEEK(entry->kind);
    if (!shim_reports() || kind > FD_FILE || !fd_has_unreported(entry))
        return;
    if (kind == FD_UNKNOWN && (PEEK(entry->seekable) || !budget_has_surplus(PROSPECT_NONE))) {
        POKE(entry->seekable, identity_is_likely_file(entry));
        return;
    }
    const uint64_t started_ns = clock_now_ns();
    if (guard_run(report_closing, entry) && shim_active())
        budget_spend(excess(clock_now_ns(), started_ns));
}

void stats_report_all(void)
{
    for (uint32_t slot = 0; slot < fd_slots_used(); slot++)
        if (fd_of(&fd_table[slot]) >= 0 && fd_has_unreported(&fd_table[slot]))
            stats_report(&fd_table[slot]);
    if (PEEK(fd_orphans.counts[COUNT_READS]) > 0 || budget.unreported_ns > 0)
        report(&fd_orphans, NULL, 0);
}

/* The parent will report what had gathered. */
void stats_forked(void)
{
    struct unreported discarded = {0};
    unreported_move(&discarded, &fd_orphans);
    for (uint32_t slot = 0; shim_reports() && slot < fd_slots_used(); slot++)
        if (fd_has_unreported(&fd_table[slot])) {
            fd_take_unreported_reads(&fd_table[slot]);
            unreported_move(&discarded, &fd_table[slot].unreported);
        }
}
