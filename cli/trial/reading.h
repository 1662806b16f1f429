/* What the processes that share a state file have done so far, and between two such readings. */
#pragma once

#include "cli/shared/snapshot.h"
#include "cli/trial/result.h"

struct reading {
    double seconds;
    struct totals totals;
    size_t process_count;
    struct process_usage processes[STATE_PROCESSES]; /* the live ones */
};

struct slice {
    struct arm_totals totals;
    double busy_seconds; /* on a processor or waiting for a read, summed over the processes */
};

/* The caller frees it. */
struct reading *reading_take(int state_fd);

struct slice reading_since(const struct reading *now, const struct reading *before);
