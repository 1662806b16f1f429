/* Hands events to the engine, and carries its hints to the kernel. */
#pragma once

#include "policy/engine.h"
#include "shim/fd/fd.h"

extern INTERNAL struct engine shim_engine;

/* What is kept about the thread between two of its reads. */
extern INTERNAL PER_THREAD struct follower {
    struct reader reader;
    uint32_t reads;
    uint32_t shown_read;   /* the last that the engine was shown */
    uint32_t stream_reads; /* for which a stream still counts as live */
    uint64_t hint_ns;      /* what the hints after the last read took */
} follower;

void follow_start(void);
void follow_forked(void);

/* Hands any event to the engine. The caller sees to the outcome. */
void follow_event(struct event event, struct outcome *outcome);

/*
 * Gives the outcome's hints, and returns the time that they took. Those of this fd and of the
 * tally's pattern are counted in the tally. Any other is counted with its own fd.
 */
uint64_t follow_hints(struct outcome *outcome, int32_t fd);

/* Adds what is known of the read's file and thread. */
void follow_describe(const struct fd_entry *entry, struct read_event *read);

/* Shows a read to the engine, gives the hints that follow from it, and counts both. */
void follow_read(struct fd_entry *entry, const struct read_event *read, struct outcome *outcome);

/* Has the thread's next reads shown to the engine, as if it had a live stream. */
void follow_keep_watching(void);

/*
 * ---- The relay ----
 *
 * A shell loop of `dd` makes each read in a new process. The first reads of a new program therefore
 * go to the relay: state in the shared file, through which such processes hand a stream on.
 */

/* How many more reads this process may pass to the relay. */
extern INTERNAL _Atomic uint32_t relay_reads_left;

/* The relay takes only the first reads of an fd. A reader that makes more has its own history. */
static inline bool relay_may_take(const struct fd_entry *entry)
{
    return PEEK(entry->reads) <= FIRST_READS && PEEK(relay_reads_left) > 0;
}

/* Uses up one of those reads, and says if some stream is being relayed or may be starting. */
bool relay_takes(bool waited, uint64_t now_ns);
