/* The shared state as a host process uses it. Only state_attach() and state_forked() may block. */
#pragma once

#include <stddef.h>

#include "include/device.h"
#include "include/settings.h"
#include "include/state.h"
#include "include/tally.h"

/* A file as reports show it. `fd` is the host's, and serves only to look up the name once. */
struct state_file_ref {
    uint64_t device;
    uint64_t inode;
    int32_t fd;
};

/* Maps the state: FOREREAD_STATE, or anonymous memory. On failure writes one line to stderr. */
bool state_attach(const struct settings *settings);

/* To be called in the child of a fork, and when the process ends in order. */
void state_forked(void);
void state_exiting(void);

/* The mode in force: what `foreread on|off|observe` last said, or else FOREREAD_MODE. */
enum mode state_mode(void);

/* The record of a device. Never NULL: when all slots are taken, the longest unused one goes. */
struct device *state_device(uint64_t st_dev, uint64_t now_ns);

/* The time up to which FOREREAD_RATE is spent. */
_Atomic uint64_t *state_rate_clock(void);

/*
 * STATE_RELAY_BYTES of scratch, aligned to 64 bytes, through which short-lived processes hand on
 * their streams. It may hold anything. NULL unless the state is a file.
 */
void *state_relay(void);

/*
 * Adds to the totals and to the figures of this process and of `file`, which may be NULL. It makes
 * no system call but to name a file that is new to the process.
 */
void state_count(const struct state_file_ref *file, const struct tally *tally);
