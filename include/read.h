/* What goes into the policy, and what comes out. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "include/tally.h"

enum { PAGE_BYTES = 4096, MAX_HINTS_PER_READ = 32, WIDEST_COASTED_GAP = 256 << 10 };

/* One read that returned data. */
struct read_event {
    uint64_t file;    /* names the inode */
    uint64_t family;  /* is the same for NAME, NAME.1, NAME.2: the segments of one table */
    uint32_t segment; /* the number in that name, or 0 */
    int32_t fd;
    uint64_t file_bytes;
    uint64_t offset;
    uint64_t length;
    /* Bytes read on the way up from `coasted_from`, without a wait or an event; often 0. */
    uint64_t coasted;
    uint64_t coasted_from;

    uint64_t now_ns; /* when it returned */
    uint64_t duration_ns;
    uint64_t hint_ns;   /* what the hints after this reader's previous read took */
    bool waited;        /* for the device */
    bool fetched;       /* the input that the kernel counted was not that of the shim's hints */
    bool host_hints;    /* the host has lately given hints of its own for this file */
    uint64_t host_lead; /* bytes by which those are beyond this read */
};

/* A thread, as far as the policy needs to know it. */
struct reader {
    uint64_t id;
    uint64_t waited_ns; /* in all, for pages that had been hinted */
    uint64_t counted_in_census;
};

/* A range to fetch, in the given segment of the family that `fd` belongs to. */
struct hint {
    int32_t fd;
    uint32_t segment;
    uint64_t offset;
    uint64_t length;
};

struct outcome {
    struct hint hints[MAX_HINTS_PER_READ];
    uint32_t hint_count;
    bool claimed;   /* an index speaks for this read, so offsets have no say */
    bool may_coast; /* reads that follow close above need no event until one waits */
    bool foreseen;  /* the read lay in a range hinted earlier */
    struct tally tally;
};
