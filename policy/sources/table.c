/*
 * The sources that follow streams, in the order in which the engine asks them. The more exact come
 * first, and of those the ones that see farther. include/source.h says what a source is.
 */
#include "include/source.h"

extern INTERNAL const struct source hnsw_source, ivfflat_source, postgres_walks_source,
    postgres_rows_source, postgres_workers_source, sqlite_source, offsets_source,
    relayed_offsets_source;

const struct source *const sources[SOURCES] = {
    &hnsw_source,          &ivfflat_source,          &postgres_walks_source,
    &postgres_rows_source, &postgres_workers_source, &sqlite_source,
    &offsets_source,       &relayed_offsets_source,
};
