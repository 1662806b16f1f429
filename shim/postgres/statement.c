#include "shim/postgres/statement.h"

#include "policy/predict/postgres/format/page_layout.h"
#include "shim/postgres/exports.h"

OF_THE_SERVER int64_t GetCurrentStatementStartTimestamp(void);       /* access/xact.h */
OF_THE_SERVER uint16_t pg_checksum_page(char *page, uint32_t block); /* storage/checksum.h */

/* PG_PAGE_LAYOUT_VERSION, storage/bufpage.h, and FirstNormalObjectId, access/transam.h */
enum { PAGE_LAYOUT_VERSION = 4, FIRST_USER_OBJECT = 16384 };

uint64_t statement_reading(uint64_t file_name)
{
    return GetCurrentStatementStartTimestamp && pg_checksum_page && file_name >= FIRST_USER_OBJECT
               ? (uint64_t)GetCurrentStatementStartTimestamp()
               : 0;
}

void statement_empty_page(uint32_t segment, uint64_t offset, struct buffer page)
{
    struct page_header header = {.lower = sizeof header,
                                 .upper = SPECIAL_START,
                                 .special = SPECIAL_START,
                                 .size_and_version = PG_PAGE_BYTES | PAGE_LAYOUT_VERSION};
    /* Any other leaf would be remembered as the rightmost, and take all later inserts. */
    const struct page_special special = {.flags = PAGE_LEAF | PAGE_ROOT};
    fill_bytes(page, 0);
    copy_bytes(page, BYTES_OF(header));
    copy_bytes(buffer_part(page, SPECIAL_START, sizeof special), BYTES_OF(special));
    header.checksum = pg_checksum_page(
        (char *)page.start, segment * PG_SEGMENT_BLOCKS + (uint32_t)(offset / PG_PAGE_BYTES));
    copy_bytes(page, BYTES_OF(header));
}
