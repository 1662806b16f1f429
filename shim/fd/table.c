#include "shim/fd/table.h"

#include <fcntl.h>

#include "include/arithmetic.h"

BULKY struct fd_entry fd_table[FD_SLOTS];
struct unreported fd_orphans;
static _Atomic uint32_t slots_used;

void unreported_move(struct unreported *to, struct unreported *from)
{
    for (size_t i = 0; i < TALLY_KINDS; i++)
        if (PEEK(from->counts[i]))
            ADD(to->counts[i], unreported_take(from, i));
}

void fd_forget(struct fd_entry *entry)
{
    if (fd_of(entry) >= 0 && fd_has_unreported(entry)) {
        if (PEEK(entry->seekable) && PEEK(entry->kind) != FD_NO_FILE)
            ADD(fd_orphans.counts[COUNT_READS], fd_take_unreported_reads(entry));
        unreported_move(&fd_orphans, &entry->unreported);
    }
    POKE(entry->fd_plus_one, 0);
}

struct fd_entry *fd_claim(int fd)
{
    struct fd_entry *entry = fd_slot(fd);
    fd_forget(entry);
    POKE(entry->kind, FD_UNKNOWN);
    POKE(entry->position_sure, false);
    POKE(entry->seekable, false);
    POKE(entry->accounting, ACCOUNTING_UNKNOWN);
    POKE(entry->recognised, false);
    POKE(entry->said_random, false);
    POKE(entry->wanted_reads, 0);
    POKE(entry->position, NO_POSITION);
    POKE(entry->reads, 0);
    POKE(entry->reads_reported, 0);
    POKE(entry->unseen_hits, 0);
    POKE(entry->unseen_waits, 0);
    POKE(entry->host_hint_read, 0);
    POKE(entry->host_hints_unread, 0);
    POKE(entry->total_hint, 0);
    POKE(entry->unreported.reason, REASON_NO_PATTERN);
    POKE(entry->fd_plus_one, (uint32_t)fd + 1);
    const uint32_t slot = (uint32_t)(entry - fd_table);
    if (slot >= PEEK(slots_used))
        POKE(slots_used, slot + 1);
    return entry;
}

void fd_note_advice(struct fd_entry *entry, int advice, uint64_t end)
{
    if (advice == POSIX_FADV_RANDOM || advice == POSIX_FADV_NORMAL ||
        advice == POSIX_FADV_SEQUENTIAL)
        POKE(entry->said_random, advice == POSIX_FADV_RANDOM);
    if (advice != POSIX_FADV_WILLNEED)
        return;
    const uint32_t reads_since = PEEK(entry->reads) + 1 - PEEK(entry->host_hint_read);
    POKE(entry->host_hints_unread,
         (uint8_t)least(excess(PEEK(entry->host_hints_unread), reads_since) + 1, UINT8_MAX));
    POKE(entry->host_hint_end, end);
    POKE(entry->host_hint_read, PEEK(entry->reads) + 1);
}

uint32_t fd_slots_used(void)
{
    return PEEK(slots_used);
}
