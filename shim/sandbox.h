/* Keeps the shim from being the death of a host that confines itself. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

extern _Atomic bool sandbox_confined;

/* True once the host may be killed for a system call of ours, or for reading the cycle counter. */
static inline bool sandbox_forbids_us(void)
{
    return atomic_load_explicit(&sandbox_confined, memory_order_relaxed);
}
