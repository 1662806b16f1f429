/* Private memory of a fixed size, mapped on first use and never unmapped. */
#pragma once

#include <stddef.h>

struct region {
    void *_Atomic start;
};

/* All zeros at first. NULL if the kernel refuses. */
void *region_get(struct region *region, size_t bytes);

/* Gives the pages back to the kernel, and leaves zeros. Pointers into it stay valid. */
void region_wipe(struct region *region, size_t bytes);
