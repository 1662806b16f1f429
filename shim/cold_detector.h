/*
 * Decides, for each thread, whether its reads go to a device. While they do not, the shim sleeps:
 * it only times them. A slow read is not enough to wake it, because a page fault, a busy processor
 * or a tracer also makes one. The kernel's count of the thread's input is the proof.
 */
#pragma once

#include <stdbool.h>

#include "include/read.h"
#include "include/relaxed.h"

struct vigil {
    bool awake;
    bool overslept; /* it has woken, and the policy does not yet know that it missed reads */
    bool hinted;    /* since input was last looked at */
    uint32_t reads;
    uint32_t leaves_asleep; /* B-tree leaves kept since it was last awake */
    uint32_t quiet_reads;   /* since it was last awake */
    uint32_t deaf_until_read;
    uint32_t deafness;
    uint32_t fetches; /* times that input was seen to grow since it woke */
    uint64_t input_blocks;
    uint64_t unproven_work; /* since input was last seen to grow */
    uint64_t hint_ns;       /* since the last read */
    struct reader reader;
};

extern INTERNAL PER_THREAD struct vigil vigil;

/*
 * Whether to time the next read. Even returning through the hook shows in a loop of cached reads,
 * so after many of those, few are timed. The interval is odd, so as not to fall in step with
 * readahead.
 */
static inline bool vigil_times_read(void)
{
    enum { QUIET_READS = 1024, INTERVAL = 5 };
    if (++vigil.quiet_reads < QUIET_READS + INTERVAL)
        return vigil.quiet_reads <= QUIET_READS;
    vigil.quiet_reads = QUIET_READS;
    return true;
}

/* A workload that stays in the cache for long is no longer charged for leaves it never needs. */
static inline bool vigil_wants_leaves(void)
{
    enum { MOST_LEAVES_ASLEEP = 256 };
    return vigil.leaves_asleep < MOST_LEAVES_ASLEEP;
}

/* Whether a read took longer than copying from the page cache does: some 10 µs, and its size. */
static inline bool vigil_is_slow(uint64_t ticks, uint64_t bytes)
{
    enum { SLOW_TICKS = 30000 };
    return ticks > SLOW_TICKS + bytes;
}

/* Whether a slow read is worth a system call. After a run of false alarms, few are. */
bool vigil_is_listening(uint64_t duration_ns);

/* Judges a slow read: sets `waited` and `fetched`, and wakes if it waited. */
void vigil_judge(struct read_event *event, bool unaccounted);

/* Takes the work done for a read, and falls asleep if much of it has fetched nothing. */
void vigil_account(const struct read_event *event, const struct outcome *outcome);

void vigil_forked(void);
