#include "shim/fd/table.h"

struct fd_entry fd_table[FD_SLOTS];
_Atomic uint64_t fd_orphaned_reads;
static _Atomic uint32_t slots_used;

struct fd_entry *fd_claim(int fd)
{
    struct fd_entry *entry = fd_slot(fd);
    if (fd_of(entry) >= 0 && PEEK(entry->seekable) && PEEK(entry->kind) != FD_NO_FILE)
        ADD(fd_orphaned_reads, fd_take_unreported_reads(entry));
    POKE(entry->kind, FD_UNKNOWN);
    POKE(entry->position_sure, false);
    POKE(entry->seekable, false);
    POKE(entry->accounting, ACCOUNTING_UNKNOWN);
    POKE(entry->recognised, false);
    POKE(entry->position, NO_POSITION);
    POKE(entry->reads, 0);
    POKE(entry->reads_reported, 0);
    POKE(entry->host_hint_read, 0);
    POKE(entry->host_hints_unread, 0);
    POKE(entry->row_hint, 0);
    POKE(entry->last_slow_read, 0);
    POKE(entry->coast.end, 0);
    POKE(entry->fd_plus_one, (uint32_t)fd + 1);
    const uint32_t slot = (uint32_t)(entry - fd_table);
    if (slot >= PEEK(slots_used))
        POKE(slots_used, slot + 1);
    return entry;
}

uint32_t fd_slots_used(void)
{
    return PEEK(slots_used);
}
