/* What comes out of the policy. */
#pragma once

#include "include/scout.h"
#include "include/tally.h"

enum { MAX_HINTS_PER_READ = CAPACITY(32, 4), MAX_HINT_BYTES = 1 << 20 };

/* A range to fetch. It is never empty, and lies in a file that the host had open a moment ago. */
struct hint {
    int32_t fd;
    uint32_t length;
    uint64_t device;
    uint64_t offset;
};

struct outcome {
    uint32_t hint_count;
    bool foreseen;     /* the read lay in a range hinted earlier */
    bool in_a_scan;    /* that could be fetched for */
    bool explained;    /* by such a scan, on more evidence than chance gives */
    bool scan_is_live; /* so the thread's next reads are wanted, cached or not */
    bool was_idle;     /* once they have been given: the hints had nothing to fetch */
    struct scout_orders orders;
    struct tally tally;
    struct hint hints[MAX_HINTS_PER_READ];
};
