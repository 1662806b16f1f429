/* The counting into the lasting totals by file. */
#pragma once

#include "include/file_totals.h"
#include "shim/state/record.h"

/* Adds the tally to exactly one row: that of `file`, which may be NULL, or else "other". */
void lasting_count(struct file_totals *totals, const struct state_file_ref *file,
                   const struct tally *tally, uint64_t now_ns);
