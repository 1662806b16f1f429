/* A snapshot as text for people, in the parts that stats, top and run --report put together. */
#pragma once

#include <stdio.h>

#include "cli/shared/snapshot.h"

void table_heading(FILE *out, const struct snapshot *snapshot, const char *path, int columns);
void table_totals(FILE *out, const struct snapshot *snapshot);
void table_patterns(FILE *out, const struct totals *totals);
/* The commonest first. */
void table_reasons(FILE *out, const struct totals *totals, size_t most_rows);
void table_warming(FILE *out, const struct snapshot *snapshot, size_t most_rows, int columns);
void table_devices(FILE *out, const struct snapshot *snapshot, size_t most);

/* Names are cut to fit `columns`, or given in full if it is 0. The first line is the header. */
void table_processes(FILE *out, const struct snapshot *snapshot, bool with_files, int columns);
/* Only live ones, without their files, and nothing if there are none. */
void table_live_processes(FILE *out, const struct snapshot *snapshot, size_t most_rows);
/* Files that are not shown go into the row "other". */
void table_files(FILE *out, const struct snapshot *snapshot, size_t most_rows, bool with_catalogs,
                 int columns);
