/* A snapshot for other programs. Keys and metric names are public. */
#pragma once

#include "cli/shared/postgres/relations.h"
#include "cli/shared/snapshot.h"

void export_json(const struct snapshot *snapshot, const char *path);
void export_prometheus(const struct snapshot *snapshot, const struct relations *relations,
                       const char *path);

/* Prints a number exactly, turning nanoseconds into seconds. */
void export_number(uint64_t value, bool is_time);
void export_counter(const uint64_t counts[COUNTER_KINDS], enum counter counter);
