#include "shim/guard/signal_stack.h"

#include "include/arithmetic.h"
#include "include/os.h"
#include "shim/guard/mapping.h"
#include "shim/sandbox/sandbox.h"

/* Further threads go without. The simulator copies the table whenever another process runs. */
#ifndef SIGNAL_STACKS
#define SIGNAL_STACKS 4096
#endif

enum {
    SMALL_STACK_BYTES = 64 << 10,
    FULL_STACK_BYTES = 8 << 20,
};

/* A stack stays mapped when its thread ends, since mapping one takes as long as making a thread. */
static BULKY struct signal_stack {
    _Atomic bool taken;
    uint32_t bytes;
    void *_Atomic start;
    struct thread_start thread;
} stacks[SIGNAL_STACKS];

static _Atomic uint32_t stacks_used;
static _Atomic bool host_keeps_default; /* for SIGSEGV; false until the trap is set */
static _Atomic bool host_handler_wants_one;
static PER_THREAD struct signal_stack *own;
static PER_THREAD bool is_main_thread; /* it can take a stack at any time, as it gives none back */

static struct signal_stack *take(uint32_t bytes)
{
    FOR_EACH (stack, stacks) {
        if (PEEK(stack->taken) || atomic_exchange(&stack->taken, true))
            continue;
        if (!PEEK(stack->start)) {
            stack->bytes = bytes;
            POKE(stack->start, mapping_make(bytes, &private_mapping));
            for (uint32_t used = PEEK(stacks_used), place = INDEX_OF(stack, stacks);
                 used <= place && !atomic_compare_exchange_weak(&stacks_used, &used, place + 1);)
                continue;
        }
        const bool is_mapped = PEEK(stack->start);
        if (is_mapped && stack->bytes == bytes)
            return stack;
        signal_stack_cancel(stack);
        if (!is_mapped)
            break;
    }
    return NULL;
}

static bool is_ours(const stack_t *registered)
{
    for (uint32_t i = 0; registered->ss_sp && i < PEEK(stacks_used); i++)
        if (PEEK(stacks[i].start) == registered->ss_sp)
            return true;
    return false;
}

static void register_own(void)
{
    const stack_t ours = {.ss_sp = PEEK(own->start), .ss_size = own->bytes};
    OS_CALL(sigaltstack, &ours, NULL);
}

/*
 * A stack is only ever replaced by a larger one, and never withdrawn: Go's runtime finds it with a
 * raw system call, and then relies on it.
 */
static bool needs_stack_of(uint32_t bytes)
{
    stack_t registered;
    if (sandbox_forbids_us() || !(own || (is_main_thread && PEEK(host_keeps_default))) ||
        OS_CALL(sigaltstack, NULL, &registered) != 0)
        return false;
    if (registered.ss_flags == SS_DISABLE)
        return PEEK(host_keeps_default);
    return registered.ss_flags == 0 && registered.ss_size < bytes && is_ours(&registered);
}

/* A stack that is replaced stays taken, since the return from a handler may register it again. */
void signal_stack_provide(void)
{
    const int saved_errno = errno;
    const uint32_t bytes = PEEK(host_handler_wants_one) ? FULL_STACK_BYTES : SMALL_STACK_BYTES;
    if (needs_stack_of(bytes)) {
        struct signal_stack *const stack = own && own->bytes >= bytes ? own : take(bytes);
        if (stack) {
            own = stack;
            register_own();
        }
    }
    errno = saved_errno;
}

void signal_stack_start(void)
{
    is_main_thread = true;
    signal_stack_provide();
}

struct signal_stack *signal_stack_reserve(struct thread_start start)
{
    if (sandbox_forbids_us() || !PEEK(host_keeps_default) || PEEK(host_handler_wants_one))
        return NULL;
    const int saved_errno = errno;
    struct signal_stack *const stack = take(SMALL_STACK_BYTES);
    if (stack)
        stack->thread = start;
    errno = saved_errno;
    return stack;
}

void signal_stack_cancel(struct signal_stack *stack)
{
    atomic_store(&stack->taken, false);
}

struct thread_start signal_stack_enter(struct signal_stack *stack)
{
    own = stack;
    if (!sandbox_forbids_us())
        register_own();
    return stack->thread;
}

/* The thread may yet take a signal, so no other may have its stack while that is registered. */
void signal_stack_leave(void *unused)
{
    (void)unused;
    const stack_t none = {.ss_flags = SS_DISABLE};
    stack_t registered;
    if (sandbox_forbids_us() || OS_CALL(sigaltstack, NULL, &registered) != 0 ||
        (registered.ss_sp == PEEK(own->start) && OS_CALL(sigaltstack, &none, NULL) != 0))
        return;
    signal_stack_cancel(own);
    own = NULL;
}

bool signal_stack_is_in_use(void)
{
    return own && (uintptr_t)__builtin_frame_address(0) - (uintptr_t)PEEK(own->start) < own->bytes;
}

void signal_stack_note_default(bool is_default)
{
    POKE(host_keeps_default, is_default);
}

void signal_stack_note_host_handler(void)
{
    POKE(host_handler_wants_one, true);
    signal_stack_provide();
}

void signal_stack_hide(stack_t *shown)
{
    if (is_ours(shown))
        *shown = (stack_t){.ss_flags = SS_DISABLE};
}
