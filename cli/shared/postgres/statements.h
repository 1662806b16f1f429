/* What pg_stat_statements has counted, in any version from 13 on. */
#pragma once

#include <stdint.h>

#include "cli/shared/postgres/connection.h"

struct statement_key {
    uint32_t database;
    int64_t queryid;
};

/* Statements that run inside a function count only in their caller. */
struct statement {
    struct statement_key key;
    uint32_t role;
    double counted_since; /* when the entry was made, or 0 before version 17 */
    double calls;
    double seconds;
    double read_seconds;
    double blocks_read;
    bool is_ours; /* this and the text are known only if texts were asked for */
    char *text;
};

struct statements {
    struct statement *each; /* in order of key, and then of role */
    size_t count;
    char *failure; /* why the list is empty, or NULL if the server answered */
};

struct statement_source {
    struct connection *connection;
    char *schema;
    char *columns;
    bool sees_all_roles;
    const char *absence; /* why the server has no statements to give, or NULL */
    const char *remedy;  /* for that */
};

/* The command fails if the server cannot be asked. */
struct statement_source statements_open(struct connection *connection);
void statements_close(struct statement_source *source);

/* Takes a sample, which has an entry for each role that has run a query. The caller frees it. */
struct statements statements_ask(const struct statement_source *source, bool with_texts);

/*
 * Returns what was added between two samples, with one entry for each query that ran. If `before`
 * is empty, that is all that has been counted. The caller frees it.
 */
struct statements statements_since(const struct statements *now, const struct statements *before);

void statements_free(struct statements *statements);

/* Adds the figures of `part` to `sum`, or subtracts them if `sign` is -1. */
void statement_add(struct statement *sum, const struct statement *part, double sign);

/* Compares anything that begins with a key. */
int statements_by_key(const void *left, const void *right);

/* Returns one of the entries of that query, or NULL if there is none. */
const struct statement *statements_find(const struct statements *statements,
                                        struct statement_key key);
