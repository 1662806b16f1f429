/*
 * Takes samples of pg_stat_statements, and works out what ran between two of them. The server may
 * evict or reset any entry in between.
 */
#include "cli/shared/postgres/statements.h"

#include <stdlib.h>
#include <string.h>

#include "cli/shared/memory.h"

#define LOCATE                                                                               \
    "SELECT " OWN_QUERY_MARK " extnamespace::regnamespace, (SELECT ',' || "                  \
    "string_agg(attname, ',') || ',' FROM pg_attribute JOIN pg_class c ON c.oid = attrelid " \
    "WHERE relname = extname AND relnamespace = extnamespace), "                             \
    "pg_has_role('pg_read_all_stats', 'USAGE'), "                                            \
    "EXISTS (SELECT FROM pg_settings WHERE name = 'pg_stat_statements.max') "                \
    "FROM (SELECT) always LEFT JOIN pg_extension ON extname = 'pg_stat_statements'"
#define LIST                                                                             \
    "SELECT " OWN_QUERY_MARK " dbid, queryid, userid, %s, calls, %s / 1000, %s / 1000, " \
    "shared_blks_read, strpos(query, '" OWN_QUERY_MARK "') > 0, left(query, 1000) "      \
    "FROM %s.pg_stat_statements(%s) WHERE queryid IS NOT NULL %s ORDER BY 1, 2, 3"

struct statement_source statements_open(struct connection *connection)
{
    enum { SCHEMA, NAMES, SEES_ALL, IS_LOADED, COLUMNS };
    struct answer answer = connection_ask_or_fail(connection, LOCATE);
    const char *row[COLUMNS];
    answer_take_only_row(&answer, row, COLUMNS);
    struct statement_source source = {.connection = connection,
                                      .schema = text_copy(row[SCHEMA]),
                                      .columns = text_copy(row[NAMES]),
                                      .sees_all_roles = row[SEES_ALL][0] == 't'};
    const bool is_loaded = row[IS_LOADED][0] == 't';
    if (!source.schema[0]) {
        source.absence = "pg_stat_statements is not installed in this database";
        source.remedy = is_loaded ? "Run CREATE EXTENSION pg_stat_statements in this database."
                                  : "Add it to shared_preload_libraries, restart, and run CREATE "
                                    "EXTENSION pg_stat_statements in this database.";
    } else if (!is_loaded) {
        source.absence = "the server has not loaded pg_stat_statements";
        source.remedy = "Add it to shared_preload_libraries, and restart.";
    }
    answer_free(&answer);
    return source;
}

void statements_close(struct statement_source *source)
{
    free(source->schema);
    free(source->columns);
}

/* The columns depend on the extension's version, which an upgraded server may not have raised. */
static char *list_query(const struct statement_source *source, bool with_texts)
{
    const char *const columns = source->columns;
    return text_format(
        LIST, strstr(columns, ",stats_since,") ? "extract(epoch FROM stats_since)" : "0",
        strstr(columns, ",total_exec_time,") ? "total_exec_time" : "total_time",
        strstr(columns, ",shared_blk_read_time,") ? "shared_blk_read_time" : "blk_read_time",
        source->schema, with_texts ? "true" : "false",
        strstr(columns, ",toplevel,") ? "AND toplevel" : "");
}

static void append(struct statements *statements, struct statement statement)
{
    statement.text = text_copy(statement.text);
    APPEND(statements->each, statements->count, statement);
}

struct statements statements_ask(const struct statement_source *source, bool with_texts)
{
    enum { DATABASE, QUERYID, ROLE, SINCE, CALLS, SECONDS, WAITED, BLOCKS, IS_OURS, TEXT, COLUMNS };
    if (source->absence)
        return (struct statements){.failure = text_copy(source->absence)};
    struct statements statements = {0};
    char *query = list_query(source, with_texts);
    struct answer answer = connection_ask(source->connection, query);
    if (answer.failure)
        statements.failure = text_format("pg_stat_statements cannot be read: %s", answer.failure);
    for (const char *row[COLUMNS]; answer_take_row(&answer, row, COLUMNS);)
        append(&statements, (struct statement){
                                .key.database = (uint32_t)strtoul(row[DATABASE], NULL, 10),
                                .key.queryid = strtoll(row[QUERYID], NULL, 10),
                                .role = (uint32_t)strtoul(row[ROLE], NULL, 10),
                                .counted_since = strtod(row[SINCE], NULL),
                                .calls = strtod(row[CALLS], NULL),
                                .seconds = strtod(row[SECONDS], NULL),
                                .read_seconds = strtod(row[WAITED], NULL),
                                .blocks_read = strtod(row[BLOCKS], NULL),
                                .is_ours = row[IS_OURS][0] == 't',
                                .text = (char *)row[TEXT],
                            });
    answer_free(&answer);
    free(query);
    return statements;
}

int statements_by_key(const void *left, const void *right)
{
    const struct statement_key *a = left, *b = right;
    return a->database != b->database ? ORDER(a->database, b->database)
                                      : ORDER(a->queryid, b->queryid);
}

static int by_key_and_role(const void *left, const void *right)
{
    const struct statement *a = left, *b = right;
    const int order = statements_by_key(a, b);
    return order ? order : ORDER(a->role, b->role);
}

static const struct statement *search(const struct statements *statements, const void *wanted,
                                      int (*compare)(const void *, const void *))
{
    return statements->count ? bsearch(wanted, statements->each, statements->count,
                                       sizeof *statements->each, compare)
                             : NULL;
}

const struct statement *statements_find(const struct statements *statements,
                                        struct statement_key key)
{
    return search(statements, &key, statements_by_key);
}

void statement_add(struct statement *sum, const struct statement *part, double sign)
{
    sum->calls += sign * part->calls;
    sum->seconds += sign * part->seconds;
    sum->read_seconds += sign * part->read_seconds;
    sum->blocks_read += sign * part->blocks_read;
}

/* An entry whose figures have fallen was reset or evicted, and has been counted anew since. */
static bool continues(const struct statement *now, const struct statement *before)
{
    return before && now->counted_since == before->counted_since && now->calls >= before->calls &&
           now->seconds >= before->seconds && now->blocks_read >= before->blocks_read;
}

/* The server evicts each role's entry by itself, so roles are added up after subtracting. */
struct statements statements_since(const struct statements *now, const struct statements *before)
{
    struct statements added = {0};
    for (size_t i = 0; i < now->count; i++) {
        struct statement entry = now->each[i];
        const struct statement *earlier = search(before, &entry, by_key_and_role);
        if (continues(&entry, earlier))
            statement_add(&entry, earlier, -1);
        if (entry.calls == 0)
            continue;
        if (added.count > 0 && statements_by_key(&added.each[added.count - 1], &entry) == 0)
            statement_add(&added.each[added.count - 1], &entry, 1);
        else
            append(&added, entry);
    }
    return added;
}

void statements_free(struct statements *statements)
{
    for (size_t i = 0; i < statements->count; i++)
        free(statements->each[i].text);
    free(statements->each);
    free(statements->failure);
    *statements = (struct statements){0};
}
