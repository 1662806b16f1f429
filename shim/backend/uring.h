/* The io_uring back end, as shim/backend/backend.c uses it. */
#pragma once

#include "shim/backend/advice.h"

/* Returns how many pieces, from the first on, the ring carried. The rest are the caller's. */
uint32_t uring_advise(const struct advice *advice, uint32_t count);

void uring_forked(void);
