/*
 * Makes the empty pages of pages.h. Each is a leaf with no live rows and no neighbours, whatever
 * the real page is, so a search that comes to it ends there. The server checks the end of a page
 * for the marks of its index's access method, so each method needs a page of its own.
 */
#include "shim/scout/pages.h"

#include "include/server.h"
#include "policy/sources/postgres/page_layout.h"

OF_THE_SERVER uint16_t pg_checksum_page(char *page, uint32_t block); /* storage/checksum.h */
OF_THE_SERVER uint32_t GetTopTransactionIdIfAny(void);               /* access/xact.h */
OF_THE_SERVER uint32_t TransactionXmin;                              /* utils/snapmgr.h */

enum {
    PAGE_LAYOUT_VERSION = 4, /* PG_PAGE_LAYOUT_VERSION, storage/bufpage.h */
    LINES = 226,             /* as many as the narrowest rows take, which leaves some for inserts */
    SPGIST_LINES = 408,      /* as many as its narrowest items take */
    ITEM_BYTES = 24,         /* enough for a row's header too */
};

bool pages_can_be_made(void)
{
    return pg_checksum_page;
}

/* ---- What real pages show ---- */

enum page_kind page_kind_of(struct bytes page)
{
    if (page.length < PG_PAGE_BYTES)
        return PAGE_OF_TABLE_OR_BTREE;
    struct page_header header;
    uint16_t id;
    copy_from(BUFFER_OF(header), page, 0);
    copy_from(BUFFER_OF(id), page, PG_PAGE_BYTES - sizeof id);
    if (header.special == PG_PAGE_BYTES - sizeof(struct gin_special) && id <= LAST_GIN_FLAGS)
        return PAGE_OF_GIN;
    return header.special >= PG_PAGE_BYTES ? PAGE_OF_TABLE_OR_BTREE
           : id == HASH_ID                 ? PAGE_OF_HASH
           : id == GIST_ID                 ? PAGE_OF_GIST
           : id == SPGIST_ID               ? PAGE_OF_SPGIST
                                           : PAGE_OF_TABLE_OR_BTREE;
}

void page_learn_shape(struct file_shape *shape, struct bytes page)
{
    const enum page_kind kind = page_kind_of(page);
    if (kind != PAGE_OF_TABLE_OR_BTREE)
        shape->kind = kind;
    struct meta meta;
    copy_from(BUFFER_OF(meta), page, sizeof(struct page_header));
    if (meta.magic == META_MAGIC) {
        shape->root_block = meta.fast_root.block;
        shape->root_level = meta.fast_root.level;
    }
}

/* ---- Empty pages ---- */

/* What a page is made of. Each of its lines leads to the one item. */
struct contents {
    struct bytes special;
    uint16_t lines;
    uint32_t line_state;
    uint32_t item[ITEM_BYTES / sizeof(uint32_t)];
};

static void lay_out(const struct contents *contents, struct buffer page)
{
    const uint16_t special_start = (uint16_t)(PG_PAGE_BYTES - contents->special.length);
    const uint16_t item_start = (uint16_t)(special_start - ITEM_BYTES);
    const struct line_pointer line = {item_start & 0x7FFFU, contents->line_state & 3U, ITEM_BYTES};
    const struct page_header header = {
        .lower = (uint16_t)(sizeof header + contents->lines * sizeof line),
        .upper = contents->lines ? item_start : special_start,
        .special = special_start,
        .size_and_version = PG_PAGE_BYTES | PAGE_LAYOUT_VERSION};
    fill_bytes(page, 0);
    copy_bytes(page, BYTES_OF(header));
    for (size_t at = sizeof header; at < header.lower; at += sizeof line)
        copy_bytes(buffer_part(page, at, sizeof line), BYTES_OF(line));
    copy_bytes(buffer_part(page, item_start, ITEM_BYTES), BYTES_OF(contents->item));
    copy_bytes(buffer_part(page, special_start, contents->special.length), contents->special);
}

/*
 * A scan that meets a dead row marks its index entry, and the scout must then copy that leaf. A row
 * that a future transaction made spares it that. But a writer would wait for that transaction, and
 * so would a subscriber before it writes. For them this is 0.
 */
static uint32_t future_transaction(void)
{
    const bool only_reads = GetTopTransactionIdIfAny && !GetTopTransactionIdIfAny() &&
                            IsLogicalWorker && !IsLogicalWorker();
    return only_reads && &TransactionXmin ? TransactionXmin + (UINT32_C(1) << 30) : 0;
}

/*
 * It is a B-tree's only leaf: any other would be remembered as the rightmost, and take all later
 * inserts. With no lines, a table's page would fail the check that an index makes of its entries
 * before it splits. Its item reads as a key of nulls, or as a row to be ignored.
 */
static void make_leaf_or_rows(uint32_t level, bool may_be_toast, struct buffer page)
{
    /* The reader of a TOASTed value would take a future row for a chunk. */
    const uint32_t maker = may_be_toast ? 0 : future_transaction();
    const struct page_special special = {.level = level, .flags = PAGE_LEAF | PAGE_ROOT};
    lay_out(&(struct contents){BYTES_OF(special), LINES, maker ? LINE_NORMAL : LINE_DEAD, {maker}},
            page);
    const uint16_t info = INFO_HAS_NULLS | ITEM_BYTES;
    copy_bytes(buffer_part(page, SPECIAL_START - ITEM_BYTES + ITEM_INFO_FIELD, sizeof info),
               BYTES_OF(info));
}

/* A file's first page reads as the metapage of a B-tree with no root, or as one with no rows. */
static void make_first_page(struct buffer page)
{
    const struct page_special special = {.flags = PAGE_META};
    const struct meta meta = {.magic = META_MAGIC, .version = META_VERSION};
    lay_out(&(struct contents){.special = BYTES_OF(special)}, page);
    copy_bytes(buffer_part(page, sizeof(struct page_header), sizeof meta), BYTES_OF(meta));
}

void page_make_empty(const struct file_shape *shape, uint32_t block, bool may_be_toast,
                     struct buffer page)
{
    static const struct gin_special gin = {.right = NO_PAGE, .flags = GIN_LEAF_FLAG};
    static const struct hash_special hash = {
        .right = NO_PAGE, .flags = HASH_OVERFLOW_OR_BUCKET_FLAGS, .page_id = HASH_ID};
    static const struct gist_special gist = {
        .right = NO_PAGE, .flags = GIST_LEAF_FLAG, .page_id = GIST_ID};
    static const struct spgist_special spgist = {.flags = SPGIST_LEAF_FLAG, .page_id = SPGIST_ID};
    switch (shape->kind) {
    case PAGE_OF_GIN:
        lay_out(&(struct contents){.special = BYTES_OF(gin)}, page);
        break;
    case PAGE_OF_HASH:
        lay_out(&(struct contents){.special = BYTES_OF(hash)}, page);
        break;
    case PAGE_OF_GIST:
        lay_out(&(struct contents){.special = BYTES_OF(gist)}, page);
        break;
    case PAGE_OF_SPGIST: /* its links lead to lines, which must exist */
        lay_out(
            &(struct contents){
                BYTES_OF(spgist), SPGIST_LINES, LINE_NORMAL, {SPGIST_DEAD_STATE | ITEM_BYTES << 2}},
            page);
        break;
    default:
        if (block == 0)
            make_first_page(page);
        else /* A root must be of the level that the metapage says, even if it is a leaf. */
            make_leaf_or_rows(block == shape->root_block ? shape->root_level : 0, may_be_toast,
                              page);
    }
    const uint16_t checksum = pg_checksum_page((char *)page.start, block);
    copy_bytes(buffer_part(page, offsetof(struct page_header, checksum), sizeof checksum),
               BYTES_OF(checksum));
}
