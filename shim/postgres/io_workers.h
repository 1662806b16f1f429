/* What a process of PostgreSQL 18 or later has to do with its I/O workers. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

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
