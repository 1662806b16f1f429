/* What the path of one of a PostgreSQL server's files says by itself. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct relation_file {
    uint32_t database; /* 0 for a relation that all share */
    uint32_t node;
    bool in_tablespace;
    size_t root_length; /* of the data directory or the tablespace's, with no slash at its end */
    size_t stem_length; /* of the path, less fork and segment */
};

/* False if the path is no relation's. */
bool relation_file_parse(const char *path, struct relation_file *file);

/* Takes a path, or a relation's name. */
bool is_catalog(const char *name);

bool is_wal_segment(const char *path);
