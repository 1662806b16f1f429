/*
 * The shared state as a host process uses it: attaching to it, the mode that is in force, and
 * counting into it.
 */
#pragma once

#include "common/state_layout.h"
#include "include/checked.h"
#include "include/outcome.h"
#include "include/relaxed.h"

/*
 * Only state_attach() may block. Anybody may cut a state file short at any time, so it is touched
 * only under the guard.
 */

/* Maps the state: FOREREAD_STATE, or anonymous memory. On failure writes one line to stderr. */
bool state_attach(const struct settings *settings);

/* Takes up the mode. False while the file is known to be cut short; the mode is then off. */
bool state_refresh(void);

/* Says that touching the file has faulted. */
void state_note_cut_short(void);

void state_count_internal_fault(void);

/* Takes what this process's settings inside PostgreSQL now say. */
void state_follow_session(struct session_choice choice);

/* Records the verdict for the command. Until a slot is claimed, it touches no state file. */
void state_note_server(struct server server);

/*
 * As of the last refresh: a trial's, that of `foreread on|off|observe`, or else FOREREAD_MODE. If
 * foreread.mode allows less, it is that.
 */
enum mode state_mode(void);

/* Whether the operator wants this process to send scouts now, if its mode is on. */
bool state_allows_scouts(void);

struct device (*state_devices(void))[STATE_DEVICES];
struct traffic (*state_traffic(void))[STATE_DEVICES];

/* The time up to which FOREREAD_RATE is spent. */
_Atomic uint64_t *state_rate_clock(void);

/*
 * STATE_RELAY_BYTES of scratch, aligned to 64 bytes, through which short-lived processes hand on
 * their streams. It may hold anything. NULL unless the state is a file.
 */
void *state_relay(void);

struct warm_state *state_warm(void);
struct state_scouts *state_scouts(void);

/* ------------------------------------------------------------
 * What the records of processes and of files have in common.
 */

/* A file as reports show it. `fd` is the host's, and serves only to look up the name once. */
struct state_file_ref {
    uint64_t device;
    uint64_t inode;
    uint64_t id;
    uint64_t path_hash;
    _Atomic uint32_t *total_hint; /* kept with the fd, and 0 at first */
    int32_t fd;
};

static inline void record_add(_Atomic uint64_t *counter, uint64_t amount)
{
    if (amount != 0)
        ADD(*counter, amount);
}

static inline void record_counts(struct state_activity *activity, const struct tally *tally)
{
    for (size_t i = 0; i < COUNTER_KINDS; i++)
        record_add(&AT(activity->counts, i), tally->counts[i]);
}

/* Whether it tells of more than reads from the cache. */
static inline bool record_is_cold(const struct tally *tally)
{
    return tally->counts[COUNT_WAITS] > 0 || tally->counts[COUNT_HINTS] > 0 ||
           tally->counts[COUNT_USED_BYTES] > 0;
}

/* ------------------------------------------------------------
 * This process's slot in a state file, and the counting into it.
 */

void state_record_settings(struct state_settings *record, const struct settings *settings);

/* Until this is called, as with anonymous state, nothing is claimed or counted. */
void state_slot_begin(struct state *state, const struct settings *settings);

/*
 * To be called in the child of a fork. It touches no shared state, and gives up the parent's slot.
 */
void state_slot_forked(void);

void state_slot_claim(void);

/* To be called when the process ends in order. */
void state_exiting(void);

/* Notes in the slot that the library has switched itself off. */
void state_slot_note_fault(void);

void state_slot_note_session(struct session_choice choice);
void state_slot_note_server(struct server server);

/* Keeps waits for the histogram until the next state_count(). It touches no shared state. */
void state_gather_waits(uint32_t waits, uint64_t each_ns);

/*
 * Adds to the totals and to the figures of this process and of `file`, which may be NULL. It makes
 * no system call but to name a file that is new to the process.
 */
void state_count(const struct state_file_ref *file, const struct tally *tally);
