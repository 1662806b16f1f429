/* What a back end is asked to fetch. */
#pragma once

#include <stdint.h>

/* The length is never 0, which would mean the whole file. */
struct advice {
    int32_t fd;
    uint32_t length;
    uint64_t offset;
};
