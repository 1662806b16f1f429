/*
 * Keeps a scout's statement going where an empty page would make it fail. It runs in scouts only.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* `frame` is on the host's stack, below all of the host's own. */
void executor_begin(uintptr_t frame);
void executor_note_empty_page(void);

/* Whether the scout has gone on after an ERROR. */
bool executor_has_failed(void);

/* Whether the statement is at a place where it could not get past an empty page. */
bool executor_needs_true_pages(void);
