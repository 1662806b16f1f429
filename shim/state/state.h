/*
 * The shared state as a host process uses it. Only state_attach() may block. Anybody may cut a
 * state file short at any time, so it is touched only under the guard.
 */
#pragma once

#include "common/state/layout.h"

/* Maps the state: FOREREAD_STATE, or anonymous memory. On failure writes one line to stderr. */
bool state_attach(const struct settings *settings);

/* Takes up the mode. False while the file is known to be cut short; the mode is then off. */
bool state_refresh(void);

/* Says that touching the file has faulted. */
void state_note_cut_short(void);

void state_count_internal_fault(void);

/* As of the last refresh: a trial's, that of `foreread on|off|observe`, or else FOREREAD_MODE. */
enum mode state_mode(void);

struct device (*state_devices(void))[STATE_DEVICES];

/* The time up to which FOREREAD_RATE is spent. */
_Atomic uint64_t *state_rate_clock(void);

/*
 * STATE_RELAY_BYTES of scratch, aligned to 64 bytes, through which short-lived processes hand on
 * their streams. It may hold anything. NULL unless the state is a file.
 */
void *state_relay(void);

struct warm_state *state_warm(void);
struct state_scouts *state_scouts(void);
