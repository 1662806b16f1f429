/* The path of every read: inline and free of system calls, until something calls for attention. */
#pragma once

#include <sys/types.h>

#include "policy/predict/postgres/btree_page.h"
#include "shim/clock.h"
#include "shim/cold_detector.h"
#include "shim/lifecycle.h"
#include "shim/read_call.h"
#include "shim/relay.h"

/* This often, an fd's reads are reported, and one that is passed over gets another look. */
enum { READS_PER_ROUTINE = 64 };

/* All the rest. It leaves errno as it was. */
void watch_attend(struct fd_entry *entry, struct read_call *call);

/* Returns NULL if the read is to pass straight through. */
static inline struct fd_entry *watch_begin(int fd, enum read_style style)
{
    if (UNLIKELY(!shim_active() || fd < 0))
        return 0;
    struct fd_entry *entry = fd_get(fd);
    const uint8_t kind = PEEK(entry->kind);
    if (UNLIKELY(kind == FD_NO_FILE && style == READ_AT_OFFSET))
        return fd_claim(fd);
    const uint32_t reads = PEEK(entry->reads) + 1;
    if (reads % READS_PER_ROUTINE == 0)
        return entry;
    /* Any read of an index may be a leaf, and an fd's first reads show whether it is one. */
    if (kind <= FD_FILE &&
        (reads <= RELAY_READS_PER_FD || (PEEK(entry->holds_index) && vigil_wants_leaves()) ||
         vigil_times_read()))
        return entry;
    if (style == READ_AT_POSITION)
        POKE(entry->position, NO_POSITION);
    POKE(entry->reads, reads);
    vigil.reads++;
    return 0;
}

static inline bool watch_may_hold_leaves(const struct read_call *call)
{
    return shim_settings.postgres && call->offset >= 0 && call->length >= PG_PAGE_BYTES &&
           call->vector_count > 0 && call->vectors[0].iov_len >= PG_PAGE_BYTES &&
           btree_page_possible(call->vectors[0].iov_base);
}

static inline bool watch_coasts(struct fd_entry *entry, const struct read_call *call)
{
    const uint64_t end = PEEK(entry->coast_end);
    if (end == 0 || (uint64_t)call->offset - end > WIDEST_COASTED_GAP)
        return false;
    POKE(entry->coast_bytes, PEEK(entry->coast_bytes) + call->length);
    POKE(entry->coast_end, (uint64_t)call->offset + call->length);
    return true;
}

/* Takes a call that returned data. One made at the fd's position gets its offset here. */
static inline __attribute__((always_inline)) void watch_end(struct fd_entry *entry,
                                                            struct read_call call)
{
    if (call.style == READ_AT_POSITION) {
        call.offset = PEEK(entry->position);
        call.offset_sure = PEEK(entry->position_sure);
        POKE(entry->position_sure, false);
        if (call.offset >= 0)
            POKE(entry->position, (int64_t)((uint64_t)call.offset + call.length));
    } else {
        POKE(entry->positioned, true);
    }
    const uint32_t reads = PEEK(entry->reads) + 1;
    POKE(entry->reads, reads);
    vigil.reads++;
    if (UNLIKELY((vigil.awake && !watch_coasts(entry, &call)) ||
                 vigil_is_slow(call.ticks, call.length) || reads % READS_PER_ROUTINE == 0 ||
                 streams_may_relay(entry) ||
                 (vigil_wants_leaves() && watch_may_hold_leaves(&call)))) {
        struct read_call escaping = call; /* so that `call` itself can stay in registers */
        watch_attend(entry, &escaping);
    }
}

/* Takes the result of a seek. */
static inline void watch_position(struct fd_entry *entry, int64_t position)
{
    if (UNLIKELY(PEEK(entry->kind) == FD_NO_FILE))
        POKE(entry->kind, FD_UNKNOWN);
    POKE(entry->position, position);
    POKE(entry->position_sure, true);
    POKE(entry->positioned, true);
}
