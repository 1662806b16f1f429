/* A snapshot as text for people, in the parts that stats, top and run --report put together. */
#pragma once

#include <stdio.h>

#include "cli/snapshot.h"

void table_heading(FILE *out, const struct snapshot *snapshot, const char *path, int columns);
void table_totals(FILE *out, const struct snapshot *snapshot);
void table_reasons(FILE *out, const struct totals *totals);
void table_warming(FILE *out, const struct snapshot *snapshot, size_t most_rows, int columns);
void table_devices(FILE *out, const struct snapshot *snapshot, size_t most);

/* Names are cut to fit `columns`, or given in full if it is 0. The first line is the header. */
void table_processes(FILE *out, const struct snapshot *snapshot, bool with_files, int columns);
/* Files beyond `most_rows` go into the row "other". */
void table_files(FILE *out, const struct snapshot *snapshot, size_t most_rows, int columns);

/* Whether observe mode is in force, or has left estimates. */
bool table_shows_observing(const struct snapshot *snapshot);

/* The width of the terminal behind `out`, or 0 if there is none. */
int table_columns_of(FILE *out);
