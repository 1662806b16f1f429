#include "shim/fd/table.h"

struct fd_entry fd_table[FD_SLOTS];
static _Atomic uint32_t slots_used;

struct fd_entry *fd_claim(int fd)
{
    struct fd_entry *entry = fd_slot(fd);
    POKE(entry->kind, FD_UNKNOWN);
    POKE(entry->position_sure, false);
    POKE(entry->positioned, false);
    POKE(entry->unaccounted, false);
    POKE(entry->holds_index, false);
    POKE(entry->position, NO_POSITION);
    POKE(entry->reads, 0);
    POKE(entry->reads_reported, 0);
    POKE(entry->host_hint_read, 0);
    POKE(entry->coast_end, 0);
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
