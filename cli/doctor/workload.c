/*
 * Measures a server's work for `doctor --postgres`. It samples the statistics views before and
 * after a period, and looks at the running queries in between.
 */
#include "cli/doctor/workload.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cli/shared/clock.h"
#include "cli/shared/memory.h"

#define SETTINGS                                                                            \
    "SELECT " OWN_QUERY_MARK " current_setting('server_version_num'), "                     \
    "current_setting('track_io_timing'), current_setting('debug_io_direct', true), "        \
    "current_setting('io_method', true), CASE WHEN pg_conf_load_time() > "                  \
    "pg_postmaster_start_time() THEN extract(epoch FROM now() - pg_conf_load_time()) END, " \
    "current_setting('block_size') = '8192' AND current_setting('segment_size') = '1GB'"
#define DATABASES                                                           \
    "SELECT " OWN_QUERY_MARK " sum(blks_read), sum(blk_read_time) / 1000, " \
    "sum((to_jsonb(d) ->> 'active_time')::float8) / 1000 FROM pg_stat_database d"
/* Only a client's own backend counts in active_time, so only its reads may be held against that. */
#define CLIENT_READS                                                               \
    "SELECT " OWN_QUERY_MARK " sum(reads), sum(read_time) / 1000 FROM pg_stat_io " \
    "WHERE backend_type = 'client backend' AND object = 'relation'"
/* A backend waits for BufferIO while another reads the block, and no counter has that time. */
#define LOOK                                                                            \
    "SELECT " OWN_QUERY_MARK " count(*), count(*) FILTER (WHERE lower(wait_event) IN "  \
    "('datafileread', 'aioiocompletion', 'bufferio')) FROM pg_stat_activity "           \
    "WHERE state = 'active' AND backend_type IN ('client backend', 'parallel worker') " \
    "AND pid <> pg_backend_pid()"

enum {
    FIRST_VERSION_WITH_ACTIVE_TIME = 14,
    FIRST_VERSION_WITH_STAT_IO = 16,
    LOOKS = 100, /* enough to tell a share of the time to within some ten points */
};

/* The server's counters, as they stand at one moment. */
struct sample {
    double blocks;
    double wait_seconds;
    double active_seconds;
    double client_reads;
    double client_wait_seconds;
    struct statements statements;
};

static void ask_for_settings(struct connection *connection, struct observation *observation)
{
    enum { VERSION, TIMING, DIRECT, METHOD, RELOADED, DEFAULT_SIZES, COLUMNS };
    struct answer answer = connection_ask_or_fail(connection, SETTINGS);
    const char *row[COLUMNS];
    answer_take_only_row(&answer, row, COLUMNS);
    observation->major_version = (uint32_t)strtoul(row[VERSION], NULL, 10) / 10000;
    observation->has_default_sizes = strcmp(row[DEFAULT_SIZES], "t") == 0;
    observation->times_reads = strcmp(row[TIMING], "on") == 0;
    observation->bypasses_cache = strstr(row[DIRECT], "data");
    observation->uses_io_uring = strcmp(row[METHOD], "io_uring") == 0;
    observation->seconds_since_reload = row[RELOADED][0] ? strtod(row[RELOADED], NULL) : INFINITY;
    answer_free(&answer);
}

/* Adds each column of the query's one row to the figure in the same place. */
static void add_answer(struct connection *connection, const char *query, double *const *figures,
                       size_t count)
{
    struct answer answer = connection_ask_or_fail(connection, query);
    const char *row[count];
    answer_take_only_row(&answer, row, count);
    for (size_t i = 0; i < count; i++)
        *figures[i] += strtod(row[i], NULL);
    answer_free(&answer);
}

static struct sample take_sample(const struct statement_source *source, uint32_t major_version,
                                 bool with_texts)
{
    struct sample sample = {0};
    add_answer(source->connection, DATABASES,
               (double *[]){&sample.blocks, &sample.wait_seconds, &sample.active_seconds}, 3);
    if (major_version >= FIRST_VERSION_WITH_STAT_IO)
        add_answer(source->connection, CLIENT_READS,
                   (double *[]){&sample.client_reads, &sample.client_wait_seconds}, 2);
    sample.statements = statements_ask(source, with_texts);
    return sample;
}

/* Each look is at a random moment of its interval, so that none keeps step with a paced load. */
static struct looks look_at_activity(struct connection *connection, double seconds)
{
    struct looks looks = {.seconds_apart = seconds / LOOKS};
    const double started = clock_seconds();
    for (int i = 0; i < LOOKS && clock_seconds() < started + seconds; i++) {
        clock_sleep_until(started + (i + drand48()) * looks.seconds_apart);
        add_answer(connection, LOOK, (double *[]){&looks.running, &looks.reading}, 2);
    }
    clock_sleep_until(started + seconds);
    return looks;
}

/* Leaves out the reads of autovacuum and of other background work, where the server tells them. */
static void keep_to_clients(struct workload *workload, double reads, double seconds)
{
    /* The two views are reset apart, and only pg_stat_io remembers dropped databases. */
    const double kept = seconds > workload->wait_seconds ? workload->wait_seconds / seconds : 1;
    workload->blocks *= workload->wait_seconds > 0 ? seconds * kept / workload->wait_seconds : 1;
    workload->reads = reads * kept;
    workload->wait_seconds = seconds * kept;
}

/* A database's figures wait for the end of a transaction, so its statements may show more. */
static void take_in_statements(struct workload *workload)
{
    struct statement sum = {0};
    for (size_t i = 0; i < workload->statements.count; i++)
        if (!workload->statements.each[i].is_ours)
            statement_add(&sum, &workload->statements.each[i], 1);
    workload->active_seconds = fmax(workload->active_seconds, sum.seconds);
    if (sum.read_seconds > workload->wait_seconds) {
        const double blocks_each = workload->reads > 0 ? workload->blocks / workload->reads : 1;
        workload->wait_seconds = sum.read_seconds;
        workload->blocks = sum.blocks_read;
        workload->reads = sum.blocks_read / fmax(blocks_each, 1);
    }
}

/* `own_seconds` is the time that our own queries took, which the server counts like any other. */
static struct workload workload_between(const struct sample *before, const struct sample *now,
                                        double own_seconds)
{
    struct workload workload = {
        .active_seconds = fmax(now->active_seconds - before->active_seconds - own_seconds, 0),
        .wait_seconds = now->wait_seconds - before->wait_seconds,
        .reads = now->blocks - before->blocks,
        .blocks = now->blocks - before->blocks,
    };
    if (now->client_reads > 0)
        keep_to_clients(&workload, now->client_reads - before->client_reads,
                        now->client_wait_seconds - before->client_wait_seconds);
    if (!before->statements.failure)
        workload.statements = statements_since(&now->statements, &before->statements);
    take_in_statements(&workload);
    return workload;
}

struct observation observe_server(const struct statement_source *source, double seconds)
{
    struct connection *const connection = source->connection;
    struct observation observation = {.seconds = seconds};
    ask_for_settings(connection, &observation);
    struct sample first = take_sample(source, observation.major_version, false);
    observation.looks = look_at_activity(connection, seconds);
    const double own_seconds = connection->busy_seconds;
    struct sample second = take_sample(source, observation.major_version, true);
    observation.times_queries = observation.major_version >= FIRST_VERSION_WITH_ACTIVE_TIME ||
                                !(first.statements.failure || second.statements.failure);
    observation.was_reset = second.blocks < first.blocks ||
                            second.client_reads < first.client_reads ||
                            second.active_seconds < first.active_seconds - own_seconds;
    observation.recent = workload_between(&first, &second, own_seconds);
    observation.total = workload_between(&(struct sample){0}, &second, own_seconds);
    observation.total.statements.failure = second.statements.failure;
    second.statements.failure = NULL;
    statements_free(&first.statements);
    statements_free(&second.statements);
    return observation;
}

void observation_free(struct observation *observation)
{
    statements_free(&observation->recent.statements);
    statements_free(&observation->total.statements);
}

static int ascending(const void *left, const void *right)
{
    const double a = *(const double *)left, b = *(const double *)right;
    return ORDER(a, b);
}

/* As in a server, each block is read once and into a buffer of its own, out of order. */
double time_cached_read(void)
{
    enum { BLOCK_BYTES = 8192, BLOCKS = 2048, BYTES = BLOCKS * BLOCK_BYTES, ODD_STRIDE = 389 };
    char *const buffers = allocated(malloc(BYTES));
    memset(buffers, 1, BYTES);
    const int fd = memfd_create("blocks", MFD_CLOEXEC);
    double seconds[BLOCKS];
    bool whole = write(fd, buffers, BYTES) == BYTES;
    for (size_t i = 0; whole && i < BLOCKS; i++) {
        const size_t at = i * ODD_STRIDE % BLOCKS * BLOCK_BYTES;
        const double started = clock_seconds();
        whole = pread(fd, buffers + at, BLOCK_BYTES, (off_t)at) == BLOCK_BYTES;
        seconds[i] = clock_seconds() - started;
    }
    if (!whole)
        fail("a read from the OS cache cannot be timed: %m");
    close(fd);
    free(buffers);
    qsort(seconds, BLOCKS, sizeof *seconds, ascending);
    return seconds[BLOCKS / 2];
}
