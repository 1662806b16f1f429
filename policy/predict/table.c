#include "policy/predict/table.h"

#include "policy/predict/offsets/offsets.h"
#include "policy/predict/postgres/postgres.h"
#include "policy/predict/postgres/walk/queued_scan.h"
#include "policy/predict/postgres/walk/walk_set.h"
#include "policy/predict/sqlite/sqlite.h"

static bool postgres_is_on(const struct settings *settings)
{
    return settings->postgres != POSTGRES_OFF;
}

static bool postgres_memory_is_on(const struct settings *settings)
{
    return settings->postgres == POSTGRES_ON;
}

static bool sqlite_is_on(const struct settings *settings)
{
    return settings->sqlite;
}

/* The more exact come first, and of those the ones that see farther. */
const struct predictor predictors[PREDICTORS] = {
    {
        /* postgres trees */
        .is_enabled = postgres_is_on,
        .state_kind = STATE_TRUSTED,
        .state_bytes = sizeof(struct walk_set),
        .copies = 1,
        .scans = INDEX_WALKS,
        .predict = walk_set_predict,
        .recognises = postgres_recognises,
        .knows_host = postgres_knows_host,
        .reset = walk_set_reset,
    },
    {
        /* postgres */
        .is_enabled = postgres_is_on,
        .state_kind = STATE_TRUSTED,
        .state_bytes = sizeof(struct postgres),
        .copies = 1,
        .scans = POSTGRES_SCANS,
        .predict = postgres_predict,
        .recognises = postgres_recognises,
        .knows_host = postgres_knows_host,
        .keep = postgres_keep,
        .reset = postgres_reset,
    },
    {
        /* postgres queue */
        .is_enabled = postgres_memory_is_on,
        .state_kind = STATE_TRUSTED,
        .state_bytes = sizeof(struct queued_scan),
        .copies = 1,
        .scans = 1,
        .predict = queued_scan_predict,
        .find_delegated = queued_scan_find_delegated,
        .reset = queued_scan_reset,
    },
    {
        /* sqlite */
        .is_enabled = sqlite_is_on,
        .state_kind = STATE_TRUSTED,
        .state_bytes = sizeof(struct sqlite),
        .copies = 1,
        .scans = SQLITE_SCANS,
        .predict = sqlite_predict,
        .recognises = sqlite_recognises,
        .keep = sqlite_keep,
        .reset = sqlite_reset,
    },
    {
        /* offsets */
        .state_kind = STATE_DISTRUSTED,
        .state_bytes = sizeof(struct stream_set),
        .copies = 8,
        .scans = SET_STREAMS,
        .predict = offsets_predict,
    },
    {
        /* offsets across processes */
        .state_kind = STATE_RELAYED,
        .state_bytes = sizeof(struct stream_set),
        .copies = 3,
        .scans = SET_STREAMS,
        .predict = offsets_predict,
    },
};

_Static_assert((int)PREDICTORS <= SHARED_AREA, "each has an area");
