/*
 * Lets the library open a file, such as one in /proc, without the host ever meeting that fd. With
 * one thread, holding its signals is enough. With several, a helper thread that has a table of fds
 * to itself does the work.
 */

#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <stddef.h>
#include <sys/stat.h>

#include "include/os.h"
#include "include/relaxed.h"
#include "shim/guard/guard.h"
#include "shim/guard/sandbox.h"

static _Atomic bool made_threads;
static PER_THREAD int open_fd_plus_one;

static bool has_reading_rings;

/* glibc has it from 2.32. It is true until the first thread is made, also by libc itself. */
extern __attribute__((weak, visibility("default"))) char __libc_single_threaded; /* NOLINT */

void own_fd_note_reading_rings(void)
{
    has_reading_rings = true;
}

/* The workers of any other ring count as threads, since they may open or close an fd. */
static bool is_alone(void)
{
    if (has_reading_rings && &__libc_single_threaded && __libc_single_threaded)
        return true;
    enum { LINKS_WITH_ONE_THREAD = 3 };
    struct stat tasks;
    const bool counted = OS_CALL(newfstatat, AT_FDCWD, "/proc/self/task", &tasks, 0) == 0;
    return counted ? tasks.st_nlink == LINKS_WITH_ONE_THREAD : !PEEK(made_threads);
}

bool own_fd_enter(void)
{
    if (!signals_hold())
        return false;
    if (is_alone())
        return true;
    signals_release();
    return false;
}

void own_fd_leave(void)
{
    own_fd_close();
    signals_release();
}

int own_fd_open(const char *path)
{
    const int fd = (int)OS_CALL(openat, AT_FDCWD, path, (O_RDONLY | O_CLOEXEC));
    open_fd_plus_one = fd + 1;
    return fd;
}

void own_fd_close(void)
{
    if (open_fd_plus_one)
        OS_CALL(close, open_fd_plus_one - 1);
    open_fd_plus_one = 0;
}

void own_fd_note_thread(void)
{
    POKE(made_threads, true);
}

bool own_fd_has_seen_thread(void)
{
    return PEEK(made_threads);
}

void own_fd_forked(void)
{
    POKE(made_threads, false);
}

/*
 * The status file can be read by calls that any filter allows, but only while the process has one
 * thread. So it is read before the host makes a second, and later threads ask prctl, unless it
 * showed a filter.
 */

static _Atomic bool status_showed_filter;

static __attribute__((noinline)) enum filter_status read_status_file(void)
{
    enum { CHUNK_BYTES = 512 };
    static const char line[] = "\nSeccomp:\t0\n";
    const long fd = own_fd_open("/proc/thread-self/status");
    if (fd < 0)
        return errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == EINTR
                   ? FILTER_UNKNOWN
                   : FILTER_PRESENT;
    char chunk[CHUNK_BYTES];
    size_t matched = 0;
    long got = 0;
    while (line[matched] && (got = OS_CALL(read, fd, chunk, sizeof chunk)) > 0)
        for (long i = 0; i < got && line[matched]; i++)
            matched = chunk[i] == line[matched] ? matched + 1 : chunk[i] == line[0];
    return got < 0 ? FILTER_UNKNOWN : line[matched] ? FILTER_PRESENT : FILTER_NONE;
}

static enum filter_status ask(void)
{
    if (!own_fd_enter())
        return sandbox_has_filter() ? FILTER_PRESENT : FILTER_NONE;
    const enum filter_status status = read_status_file();
    own_fd_leave();
    POKE(status_showed_filter, status == FILTER_PRESENT);
    return status;
}

/* A filter that comes later is announced through prctl. */
enum filter_status filter_status(void)
{
    static PER_THREAD enum filter_status known;
    if (sandbox_forbids_us() || sandbox_has_seen_filter() || PEEK(status_showed_filter))
        return FILTER_PRESENT;
    if (known == FILTER_UNKNOWN)
        known = ask();
    return known;
}

/*
 * Among other threads, the work is done by a helper: a thread that starts by taking an empty table
 * of fds, and is gone when the caller goes on. It runs on the caller's thread-local variables, with
 * the host's signals held. The kernel copies the first 64 fds before it closes them.
 */

enum { CLOSE_RANGE_UNSHARES = 1 << 1 };

struct helper {
    work_function *work;
    void *argument;
    bool ran;
    enum fault fault;
    _Atomic int32_t alive;
};

static _Atomic uint32_t helpers_copying;

static void help(void *argument)
{
    struct helper *helper = argument;
    atomic_fetch_add(&helpers_copying, 1);
    helper->ran = OS_CALL(close_range, 0, UINT32_MAX, CLOSE_RANGE_UNSHARES) == 0;
    atomic_fetch_sub(&helpers_copying, 1);
    if (helper->ran)
        helper->fault = fault_attempt(helper->work, helper->argument);
    own_fd_close();
}

/* TSan takes the two threads for one. */
static __attribute__((noinline, no_sanitize("thread"))) void run_helper(struct helper *helper,
                                                                        void *stack)
{
    const long flags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD |
                       CLONE_SYSVSEM | CLONE_CHILD_CLEARTID;
    if (machine_clone(flags, stack, &helper->alive, help, helper) > 0)
        while (atomic_load(&helper->alive))
            OS_CALL(futex, &helper->alive, FUTEX_WAIT, 1, NULL);
}

bool apart_run(work_function *work, void *argument)
{
    if (own_fd_enter()) {
        work(argument);
        own_fd_leave();
        return true;
    }
    /* A filter written for the shim's other calls may kill for the helper's. */
    if (filter_status() != FILTER_NONE || sandbox_has_filter() || !signals_hold())
        return false;
    struct helper helper = {work, argument, .alive = 1};
    const struct spare_stack stack = stack_borrow();
    if (stack.top) {
        run_helper(&helper, stack.top);
        stack_give_back(stack);
    }
    signals_release();
    if (helper.fault != FAULT_NONE)
        fault_raise(helper.fault);
    return helper.ran;
}

void apart_await_copies(void)
{
    WAIT_WHILE(UNLIKELY(atomic_load(&helpers_copying) > 0));
}

void apart_forked(void)
{
    POKE(helpers_copying, 0);
}
