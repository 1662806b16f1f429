#include "shim/report.h"

#include <stddef.h>

#include "shim/fd/identity.h"
#include "shim/process.h"
#include "shim/state/slot.h"
#include "shim/state/state.h"

void report_tally(struct fd_entry *entry, int fd, struct tally *tally)
{
    if (!shim_reports())
        return;
    tally->counts[COUNT_READS] = fd_take_unreported_reads(entry);
    const struct state_file_ref file = {PEEK(entry->device), PEEK(entry->inode), fd};
    const bool known = PEEK(entry->kind) == FD_FILE;
    if (!(known || identity_is_file(entry, fd)) || !state_refresh())
        return;
    if (state_mode() != MODE_ON)
        tally->restraint = RESTRAINT_MODE;
    state_count(known ? &file : NULL, tally);
}

void report_orphaned_reads(void)
{
    const uint64_t reads = atomic_exchange(&fd_orphaned_reads, 0);
    if (reads > 0 && state_refresh())
        state_count(NULL,
                    &(struct tally){.counts[COUNT_READS] = reads, .restraint = RESTRAINT_CACHED});
}

static void report_remaining(struct fd_entry *entry, uint32_t first_fd, uint32_t last_fd)
{
    const int fd = fd_of(entry);
    if (fd >= 0 && (uint32_t)fd >= first_fd && (uint32_t)fd <= last_fd &&
        PEEK(entry->reads) != PEEK(entry->reads_reported))
        report_tally(entry, fd, &(struct tally){.restraint = RESTRAINT_CACHED});
}

void report_remaining_reads(uint32_t first_fd, uint32_t last_fd)
{
    if (!shim_reports())
        return;
    if (first_fd == last_fd)
        report_remaining(fd_slot((int)first_fd), first_fd, last_fd);
    else
        for (uint32_t slot = 0; slot < fd_slots_used(); slot++)
            report_remaining(&fd_table[slot], first_fd, last_fd);
}

void report_forked(void)
{
    POKE(fd_orphaned_reads, 0);
    for (uint32_t slot = 0; shim_reports() && slot < fd_slots_used(); slot++)
        if (PEEK(fd_table[slot].reads) != PEEK(fd_table[slot].reads_reported))
            POKE(fd_table[slot].reads_reported, PEEK(fd_table[slot].reads));
}
