/*
 * Asks a PostgreSQL server, through the names that it exports, whether a backend is waiting for an
 * I/O worker and which statement it is running. It also makes the empty page that a scout reads in
 * place of a block that is not cached.
 */

#include "shim/postgres.h"
#include "policy/sources/postgres/page_layout.h"
#include "shim/process.h"

/* ------------------------------------------------------------
 * The server exports its names for its extensions. In any other program they are missing.
 */

#define OF_THE_SERVER extern __attribute__((weak, visibility("default")))

/*
 * A backend also waits for its client and for locks, and in the same call. Telling those apart must
 * cost nothing, so it rests on variables that the server exports for its extensions. In any other
 * program, or an older server, some are missing.
 */

OF_THE_SERVER void *pgaio_my_backend;       /* storage/aio_internal.h; NULL in a worker */
OF_THE_SERVER uint32_t *my_wait_event_info; /* utils/wait_event.h */
OF_THE_SERVER int io_workers;               /* storage/io_worker.h */
OF_THE_SERVER const void *pgaio_method_ops; /* storage/aio_internal.h */
OF_THE_SERVER const char pgaio_sync_ops[];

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
    enum { USUAL_WORKERS = 3 };
    return &io_workers ? (uint32_t)io_workers : USUAL_WORKERS;
}

void io_workers_do_without(void)
{
    if (&pgaio_method_ops && pgaio_sync_ops)
        pgaio_method_ops = pgaio_sync_ops;
}

OF_THE_SERVER int64_t GetCurrentStatementStartTimestamp(void);       /* access/xact.h */
OF_THE_SERVER uint16_t pg_checksum_page(char *page, uint32_t block); /* storage/checksum.h */
OF_THE_SERVER uint32_t GetTopTransactionIdIfAny(void);               /* access/xact.h */
OF_THE_SERVER uint32_t TransactionXmin;                              /* utils/snapmgr.h */

/* PG_PAGE_LAYOUT_VERSION, storage/bufpage.h, and FirstNormalObjectId, access/transam.h */
enum { PAGE_LAYOUT_VERSION = 4, FIRST_USER_OBJECT = 16384 };

enum {
    LINES = 226,     /* as many as the narrowest rows take, which leaves some for inserts */
    ITEM_BYTES = 24, /* enough for a row's header too */
};

bool statement_can_be_known(void)
{
    return GetCurrentStatementStartTimestamp && pg_checksum_page;
}

uint64_t statement_reading(uint64_t file_name)
{
    return statement_can_be_known() && file_name >= FIRST_USER_OBJECT
               ? (uint64_t)GetCurrentStatementStartTimestamp()
               : 0;
}

/*
 * A scan that meets a dead row marks its index entry, and the scout must then copy that leaf. A row
 * that a future transaction made spares it that, but a writer would wait for it. 0 for a writer.
 */
static uint32_t future_transaction(void)
{
    const bool only_reads = GetTopTransactionIdIfAny && !GetTopTransactionIdIfAny();
    return only_reads && &TransactionXmin ? TransactionXmin + (UINT32_C(1) << 30) : 0;
}

/*
 * It is a B-tree's only leaf: any other would be remembered as the rightmost, and take all later
 * inserts. With no lines, a table's page would fail the check that an index makes of its entries
 * before it splits. All lead to one item, which reads as a key of nulls, or as a row to be ignored.
 */
void statement_empty_page(uint32_t segment, uint64_t offset, struct buffer page)
{
    const uint32_t maker = future_transaction();
    const struct line_pointer line = {SPECIAL_START - ITEM_BYTES, maker ? LINE_NORMAL : LINE_DEAD,
                                      ITEM_BYTES};
    struct page_header header = {.lower = sizeof header + LINES * sizeof line,
                                 .upper = line.start,
                                 .special = SPECIAL_START,
                                 .size_and_version = PG_PAGE_BYTES | PAGE_LAYOUT_VERSION};
    const uint16_t info = INFO_HAS_NULLS | ITEM_BYTES;
    const struct page_special special = {.flags = PAGE_LEAF | PAGE_ROOT};
    fill_bytes(page, 0);
    copy_bytes(page, BYTES_OF(header));
    for (size_t at = sizeof header; at < header.lower; at += sizeof line)
        copy_bytes(buffer_part(page, at, sizeof line), BYTES_OF(line));
    copy_bytes(buffer_part(page, line.start, sizeof maker), BYTES_OF(maker));
    copy_bytes(buffer_part(page, line.start + ITEM_INFO_FIELD, sizeof info), BYTES_OF(info));
    copy_bytes(buffer_part(page, SPECIAL_START, sizeof special), BYTES_OF(special));
    header.checksum = pg_checksum_page((char *)page.start, segment * PG_SEGMENT_BLOCKS +
                                                               (uint32_t)(offset / PG_PAGE_BYTES));
    copy_bytes(page, BYTES_OF(header));
}
