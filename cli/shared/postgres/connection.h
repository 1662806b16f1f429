/*
 * One connection to a PostgreSQL server. libpq is loaded when the first is made, so that the
 * command also starts, and can switch prefetching off, where that library is not installed.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* A comment that every query of ours carries, so that it can be told from the user's queries. */
#define OWN_QUERY_MARK "/* foreread */"

/* The caller fills in the first field, or the first two, and leaves the others zero. */
struct connection {
    const char *conninfo;
    const char *database; /* takes the place of the one in `conninfo`, unless it is NULL */
    struct pg_conn *handle;
    double busy_seconds; /* that all its queries have taken */
};

struct answer {
    char *failure; /* the cause in one line, or NULL if the query succeeded */
    struct pg_result *result;
    int rows_taken;
};

/*
 * Runs one query, read-only and with a time limit. It connects first if there is no connection yet,
 * or if the server has closed it. The caller frees the answer.
 */
struct answer connection_ask(struct connection *connection, const char *query);

/* The same, but the command fails if the query does. */
struct answer connection_ask_or_fail(struct connection *connection, const char *query);

void connection_close(struct connection *connection);

/* Points `row` at the fields of the next row, with "" for NULL. Returns false after the last. */
bool answer_take_row(struct answer *answer, const char **row, size_t columns);

/* Takes the row of a query that always has one. The command fails if it has none. */
void answer_take_only_row(struct answer *answer, const char **row, size_t columns);

void answer_free(struct answer *answer);
