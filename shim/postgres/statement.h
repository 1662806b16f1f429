/* All that the scout needs to know of PostgreSQL. */
#pragma once

#include "include/checked.h"

bool statement_can_be_known(void);

/*
 * A number that changes with each statement. 0 outside a backend, and for a file whose name is not
 * that of a user's table or index: with a catalog's page left empty, a statement only fails.
 */
uint64_t statement_reading(uint64_t file_name);

/* Fills in a page that shows no rows, whether it is read as one of a table or of an index. */
void statement_empty_page(uint32_t segment, uint64_t offset, struct buffer page);
