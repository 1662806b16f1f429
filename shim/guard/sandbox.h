/* Keeps the shim from being the death of a host that confines itself. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "include/relaxed.h"

extern INTERNAL _Atomic bool sandbox_confined;
/* The pid of a confined child that runs in our memory, or 0. */
extern INTERNAL _Atomic int32_t sandbox_confined_child;

/* True once the host may be killed for a system call of ours, or for reading the cycle counter. */
static inline bool sandbox_forbids_us(void)
{
    return PEEK(sandbox_confined) | PEEK(sandbox_confined_child);
}

/* Whether any seccomp filter binds this thread. It may make a system call and change errno. */
bool sandbox_has_filter(void);

/* Whether the host has installed one through prctl. */
bool sandbox_has_seen_filter(void);

/* To be called when the shim starts, and in the child of a fork. */
void sandbox_note_process(void);

/*
 * The two sides of a host's prctl. Both leave errno as it was. The first says whether it has just
 * stopped the shim.
 */
bool sandbox_before_prctl(int option, unsigned long mode);
void sandbox_after_prctl(int option, unsigned long mode, unsigned long argument, bool succeeded);
