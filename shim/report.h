/* Passes counts on to the shared state, where an operator can see them. */
#pragma once

#include "include/tally.h"
#include "shim/fd/table.h"

/* Reports the tally, with the fd's reads since its last report. */
void report_tally(struct fd_entry *entry, int fd, struct tally *tally);

/* The same in two steps. Once the first has said yes, the state may be touched for a moment. */
bool report_is_due(struct fd_entry *entry, int fd);
void report_due_tally(struct fd_entry *entry, int fd, struct tally *tally);

/* Counts a copy from the fd as one read. `waited_ns` is 0 if it asked nothing of a device. */
void report_copy(int fd, uint64_t waited_ns);

/* Reports the last reads of a range of fds, before they close. It may change errno. */
void report_remaining_reads(uint32_t first_fd, uint32_t last_fd);

/* Reports the reads of fds that have lost their slots. */
void report_orphaned_reads(void);

void report_forked(void);
