/* Fields that threads share without order or lock. A lost update costs at most a wasted hint. */
#pragma once

#include <stdatomic.h>

#define PEEK(field) atomic_load_explicit(&(field), memory_order_relaxed)
#define POKE(field, value) atomic_store_explicit(&(field), (value), memory_order_relaxed)
#define ADD(field, value) atomic_fetch_add_explicit(&(field), (value), memory_order_relaxed)

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* Other models of thread storage may allocate on first use. The simulator has its own. */
#ifndef PER_THREAD
#define PER_THREAD __thread __attribute__((tls_model("initial-exec")))
#endif
#define INTERNAL __attribute__((visibility("hidden")))

/*
 * Marks a large variable of which a process writes little or nothing. The linker puts these after
 * the small ones, which then lie together: the child of a fork pays for each page that it writes.
 */
#define BULKY __attribute__((section(".bss.bulky")))
