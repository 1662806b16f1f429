/*
 * The library knows only paths, and an administrator knows tables. This file asks the server's
 * catalogs which relation each file belongs to, and puts those names into a snapshot.
 */
#include "cli/shared/postgres/relations.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/shared/memory.h"
#include "cli/shared/postgres/connection.h"
#include "cli/shared/postgres/file_name.h"

/* A TOAST table and its index go by the name of the table that they serve. */
#define QUERY                                                                               \
    "SELECT " OWN_QUERY_MARK " pg_relation_filepath(c.oid), "                               \
    "pg_tablespace_location(coalesce(nullif(c.reltablespace, 0), d.dattablespace)), "       \
    "concat_ws('.', CASE WHEN NOT c.relisshared THEN d.datname END, n.nspname, "            \
    "coalesce(o.relname, c.relname)), CASE WHEN o.oid IS NULL THEN c.relkind ELSE 't' END " \
    "FROM pg_class c JOIN pg_database d ON d.datname = current_database() "                 \
    "LEFT JOIN pg_index i ON i.indexrelid = c.oid "                                         \
    "LEFT JOIN pg_class o ON o.reltoastrelid = coalesce(i.indrelid, c.oid) "                \
    "JOIN pg_namespace n ON n.oid = coalesce(o.relnamespace, c.relnamespace) "              \
    "WHERE coalesce(nullif(c.relfilenode, 0), pg_relation_filenode(c.oid)) = ANY ('{0%s}'::oid[])"

/* The files that all databases share go by the number 0. Any database can name them. */
#define DATABASES                                                           \
    "SELECT " OWN_QUERY_MARK " oid, datname, datname = current_database() " \
    "FROM pg_database WHERE datallowconn UNION ALL SELECT 0, current_database(), true"
#define DATA_DIRECTORY \
    "SELECT " OWN_QUERY_MARK " setting FROM pg_settings WHERE name = 'data_directory'"

enum column { FILE_PATH, LOCATION, NAME, KIND, COLUMNS };

struct inquiry {
    struct relations *relations;
    struct relation_file *parsed; /* for each of its files */
    struct connection connection;
    char *data_directory;
};

static int by_path(const void *left, const void *right)
{
    return strcmp(((const struct relation *)left)->path, ((const struct relation *)right)->path);
}

static void add_path(struct relations *relations, const char *path)
{
    struct relation_file unused;
    if (relation_file_parse(path, &unused))
        snprintf(relations->files[relations->count++].path, STATE_NAME_BYTES, "%s", path);
}

static void gather_paths(struct relations *relations, const struct snapshot *snapshot)
{
    relations->files =
        allocated(calloc(TOTALLED_FILES + snapshot->process_count * STATE_FILES_PER_PROCESS,
                         sizeof *relations->files));
    for (size_t i = 0; i < snapshot->file_count; i++)
        add_path(relations, snapshot->files[i].name);
    for (size_t p = 0; p < snapshot->process_count; p++)
        for (size_t i = 0; i < snapshot->processes[p].file_count; i++)
            add_path(relations, snapshot->processes[p].files[i].name);
    qsort(relations->files, relations->count, sizeof *relations->files, by_path);
    size_t kept = 0;
    for (size_t i = 0; i < relations->count; i++)
        if (kept == 0 || by_path(&relations->files[kept - 1], &relations->files[i]) != 0)
            relations->files[kept++] = relations->files[i];
    relations->count = kept;
}

static void note_failure(struct relations *relations, char *failure)
{
    if (relations->failure)
        free(failure);
    else
        relations->failure = failure;
}

/* A path that was too long has lost its start. */
static bool is_same_path(const char *recorded, size_t length, const char *whole)
{
    const size_t lost = strncmp(recorded, "...", 3) == 0 ? 3 : 0, full = whole ? strlen(whole) : 0;
    return whole && (lost ? full + lost >= length : full == length) &&
           memcmp(recorded + lost, whole + full - (length - lost), length - lost) == 0;
}

static const char *kind_name(char relkind)
{
    switch (relkind) {
    case 'i':
        return "index";
    case 't':
        return "toast";
    case 'm':
        return "matview";
    case 'S':
        return "sequence";
    default:
        return "table";
    }
}

/* The library sees paths with their symbolic links resolved. */
static void take_row(const struct inquiry *inquiry, const char *const row[COLUMNS])
{
    const char *within = strstr(row[FILE_PATH], "/PG_");
    char *path = within && row[LOCATION][0] == '/'
                     ? text_format("%s%s", row[LOCATION], within)
                     : text_format("%s/%s", inquiry->data_directory, row[FILE_PATH]);
    char *resolved = realpath(path, NULL);
    for (size_t i = 0; i < inquiry->relations->count; i++) {
        struct relation *file = &inquiry->relations->files[i];
        const size_t length = inquiry->parsed[i].stem_length;
        if (is_same_path(file->path, length, path) || is_same_path(file->path, length, resolved)) {
            snprintf(file->name, sizeof file->name, "%s", row[NAME]);
            file->kind = kind_name(row[KIND][0]);
        }
    }
    free(resolved);
    free(path);
}

static void ask_database(const struct inquiry *inquiry, struct connection *connection,
                         uint32_t database)
{
    struct draft draft;
    FILE *list = draft_begin(&draft);
    for (size_t i = 0; i < inquiry->relations->count; i++)
        if (inquiry->parsed[i].database == database)
            fprintf(list, ",%" PRIu32, inquiry->parsed[i].node);
    char *nodes = draft_end(&draft);
    if (nodes[0]) {
        char *query = text_format(QUERY, nodes);
        struct answer answer = connection_ask(connection, query);
        if (answer.failure)
            note_failure(inquiry->relations,
                         text_format("database %" PRIu32 ": %s", database, answer.failure));
        for (const char *row[COLUMNS]; answer_take_row(&answer, row, COLUMNS);)
            take_row(inquiry, row);
        answer_free(&answer);
        free(query);
    }
    free(nodes);
}

/* For a role that may not see the setting. NULL if the files are those of several clusters. */
static char *only_data_directory(const struct inquiry *inquiry)
{
    char *found = NULL;
    for (size_t i = 0; i < inquiry->relations->count; i++) {
        if (inquiry->parsed[i].in_tablespace)
            continue;
        char *root =
            allocated(strndup(inquiry->relations->files[i].path, inquiry->parsed[i].root_length));
        const bool differs = found && strcmp(found, root) != 0;
        free(found);
        found = root;
        if (differs) {
            free(found);
            return NULL;
        }
    }
    return found ? found : text_format("/");
}

static bool find_data_directory(struct inquiry *inquiry)
{
    struct answer answer = connection_ask(&inquiry->connection, DATA_DIRECTORY);
    const char *setting;
    if (answer.failure)
        note_failure(inquiry->relations, text_copy(answer.failure));
    else if (answer_take_row(&answer, &setting, 1))
        inquiry->data_directory = text_copy(setting);
    else if (!(inquiry->data_directory = only_data_directory(inquiry)))
        note_failure(inquiry->relations,
                     text_format("the files are those of several clusters, and this role may not "
                                 "see data_directory (GRANT pg_read_all_settings)"));
    answer_free(&answer);
    return inquiry->data_directory;
}

/* A database's catalog can be read only over a connection to that database. */
static void ask_databases(struct inquiry *inquiry)
{
    enum { OID, DATABASE_NAME, IS_CURRENT, DATABASE_COLUMNS };
    struct answer answer = connection_ask(&inquiry->connection, DATABASES);
    if (answer.failure)
        note_failure(inquiry->relations, text_copy(answer.failure));
    for (const char *row[DATABASE_COLUMNS]; answer_take_row(&answer, row, DATABASE_COLUMNS);) {
        struct connection other = {.conninfo = inquiry->connection.conninfo,
                                   .database = row[DATABASE_NAME]};
        ask_database(inquiry, row[IS_CURRENT][0] == 't' ? &inquiry->connection : &other,
                     (uint32_t)strtoul(row[OID], NULL, 10));
        connection_close(&other);
    }
    answer_free(&answer);
}

void relations_ask(struct relations *relations, const char *conninfo,
                   const struct snapshot *snapshot)
{
    relations_free(relations);
    gather_paths(relations, snapshot);
    struct inquiry inquiry = {.relations = relations,
                              .parsed =
                                  allocated(calloc(relations->count + 1, sizeof *inquiry.parsed)),
                              .connection.conninfo = conninfo};
    for (size_t i = 0; i < relations->count; i++)
        relation_file_parse(relations->files[i].path, &inquiry.parsed[i]);
    if (find_data_directory(&inquiry))
        ask_databases(&inquiry);
    connection_close(&inquiry.connection);
    bool any_named = false;
    for (size_t i = 0; i < relations->count; i++)
        any_named |= relations->files[i].kind != NULL;
    if (inquiry.data_directory && relations->count > 0 && !any_named)
        note_failure(relations, text_format("none of the files is one of the server in %s",
                                            inquiry.data_directory));
    free(inquiry.data_directory);
    free(inquiry.parsed);
}

void relations_free(struct relations *relations)
{
    free(relations->files);
    free(relations->failure);
    *relations = (struct relations){0};
}

const struct relation *relations_find(const struct relations *relations, const char *path)
{
    struct relation key;
    snprintf(key.path, sizeof key.path, "%s", path);
    const struct relation *found =
        relations->count ? bsearch(&key, relations->files, relations->count, sizeof key, by_path)
                         : NULL;
    return found && found->kind ? found : NULL;
}

/* ---- Turning rows of files into rows of relations ---- */

/* Returns the relation's kind, or NULL if the name stays a path. */
static const char *rename_file(const struct relations *relations,
                               char name[static STATE_NAME_BYTES])
{
    const struct relation *relation = relations_find(relations, name);
    if (!relation)
        return NULL;
    memcpy(name, relation->name, STATE_NAME_BYTES);
    return relation->kind;
}

static bool absorb_total(void *sum_of_relation, const void *part_of_relation)
{
    struct total_view *const sum = sum_of_relation;
    const struct total_view *const part = part_of_relation;
    if (!part->kind || sum->kind != part->kind || strcmp(sum->name, part->name) != 0)
        return false;
    file_totals_add(sum, part);
    return true;
}

static bool absorb_warming(void *sum_of_relation, const void *part_of_relation)
{
    struct warm_view *const sum = sum_of_relation;
    const struct warm_view *const part = part_of_relation;
    if (sum->observed != part->observed || strcmp(sum->name, part->name) != 0)
        return false;
    sum->file_bytes += part->file_bytes;
    warm_files_merge(sum, part);
    return true;
}

void relations_rename(const struct relations *relations, struct snapshot *snapshot)
{
    if (relations->count == 0)
        return;
    for (size_t i = 0; i < snapshot->file_count; i++)
        snapshot->files[i].kind = rename_file(relations, snapshot->files[i].name);
    snapshot->file_count =
        merge_rows(snapshot->files, snapshot->file_count, sizeof *snapshot->files, absorb_total);
    file_totals_sort(snapshot);

    for (size_t i = 0; i < snapshot->warm_count; i++)
        rename_file(relations, snapshot->warm_files[i].name);
    snapshot->warm_count = merge_rows(snapshot->warm_files, snapshot->warm_count,
                                      sizeof *snapshot->warm_files, absorb_warming);
    warm_files_settle(snapshot);

    for (size_t p = 0; p < snapshot->process_count; p++) {
        struct process_view *const process = &snapshot->processes[p];
        for (size_t i = 0; i < process->file_count; i++)
            rename_file(relations, process->files[i].name);
        process->file_count = file_views_merge(process->files, process->file_count);
    }
}
