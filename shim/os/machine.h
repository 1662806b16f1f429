/* What containing a fault needs of the processor. */
#pragma once

#include <linux/audit.h>
#include <stdint.h>
#include <ucontext.h>

#include "include/relaxed.h"

#if defined(__x86_64__)
enum { MACHINE_ADDRESS_BITS = 47 };
#define MACHINE_AUDIT_ARCH AUDIT_ARCH_X86_64
#elif defined(__aarch64__)
enum { MACHINE_ADDRESS_BITS = 48 };
#define MACHINE_AUDIT_ARCH AUDIT_ARCH_AARCH64
#else
#error "foreread can contain its own faults only on x86-64 and aarch64"
#endif

/* Set by machine_start(). */
extern INTERNAL uintptr_t machine_page_bytes;
void machine_start(void);

/*
 * Counts the kernel's pages that a range of a file touches. They may be larger than PAGE_BYTES, as
 * on aarch64, and the kernel reports what is cached and what was read in its own pages.
 */
static inline uint64_t machine_pages_in(uint64_t from, uint64_t to)
{
    return (to + machine_page_bytes - 1) / machine_page_bytes - from / machine_page_bytes;
}

typedef void work_function(void *argument);

/* Calls `work`, on another stack if `top` is not NULL, and returns 0. It first sets `*frame`. */
INTERNAL uint32_t machine_call(work_function *work, void *argument, void *top, uintptr_t *frame);

/* Makes the call that has this frame return `result` at once. */
INTERNAL _Noreturn void machine_abandon(uintptr_t frame, uint32_t result);

/* The same, once the signal handler that was given this context has returned. */
void machine_abandon_on_return(ucontext_t *context, uintptr_t frame, uint32_t result);

uintptr_t machine_instruction_of(const ucontext_t *context);
uintptr_t machine_stack_of(const ucontext_t *context);

/* Of a system call that a seccomp filter has trapped. */
struct call_arguments {
    uint64_t each[4];
};

struct call_arguments machine_arguments_of(const ucontext_t *context);
void machine_answer_call(ucontext_t *context, int64_t result);

/* clone(2), for a thread that runs `work` and ends. Returns its id, or minus an errno. */
INTERNAL long machine_clone(long flags, void *top, _Atomic int32_t *cleared, work_function *work,
                            void *argument);

/* For a signal handler to return to. */
INTERNAL void machine_signal_return(void);
