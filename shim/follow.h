/* Shows a read to the engine, and carries out its hints. */
#pragma once

#include "policy/engine.h"
#include "shim/fd/table.h"

extern INTERNAL struct engine shim_engine;

extern INTERNAL PER_THREAD struct follower {
    struct reader reader;
    uint32_t reads;
    uint32_t shown_read; /* the last that the engine was shown */
    uint32_t scan_reads; /* for which a scan still counts as live */
    uint64_t hint_ns;    /* after the last read */
} follower;

void follow_start(void);
void follow_forked(void);

/* The thread, as the engine knows it. */
struct reader *follow_reader(void);

/* Adds what is known of the read's file and thread. */
void follow_describe(const struct fd_entry *entry, struct read_event *read);

/* For a read that can lead to no hint. */
void follow_consult(const struct read_event *read, struct outcome *outcome);

void follow_read(struct fd_entry *entry, const struct read_event *read, struct outcome *outcome);

/* Has the thread's next reads shown to the engine, as if it had a live scan. */
void follow_keep_watching(void);
