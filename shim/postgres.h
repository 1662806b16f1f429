/*
 * What the library learns from the names that PostgreSQL exports for its extensions. In any other
 * program those names are missing, so no wait is taken for a worker's and no statement is known.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "include/checked.h"

/* ------------------------------------------------------------
 * What a process of PostgreSQL 18 or later has to do with its I/O workers.
 */

/* WAIT_EVENT_AIO_IO_COMPLETION, utils/wait_event_types.h */
enum { WAITS_FOR_A_WORKER = 0x0A000000 };

/* The address of its queue if the process is waiting for a worker's read, or else 0. */
uint64_t io_workers_awaited_queue(void);

/* Whether it reads for backends that are followed. */
bool io_workers_include_us(void);

/* How many reads they make at once. */
uint32_t io_workers_count(void);

/* Has the process make all its reads itself. For a scout only, whose memory is its own. */
void io_workers_do_without(void);

/* ------------------------------------------------------------
 * All that the scout needs to know of PostgreSQL.
 */

bool statement_can_be_known(void);

/*
 * A number that changes with each statement. 0 outside a backend, and for a file whose name is not
 * that of a user's table or index: with a catalog's page left empty, a statement only fails.
 */
uint64_t statement_reading(uint64_t file_name);

/* Fills in a page that shows no rows, whether it is read as one of a table or of an index. */
void statement_empty_page(uint32_t segment, uint64_t offset, struct buffer page);
