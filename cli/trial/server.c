/*
 * A trial of a running server. Prefetching, or only its scouts, goes on and off in slices of time,
 * and the server's work is read at the end of each slice.
 */
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/shared/capture.h"
#include "cli/shared/clock.h"
#include "cli/shared/names.h"
#include "cli/shared/text.h"
#include "cli/trial/lease.h"
#include "cli/trial/pairs.h"
#include "cli/trial/queries.h"

/* ---- What the processes that share the state file have done so far, and in one slice ---- */

struct reading {
    double seconds;
    struct totals totals;
    size_t process_count;
    struct process_usage processes[STATE_PROCESSES]; /* the live ones */
};

struct slice {
    struct arm_totals totals;
    struct slice_waits waits;
    double busy_seconds; /* on a processor or waiting for a read, summed over the processes */
};

/* The caller frees it. */
static struct reading *reading_take(int state_fd)
{
    struct snapshot *snapshot = snapshot_take_or_fail(state_fd);
    if (snapshot->damage)
        fail("the state file is damaged: %s; see foreread doctor", snapshot->damage);
    struct reading *reading = allocated(calloc(1, sizeof *reading));
    reading->seconds = clock_seconds();
    reading->totals = snapshot->totals;
    for (size_t i = 0; i < snapshot->live_count; i++)
        if (process_usage_of(snapshot->processes[i].pid,
                             &reading->processes[reading->process_count]))
            reading->process_count++;
    free(snapshot);
    return reading;
}

static bool has_process(const struct reading *reading, pid_t pid)
{
    for (size_t i = 0; i < reading->process_count; i++)
        if (reading->processes[i].pid == pid)
            return true;
    return false;
}

/* What a process used in all has gone to its parent when it has ended, if that is among them. */
static struct process_usage usage_since(const struct reading *now, const struct reading *before)
{
    struct process_usage sum = {0};
    for (size_t i = 0; i < now->process_count; i++) {
        sum.processor_seconds += now->processes[i].processor_seconds;
        sum.device_bytes += now->processes[i].device_bytes;
    }
    for (size_t i = 0; i < before->process_count; i++) {
        const struct process_usage *process = &before->processes[i];
        if (!has_process(now, process->pid) && !has_process(now, process->parent))
            continue;
        sum.processor_seconds -= process->processor_seconds;
        sum.device_bytes -= process->device_bytes;
    }
    return sum;
}

static struct slice reading_since(const struct reading *now, const struct reading *before)
{
    struct totals added = now->totals;
    totals_subtract(&added, &before->totals);
    const uint64_t *const counts = added.counts;
    const struct process_usage usage = usage_since(now, before);
    const double wait_seconds = (double)counts[COUNT_WAIT_NS] / SECOND;
    /* The kernel's figure misses brief processes whose parent is not among them. */
    const double own_seconds = (double)(counts[COUNT_HINT_NS] + added.watch_ns) / SECOND;
    struct slice slice = {
        .totals = {now->seconds - before->seconds, usage.device_bytes < 0 ? 0 : usage.device_bytes,
                   (double)counts[COUNT_READS], (double)counts[COUNT_WAITS], wait_seconds},
        .waits.without_wait = (double)excess(counts[COUNT_READS], counts[COUNT_WAITS]),
        .busy_seconds = wait_seconds + fmax(usage.processor_seconds, own_seconds),
    };
    for (size_t i = 0; i < WAIT_BUCKETS; i++)
        slice.waits.buckets[i] = (double)added.waits.buckets[i];
    return slice;
}

/* ---- The trial ---- */

/* A query counts in the slice in which it ends, so slices are as long as enough pairs allow. */
enum { LEAST_PAIRS_OF_SLICES = 8, USUAL_PAIR_SECONDS = 20, NAP_MICROSECONDS = 100000 };

#define BACKENDS                                                                                 \
    "SELECT " OWN_QUERY_MARK " pid, extract(epoch FROM clock_timestamp() - backend_start) FROM " \
    "pg_stat_activity WHERE backend_start IS NOT NULL"

/* At most this passes between a new backend's taking its slot and its noting the time. */
#define START_SECONDS 1.0

/* Of all waits. The two counts differ a little, because they are not reported at the same time. */
#define LEAST_SHARE_IN_HISTOGRAM 0.9

struct trial {
    int state_fd;
    double slice_seconds;
    double slice_end;
    struct reading *latest;
    struct series reads;
    struct slice_waits waits[ARMS][MOST_PAIRS];
    struct queries *queries; /* NULL if no server is asked */
};

static bool may_go_on(void)
{
    return !trial_interruption && lease_is_held();
}

/* Both arms get slices of one length, even when taking the figures is slow. */
static void sleep_through_slice(struct trial *trial)
{
    trial->slice_end =
        fmax(trial->slice_end, clock_seconds() - trial->slice_seconds / 2) + trial->slice_seconds;
    for (double left; may_go_on() && (left = trial->slice_end - clock_seconds()) > 0;)
        usleep((useconds_t)fmin(left * 1e6, NAP_MICROSECONDS));
}

static struct lease_terms terms_of(const struct trial_result *result, enum arm arm)
{
    if (arm == ARM_WITH)
        return (struct lease_terms){MODE_ON, false};
    return (struct lease_terms){result->of_scouts ? MODE_ON : MODE_OFF, result->of_scouts};
}

static void run_pair(struct trial *trial, struct trial_result *result)
{
    struct arm_totals arms[ARMS];
    if (trial->queries)
        queries_begin_pair(trial->queries);
    enum arm arm = draw_first_arm();
    for (int turn = 0; turn < ARMS; turn++, arm = !arm) {
        lease_set_terms(terms_of(result, arm));
        sleep_through_slice(trial);
        if (!may_go_on())
            return;
        if (trial->queries)
            queries_end_slice(trial->queries, arm);
        struct reading *now = reading_take(trial->state_fd);
        const struct slice slice = reading_since(now, trial->latest);
        free(trial->latest);
        trial->latest = now;
        arms[arm] = slice.totals;
        trial->waits[arm][result->pairs] = slice.waits;
        trial->reads.pairs[result->pairs][arm] =
            (struct effort){slice.totals.reads, slice.busy_seconds};
    }
    if (trial->queries)
        queries_end_pair(trial->queries);
    result_add_arms(result, arms);
}

/*
 * Checks that the server which will be timed is the one that will be switched: one of its backends
 * must hold a slot in the state file. A server on another machine or in another container can have
 * a backend with the same pid, so the two must also be of one age.
 */
static void check_same_server(struct connection *connection, int state_fd, const char *path)
{
    enum { PID, AGE_SECONDS, COLUMNS };
    const double asked = (double)clock_ns(CLOCK_BOOTTIME) / SECOND;
    struct answer backends = connection_ask_or_fail(connection, BACKENDS);
    const double answered = (double)clock_ns(CLOCK_BOOTTIME) / SECOND;
    struct snapshot *snapshot = snapshot_take_or_fail(state_fd);
    bool same = false;
    for (const char *row[COLUMNS]; !same && answer_take_row(&backends, row, COLUMNS);) {
        const double age = strtod(row[AGE_SECONDS], NULL);
        for (size_t i = 0; i < snapshot->live_count; i++) {
            const double claimed = (double)snapshot->processes[i].claimed_ns / SECOND;
            same |= snapshot->processes[i].own_pid == strtol(row[PID], NULL, 10) &&
                    claimed + age > asked - START_SECONDS &&
                    claimed + age < answered + START_SECONDS;
        }
    }
    if (!same)
        fail("the server that --postgres names does not use the state file %s, so the trial would "
             "switch one server and time another. Give --pid with the pid of that server%s",
             path,
             snapshot->live_count == STATE_PROCESSES
                 ? ". Or it has too many processes for this role to tell: GRANT pg_read_all_stats"
                 : "");
    free(snapshot);
    answer_free(&backends);
}

/* A trial can only hold scouts back. Where none may go anyway, both arms would be alike. */
static void check_scouts_allowed(int state_fd)
{
    struct snapshot *snapshot = snapshot_take_or_fail(state_fd);
    if (snapshot_scout_setting(snapshot) == SCOUT_OFF && snapshot_has_unknown_server(snapshot))
        fail("no scout goes in a server that the library does not know. `foreread doctor --pid` "
             "says more");
    if (snapshot_scout_setting(snapshot) == SCOUT_OFF)
        fail("the server does not allow scouts, since FOREREAD_SCOUT was off when it started. "
             "Restart it with FOREREAD_SCOUT=session, and run: " ALLOW_SCOUTS_SQL);
    for (size_t i = 0; i < snapshot->live_count; i++) {
        const struct state_settings *settings = &snapshot->processes[i].settings;
        if (settings->scout && !settings->scout_trials)
            fail("process %d has loaded an older library, whose scouts a trial cannot switch. "
                 "Restart the server",
                 snapshot->processes[i].pid);
        if (settings->scout_by_session && !settings->postgres_lists)
            fail("the server does not allow scouts: with FOREREAD_SCOUT=session they need "
                 "foreread.scout, which is read only with FOREREAD_POSTGRES=on");
    }
    free(snapshot);
}

/* A library of an earlier release counts its waits, but puts none into the histogram. */
static void find_percentiles(const struct trial *trial, struct trial_result *result)
{
    double in_histogram = 0, waits = 0;
    for (enum arm arm = 0; arm < ARMS; arm++) {
        for (enum population among = 0; among < POPULATIONS; among++)
            result->percentiles[among][arm] =
                percentile_of(trial->waits[arm], result->pairs, among);
        in_histogram += result->percentiles[AMONG_WAITED_READS][arm].reads;
        waits += result->arms[arm].waits;
    }
    result->has_percentiles = waits > 0 && in_histogram >= LEAST_SHARE_IN_HISTOGRAM * waits;
    if (waits > 0 && !result->has_percentiles)
        result_note(result,
                    "There is no 99th percentile, since many waits are not in the histogram. If "
                    "`foreread stats` names an older library, restart the server.");
}

static void note_settings(int state_fd, uint64_t scouts_before, struct trial_result *result)
{
    struct snapshot *snapshot = snapshot_take_or_fail(state_fd);
    result_note_scouts(result, snapshot, excess(snapshot->totals.scouts, scouts_before));
    const size_t held_back = snapshot_count_held_back(snapshot);
    if (held_back > 0)
        result_note(result,
                    "foreread.mode is observe or off in %zu live process%s, and a trial does not "
                    "override that.",
                    held_back, text_es(held_back));
    free(snapshot);
}

static void note_limits(const struct options *request, struct trial_result *result)
{
    if (!request->conninfo)
        result_note(result, "For figures by query, add --postgres CONNINFO.");
    if (result->pairs > 0 && result->arms[ARM_WITHOUT].waits + result->arms[ARM_WITH].waits == 0)
        result_note(result, "No read waited for a device, so there was nothing to gain.");
    if (isnan(result->arms[ARM_WITH].device_bytes + result->arms[ARM_WITHOUT].device_bytes))
        result_note(result, "The bytes read are missing: they show only to the server's own user.");
    result_note(result, "What one slice caches helps the next, which hides gains.");
}

void trial_of_server(struct options *request, struct trial_result *result)
{
    struct connection connection = {.conninfo = request->conninfo};
    struct queries queries;
    const size_t pairs = (size_t)fmin(
        fmax(request->seconds / USUAL_PAIR_SECONDS, LEAST_PAIRS_OF_SLICES), MOST_PAIRS);
    struct trial trial = {.state_fd = source_open(&request->source, STATE_TO_COMMAND),
                          .slice_seconds = request->seconds / (double)(ARMS * pairs),
                          .queries = request->conninfo ? &queries : NULL};
    source_warn_of_removed(&request->source);
    if (trial.queries) {
        check_same_server(&connection, trial.state_fd, request->source.path);
        queries_open(&queries, &connection);
    }
    trial.latest = reading_take(trial.state_fd);
    if (trial.latest->process_count == 0)
        fail("no running process uses the state file %s", request->source.path);
    if (request->of_scouts)
        check_scouts_allowed(trial.state_fd);
    const uint64_t scouts_before = trial.latest->totals.scouts;
    result->measure = MEASURE_READS;
    lease_take(trial.state_fd, terms_of(result, ARM_WITHOUT));
    warn_user("for %s, %s on and off in slices of %s, for all who use %s.",
              brief_seconds(request->seconds).text,
              request->of_scouts ? "prefetching is on, and scouts go" : "prefetching goes",
              brief_seconds(trial.slice_seconds).text, request->source.path);
    warn_user("However the trial ends, the present mode comes back. Ctrl-C ends it sooner.");
    if (trial.queries && queries.source.absence)
        warn_user("There will be no figures by query: %s.", queries.source.absence);

    trial.slice_end = clock_seconds();
    while (result->pairs < pairs && may_go_on()) {
        run_pair(&trial, result);
        if (may_go_on())
            result_show_progress(result, pairs);
    }
    if (result->pairs < pairs && !trial_interruption)
        result_note(result, "The trial ended early, because another command set the mode.");
    lease_give_up();
    result->comparison = compare_arms(&trial.reads, 1, result->pairs);
    find_percentiles(&trial, result);
    if (trial.queries)
        queries_conclude(&queries, result);
    connection_close(&connection);
    note_settings(trial.state_fd, scouts_before, result);
    note_limits(request, result);
    free(trial.latest);
}
