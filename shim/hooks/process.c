/*
 * The hooks for the life of the process: its start, its forks and threads, its signal handlers, and
 * its confining itself with seccomp. They keep the guard informed. This file also finds the real
 * functions behind all hooks.
 */

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "include/os.h"
#include "shim/guard/guard.h"
#include "shim/guard/sandbox.h"
#include "shim/hooks/hooks.h"
#include "shim/lifecycle.h"
#include "shim/process.h"

void *_Atomic real_functions[REAL_FUNCTION_COUNT];

#define REAL_NAME(name) #name,
static const char *const names[REAL_FUNCTION_COUNT] = {REAL_FUNCTIONS(REAL_NAME)};

static _Atomic bool all_sought;
/* dlsym may allocate, and an allocator may read a file, which needs dlsym once more. */
enum { DEEPEST_SEARCH = 2 };
static PER_THREAD volatile uint32_t searches;

void *real_find_early(enum real_function function)
{
    if (searches >= DEEPEST_SEARCH || PEEK(all_sought))
        return PEEK(real_functions[function]);
    const int saved_errno = errno;
    searches++;
    void *const found = dlsym(RTLD_NEXT, names[function]);
    if (!found)
        dlerror(); /* the host must not find our failure there */
    searches--;
    POKE(real_functions[function], found);
    errno = saved_errno;
    return found;
}

static void real_find_all(void)
{
    for (enum real_function function = 0; function < REAL_FUNCTION_COUNT; function++)
        real_find(function);
    POKE(all_sought, true);
}

/* ------------------------------------------------------------
 * The dynamic linker's and libc's calls at the start of a process, a fork and the end.
 */

static bool watch_forks(void)
{
    return pthread_atfork(lifecycle_forking, NULL, lifecycle_forked) == 0;
}

__attribute__((constructor)) static void start(void)
{
    real_find_all();
    lifecycle_start(watch_forks);
}

__attribute__((destructor)) static void finish(void)
{
    lifecycle_finish();
}

/* ------------------------------------------------------------
 * Learns that the host has threads and how small their stacks are, and gives them signal stacks.
 */

static void note_stack_of(const pthread_attr_t *attributes)
{
    size_t bytes = 0;
    pthread_attr_getstacksize(attributes, &bytes);
    stack_note_thread(bytes ? bytes : 1);
}

static void learn_filter_status(void *unused)
{
    (void)unused;
    filter_status();
}

/* Its destructor runs however the thread ends. */
static pthread_key_t thread_end;
static bool has_thread_end;

static void make_thread_end(void)
{
    has_thread_end = pthread_key_create(&thread_end, signal_stack_leave) == 0;
}

static struct signal_stack *reserve_stack(struct thread_start start)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!shim_active())
        return NULL;
    pthread_once(&once, make_thread_end);
    return has_thread_end ? signal_stack_reserve(start) : NULL;
}

/* The last call takes this function's place on the stack, so a backtrace does not show it. */
static void *begin_thread(void *stack)
{
    const struct thread_start start = signal_stack_enter(stack);
    pthread_setspecific(thread_end, stack);
    return start.body(start.argument);
}

HOOK int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*body)(void *),
                        void *argument)
{
    /* libc also makes threads unseen, which have the default size. */
    pthread_attr_t defaults;
    pthread_attr_init(&defaults);
    note_stack_of(&defaults);
    pthread_attr_destroy(&defaults);
    if (attributes)
        note_stack_of(attributes);
    if (shim_active())
        guard_run(learn_filter_status, NULL);
    own_fd_note_thread();
    struct signal_stack *const stack = reserve_stack((struct thread_start){body, argument});
    const int error = CALL_REAL(pthread_create, EAGAIN, thread, attributes,
                                stack ? begin_thread : body, stack ? stack : argument);
    if (error && stack)
        signal_stack_cancel(stack);
    return error;
}

/* ------------------------------------------------------------
 * The calls that decide whether a fault of the library's can be caught, and on which stack.
 */

/* A host may still call them. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

/* The real call finds the host's own action in place, so its results are the true ones. */
#define WITH_TRAP_LENT(name, failure, ...)                                    \
    if (!trap_takes(number))                                                  \
        return CALL_REAL(name, failure, __VA_ARGS__);                         \
    const struct trap_loan loan = guard_lend_trap(number);                    \
    const __typeof__(failure) result = CALL_REAL(name, failure, __VA_ARGS__); \
    guard_take_trap_back(number, loan);                                       \
    return result

HOOK int sigaction(int number, const struct sigaction *action, struct sigaction *before)
{
    const bool sets_handler =
        action && action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
    if (sets_handler && (action->sa_flags & SA_ONSTACK))
        signal_stack_note_host_handler();
    if (sets_handler && !trap_takes(number))
        guard_note_handler_mask(load32(BYTES_OF(action->sa_mask), 0));
    WITH_TRAP_LENT(sigaction, -1, number, action, before);
}

#define SETS_HANDLER(name)                                   \
    HOOK sighandler_t name(int number, sighandler_t handler) \
    {                                                        \
        WITH_TRAP_LENT(name, SIG_ERR, number, handler);      \
    }

sighandler_t bsd_signal(int number, sighandler_t handler);
#ifndef __GLIBC__
sighandler_t __sysv_signal(int number, sighandler_t handler);
#endif

SETS_HANDLER(signal)
SETS_HANDLER(bsd_signal)
SETS_HANDLER(__sysv_signal)
SETS_HANDLER(sigset)
#ifdef __GLIBC__
SETS_HANDLER(sysv_signal)
#endif

HOOK int sigignore(int number)
{
    WITH_TRAP_LENT(sigignore, -1, number);
}

/* On both sides, since a handler may read a file at any moment. */
#define CHANGES_MASK(name)                                                                         \
    HOOK int name(int how, const sigset_t *set, sigset_t *before)                                  \
    {                                                                                              \
        guard_note_mask_change();                                                                  \
        const int result =                                                                         \
            CALL_REAL(name, (int)OS_CALL(rt_sigprocmask, how, set, before, sizeof(uint64_t)), how, \
                      set, before);                                                                \
        guard_note_mask_change();                                                                  \
        return result;                                                                             \
    }

CHANGES_MASK(sigprocmask)
CHANGES_MASK(pthread_sigmask)

/* One may lie within the thread's own stack. */
HOOK int sigaltstack(const stack_t *stack, stack_t *before)
{
    const int result =
        CALL_REAL(sigaltstack, (int)OS_CALL(sigaltstack, stack, before), stack, before);
    if (result != 0)
        return result;
    if (stack)
        stack_note_signal_stack(stack->ss_sp, stack->ss_flags & SS_DISABLE ? 0 : stack->ss_size);
    if (before)
        signal_stack_hide(before);
    if (stack)
        signal_stack_provide();
    return 0;
}

/* ------------------------------------------------------------
 * Notices a host that confines itself.
 */

typedef int prctl_function(int option, ...);

static prctl_function *_Atomic next_prctl;

__attribute__((constructor)) static void find_next_prctl(void)
{
    next_prctl = (prctl_function *)dlsym(RTLD_NEXT, "prctl");
}

/* Like libc, it passes on four arguments however many it was given. */
__attribute__((visibility("default"))) int prctl(int option, ...)
{
    va_list list;
    va_start(list, option);
    const unsigned long second = va_arg(list, unsigned long);
    const unsigned long third = va_arg(list, unsigned long);
    const unsigned long fourth = va_arg(list, unsigned long);
    const unsigned long fifth = va_arg(list, unsigned long);
    va_end(list);

    prctl_function *const next = next_prctl;
    /* The filter that follows may bind all threads, and one of them may be at work. */
    if (sandbox_before_prctl(option, second))
        guard_drain();
    const int result = next ? next(option, second, third, fourth, fifth)
                            : (int)OS_CALL(prctl, option, second, third, fourth, fifth);
    sandbox_after_prctl(option, second, third, result == 0);
    return result;
}
