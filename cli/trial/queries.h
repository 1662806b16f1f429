/* The calls and times of each query, slice by slice. */
#pragma once

#include "cli/trial/result.h"

struct queries {
    struct statement_source source;
    struct statements latest; /* the sample from when the slice began */
    char *loss;               /* why the last sample that was lost could not be taken, or NULL */
    bool pair_is_whole;       /* no sample of the pair in hand has been lost */
    size_t pairs;             /* the whole ones, which alone are kept */
    size_t count;
    struct statement_key *keys;
    struct series *series; /* one for each key */
};

/* Fails if the server cannot be asked. */
void queries_open(struct queries *queries, struct connection *connection);

void queries_begin_pair(struct queries *queries);
void queries_end_slice(struct queries *queries, enum arm arm);
void queries_end_pair(struct queries *queries);

/* Fills in the comparison and the lists, or else notes what is missing. It frees `queries`. */
void queries_conclude(struct queries *queries, struct trial_result *result);
