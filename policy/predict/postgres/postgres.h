/* Predicts PostgreSQL's heap reads from the backend's own lists, or the leaves that it has read. */
#pragma once

#include "policy/predict/postgres/walk/kept_leaves.h"
#include "policy/predict/postgres/walk/listed_set.h"

enum { POSTGRES_SCANS = TRACKED_INDEXES + LISTED_SCANS };

struct postgres {
    struct index_set indexes;
    struct listed_set lists;
    struct kept_leaves kept;
};

/* Whether it may look into the memory of this process. */
bool postgres_knows_host(const struct settings *settings, const struct platform *platform);
bool postgres_recognises(struct bytes data);
void postgres_predict(void *state, const struct question *question, struct answer *answer);
void postgres_keep(void *state, const struct question *question);
void postgres_reset(void *state);
