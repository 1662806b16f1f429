/* Notices a host whose waits go round more files than the policy can remember. */
#pragma once

#include "shim/fd/table.h"

/* Takes a slow read. True if it can be no part of a scan, and is not worth a system call. */
bool churn_passes_over(struct fd_entry *entry);

/* Says that a read was foretold, though its fd may have been new. */
void churn_note_pattern(void);
