/* The reads of a backend whose index is in its buffers, with the lists that it has in memory. */
#pragma once

#include "tests/sim/patterns.h"

/* Distinct blocks of the first segment. The last few hundred lists stay valid. */
const struct built_list *draw_list(enum built_kind kind, uint32_t count, uint64_t seed);

void add_listed_scan(struct script *script, const struct built_list *list, uint32_t blocks,
                     uint32_t plan_depth);
