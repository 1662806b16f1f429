/*
 * A scout sees the server's shared memory and cannot write to it. Each page that it tries to write
 * to is replaced, in the scout alone, by a private copy.
 */
#pragma once

#include "shim/scout/mission.h"

void memory_start(void);
size_t memory_page_bytes(void);

/* Makes every shared mapping read-only, but for the report. False unless it has seen them all. */
bool memory_cut_off(const struct scout_report *report);

/* Takes a write that has faulted. These two end the scout if they fail. */
void memory_copy_on_write(uintptr_t address);

/* Makes a buffer writable that is about to be filled. That is quicker than letting it fault. */
void memory_make_room(struct buffer contents);
