/*
 * Linked in front of shim/os/, this gives real programs a clock that only their reads move, so that
 * what the library does is the same on any disk, however busy the machine is.
 *
 * The kernel and the page cache are real. A read that asks the disk for anything takes 3 ms, and
 * one of a hinted page lasts until 3 ms after its hint. Any other takes a microsecond.
 *
 * An I/O worker of PostgreSQL ends a read only while some backend waits, as it would on such a
 * disk.
 *
 *     TEST_CLOCK   a file of 8 bytes, through which a process starts where earlier ones have got to
 *     TEST_LOG     a file to which reads, hints and copies are added, as strace would show them
 *
 * A scout has all the time that it needs, unless one of the limits on its life is wanted.
 *
 *     TEST_SCOUT_LIMIT   `timer` for its own, by the real clock, `backend` for the backend's, or
 *                        `ending` for that on the backend's wait for a scout that it has killed
 *     TEST_SCOUT_FAULT   `call` to fail the Nth call that confines the Nth scout,
 *                        or `bug` to fail a check there
 *     TEST_SCOUT_FREE    if set, scouts go however many have been in vain; if `eager`, at
 *                        each miss of a statement too
 */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>

#include "common/proc.h"
#include "include/os.h"
#include "policy/sources/scout.h"
#include "shim/budget.h"
#include "shim/guard/guard.h"
#include "shim/lifecycle.h"
#include "shim/postgres.h"
#include "shim/process.h"
#include "shim/read_path.h"

#define LATENCY_NS (3 * MILLISECOND)
#define WORK_NS (20 * MICROSECOND) /* between two reads: enough to pay for timing each */
#define START_NS (10 * MILLISECOND)

enum { READING_NS = 20, TEXT_BYTES = 1024, HINTS_KEPT = 1024 };

typeof(os_call) __real_os_call, __wrap_os_call;
typeof(clock_start) __real_clock_start, __wrap_clock_start;
typeof(clock_now_ns) __real_clock_now_ns, __wrap_clock_now_ns;
typeof(read_path_end) __real_read_path_end, __wrap_read_path_end;
typeof(lifecycle_forked) __real_lifecycle_forked, __wrap_lifecycle_forked;
typeof(io_workers_awaited_queue) __real_io_workers_awaited_queue, __wrap_io_workers_awaited_queue;
typeof(delegation_end_wait) __real_delegation_end_wait, __wrap_delegation_end_wait;
typeof(scout_note_read) __real_scout_note_read, __wrap_scout_note_read;
typeof(budget_allows_scout) __real_budget_allows_scout, __wrap_budget_allows_scout;

#define REAL_CALL(name, a, b, c, d, e) \
    __real_os_call((long)(a), (long)(b), (long)(c), (long)(d), (long)(e), 0, SYS_##name)

static _Atomic uint64_t own_latest_ns;
static _Atomic uint64_t *latest_ns = &own_latest_ns;
static struct {
    _Atomic uint32_t count;
    _Atomic long latest_pid;
} * waiting_backends;
static char log_path[TEXT_BYTES];

static struct {
    char limit; /* these two are first letters */
    char fault;
    bool is_free;
    bool is_eager;
    long launches;
    long calls; /* of this process, if it is a scout */
    bool is_this_process;
    bool is_killed;
    bool is_out; /* and how often its backend looks at the clock meanwhile must not matter */
} scout;

static struct {
    _Atomic long fd;
    _Atomic uint64_t from, to, ready_ns;
} hints[HINTS_KEPT];
static _Atomic uint64_t hint_count;

static PER_THREAD struct thread {
    uint64_t now_ns;
    long input_blocks;
    long sleeps;
    bool waits_for_worker;
} thread;

void __wrap_clock_start(void)
{
    __real_clock_start();
    const char *const path = secure_getenv("TEST_CLOCK"), *const log = secure_getenv("TEST_LOG");
    const long fd = path ? REAL_CALL(openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC, 0, 0) : -1;
    if (fd >= 0) {
        latest_ns =
            (void *)REAL_CALL(mmap, 0, sizeof *latest_ns, PROT_READ | PROT_WRITE, MAP_SHARED, fd);
        REAL_CALL(close, fd, 0, 0, 0, 0);
    }
    if (io_workers_include_us())
        waiting_backends =
            (void *)REAL_CALL(mmap, 0, sizeof *waiting_backends, PROT_READ | PROT_WRITE,
                              MAP_SHARED | MAP_ANONYMOUS, -1);
    /* The command judges the age of some records by the real clock. */
    atomic_compare_exchange_strong(latest_ns, &(uint64_t){0},
                                   __real_clock_now_ns() / SECOND * SECOND);
    const char *const limit = secure_getenv("TEST_SCOUT_LIMIT");
    const char *const fault = secure_getenv("TEST_SCOUT_FAULT");
    scout.limit = (char)(limit ? *limit : 0);
    scout.fault = (char)(fault ? *fault : 0);
    const char *const freedom = secure_getenv("TEST_SCOUT_FREE");
    scout.is_free = freedom;
    scout.is_eager = freedom && *freedom == 'e';
    if (log)
        append_text(BUFFER_OF(log_path), &(size_t){0}, log);
}

void __wrap_lifecycle_forked(void)
{
    thread = (struct thread){0};
    __real_lifecycle_forked();
}

/* The real clock is read too, for the hosts that have forbidden it. */
uint64_t __wrap_clock_now_ns(void)
{
    __real_clock_now_ns();
    if (thread.now_ns == 0)
        thread.now_ns = atomic_load(latest_ns) + START_NS;
    return thread.now_ns += scout.is_out ? 0 : READING_NS;
}

struct line {
    char text[2 * TEXT_BYTES];
    size_t length;
};

static void add(struct line *line, const char *text)
{
    append_text(BUFFER_OF(line->text), &line->length, text);
}

static void add_number(struct line *line, const char *lead, uint64_t number)
{
    char digits[24] = {0};
    size_t first = sizeof digits - 1;
    do
        digits[--first] = (char)('0' + number % 10);
    while ((number /= 10) > 0);
    add(line, lead);
    add(line, &digits[first]);
}

static __attribute__((noinline)) void log_call(const char *name, long fd, uint64_t first,
                                               uint64_t second, const char *end)
{
    struct line line = {.length = 0};
    char path[TEXT_BYTES] = {0};
    proc_name_of_fd((int32_t)fd, ROOM(path, 0, sizeof path - 1));
    add_number(&line, name, (uint64_t)fd);
    add(&line, "<");
    add(&line, path);
    add_number(&line, ">, ", first);
    add_number(&line, ", ", second);
    add(&line, end);
    const long log = REAL_CALL(openat, AT_FDCWD, log_path, O_WRONLY | O_APPEND | O_CLOEXEC, 0, 0);
    REAL_CALL(write, log, line.text, line.length, 0, 0);
    REAL_CALL(close, log, 0, 0, 0, 0);
}

/* Whether the thread has asked the disk for anything since this was last called. */
static bool take_input(void)
{
    struct rusage usage;
    if (REAL_CALL(getrusage, RUSAGE_THREAD, &usage, 0, 0, 0) != 0)
        return true;
    const bool grew = usage.ru_inblock > thread.input_blocks;
    thread.input_blocks = usage.ru_inblock;
    return grew;
}

/* A copy that need not wait would succeed or fail by the real clock. */
static long copy_page(long fd, const struct iovec *vector, long offset)
{
    take_input();
    const long got = REAL_CALL(preadv2, fd, vector, 1, offset, 0);
    if (log_path[0])
        log_call("preadv2(", fd, vector->iov_len, (uint64_t)offset, ", RWF_NOWAIT)\n");
    if (got < 0 || !take_input())
        return got;
    errno = EAGAIN;
    return -1;
}

static void note_hint(long fd, uint64_t offset, uint64_t length)
{
    const uint64_t slot = atomic_fetch_add(&hint_count, 1) % HINTS_KEPT;
    POKE(hints[slot].fd, fd);
    POKE(hints[slot].from, offset);
    POKE(hints[slot].to, offset + length);
    POKE(hints[slot].ready_ns, thread.now_ns + LATENCY_NS);
    if (log_path[0])
        log_call("fadvise64(", fd, offset, length, ", POSIX_FADV_WILLNEED)\n");
}

/* By the oldest hint for its last byte. */
static uint64_t wait_for_hint(const struct read_call *call)
{
    const uint64_t count = hint_count;
    if (count == 0)
        return 0;
    const uint64_t end = call->style == READ_AT_OFFSET
                             ? (uint64_t)call->offset + call->length
                             : (uint64_t)REAL_CALL(lseek, call->fd, 0, SEEK_CUR, 0, 0);
    for (uint64_t i = excess(count, HINTS_KEPT); i < count; i++) {
        const typeof(*hints) *hint = &hints[i % HINTS_KEPT];
        if (PEEK(hint->fd) == call->fd && PEEK(hint->from) < end && end <= PEEK(hint->to))
            return least(excess(PEEK(hint->ready_ns), thread.now_ns), LATENCY_NS);
    }
    return 0;
}

static long call_of_scout(long a, long b, long c, long d, long e, long f, long number)
{
    if (scout.fault && shim_active() && ++scout.calls == scout.launches &&
        number != SYS_exit_group) {
        log_call("failed(", -1, (uint64_t)number, (uint64_t)b, ")\n");
        REQUIRE(scout.fault == 'c');
        errno = EPERM;
        return -1;
    }
    if (number == SYS_timer_settime && scout.limit != 't')
        ((struct itimerspec *)c)->it_value.tv_sec = 1000;
    return __real_os_call(a, b, c, d, e, f, number);
}

long __wrap_os_call(long a, long b, long c, long d, long e, long f, long number)
{
    if (scout.is_this_process)
        return call_of_scout(a, b, c, d, e, f, number);
    if (number == SYS_clone)
        scout.launches++;
    if (number == SYS_clone || number == SYS_kill)
        scout.is_killed = number == SYS_kill;
    if (number == SYS_clock_nanosleep && scout.limit == (scout.is_killed ? 'e' : 'b'))
        thread.now_ns += (uint64_t)((const struct timespec *)c)->tv_nsec;
    if (number == SYS_preadv2)
        return copy_page(a, (const struct iovec *)b, d);
    if (number == SYS_openat && strstr((const char *)b, "/schedstat")) {
        errno = ENOENT;
        return -1;
    }
    if (number == SYS_pread64 && log_path[0] && fd_find((int)a) &&
        PEEK(fd_slot((int)a)->recognised))
        log_call("preadv2(", a, (uint64_t)c, (uint64_t)d,
                 ", 0)\n"); /* told apart from the host's */
    if (number == SYS_fadvise64)
        note_hint(a, (uint64_t)b, (uint64_t)c);
    const long result = __real_os_call(a, b, c, d, e, f, number);
    if (number == SYS_clone && result == 0)
        scout.is_this_process = true;
    else if (number == SYS_clone && result > 0 && log_path[0])
        log_call("clone(", -1, (uint64_t)result, 0, ")\n");
    if (number == SYS_clone || (number == SYS_wait4 && result != 0))
        scout.is_out = number == SYS_clone && result > 0;
    if (number == SYS_getrusage && result == 0 && a == RUSAGE_THREAD) {
        /* The shim asks after its hints, whose input is no read's. */
        thread.input_blocks = ((struct rusage *)b)->ru_inblock;
        ((struct rusage *)b)->ru_nvcsw = thread.sleeps;
    }
    return result;
}

bool __wrap_budget_allows_scout(const _Atomic uint64_t *debt_ends_ns,
                                const struct scout_orders *orders, uint64_t now_ns)
{
    return __real_budget_allows_scout(debt_ends_ns, orders, now_ns) || scout.is_free;
}

enum scout_need __wrap_scout_note_read(struct scouting *scouting, struct scouted_read taken)
{
    const enum scout_need need = __real_scout_note_read(scouting, taken);
    return scout.is_eager && taken.missed && taken.read->statement ? SCOUT_IS_DUE : need;
}

uint64_t __wrap_io_workers_awaited_queue(void)
{
    const uint64_t queue = __real_io_workers_awaited_queue();
    if (queue && !thread.waits_for_worker) {
        thread.waits_for_worker = true;
        thread.now_ns = most(thread.now_ns, excess(atomic_load(latest_ns), LATENCY_NS));
        waiting_backends->latest_pid = REAL_CALL(getpid, 0, 0, 0, 0, 0);
        atomic_fetch_add(&waiting_backends->count, 1);
    }
    return queue;
}

void __wrap_delegation_end_wait(struct delegated_wait *wait)
{
    thread.waits_for_worker = false;
    atomic_fetch_sub(&waiting_backends->count, 1);
    thread.now_ns = most(thread.now_ns + WORK_NS, atomic_load(latest_ns));
    __real_delegation_end_wait(wait);
}

/* One that has been woken and has no processor yet would find its whole queue done. */
static __attribute__((noinline)) bool a_backend_sleeps(void)
{
    if (waiting_backends->count == 0)
        return false;
    struct line line = {.length = 0};
    add_number(&line, "/proc/", (uint64_t)waiting_backends->latest_pid);
    add(&line, "/stat");
    char status[64] = {0};
    const long fd = REAL_CALL(openat, AT_FDCWD, line.text, O_RDONLY | O_CLOEXEC, 0, 0);
    REAL_CALL(read, fd, status, sizeof status - 1, 0, 0);
    REAL_CALL(close, fd, 0, 0, 0, 0);
    return !strstr(status, ") R ");
}

/* A backend that has been killed, or waits for something else, must not hold it up for good. */
static void await_a_backend(void)
{
    enum { MOST_NAPS = 2000 };
    const struct timespec nap = {0, 50 * MICROSECOND};
    for (uint32_t naps = 0; naps < MOST_NAPS && !a_backend_sleeps(); naps++)
        REAL_CALL(nanosleep, &nap, 0, 0, 0, 0);
    thread.now_ns = most(thread.now_ns, excess(atomic_load(latest_ns), LATENCY_NS));
}

static void time_read(void *argument)
{
    const struct read_call *call = argument;
    if (io_workers_include_us() && call->style == READ_AT_OFFSET)
        await_a_backend();
    const uint64_t wait_ns = take_input() ? LATENCY_NS : wait_for_hint(call);
    thread.sleeps += wait_ns > 0;
    thread.now_ns += wait_ns + MICROSECOND;
    for (uint64_t seen = 0; seen < thread.now_ns;)
        atomic_compare_exchange_weak(latest_ns, &seen, thread.now_ns);
    if (log_path[0] && call->offset >= 0)
        log_call("pread64(", call->fd, call->length, (uint64_t)call->offset, ")\n");
}

void __wrap_read_path_end(struct read_call *call)
{
    if (shim_active())
        guard_run(time_read, call);
    __real_read_path_end(call);
    thread.now_ns += WORK_NS;
}
