/*
 * The way of every read. A read that is not timed stays in the inline code here. Nothing in this
 * file changes errno.
 */
#pragma once

#include <stdint.h>
#include <sys/uio.h>

#include "shim/budget.h"
#include "shim/fd/fd.h"
#include "shim/os/clock.h"
#include "shim/process.h"

/* ------------------------------------------------------------
 * A read that the host has just made, as a hook saw it.
 */

enum read_style { READ_AT_OFFSET, READ_AT_POSITION };

struct read_call {
    struct fd_entry *entry;
    int32_t fd;
    enum read_style style;
    int64_t offset; /* negative if not known */
    uint64_t length;
    uint64_t started_ns;
    const struct iovec *vectors; /* where the data is; NULL if that is not known */

    /* The read path fills in the rest. */
    uint64_t ended_ns;
    uint32_t reads; /* that it stands for, when not all are timed */
    bool offset_sure;
    bool slow;
    bool live; /* a scan wants it, cached or not */
    enum prospect prospect;
};

/* ------------------------------------------------------------
 * The calls that the hooks make. For a read that is not timed they stay inline. None changes errno.
 */

void read_path_start(void);
void read_path_forked(void);

/* Frees what the thread held when its work was abandoned. */
void read_path_abandon(void);

static inline struct fd_entry *read_path_pass(struct fd_entry *entry, enum read_style style)
{
    if (style == READ_AT_POSITION)
        POKE(entry->position, NO_POSITION);
    POKE(entry->reads, PEEK(entry->reads) + 1);
    return NULL;
}

struct fd_entry *read_path_consider(int fd, enum read_style style);

/* Returns NULL if the read is to pass straight through. The usual case touches little memory. */
static inline struct fd_entry *read_path_begin(int fd, enum read_style style)
{
    struct fd_entry *const entry = fd_find(fd);
    return LIKELY(entry && PEEK(entry->kind) <= FD_FILE && !budget_times_read())
               ? read_path_pass(entry, style)
               : read_path_consider(fd, style);
}

/* Takes a timed call that returned data. `call` must lie in the hook's frame. */
void read_path_end(struct read_call *call);

/* ------------------------------------------------------------
 * What becomes of a wait for a read that a worker makes. docs/architecture.md has the idea.
 */

struct delegated_wait {
    uint64_t queue; /* its address in the host */
    uint64_t started_ns;
    uint64_t ended_ns; /* is filled in */
};

/* `wait` must lie in the hook's frame. Nothing here changes errno. */
void delegation_end_wait(struct delegated_wait *wait);
