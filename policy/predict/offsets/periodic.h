/* Runs that recur with one period. */
#pragma once

#include "policy/predict/offsets/stream.h"

/* Fills in all but what stream_describe() does. False if the stream has no period. */
bool periodic_predict(const struct history *history, struct prediction *prediction);
