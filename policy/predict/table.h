/* Every predictor. include/predictor.h says what a row is. */
#pragma once

#include "include/predictor.h"
#include "include/relaxed.h"

extern INTERNAL const struct predictor predictors[];
extern INTERNAL const uint32_t predictor_count;
