/* Asks a PostgreSQL server through psql, so that the command needs no client library to run. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct psql_result {
    char *fields; /* those of all rows, each with a terminator; NULL on failure */
    size_t bytes;
    char *failure; /* in psql's words */
};

/*
 * Runs one query, read-only and with a time limit, in the database of that OID, or in that of
 * `conninfo` if it is 0. The caller frees both texts.
 */
struct psql_result psql_ask(const char *conninfo, uint32_t database, const char *query);
