/*
 * Asks a PostgreSQL server, through the names that it exports, whether a backend is waiting for an
 * I/O worker and which statement it is running.
 */

#include "shim/postgres.h"

#include <sys/ioctl.h>

#include "include/os.h"
#include "include/server.h"
#include "shim/platform/platform.h"
#include "shim/process.h"
#include "shim/scout/pages.h"
#include "shim/state/state.h"

/*
 * A backend also waits for its client and for locks, and in the same call. Telling those apart must
 * cost nothing, so it rests on variables that the server exports for its extensions. In any other
 * program, or an older server, some are missing.
 */

OF_THE_SERVER void *pgaio_my_backend;       /* storage/aio_internal.h; NULL in a worker */
OF_THE_SERVER uint32_t *my_wait_event_info; /* utils/wait_event.h */
OF_THE_SERVER int io_workers;               /* storage/io_worker.h, in 18 */
OF_THE_SERVER int io_max_workers;           /* likewise, from 19 on */
OF_THE_SERVER const void *pgaio_method_ops; /* storage/aio_internal.h */
OF_THE_SERVER const char pgaio_sync_ops[], pgaio_uring_ops[];

static bool are_followed(void)
{
    return &pgaio_my_backend && &my_wait_event_info && shim_settings.postgres == POSTGRES_ON &&
           server_is_known();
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

/*
 * From 19 on, the pool grows while reads queue for it, and its present size is not exported. That
 * size would be the wrong one anyway. The count serves to estimate what a scan would have waited
 * without our hints, and then the pool would have grown. Its limit never overstates the saving.
 */
uint32_t io_workers_count(void)
{
    enum { USUAL_WORKERS = 3 };
    return (uint32_t)(&io_max_workers ? io_max_workers : &io_workers ? io_workers : USUAL_WORKERS);
}

void io_workers_do_without(void)
{
    if (&pgaio_method_ops && pgaio_sync_ops)
        pgaio_method_ops = pgaio_sync_ops;
}

bool io_workers_are_the_kernels(void)
{
    return &pgaio_method_ops && pgaio_uring_ops && pgaio_method_ops == pgaio_uring_ops;
}

/* ---- Statements, and the input that brings them ---- */

OF_THE_SERVER int64_t GetCurrentStatementStartTimestamp(void); /* access/xact.h */
OF_THE_SERVER int MyBackendType;                               /* miscadmin.h */
OF_THE_SERVER const char *GetBackendTypeDesc(int type);
OF_THE_SERVER bool IsUnderPostmaster;
OF_THE_SERVER int ParallelWorkerNumber; /* access/parallel.h */

/* FirstNormalObjectId, access/transam.h */
enum { FIRST_USER_OBJECT = 16384 };

PER_THREAD struct input_record input_record;

bool statement_can_be_known(void)
{
    return GetCurrentStatementStartTimestamp && GetBackendTypeDesc && &MyBackendType &&
           pages_can_be_made() && server_is_known();
}

/*
 * Only these run statements that somebody waits for: a session, a server in single-user mode, a
 * parallel worker and a subscription's worker. Vacuum has nothing to gain that is worth a
 * processor, and an extension's own worker may be any kind of program. The numbers of the types
 * change from version to version, but their names do not.
 */
static bool runs_statements(void)
{
    return strstr(GetBackendTypeDesc(MyBackendType), "client backend") ||
           (&IsUnderPostmaster && !IsUnderPostmaster) ||
           (&ParallelWorkerNumber && ParallelWorkerNumber >= 0) ||
           (IsLogicalWorker && IsLogicalWorker());
}

uint64_t input_queued_bytes(void)
{
    int bytes = 0;
    if (input_record.receives > 0)
        OS_CALL(ioctl, input_record.fd, FIONREAD, &bytes);
    return bytes > 0 ? (uint64_t)bytes : 0;
}

/*
 * A batch or a subscriber's backlog is many short statements, each with too few waits for a scout.
 * But a scout can see all that has arrived. So a statement counts as part of the one before if
 * nothing has been received since, or if the sender is ahead of us: during either of the two, more
 * was waiting in the socket. A client that waits for each answer is never ahead.
 */
static uint64_t first_of_batch(uint64_t statement)
{
    static PER_THREAD struct {
        uint64_t statement;
        uint64_t first;
        uint64_t receives;
        bool had_more;
    } last;
    if (statement != last.statement) {
        const bool has_more = input_queued_bytes() > 0;
        const bool was_there = last.receives > 0 && (last.receives == input_record.receives ||
                                                     last.had_more || has_more);
        last.first = was_there ? last.first : statement;
        last.statement = statement;
        last.receives = input_record.receives;
        last.had_more = has_more;
    }
    return last.first;
}

bool is_catalog(uint64_t file_name)
{
    return file_name > 0 && file_name < FIRST_USER_OBJECT;
}

uint64_t statement_reading(uint64_t file_name)
{
    if (!statement_can_be_known() || file_name < FIRST_USER_OBJECT || !runs_statements())
        return 0;
    const uint64_t statement = (uint64_t)GetCurrentStatementStartTimestamp();
    /* A filter that the host has installed itself keeps scouts out, and may kill for ioctl. */
    return state_allows_scouts() && !sandbox_has_seen_filter() ? first_of_batch(statement)
                                                               : statement;
}
