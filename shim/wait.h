/*
 * Did a read wait for a device? A slow read is not enough, because a page fault, a busy processor
 * or a tracer also makes one. The kernel's count of the thread's input is the proof. Where that is
 * not to be trusted, a long read counts if the thread has slept.
 *
 * A thread is cold from a wait until it has read 2 MiB more than it has asked of devices.
 */
#pragma once

#include "include/arithmetic.h"
#include "include/relaxed.h"
#include "shim/fd/fd.h"

#define LONG_WAIT_NS (500 * MICROSECOND)

/* What the thread may yet read before it ceases to be cold. It goes on falling after that. */
extern INTERNAL PER_THREAD int64_t wait_cold_bytes;

static inline bool wait_is_cold(void)
{
    return wait_cold_bytes > 0;
}

/* Or the thread has only just started. */
static inline bool wait_was_recent(void)
{
    return wait_cold_bytes > -(int64_t)(8 * MIB);
}

/* Whether a read took longer than copying from the page cache does: 10 µs, and its size. */
static inline bool wait_is_likely(uint64_t duration_ns, uint64_t bytes)
{
    return duration_ns > 10 * MICROSECOND + bytes / 3;
}

static inline void wait_count_reads(uint32_t reads, uint64_t bytes_each)
{
    wait_cold_bytes -= (int64_t)(reads * least(bytes_each, USUAL_READAHEAD_BYTES));
}

/*
 * Judges a slow read: sets `waited`, `fetched_bytes` and `unaccounted`. Returns what is now known
 * of its file system. It comes with `cold` set if a scan is live. `consecutive` says that no input
 * can have come unseen since the last one judged.
 */
enum accounting wait_judge(struct read_event *read, enum accounting accounting, bool consecutive);

/* In a live scan a slow read may pass for a wait. The operator is told only of the sure ones. */
bool wait_is_sure(const struct read_event *read);

/* For a slow read that is not judged: whether it took about as long as the thread's waits do. */
bool wait_is_plausible(uint64_t duration_ns);

/* Whether it pays for being watched. On a fast disk a long one is a stall, and would mislead. */
bool wait_is_long(uint64_t duration_ns);

/* Takes hints that have just been given. Returns how many of their bytes had to be fetched. */
uint64_t wait_note_hints(uint64_t bytes, enum accounting accounting);

/* What the thread has asked of devices so far. */
uint64_t wait_input_bytes(void);

/*
 * Warming needs to know of every wait, but a thread that is short of credit shows the engine only
 * a few. The others are added up by region, and the next wait there that is shown stands for them.
 */
void wait_add_unseen(uint64_t file, uint64_t offset, uint64_t length);

/* How many reads like this one would fetch what the unseen waits in its region did. */
uint32_t wait_take_unseen(const struct read_event *read);

void wait_forked(void);
