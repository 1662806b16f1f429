/* A B-tree index over the data file, read as PostgreSQL would. */
#pragma once

#include "tests/hosts/host.h"

struct index {
    int fd;
    int heap_fd;
};

struct index make_index(void);

/* A cold index scan through one buffer. Returns whether any heap block was prefetched. */
bool scan_index(const struct index *index, void *block);
