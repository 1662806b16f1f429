/* It compiles only if the library's picture of PostgreSQL agrees with the server's own headers. */
#include <postgres.h>

#include <access/ginblock.h>
#include <access/gist_private.h>
#include <access/hash.h>
#include <access/htup_details.h>
#include <access/nbtree.h>
#include <access/relscan.h>
#include <access/spgist_private.h>
#include <catalog/pg_control.h>
#include <executor/execdesc.h>
#include <lib/pairingheap.h>
#include <nodes/tidbitmap.h>
#include <utils/tuplesort.h>
#if PG_VERSION_NUM >= 180000
#include <storage/aio_internal.h>
#include <storage/io_worker.h>
#include <utils/wait_event.h>
#endif

#include "policy/sources/pgvector/layout.h"
#include "policy/sources/postgres/backend_layout.h"
#include "policy/sources/postgres/btree.h"
#include "shim/postgres.h"
#include "shim/scout/executor_layout.h"

#define HOLDS(condition) _Static_assert(condition, #condition)
#define SAME(ours, theirs) HOLDS((size_t)(ours) == (size_t)(theirs))
#define FIELD_BYTES(type, field) sizeof(__typeof__(((type *)0)->field))
#define SAME_FIELD(our_type, ours, their_type, theirs)            \
    SAME(offsetof(our_type, ours), offsetof(their_type, theirs)); \
    SAME(FIELD_BYTES(our_type, ours), FIELD_BYTES(their_type, theirs))
#define FOLLOWS(type, first, second) \
    SAME(offsetof(type, first) + FIELD_BYTES(type, first), offsetof(type, second))

/* The control file. */
SAME(CONTROL_BYTES, PG_CONTROL_MAX_SAFE_SIZE);
SAME(CONTROL_MARKER, FLOATFORMAT_VALUE);
SAME(offsetof(ControlFileData, floatFormat) % sizeof(double), 0);
FOLLOWS(ControlFileData, floatFormat, blcksz);
FOLLOWS(ControlFileData, blcksz, relseg_size);
SAME(sizeof(uint32_t), FIELD_BYTES(ControlFileData, relseg_size));

/* Pages. */
SAME(PG_PAGE_BYTES, BLCKSZ);
SAME(PG_SEGMENT_BLOCKS, RELSEG_SIZE);
SAME(sizeof(struct page_header), SizeOfPageHeaderData);
SAME_FIELD(struct page_header, flags, PageHeaderData, pd_flags);
SAME_FIELD(struct page_header, lower, PageHeaderData, pd_lower);
SAME_FIELD(struct page_header, upper, PageHeaderData, pd_upper);
SAME_FIELD(struct page_header, special, PageHeaderData, pd_special);
SAME_FIELD(struct page_header, size_and_version, PageHeaderData, pd_pagesize_version);
SAME(HEADER_FLAGS_KNOWN, PD_VALID_FLAG_BITS);
SAME(sizeof(struct line_pointer), sizeof(ItemIdData));
SAME(LINE_NORMAL, LP_NORMAL);
SAME(LINE_DEAD, LP_DEAD);

SAME(BTREE_SPECIAL_BYTES, MAXALIGN(sizeof(BTPageOpaqueData)));
SAME_FIELD(struct page_special, left, BTPageOpaqueData, btpo_prev);
SAME_FIELD(struct page_special, right, BTPageOpaqueData, btpo_next);
#if PG_VERSION_NUM >= 140000
SAME_FIELD(struct page_special, level, BTPageOpaqueData, btpo_level);
#endif
SAME_FIELD(struct page_special, flags, BTPageOpaqueData, btpo_flags);
SAME_FIELD(struct page_special, vacuum_cycle, BTPageOpaqueData, btpo_cycleid);
SAME(PAGE_LEAF, BTP_LEAF);
SAME(PAGE_META, BTP_META);
SAME(PAGE_FLAGS_HARMLESS, BTP_ROOT | BTP_SPLIT_END | BTP_HAS_GARBAGE | BTP_INCOMPLETE_SPLIT);
SAME(LAST_VACUUM_CYCLE, MAX_BT_CYCLE_ID);
SAME(BTREE_NO_SIBLING, P_NONE);
SAME(META_MAGIC, BTREE_MAGIC);
SAME_FIELD(struct meta, magic, BTMetaPageData, btm_magic);
SAME_FIELD(struct meta, fast_root.block, BTMetaPageData, btm_fastroot);
SAME_FIELD(struct meta, fast_root.level, BTMetaPageData, btm_fastlevel);

SAME(ROW_POINTER_BYTES, sizeof(ItemPointerData));
SAME(ROW_LINE_FIELD, offsetof(ItemPointerData, ip_posid));
SAME(ITEM_INFO_FIELD, offsetof(IndexTupleData, t_info));
SAME(ITEM_HEADER_BYTES, sizeof(IndexTupleData));
SAME(NULLS_BYTES, MAXALIGN(sizeof(IndexAttributeBitMapData)));
SAME(INFO_SIZE, INDEX_SIZE_MASK);
SAME(INFO_NO_ROW_POINTER, INDEX_ALT_TID_MASK);
SAME(INFO_HAS_NULLS, INDEX_NULL_MASK);
SAME(POSTING_COUNT, BT_OFFSET_MASK);
SAME(POSTING_FLAG, BT_IS_POSTING);
HOLDS(PG_PAGE_ROW_POINTERS >= MaxTIDsPerBTreePage);

/* The descriptor of an index scan. */
SAME_FIELD(struct descriptor, words[0], IndexScanDescData, heapRelation);
SAME_FIELD(struct descriptor, words[1], IndexScanDescData, indexRelation);
SAME_FIELD(struct descriptor, words[2], IndexScanDescData, xs_snapshot);
SAME(offsetof(struct descriptor, words[3]), offsetof(IndexScanDescData, numberOfKeys));
SAME(offsetof(IndexScanDescData, xs_want_itup) + 8, offsetof(IndexScanDescData, opaque));
SAME(offsetof(IndexScanDescData, xs_want_itup) + 4,
     offsetof(IndexScanDescData, xactStartedInRecovery));
HOLDS(offsetof(IndexScanDescData, xs_heaptid) > offsetof(IndexScanDescData, opaque));
HOLDS(offsetof(IndexScanDescData, xs_heaptid) < sizeof(struct descriptor));
SAME(offsetof(IndexScanDescData, xs_heaptid) % 8, 0);
SAME_FIELD(struct row_pointer, block_high, ItemPointerData, ip_blkid.bi_hi);
SAME_FIELD(struct row_pointer, block_low, ItemPointerData, ip_blkid.bi_lo);
SAME_FIELD(struct row_pointer, line, ItemPointerData, ip_posid);
SAME(MOST_HEAP_LINES, MaxHeapTuplesPerPage);
SAME(MOST_INDEX_ITEMS, MaxIndexTuplesPerPage);

/* The rows that each access method has found on one page. */
#define LISTS_ROWS(state, position, item, item_bytes) \
    FOLLOWS(position, firstItem, lastItem);           \
    FOLLOWS(position, lastItem, itemIndex);           \
    FOLLOWS(position, itemIndex, items);              \
    SAME(item_bytes, sizeof(item));                   \
    SAME(offsetof(item, heapTid), 0);                 \
    FOLLOWS(item, heapTid, indexOffset);              \
    HOLDS(offsetof(state, currPos.items) <= STATE_HEAD_BYTES)
LISTS_ROWS(BTScanOpaqueData, BTScanPosData, BTScanPosItem, BTREE_ITEM_BYTES);
LISTS_ROWS(HashScanOpaqueData, HashScanPosData, HashScanPosItem, HASH_ITEM_BYTES);

FOLLOWS(SpGistScanOpaqueData, nPtrs, iPtr);
FOLLOWS(SpGistScanOpaqueData, iPtr, heapPtrs);
HOLDS(offsetof(SpGistScanOpaqueData, heapPtrs) < STATE_HEAD_BYTES);

SAME(GIST_ITEM_BYTES, sizeof(GISTSearchHeapItem));
SAME(offsetof(GISTSearchHeapItem, heapPtr), 0);
SAME(GIST_ITEMS *GIST_ITEM_BYTES, FIELD_BYTES(GISTScanOpaqueData, pageData));
HOLDS(offsetof(GISTScanOpaqueData, pageData) < GIST_HEAD_BYTES);
FOLLOWS(GISTScanOpaqueData, pageData, nPageData);
FOLLOWS(GISTScanOpaqueData, nPageData, curPageData);

/* A list of keys. The count is among the first numbers, and the next word is the address. */
SAME_FIELD(struct btree_state, can_match, BTScanOpaqueData, qual_ok);
SAME_FIELD(struct btree_state, conditions, BTScanOpaqueData, numberOfKeys);
SAME_FIELD(struct btree_state, words[0], BTScanOpaqueData, keyData);
HOLDS(offsetof(BTScanOpaqueData, arrayKeys) < sizeof(struct btree_state));
SAME_FIELD(union list_record, numbers[0], BTArrayKeyInfo, scan_key);
HOLDS(offsetof(BTArrayKeyInfo, num_elems) <= offsetof(union list_record, numbers[3]));
SAME(offsetof(BTArrayKeyInfo, num_elems) / 8 + 1, offsetof(BTArrayKeyInfo, elem_values) / 8);

/* The two ways to a bitmap. */
SAME(offsetof(TBMIterateResult, blockno), 0);
#if PG_VERSION_NUM >= 180000
SAME(offsetof(TableScanDescData, rs_rd), 0);
SAME(offsetof(TableScanDescData, rs_snapshot), 8);
SAME(offsetof(TableScanDescData, rs_key), 24);
SAME(offsetof(TableScanDescData, st.rs_tbmiterator.shared) + 8,
     offsetof(TableScanDescData, st.rs_tbmiterator.i));
HOLDS(offsetof(TableScanDescData, st.rs_tbmiterator.i) >= 5 * 8);
HOLDS(offsetof(TableScanDescData, st.rs_tbmiterator.i) < TABLE_DESCRIPTOR_WORDS * 8);
#endif

/* A backend's queue for the I/O workers. */
#if PG_VERSION_NUM >= 180000
SAME(WAITS_FOR_A_WORKER, WAIT_EVENT_AIO_IO_COMPLETION);
HOLDS(_Generic(my_wait_event_info, uint32_t * : 1, default : 0));
HOLDS(_Generic(pgaio_my_backend, PgAioBackend * : 1, default : 0));
#if PG_VERSION_NUM >= 190000
HOLDS(_Generic(io_max_workers, int : 1, default : 0));
#else
HOLDS(_Generic(io_workers, int : 1, default : 0));
#endif
SAME(IN_FLIGHT_FIELD, offsetof(PgAioBackend, in_flight_ios.dlist.head));
SAME(offsetof(struct ring_node, previous), offsetof(dlist_node, prev));
SAME(offsetof(struct ring_node, next), offsetof(dlist_node, next));
SAME(IO_SUBMITTED, PGAIO_HS_SUBMITTED);
SAME(IO_COMPLETED, PGAIO_HS_COMPLETED_LOCAL);
SAME(IO_OF_A_RELATION, PGAIO_TID_SMGR);
SAME(IO_READS, PGAIO_OP_READV);
SAME(sizeof(struct io_handle), sizeof(PgAioHandle));
SAME_FIELD(struct io_handle, state, PgAioHandle, state);
SAME_FIELD(struct io_handle, target, PgAioHandle, target);
SAME_FIELD(struct io_handle, operation, PgAioHandle, op);
SAME_FIELD(struct io_handle, node, PgAioHandle, node);
SAME_FIELD(struct io_handle, relation, PgAioHandle, target_data.smgr.rlocator.relNumber);
SAME_FIELD(struct io_handle, block, PgAioHandle, target_data.smgr.blockNum);
SAME_FIELD(struct io_handle, blocks, PgAioHandle, target_data.smgr.nblocks);
SAME(MAIN_FORKNUM, 0);
#endif

/* The empty pages of other indexes. */
SAME(NO_PAGE, InvalidBlockNumber);
SAME(META_VERSION, BTREE_VERSION);
SAME(sizeof(struct gin_special), sizeof(GinPageOpaqueData));
SAME_FIELD(struct gin_special, right, GinPageOpaqueData, rightlink);
SAME_FIELD(struct gin_special, flags, GinPageOpaqueData, flags);
SAME(GIN_LEAF_FLAG, GIN_LEAF);
SAME(sizeof(struct hash_special), sizeof(HashPageOpaqueData));
SAME_FIELD(struct hash_special, right, HashPageOpaqueData, hasho_nextblkno);
SAME_FIELD(struct hash_special, flags, HashPageOpaqueData, hasho_flag);
SAME(HASH_OVERFLOW_OR_BUCKET_FLAGS, LH_OVERFLOW_PAGE | LH_BUCKET_PAGE);
SAME(HASH_ID, HASHO_PAGE_ID);
SAME(sizeof(struct gist_special), sizeof(GISTPageOpaqueData));
SAME_FIELD(struct gist_special, right, GISTPageOpaqueData, rightlink);
SAME_FIELD(struct gist_special, flags, GISTPageOpaqueData, flags);
SAME(GIST_LEAF_FLAG, F_LEAF);
SAME(GIST_ID, GIST_PAGE_ID);
SAME(sizeof(struct spgist_special), sizeof(SpGistPageOpaqueData));
SAME_FIELD(struct spgist_special, flags, SpGistPageOpaqueData, flags);
SAME(SPGIST_LEAF_FLAG, SPGIST_LEAF);
SAME(SPGIST_DEAD_STATE, SPGIST_DEAD);
SAME(SPGIST_ID, SPGIST_PAGE_ID);

/* The executor, as a scout knows it. */
#define SAME_POINTER(our_type, ours, their_type, theirs) \
    SAME(offsetof(our_type, ours), offsetof(their_type, theirs))
SAME_FIELD(struct query, operation, QueryDesc, operation);
SAME_POINTER(struct query, text, QueryDesc, sourceText);
SAME_POINTER(struct query, snapshot, QueryDesc, snapshot);
SAME_POINTER(struct query, executor, QueryDesc, estate);
SAME_POINTER(struct query, top, QueryDesc, planstate);
SAME_POINTER(struct executor_state, snapshot, EState, es_snapshot);
SAME_POINTER(struct plan_state, executor, PlanState, state);
SAME_POINTER(struct plan_state, next_row, PlanState, ExecProcNode);
SAME(sizeof(struct function), sizeof(FmgrInfo));
SAME_POINTER(struct function, address, FmgrInfo, fn_addr);
SAME_POINTER(struct function_call, function, FunctionCallInfoBaseData, flinfo);
SAME_POINTER(struct function_call, context, FunctionCallInfoBaseData, context);
SAME_FIELD(struct function_call, arguments, FunctionCallInfoBaseData, nargs);
SAME_POINTER(struct error_callback, previous, ErrorContextCallback, previous);
SAME_POINTER(struct error_callback, call, ErrorContextCallback, callback);
SAME(sizeof(struct error_callback), sizeof(ErrorContextCallback));
SAME_FIELD(struct error, level, ErrorData, elevel);
HOLDS(WARNING < LEAST_ERROR_LEVEL && LEAST_ERROR_LEVEL <= ERROR);
SAME(OPERATION_SELECT, CMD_SELECT);
SAME(OPERATION_DELETE, CMD_DELETE);
HOLDS((int)CMD_NOTHING < OPERATIONS);
SAME(FORWARD, ForwardScanDirection);

/* The containers in which pgvector keeps its work. */
SAME_POINTER(struct pairing_heap, compare, pairingheap, ph_compare);
SAME_POINTER(struct pairing_heap, argument, pairingheap, ph_arg);
SAME_POINTER(struct pairing_heap, root, pairingheap, ph_root);
SAME(sizeof(struct pairing_node), sizeof(pairingheap_node));
SAME_POINTER(struct pairing_node, first_child, pairingheap_node, first_child);
SAME_POINTER(struct pairing_node, next_sibling, pairingheap_node, next_sibling);
SAME_POINTER(struct pairing_node, previous_or_parent, pairingheap_node, prev_or_parent);
SAME_FIELD(struct pointer_list, length, List, length);
SAME_FIELD(struct pointer_list, capacity, List, max_length);
SAME_POINTER(struct pointer_list, cells, List, elements);
SAME(sizeof(uint64_t), sizeof(ListCell));
#if PG_VERSION_NUM >= 160000 /* before that, it is in no header */
SAME(sizeof(struct sort_tuple), sizeof(SortTuple));
SAME_POINTER(struct sort_tuple, tuple, SortTuple, tuple);
SAME_FIELD(struct sort_tuple, first_key, SortTuple, datum1);
#endif
