/* Passes counts on to the shared state, where an operator can see them. */
#pragma once

#include "include/tally.h"
#include "shim/fd/table.h"

/* Reports the tally, with the fd's reads since its last report. */
void report_tally(struct fd_entry *entry, int fd, struct tally *tally);

/* Reports the last reads of a range of fds, before they close. It may change errno. */
void report_remaining_reads(uint32_t first_fd, uint32_t last_fd);

/* Reports the reads of fds that have lost their slots. */
void report_orphaned_reads(void);

void report_forked(void);
