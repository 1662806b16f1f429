/* How much memory can be taken without pushing out anything that is in use. */
#pragma once

#include "include/platform.h"

/* For the page cache, which keeps what it takes. */
struct memory_room memory_free_for(const struct platform *self, int32_t fd, uint64_t held_bytes);

/* For a brief need, which is small: what is free, and what the kernel can drop at once. */
uint64_t memory_within_reach(int32_t fd);
