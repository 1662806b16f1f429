/* The predictors. Each says what comes next and how sure it is, and nothing about how far to go. */
#pragma once

#include "include/prediction.h"

struct stream;
struct index_watch;

/* What there is to go by: the read, and either its stream or the index that lists its block. */
struct clues {
    const struct read_event *event;
    const struct stream *stream;
    const struct index_watch *index;
};

/* Returns false if it has nothing to say. */
typedef bool predictor(const struct clues *clues, struct prediction *prediction);

predictor predict_bitmap_scan;
predictor predict_index_scan;
predictor predict_periodic;
predictor predict_sparse;

/* Asks each in turn, until one answers. */
predictor predict;
