/* Learns that the host has threads and how small their stacks are, and gives them signal stacks. */
#include <pthread.h>

#include "shim/guard/filter_status.h"
#include "shim/guard/guard.h"
#include "shim/guard/own_fd.h"
#include "shim/guard/signal_stack.h"
#include "shim/guard/stack.h"
#include "shim/hooks/real.h"
#include "shim/process.h"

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
