/* A snapshot for other programs. Keys and metric names are public. */
#pragma once

#include "cli/shared/postgres/relations.h"
#include "cli/shared/snapshot.h"

void export_json(const struct snapshot *snapshot, const char *path);
void export_prometheus(const struct snapshot *snapshot, const struct relations *relations,
                       const char *path);
