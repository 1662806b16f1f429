/* The shared records of regions, summed by file. */
#pragma once

#include "cli/shared/snapshot.h"

/* Fills in the snapshot's files that are being warmed, or are on their way to it. */
void warm_files_view(struct snapshot *snapshot, const struct state *state);

/* Adds up two parts of a file. Its size is the larger that they give. */
void warm_files_merge(struct warm_view *sum, const struct warm_view *part);

/* Leaves one row for each name, and no reason beside a file that is nearly all fetched. */
void warm_files_settle(struct snapshot *snapshot);
