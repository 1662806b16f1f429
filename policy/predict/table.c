#include "policy/predict/table.h"

#include <stddef.h>

/* The more exact come first. */
static predictor *const predictors[] = {
    predict_index_scan,
    predict_bitmap_scan,
    predict_periodic,
    predict_sparse,
};

bool predict(const struct clues *clues, struct prediction *prediction)
{
    for (size_t i = 0; i < sizeof predictors / sizeof *predictors; i++)
        if (predictors[i](clues, prediction))
            return true;
    return false;
}
