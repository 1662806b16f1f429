/* Takes from a scout the right to write to any memory that it shares. */
#pragma once

#include "shim/scout/mission.h"

struct shared_mapping {
    uintptr_t from;
    uintptr_t to;
    uintptr_t source; /* where its contents can be read now */
};

/*
 * Makes every shared mapping read-only, but for the report. False unless it has seen them all. It
 * adds what it maps to `*mapped_bytes`.
 */
bool mappings_cut_off(const struct scout_report *report, uint64_t *mapped_bytes);

/* One that the host could write to, or NULL. */
const struct shared_mapping *mappings_find(uintptr_t address);
