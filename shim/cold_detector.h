/*
 * Decides, for each thread, whether it is cold: whether its reads go to a device. While they do
 * not, the shim only times them. A slow read is not enough, because a page fault, a busy processor
 * or a tracer also makes one. The kernel's count of the thread's input is the proof. Where that is
 * not to be trusted, a long read counts if the thread has slept.
 */
#pragma once

#include "include/arithmetic.h"
#include "include/relaxed.h"
#include "shim/fd/accounting.h"

struct cold_detector {
    bool cold;
    bool resumed; /* it has turned cold, and the policy does not yet know that it missed reads */
    bool hinted;  /* since input was last looked at */
    uint32_t reads;
    uint32_t kept_reads;  /* shown to the policy for their content, since it was last cold */
    uint32_t quiet_reads; /* since it was last cold */
    uint32_t deaf_until_read;
    uint32_t deafness;
    uint32_t fetches; /* times that input was seen to grow since it turned cold */
    uint64_t input_blocks;
    uint64_t process_input_blocks;
    uint64_t sleeps;
    uint64_t input_at_ns;
    uint64_t unproven_work; /* since input was last seen to grow */
};

extern INTERNAL PER_THREAD struct cold_detector detector;

enum { QUIET_READS = 1024, TIMING_INTERVAL = 5 };

/*
 * Whether to time the next read. Even returning through the hook shows in a loop of cached reads,
 * so after many of those, few are timed. The interval is odd, so as not to fall in step with
 * readahead.
 */
static inline bool cold_detector_times_read(void)
{
    if (++detector.quiet_reads < QUIET_READS + TIMING_INTERVAL)
        return detector.quiet_reads <= QUIET_READS;
    detector.quiet_reads = QUIET_READS;
    return true;
}

/* How many reads the one stands for that has just been chosen in that way. */
static inline uint32_t cold_detector_reads_per_timed(void)
{
    return detector.quiet_reads == QUIET_READS ? TIMING_INTERVAL : 1;
}

/* A workload that stays in the cache for long is no longer charged for content it never needs. */
static inline bool cold_detector_wants_content(void)
{
    enum { MOST_KEPT_READS = 256 };
    return detector.kept_reads < MOST_KEPT_READS;
}

/* Whether a read took longer than copying from the page cache does: some 10 µs, and its size. */
static inline bool cold_detector_is_slow(uint64_t ticks, uint64_t bytes)
{
    enum { SLOW_TICKS = 30000 };
    return ticks > SLOW_TICKS + bytes;
}

/* True once for each time that the thread has turned cold. */
static inline bool cold_detector_take_resumed(void)
{
    const bool resumed = detector.resumed;
    detector.resumed = false;
    return resumed;
}

/* What the thread has asked of devices so far. It makes a system call. */
uint64_t cold_detector_input_bytes(void);

/* Takes the count of input now, so that the first read can be told what is its own. */
void cold_detector_start(uint64_t now_ns);

/* Whether a slow read is worth a system call. After a run of false alarms, few are. */
bool cold_detector_is_listening(uint64_t duration_ns);

/*
 * Judges a slow read: sets `waited`, `fetched_bytes` and `unaccounted`, and turns cold if it
 * waited. Returns what is now known of its file system.
 */
enum accounting cold_detector_judge(struct read_event *read, enum accounting accounting);

/* In a cold scan any slow read passes for a wait. The operator is told only of those beyond doubt.
 */
bool cold_detector_is_sure_of(const struct read_event *read);

/* Takes the work done for a read, and ceases to be cold if much of it has fetched nothing. */
void cold_detector_account(const struct read_event *read, enum accounting accounting,
                           uint32_t hints, bool foreseen);

void cold_detector_forked(void);
