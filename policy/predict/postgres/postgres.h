/* Predicts PostgreSQL's heap reads from the B-tree leaves that the same process has read. */
#pragma once

#include "policy/predict/postgres/index_set.h"
#include "policy/predict/postgres/kept_leaves.h"

struct postgres {
    struct kept_leaves kept;
    struct index_set indexes;
};

bool postgres_recognises(const uint8_t *data, uint64_t length);
void postgres_predict(void *state, const struct question *question, struct answer *answer);
void postgres_keep(void *state, const struct question *question);
void postgres_tidy(void *state, const struct question *question);
void postgres_reset(void *state);
