/*
 * The library's own memory, which lies between inaccessible pages, and the two kinds of stack made
 * from it. A spare stack takes our work when the host's stack may be short. A signal stack lets the
 * fault handler run when a thread has used up its own.
 */

#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "include/arithmetic.h"
#include "include/os.h"
#include "include/relaxed.h"
#include "shim/guard/guard.h"
#include "shim/guard/sandbox.h"

const struct mapping_kind private_mapping = {MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1,
                                             FENCE_BYTES};

/* What a last page has to spare is accessible, but is no part of the mapping. */
static size_t slack_after(size_t bytes)
{
    return -bytes % FENCE_BYTES;
}

void *mapping_make(size_t bytes, const struct mapping_kind *kind)
{
    uint8_t *const fence =
        (uint8_t *)OS_CALL(mmap, NULL, bytes + slack_after(bytes) + 2 * kind->fence_bytes,
                           PROT_NONE, private_mapping.flags, -1, 0);
    if (fence == MAP_FAILED)
        return NULL;
    uint8_t *const start = fence + kind->fence_bytes;
    if (OS_CALL(mmap, start, bytes, (PROT_READ | PROT_WRITE), (kind->flags | MAP_FIXED), kind->fd,
                0) == -1) {
        mapping_remove(start, bytes, kind);
        return NULL;
    }
    POISON(start + bytes, slack_after(bytes));
    return start;
}

void mapping_remove(void *start, size_t bytes, const struct mapping_kind *kind)
{
    UNPOISON(start, bytes + slack_after(bytes));
    OS_CALL(munmap, (uint8_t *)start - kind->fence_bytes,
            bytes + slack_after(bytes) + 2 * kind->fence_bytes);
}

enum {
    /* Half of it leaves room for some 8 KiB of work, and for a handler that interrupts that. */
    LARGE_STACK_BYTES = 128 << 10,
    LARGEST_STACK_BELIEVED = 8 << 20,
    SPARE_STACKS = 64,
    SPARE_STACK_BYTES = 64 << 10,
};

/* Valgrind takes a shorter leap of the stack pointer for a frame. */
static const struct mapping_kind spare_mapping = {MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1,
                                                  2 * MIB};

static struct spare {
    _Atomic bool taken;
    uint8_t *start;
} spares[SPARE_STACKS];

/* Which thread has which size is not known, so the smallest speaks for all. 0 before the first. */
static _Atomic size_t smallest_thread_stack;

static PER_THREAD struct {
    /* This is 0 in other threads, whose stacks lie just below their thread-local variables. */
    uintptr_t main_top;
    size_t main_bytes;
    uintptr_t signal_stack;
    size_t signal_stack_bytes;
} host_stack;

void stack_start(void)
{
    struct rlimit limit = {0};
    OS_CALL(prlimit64, 0, RLIMIT_STACK, NULL, &limit);
    host_stack.main_top = getauxval(AT_RANDOM);
    host_stack.main_bytes = limit.rlim_cur;
}

void stack_note_thread(size_t bytes)
{
    size_t smallest = PEEK(smallest_thread_stack);
    while ((smallest == 0 || bytes < smallest) &&
           !atomic_compare_exchange_weak(&smallest_thread_stack, &smallest, bytes))
        continue;
}

void stack_note_signal_stack(const void *start, size_t bytes)
{
    host_stack.signal_stack = (uintptr_t)start;
    host_stack.signal_stack_bytes = bytes;
}

uintptr_t stack_main_top(void)
{
    return host_stack.main_top;
}

bool stack_has_room(void)
{
    const uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    const uintptr_t top = host_stack.main_top ? host_stack.main_top : (uintptr_t)&host_stack;
    const size_t bytes = host_stack.main_top ? host_stack.main_bytes : PEEK(smallest_thread_stack);
    return bytes >= LARGE_STACK_BYTES && top - here < least(bytes, LARGEST_STACK_BELIEVED) / 2 &&
           here - host_stack.signal_stack >= host_stack.signal_stack_bytes;
}

struct spare_stack stack_borrow(void)
{
    FOR_EACH (spare, spares) {
        if (PEEK(spare->taken) || atomic_exchange(&spare->taken, true))
            continue;
        if (!spare->start && (spare->start = mapping_make(SPARE_STACK_BYTES, &spare_mapping)))
            OS_CALL(madvise, spare->start, (size_t)SPARE_STACK_BYTES, MADV_DONTDUMP);
        if (spare->start)
            return (struct spare_stack){spare->start + SPARE_STACK_BYTES, (size_t)(spare - spares)};
        atomic_store(&spare->taken, false);
        break;
    }
    return (struct spare_stack){0};
}

void stack_give_back(struct spare_stack stack)
{
    atomic_store(&spares[stack.number % SPARE_STACKS].taken, false);
}

void stack_forked(void)
{
    FOR_EACH (spare, spares)
        if (PEEK(spare->taken))
            POKE(spare->taken, false);
}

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
