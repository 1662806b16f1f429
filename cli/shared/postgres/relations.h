/* The names that a PostgreSQL server has for the files of a snapshot. */
#pragma once

#include "cli/shared/snapshot.h"

struct relation {
    char path[STATE_NAME_BYTES];
    char name[STATE_NAME_BYTES]; /* database.schema.table; empty if the file has none */
    const char *kind;
};

/* It starts as zeros. */
struct relations {
    struct relation *files; /* in order of path */
    size_t count;
    char *failure; /* why some or all have no name; NULL if the server answered in full */
};

/* Replaces all that was known. A file that has since been dropped or rewritten gets no name. */
void relations_ask(struct relations *relations, const char *conninfo,
                   const struct snapshot *snapshot);
void relations_free(struct relations *relations);

/* NULL if the file has no name. */
const struct relation *relations_find(const struct relations *relations, const char *path);

/* Puts names in place of paths, and sums the files of each relation. */
void relations_rename(const struct relations *relations, struct snapshot *snapshot);
