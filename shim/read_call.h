/* A read that the host has just made, as a hook saw it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/uio.h>

enum read_style {
    READ_AT_OFFSET,
    READ_AT_POSITION,
};

struct read_call {
    int32_t fd;
    enum read_style style;
    int64_t offset; /* negative if not known */
    bool offset_sure;
    uint64_t length;
    uint64_t ticks;
    const struct iovec *vectors; /* where the data is */
    int32_t vector_count;
};
