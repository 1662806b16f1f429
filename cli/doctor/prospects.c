/*
 * What a PostgreSQL server could gain. Nothing need be installed in it.
 *
 * The answer rests on what the server does while it is watched. Its totals may be mostly from
 * before track_io_timing was switched on, and then show far too little waiting.
 */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/doctor/checks.h"
#include "cli/doctor/finding.h"
#include "cli/doctor/workload.h"
#include "cli/shared/memory.h"
#include "cli/shared/text.h"

#define LEAST_SHARE 0.1 /* of the queries' time, for a gain to be worth a restart */
#define LEAST_WORK_SECONDS 1.0

enum {
    LEAST_SCAN_BLOCKS = 8,
    QUERIES_SHOWN = 5,
    /* In a new session or on a busy server, cached reads take up to this many times as long. */
    CACHED_READ_SPREAD = 10,
};

enum prospect {
    PROSPECT_DIRECT_IO,
    PROSPECT_LITTLE_WAITING,
    PROSPECT_LOOKUPS,
    PROSPECT_QUICK_READS,
    PROSPECT_GAIN,
    PROSPECT_GAIN_UNCOUNTED,
    PROSPECT_RESET,
    PROSPECT_IDLE,
    PROSPECT_QUERIES_UNTIMED,
    PROSPECT_READS_UNTIMED,
    PROSPECT_TIMING_TOO_NEW,
};

#define NEXT_STEP "Load the library, and measure with: foreread trial --for 10m --postgres CONNINFO"

static const char *const conclusions[] = {
    [PROSPECT_DIRECT_IO] =
        "Not worth it here: with debug_io_direct = data, nothing can be prefetched.",
    [PROSPECT_LITTLE_WAITING] =
        "Not worth it here: the queries spend little of their time waiting for a disk.",
    [PROSPECT_LOOKUPS] = "Not worth it here, but for the minutes after a restart: the waiting is "
                         "in lookups of a few rows, which cannot be fetched ahead.",
    [PROSPECT_QUICK_READS] =
        "Probably not worth it here: the mean read takes little longer than one from the OS cache. "
        "`foreread trial` can measure whether the few that wait would gain.",
    [PROSPECT_GAIN] = "It may help. " NEXT_STEP,
    [PROSPECT_GAIN_UNCOUNTED] =
        "It may help, unless those reads are from the OS cache: the server tells that only of "
        "statements that have ended. Ask again with a --for that outlasts them.",
    [PROSPECT_RESET] = "Cannot tell: statistics were reset or dropped meanwhile. Ask again.",
    [PROSPECT_IDLE] = "Cannot tell: the server finished almost no work. Ask again under a typical "
                      "load, or watch for longer with --for.",
    [PROSPECT_QUERIES_UNTIMED] =
        "Cannot tell: before version 14, only pg_stat_statements times the queries.",
    [PROSPECT_READS_UNTIMED] = "Cannot tell without track_io_timing. Switch it on, and ask again.",
    [PROSPECT_TIMING_TOO_NEW] = "Cannot tell: some statements may have run without "
                                "track_io_timing. Ask again in a while.",
};

/* Parallel workers may wait for longer in all than their query runs. */
static double share_of(const struct workload *workload, double seconds)
{
    return fmin(fmax(seconds, 0) / workload->active_seconds, 0.99);
}

/* No prefetching saves the time that it takes to copy a block from the OS cache. */
static double most_gain(const struct workload *workload, double cached_read_seconds)
{
    return share_of(workload, workload->wait_seconds - workload->blocks * cached_read_seconds);
}

static bool is_lookup(const struct statement *statement)
{
    return statement->blocks_read < LEAST_SCAN_BLOCKS * statement->calls;
}

/* Waiting that the statements do not account for may be that of scans. */
static double share_of_waits_in_lookups(const struct workload *workload)
{
    double seconds = 0;
    for (size_t i = 0; i < workload->statements.count; i++) {
        const struct statement *statement = &workload->statements.each[i];
        seconds += is_lookup(statement) && !statement->is_ours ? statement->read_seconds : 0;
    }
    return seconds / workload->wait_seconds;
}

static enum prospect judge_counters(const struct workload *workload, double cached_read_seconds)
{
    const double gain = most_gain(workload, cached_read_seconds);
    if (workload->active_seconds < LEAST_WORK_SECONDS)
        return PROSPECT_IDLE;
    if (gain < LEAST_SHARE)
        return PROSPECT_LITTLE_WAITING;
    if (workload->wait_seconds < CACHED_READ_SPREAD * workload->blocks * cached_read_seconds)
        return PROSPECT_QUICK_READS;
    return gain * (1 - share_of_waits_in_lookups(workload)) < LEAST_SHARE ? PROSPECT_LOOKUPS
                                                                          : PROSPECT_GAIN;
}

/*
 * Whether the looks at pg_stat_activity found much more reading than the server's counters show.
 * The counters miss a statement that is still running, and the waits of one that began before the
 * timing was switched on. The looks are a sample, so two standard deviations are taken off them.
 */
static bool looks_found_more(const struct observation *seen)
{
    const struct looks *looks = &seen->looks;
    const double surely_reading = looks->reading - 2 * sqrt(looks->reading);
    return looks->running * looks->seconds_apart >= LEAST_WORK_SECONDS &&
           surely_reading >= LEAST_SHARE * looks->running &&
           surely_reading * looks->seconds_apart > 2 * seen->recent.wait_seconds;
}

static enum prospect judge_recent(const struct observation *seen, bool sees_all_roles,
                                  double cached_read_seconds)
{
    const struct workload *recent = &seen->recent;
    if (seen->bypasses_cache)
        return PROSPECT_DIRECT_IO;
    if (seen->was_reset)
        return PROSPECT_RESET;
    if (!seen->times_reads)
        return PROSPECT_READS_UNTIMED;
    const enum prospect counted = judge_counters(recent, cached_read_seconds);
    if (counted == PROSPECT_GAIN)
        return counted;
    if (looks_found_more(seen))
        return PROSPECT_GAIN_UNCOUNTED;
    if (!seen->times_queries)
        return PROSPECT_QUERIES_UNTIMED;
    /* Other roles' statements are hidden from the looks, and one may be older than the setting. */
    return !sees_all_roles && seen->seconds_since_reload < recent->active_seconds
               ? PROSPECT_TIMING_TOO_NEW
               : counted;
}

static void show_waiting(const struct workload *workload, const char *period,
                         double cached_read_seconds)
{
    found_ok("%s, queries ran for %s, and spent %s of it (%.0f%%) waiting for reads", period,
             brief_seconds(workload->active_seconds).text,
             brief_seconds(workload->wait_seconds).text,
             100 * share_of(workload, workload->wait_seconds));
    if (workload->reads >= 1)
        found_ok("the mean wait was %s, over %s reads; one from the OS cache takes %s here",
                 brief_seconds(workload->wait_seconds / workload->reads).text,
                 brief_count((uint64_t)workload->reads).text,
                 brief_seconds(cached_read_seconds).text);
    found_ok("at most, prefetching could take %.0f%% off the queries' time",
             100 * most_gain(workload, cached_read_seconds));
}

static int longer_wait_first(const void *left, const void *right)
{
    const struct statement *a = left, *b = right;
    return ORDER(b->read_seconds, a->read_seconds);
}

static void list_statements(struct workload *workload, const char *period)
{
    struct statements *statements = &workload->statements;
    if (statements->count > 0)
        qsort(statements->each, statements->count, sizeof *statements->each, longer_wait_first);
    size_t shown = 0;
    for (size_t i = 0; i < statements->count && shown < QUERIES_SHOWN; i++) {
        const struct statement *statement = &statements->each[i];
        if (statement->is_ours || statement->read_seconds <= workload->active_seconds / 1000)
            continue;
        if (shown++ == 0)
            printf("\nWaiting most %s:\n", period);
        printf("  queryid %" PRId64 ": waited %s of %s, for %.*f blocks a call\n",
               statement->key.queryid, brief_seconds(statement->read_seconds).text,
               brief_seconds(statement->seconds).text, is_lookup(statement),
               statement->blocks_read / statement->calls);
        text_print_statement(statement->text);
    }
}

static void show_server(const struct observation *seen, const struct statement_source *source)
{
    found_ok("PostgreSQL %" PRIu32 ", watched for %s", seen->major_version,
             brief_seconds(seen->seconds).text);
    const enum server_verdict by_version = verdict_on_version(seen->major_version);
    check_server_is_known((struct server){by_version == SERVER_KNOWN && !seen->has_default_sizes
                                              ? SERVER_OF_UNKNOWN_LAYOUT
                                              : by_version,
                                          seen->major_version});
    if (seen->uses_io_uring)
        found_note("The default, io_method = worker, lets the library see all reads.",
                   "with io_method = io_uring, bitmap and sequential scans cannot gain");
    if (!seen->times_reads)
        found_note("Run ALTER SYSTEM SET track_io_timing = on; SELECT pg_reload_conf();",
                   "track_io_timing is off, so the server does not time its reads");
    if (seen->total.statements.failure)
        found_note(source->remedy ? source->remedy : "Mend that, and ask again.",
                   "no queries can be named: %s", seen->total.statements.failure);
    if (!source->sees_all_roles)
        found_note("GRANT pg_read_all_stats to it.", "this role sees only its own queries");
}

static bool shares_agree(const struct workload *a, const struct workload *b)
{
    return fabs(share_of(a, a->wait_seconds) - share_of(b, b->wait_seconds)) < LEAST_SHARE;
}

static void conclude(struct observation *seen, bool sees_all_roles)
{
    static const char since_reset[] = "since the statistics were last reset";
    char *just_now = text_format("in the last %s", brief_seconds(seen->seconds).text);
    const double cached_read_seconds = time_cached_read();
    const enum prospect recent = judge_recent(seen, sees_all_roles, cached_read_seconds);
    const enum prospect total = judge_counters(&seen->total, cached_read_seconds);
    const double total_percent = 100 * share_of(&seen->total, seen->total.wait_seconds);
    const bool has_recent_figures =
        seen->times_reads && !seen->was_reset && seen->recent.active_seconds >= LEAST_WORK_SECONDS;
    const bool totals_agree =
        has_recent_figures && total == recent && shares_agree(&seen->total, &seen->recent);
    /* Reads that were not timed only take waiting out of the totals, so a gain in them is real. */
    const bool totals_stand_in =
        total == PROSPECT_GAIN && (recent == PROSPECT_IDLE || recent == PROSPECT_GAIN_UNCOUNTED);

    if (looks_found_more(seen))
        found_ok("%s, running queries were found in a read %.0f%% of the time", just_now,
                 100 * seen->looks.reading / seen->looks.running);
    else if (has_recent_figures)
        show_waiting(&seen->recent, just_now, cached_read_seconds);
    if (totals_stand_in)
        found_ok("%s, queries ran for %s, and spent at least %.0f%% of it waiting for reads",
                 since_reset, brief_seconds(seen->total.active_seconds).text, total_percent);
    else if (total == PROSPECT_GAIN && has_recent_figures && recent != PROSPECT_GAIN)
        found_note("Ask again while the work that waits is running.",
                   "%s, queries spent %.0f%% of their time in reads, so other work may gain",
                   since_reset, total_percent);
    if (totals_agree || totals_stand_in)
        list_statements(&seen->total, since_reset);
    else if (has_recent_figures)
        list_statements(&seen->recent, just_now);

    if (totals_stand_in)
        printf("\nThis answer is for the work done %s, as little ended %s.\n", since_reset,
               just_now);
    else
        printf("\nThis answer is for the work done %s%s.\n", just_now,
               totals_agree ? ", and the totals since the last reset agree" : " only");
    puts(conclusions[totals_stand_in ? total : recent]);
    free(just_now);
}

void check_prospects(const char *conninfo, double seconds)
{
    struct connection connection = {.conninfo = conninfo};
    struct statement_source source = statements_open(&connection);
    if (isatty(STDERR_FILENO))
        warn_user("watching the server for %s", brief_seconds(seconds).text);
    struct observation seen = observe_server(&source, seconds);
    connection_close(&connection);
    show_server(&seen, &source);
    conclude(&seen, source.sees_all_roles);
    observation_free(&seen);
    statements_close(&source);
}
