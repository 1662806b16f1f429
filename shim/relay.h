/* Keeps the stream sets: the process's own, and the relay that short-lived processes share. */
#pragma once

#include "policy/govern/governor.h"
#include "shim/fd/table.h"

/* The relay takes only the first reads of an fd. A reader that makes more has its own history. */
enum { RELAY_READS_PER_FD = 2 };

/* How many more reads this process may pass to the relay. */
extern INTERNAL _Atomic uint32_t streams_relay_budget;

static inline bool streams_may_relay(const struct fd_entry *entry)
{
    return PEEK(entry->reads) <= RELAY_READS_PER_FD && PEEK(streams_relay_budget) > 0;
}

void streams_start(void);
void streams_forked(void);

/* Spends one read of the budget, and says if some scan is being relayed or may be starting. */
bool streams_try_relay(bool waited, uint64_t now_ns);

void streams_relay(const struct governor *governor, const struct read_event *event,
                   struct outcome *outcome);
void streams_read(const struct governor *governor, const struct read_event *event,
                  struct outcome *outcome);
