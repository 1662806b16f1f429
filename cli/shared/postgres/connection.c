/*
 * Asks a PostgreSQL server through libpq. Every query is read-only and has a time limit, so that
 * the command cannot harm or hold up the server that it looks at.
 */
#include "cli/shared/postgres/connection.h"

#include <dlfcn.h>
#include <libpq-fe.h>
#include <stdlib.h>
#include <string.h>

#include "cli/shared/clock.h"
#include "cli/shared/memory.h"

#define TIMEOUT_SECONDS "5"

/*
 * This goes before each query, in the same message and so in the same transaction. The settings end
 * with that transaction, so a pooler cannot hand them on to another client. There is no BEGIN or
 * COMMIT, which pg_stat_statements would count together with those of the user's programs. A
 * superuser can keep our queries out of it altogether.
 */
#define PRECAUTIONS                                                                          \
    "SELECT " OWN_QUERY_MARK " pg_catalog.set_config('transaction_read_only', 'on', true), " \
    "pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', true), "                    \
    "pg_catalog.set_config('statement_timeout', '" TIMEOUT_SECONDS "s', true), "             \
    "CASE WHEN pg_catalog.current_setting('is_superuser')::pg_catalog.bool "                 \
    "THEN pg_catalog.set_config('pg_stat_statements.track', 'none', true) END;\n"

#define EACH_LIBPQ_FUNCTION(apply) \
    apply(PQconnectdbParams);      \
    apply(PQsetNoticeProcessor);   \
    apply(PQstatus);               \
    apply(PQerrorMessage);         \
    apply(PQfinish);               \
    apply(PQexec);                 \
    apply(PQresultStatus);         \
    apply(PQntuples);              \
    apply(PQnfields);              \
    apply(PQgetvalue);             \
    apply(PQclear)
/* NOLINTNEXTLINE(bugprone-macro-parentheses): the name is being declared */
#define DECLARE(name) __typeof__(name) *name
#define FIND(name) libpq.name = (__typeof__(name) *)dlsym(library, #name)

static struct {
    EACH_LIBPQ_FUNCTION(DECLARE);
} libpq;

/* Returns the cause of a failure, or NULL. Every libpq.so.5 since PostgreSQL 9.0 has them all. */
static char *load_libpq(void)
{
    static void *library;
    if (!library && !(library = dlopen("libpq.so.5", RTLD_NOW)))
        return text_format(
            "PostgreSQL's client library is needed (the package libpq5 or libpq): %s", dlerror());
    EACH_LIBPQ_FUNCTION(FIND);
    return NULL;
}

static char *last_error(const struct connection *connection)
{
    const char *const message = libpq.PQerrorMessage(connection->handle);
    return text_format("%.*s", (int)strcspn(message, "\n"), message);
}

/* libpq would print the server's notices to the terminal as they are. */
static void ignore_notice(void *unused, const char *message)
{
    (void)unused;
    (void)message;
}

/* Returns the cause of a failure, or NULL. */
static char *connect_anew(struct connection *connection)
{
    char *failure = load_libpq();
    if (failure)
        return failure;
    connection_close(connection);
    setenv("PGCONNECT_TIMEOUT", TIMEOUT_SECONDS, 0);
    /* Only the first dbname is read as a connection string. Later values override earlier ones. */
    const char *const keywords[] = {"fallback_application_name", "dbname", "client_encoding",
                                    "dbname", NULL};
    const char *const values[] = {"foreread", connection->conninfo, "UTF8", connection->database,
                                  NULL};
    connection->handle = allocated(libpq.PQconnectdbParams(keywords, values, true));
    libpq.PQsetNoticeProcessor(connection->handle, ignore_notice, NULL);
    return libpq.PQstatus(connection->handle) == CONNECTION_OK ? NULL : last_error(connection);
}

static bool is_connected(const struct connection *connection)
{
    return connection->handle && libpq.PQstatus(connection->handle) == CONNECTION_OK;
}

static struct answer ask_once(struct connection *connection, const char *query)
{
    struct answer answer = {.failure = is_connected(connection) ? NULL : connect_anew(connection)};
    if (answer.failure)
        return answer;
    char *message = text_format(PRECAUTIONS "%s", query);
    const double started = clock_seconds();
    answer.result = libpq.PQexec(connection->handle, message);
    connection->busy_seconds += clock_seconds() - started;
    if (libpq.PQresultStatus(answer.result) != PGRES_TUPLES_OK)
        answer.failure = last_error(connection);
    free(message);
    return answer;
}

struct answer connection_ask(struct connection *connection, const char *query)
{
    const bool was_connected = is_connected(connection);
    struct answer answer = ask_once(connection, query);
    /* That the server has ended an idle session shows only when the session is next used. */
    if (answer.failure && was_connected && !is_connected(connection)) {
        answer_free(&answer);
        answer = ask_once(connection, query);
    }
    return answer;
}

struct answer connection_ask_or_fail(struct connection *connection, const char *query)
{
    const struct answer answer = connection_ask(connection, query);
    if (answer.failure)
        fail("the server cannot be asked: %s", answer.failure);
    return answer;
}

void connection_close(struct connection *connection)
{
    if (connection->handle)
        libpq.PQfinish(connection->handle);
    connection->handle = NULL;
}

bool answer_take_row(struct answer *answer, const char **row, size_t columns)
{
    if (answer->failure || answer->rows_taken == libpq.PQntuples(answer->result) ||
        (size_t)libpq.PQnfields(answer->result) < columns)
        return false;
    for (size_t column = 0; column < columns; column++)
        row[column] = libpq.PQgetvalue(answer->result, answer->rows_taken, (int)column);
    answer->rows_taken++;
    return true;
}

void answer_take_only_row(struct answer *answer, const char **row, size_t columns)
{
    if (!answer_take_row(answer, row, columns))
        fail("the server cannot be asked: its answer was empty");
}

void answer_free(struct answer *answer)
{
    if (answer->result)
        libpq.PQclear(answer->result);
    free(answer->failure);
}
