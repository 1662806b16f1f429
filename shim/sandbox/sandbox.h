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

/* Whether any seccomp filter binds this thread. It may make a system call and change errno. */
bool sandbox_has_filter(void);

/* The two sides of a host's prctl. Neither makes a system call. */
void sandbox_before_prctl(int option, unsigned long mode);
void sandbox_after_prctl(int option, unsigned long mode, unsigned long argument, bool succeeded);
