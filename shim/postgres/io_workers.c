/*
 * A backend also waits for its client and for locks, and in the same call. Telling those apart must
 * cost nothing, so it rests on variables that the server exports for its extensions. In any other
 * program, or an older server, some are missing.
 */
#include "shim/postgres/io_workers.h"

#include "shim/postgres/exports.h"
#include "shim/process.h"

OF_THE_SERVER void *pgaio_my_backend;       /* storage/aio_internal.h; NULL in a worker */
OF_THE_SERVER uint32_t *my_wait_event_info; /* utils/wait_event.h */
OF_THE_SERVER int io_workers;               /* storage/io_worker.h */
OF_THE_SERVER const void *pgaio_method_ops; /* storage/aio_internal.h */
OF_THE_SERVER const char pgaio_sync_ops[];

enum { USUAL_WORKERS = 3 };

static bool are_followed(void)
{
    return &pgaio_my_backend && &my_wait_event_info && shim_settings.postgres == POSTGRES_ON;
}

uint64_t io_workers_awaited_queue(void)
{
    return are_followed() && pgaio_my_backend && *my_wait_event_info == WAITS_FOR_A_WORKER
               ? (uintptr_t)pgaio_my_backend
               : 0;
}

bool io_workers_include_us(void)
{
    return are_followed() && !pgaio_my_backend;
}

uint32_t io_workers_count(void)
{
    return &io_workers ? (uint32_t)io_workers : USUAL_WORKERS;
}

void io_workers_do_without(void)
{
    if (&pgaio_method_ops && pgaio_sync_ops)
        pgaio_method_ops = pgaio_sync_ops;
}
