/*
 * Looks for figures in a state file that contradict each other.
 *
 * There is no checksum, since many processes write without a lock. But the counters bound one
 * another. They are not updated or copied in one step, and a process may be killed between two of
 * them, so each bound has slack: only what is far out counts as damage.
 */
#include "cli/shared/damage.h"

/* A hundred million a second for ten years. */
#define MOST_EVENTS (UINT64_C(1) << 55)
#define SLACK_EVENTS (UINT64_C(1) << 20)
#define SLACK_BYTES ((uint64_t)STATE_PROCESSES * MAX_HINTS_PER_READ * MAX_HINT_BYTES)
/* A process may be stopped in the middle of a read. */
#define SLACK_NS (SECOND * 3600 * 24 * 365)

enum { HIGHEST_PID = 1 << 22 };

/* A counter is at most `times` the one that it rests on, and the slack. */
static const struct bound {
    enum counter base;
    uint64_t times;
    uint64_t slack;
} bounds[COUNTER_KINDS] = {
    [COUNT_READS] = {COUNT_READS, 1, SLACK_EVENTS},
    [COUNT_WAITS] = {COUNT_READS, 2, SLACK_EVENTS},
    [COUNT_WAIT_NS] = {COUNT_WAITS, 60 * SECOND, SLACK_NS},
    [COUNT_HINTS] = {COUNT_HINTED_BYTES, 1, SLACK_EVENTS},
    [COUNT_HINTED_BYTES] = {COUNT_HINTS, MAX_HINT_BYTES, SLACK_BYTES},
    [COUNT_USED_BYTES] = {COUNT_HINTED_BYTES, 16, SLACK_BYTES},
    [COUNT_EVICTED_BYTES] = {COUNT_HINTED_BYTES, 16, SLACK_BYTES},
    [COUNT_HINT_NS] = {COUNT_HINTS, 60 * SECOND, SLACK_NS},
    [COUNT_SAVABLE_NS] = {COUNT_WAIT_NS, 16, SLACK_NS},
    [COUNT_LISTED_BYTES] = {COUNT_HINTED_BYTES, 2, SLACK_BYTES},
    [COUNT_SAVED_NS] = {COUNT_READS, 600 * SECOND, SLACK_NS},
};

static uint64_t size_of(const _Atomic uint64_t *counts, size_t counter)
{
    const uint64_t value = counts[counter];
    return counter_is_negative((enum counter)counter, value) ? -value : value;
}

static bool far_exceeds(uint64_t value, uint64_t base, uint64_t times, uint64_t slack)
{
    return excess(value, slack) > scale(base, times, 1);
}

/* It stops at UINT64_MAX, which no sound counter comes near. */
static uint64_t sum_of(const _Atomic uint64_t *parts, size_t count)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++)
        if (__builtin_add_overflow(sum, parts[i], &sum))
            return UINT64_MAX;
    return sum;
}

static bool parts_add_up(const _Atomic uint64_t parts[STATE_KINDS], uint64_t total, uint64_t slack)
{
    return distance(sum_of(parts, STATE_KINDS), total) <= slack + total / 16;
}

/* It may hold far less than the totals, since earlier releases added only to those. */
static bool histogram_is_sound(const struct state_header *header)
{
    return !far_exceeds(sum_of(header->waits.buckets, WAIT_BUCKETS), header->totals[COUNT_WAITS], 2,
                        SLACK_EVENTS) &&
           !far_exceeds(header->waits.sum_ns, header->totals[COUNT_WAIT_NS], 2, SLACK_NS);
}

static bool totals_are_sound(const struct state_header *header)
{
    const _Atomic uint64_t *totals = header->totals;
    for (size_t i = 0; i < COUNTER_KINDS; i++)
        if (far_exceeds(size_of(totals, i), totals[bounds[i].base], bounds[i].times,
                        bounds[i].slack))
            return false;
    return most(totals[COUNT_READS], header->claims) < MOST_EVENTS &&
           !far_exceeds(header->claims_unplaced, header->claims, 1, SLACK_EVENTS) &&
           !far_exceeds(header->internal_faults, header->claims, 1, SLACK_EVENTS) &&
           !far_exceeds(header->fallback_hints, totals[COUNT_HINTS], 2, SLACK_EVENTS) &&
           parts_add_up(header->waits_by_reason, totals[COUNT_WAITS], SLACK_EVENTS) &&
           parts_add_up(header->hinted_bytes_by_pattern, totals[COUNT_HINTED_BYTES], SLACK_BYTES);
}

static bool activity_is_sound(const struct state_activity *activity,
                              const struct state_header *header)
{
    for (size_t i = 0; i < COUNTER_KINDS; i++)
        if (i < FIRST_SIGNED_COUNTER
                ? far_exceeds(activity->counts[i], header->totals[i], 2, bounds[i].slack)
                : far_exceeds(size_of(activity->counts, i), header->totals[bounds[i].base],
                              bounds[i].times, bounds[i].slack))
            return false;
    return activity->pattern < STATE_KINDS && activity->reason < STATE_KINDS;
}

static bool slot_is_sound(const struct state *state, size_t slot)
{
    const struct state_process *process = &state->processes[slot];
    for (size_t i = 0; i < STATE_FILES_PER_PROCESS; i++)
        if (!activity_is_sound(&process->files[i].activity, &state->core.header))
            return false;
    return state_owner_pid(state->owners[slot]) <= HIGHEST_PID &&
           process->settings.mode <= MODE_OFF &&
           activity_is_sound(&process->activity, &state->core.header);
}

const char *damage_in(const struct state *state)
{
    if (state->core.header.commanded_mode > MODE_OFF)
        return "its mode is none that exists";
    if (!totals_are_sound(&state->core.header))
        return "its totals contradict each other";
    if (!histogram_is_sound(&state->core.header))
        return "its histogram of waits contradicts its totals";
    for (size_t i = 0; i < STATE_DEVICES; i++)
        if (state->core.devices[i].id > UINT64_C(1) << 32 ||
            state->core.devices[i].samples_taken >= MOST_EVENTS)
            return "the record of a device is impossible";
    for (size_t i = 0; i < STATE_REGIONS; i++)
        if (state->annex.warm.regions[i].observed > 1 ||
            state->annex.warm.regions[i].reason >= STATE_KINDS)
            return "the record of a region is impossible";
    const struct file_totals *files = &state->annex.files;
    for (size_t i = 0; i <= TOTALLED_FILES; i++)
        if (!activity_is_sound(i < TOTALLED_FILES ? &files->records[i].activity
                                                  : &files->other.activity,
                               &state->core.header))
            return "the totals of a file are impossible";
    for (size_t slot = 0; slot < STATE_PROCESSES; slot++)
        if (state->owners[slot] != 0 && !slot_is_sound(state, slot))
            return "the record of a process is impossible";
    return NULL;
}
