/*
 * The counters that an operator sees. A report writes to memory that all processes share, so counts
 * gather with their fd until enough waiting is at stake in them, or a batch of reads has passed.
 */
#pragma once

#include "shim/fd/fd.h"

/* Adds what the engine made of a read. It may report what had gathered under another reason. */
void stats_add(struct fd_entry *entry, const struct tally *tally);

/* It touches no shared state. Unless `followed`, the reason is that of the fd's last verdict. */
void stats_add_waits(struct fd_entry *entry, uint32_t waits, uint64_t each_ns, bool followed);

/* Likewise, for time that hints have cost and that no outcome has counted. */
void stats_add_hinting(struct fd_entry *entry, uint64_t spent_ns);

bool stats_batch_is_full(const struct fd_entry *entry);
bool stats_are_due(const struct fd_entry *entry);
void stats_report(struct fd_entry *entry);

/* Counts a copy from the fd as one read. `waited_ns` is 0 if it asked nothing of a device. */
void stats_add_copy(int fd, uint64_t waited_ns);

/* Takes an fd that is about to close. It needs no guard, and leaves errno as it was. */
void stats_close(struct fd_entry *entry);

/* At the end of the process. */
void stats_report_all(void);

void stats_forked(void);
