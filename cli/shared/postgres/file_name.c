/* Tells tables, catalogs and the log apart by PostgreSQL's rules for naming their files. */
#include "cli/shared/postgres/file_name.h"

#include <regex.h>
#include <stdlib.h>
#include <string.h>

#include "cli/shared/fail.h"

enum { TAIL = 0, TABLESPACE = 3, DATABASE, NODE = 6, SUFFIX, GROUPS };

bool relation_file_parse(const char *path, struct relation_file *file)
{
    static regex_t pattern;
    if (pattern.re_nsub == 0 &&
        regcomp(&pattern,
                "/(global|(base|(PG_[0-9.]+_[0-9]+))/([0-9]+))/(t[0-9]+_)?([0-9]+)"
                "((_fsm|_vm|_init)?(\\.[0-9]+)?)$",
                REG_EXTENDED) != 0)
        fail("out of memory");
    regmatch_t groups[GROUPS];
    if (regexec(&pattern, path, GROUPS, groups, 0) != 0)
        return false;
    *file = (struct relation_file){
        .database = groups[DATABASE].rm_so < 0
                        ? 0
                        : (uint32_t)strtoul(path + groups[DATABASE].rm_so, NULL, 10),
        .node = (uint32_t)strtoul(path + groups[NODE].rm_so, NULL, 10),
        .in_tablespace = groups[TABLESPACE].rm_so >= 0,
        .root_length = (size_t)groups[TAIL].rm_so,
        .stem_length = (size_t)groups[SUFFIX].rm_so,
    };
    return true;
}

bool is_catalog(const char *name)
{
    enum { FIRST_NORMAL_OBJECT_ID = 16384 };
    struct relation_file file;
    if (relation_file_parse(name, &file))
        return file.database == 0 || file.node < FIRST_NORMAL_OBJECT_ID;
    return name[0] != '/' &&
           (strstr(name, ".pg_catalog.") || strstr(name, ".information_schema.") ||
            strncmp(name, "pg_catalog.", strlen("pg_catalog.")) == 0);
}

bool is_wal_segment(const char *path)
{
    enum { NAME_DIGITS = 24 };
    const char *slash = strrchr(path, '/');
    return slash && strspn(slash + 1, "0123456789ABCDEF") == NAME_DIGITS;
}
