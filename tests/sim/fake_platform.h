/* The policy's surroundings in a test: memory from the heap, and a few files with fixed fds. */
#pragma once

#include "include/platform.h"

/* The data is one file of 2 GiB or, if `split`, two parts of a series. */
enum { DATA_FD = 3, SECOND_PART_FD, INDEX_FD, OTHER_FD, FAKE_FDS };

struct fake_platform {
    struct platform platform;
    bool split;
    uint64_t index_bytes;
    bool second_part_closed;
    bool two_devices; /* the index and the other file then lie on the second */
    void *states[PLATFORM_AREAS];
    void *loans[PLATFORM_AREAS];
    size_t state_bytes[PLATFORM_AREAS];
};

extern const struct platform fake_platform_functions;

uint64_t fake_device_of(const struct fake_platform *fake, int32_t fd);
void fake_platform_free(struct fake_platform *fake);
