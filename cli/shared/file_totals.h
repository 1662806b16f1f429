/* The lasting totals by file, as a part of a snapshot. */
#pragma once

#include "cli/shared/snapshot.h"

/* `stored` is NULL if its figures are to be withheld. The snapshot's totals must be in place. */
void file_totals_view(struct snapshot *snapshot, const struct file_totals *stored);
void file_totals_subtract(struct snapshot *snapshot, const struct snapshot *earlier);

void file_totals_add(struct total_view *sum, const struct total_view *part);
void file_totals_sort(struct snapshot *snapshot);
