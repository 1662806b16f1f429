/*
 * Whether the library is at work in this process, and with which settings. lifecycle.c sets both.
 */
#pragma once

#include <stdbool.h>

#include "include/settings.h"
#include "shim/guard/sandbox.h"

/* Constant once the shim is active. */
extern INTERNAL struct settings shim_settings;
extern INTERNAL _Atomic bool shim_started;

static inline bool shim_active(void)
{
    return atomic_load_explicit(&shim_started, memory_order_acquire) && !sandbox_forbids_us();
}

/* Whether anybody can see the counters. */
static inline bool shim_reports(void)
{
    return shim_settings.state[0] != '\0';
}
