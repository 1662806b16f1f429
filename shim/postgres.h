/*
 * What the library learns from the names that PostgreSQL exports for its extensions. In any other
 * program those names are missing, so no wait is taken for a worker's and no statement is known.
 * The same holds in a server that we do not know, where a name may have changed its meaning.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "include/checked.h"
#include "include/relaxed.h"

/* ------------------------------------------------------------
 * What a process of PostgreSQL 18 or later has to do with its I/O workers.
 */

/* WAIT_EVENT_AIO_IO_COMPLETION, utils/wait_event_types.h */
enum { WAITS_FOR_A_WORKER = 0x0A000000 };

/* The address of its queue if the process is waiting for a worker's read, or else 0. */
uint64_t io_workers_awaited_queue(void);

/* Whether it reads for backends that are followed. */
bool io_workers_include_us(void);

/* How many reads they can make at once. */
uint32_t io_workers_count(void);

/* Has the process make all its reads itself. For a scout only, whose memory is its own. */
void io_workers_do_without(void);

/* Whether it reads through io_uring, whose workers look like threads of the process. */
bool io_workers_are_the_kernels(void);

/* ------------------------------------------------------------
 * Statements, and the input that brings them.
 */

bool statement_can_be_known(void);

/* Whether the name of a file, as a number, is that of a system catalog. */
bool is_catalog(uint64_t file_name);

/*
 * A number that changes with each statement, or with each batch of them where scouts are allowed.
 * It is 0 in a kind of process that sends no scouts, and for a file whose name is not that of a
 * user's table or index: with a catalog's page left empty, a statement only fails.
 */
uint64_t statement_reading(uint64_t file_name);

/* The thread's calls of recv(2): the socket of the last one, and how many there have been. */
extern INTERNAL PER_THREAD struct input_record {
    int32_t fd;
    uint64_t receives;
} input_record;

/* What is waiting in that socket. Asking changes nothing there. */
uint64_t input_queued_bytes(void);
