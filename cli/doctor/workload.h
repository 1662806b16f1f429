/* What a PostgreSQL server's queries do and wait for, by its own statistics. */
#pragma once

#include "cli/shared/postgres/statements.h"

/* What the server has counted in one period. It counts a statement only when that has ended. */
struct workload {
    double active_seconds; /* for which queries ran */
    double wait_seconds;   /* the part of that time that was spent in reads, cached ones too */
    double reads;
    double blocks; /* from version 17 on, one read may be of many */
    struct statements statements;
};

/* What looks at pg_stat_activity have found, summed over the looks. */
struct looks {
    double seconds_apart;
    double running; /* backends that were running a query */
    double reading; /* those of them that were in a read of a table or an index */
};

struct observation {
    uint32_t major_version;
    bool has_default_sizes; /* of pages and segments */
    bool times_reads;       /* track_io_timing is on */
    bool times_queries;     /* before version 14, only pg_stat_statements does */
    bool bypasses_cache;
    bool uses_io_uring;
    bool was_reset;                /* while it was watched, so `recent` is of no use */
    double seconds_since_reload;   /* of the settings; infinite if there has been no reload */
    double seconds;                /* between the two samples */
    struct workload recent, total; /* between them, and since the statistics were last reset */
    struct looks looks;
};

/* Watches the server for that long. The command fails if the server cannot be asked. */
struct observation observe_server(const struct statement_source *source, double seconds);
void observation_free(struct observation *observation);

/* Measures how long this machine takes to read one block that is in the OS cache. */
double time_cached_read(void);
