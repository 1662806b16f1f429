/*
 * Makes a new clone harmless before any of the host's code runs in it. The kernel enforces each
 * step, so nothing here relies on what the host's code does afterwards.
 *
 * The file has three parts. The first takes away the right to write to shared memory. The second
 * gives the scout a private copy of each shared page that it writes to. The third sets its limits
 * and its seccomp filter.
 */

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <time.h>

#include "include/arithmetic.h"
#include "shim/guard/guard.h"
#include "shim/os/machine.h"
#include "shim/scout/child.h"

/* ------------------------------------------------------------
 * Takes from a scout the right to write to any memory that it shares.
 */

struct shared_mapping {
    uintptr_t from;
    uintptr_t to;
    uintptr_t source; /* where its contents can be read now */
};

#define LARGEST_HUGE_PAGE_BYTES (1024 * MIB)

/*
 * The largest ones. The others are cut off too, but a write to one of them ends the scout. A server
 * that uses io_uring has hundreds of small ones, which a scout has no use for.
 */
static BULKY struct shared_mapping known[64];

/*
 * No small page can be put in the midst of huge ones. So they move, and all that is used is copied.
 */
static bool move_aside(struct shared_mapping *mapping, uint64_t *mapped_bytes)
{
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    const size_t bytes = mapping->to - mapping->from;
    const long room = OS_CALL(mmap, NULL, bytes + LARGEST_HUGE_PAGE_BYTES, PROT_NONE, flags, -1, 0);
    *mapped_bytes += bytes + LARGEST_HUGE_PAGE_BYTES;
    mapping->source = (uintptr_t)room + -(uintptr_t)room % LARGEST_HUGE_PAGE_BYTES;
    return room != -1 &&
           OS_CALL(mremap, mapping->from, bytes, bytes, (MREMAP_MAYMOVE | MREMAP_FIXED),
                   mapping->source) != -1 &&
           OS_CALL(mmap, mapping->from, bytes, PROT_NONE, (flags | MAP_FIXED), -1, 0) != -1;
}

static bool cut_off(uintptr_t from, uintptr_t to)
{
    /* Only huge pages refuse to be split. */
    const bool huge = OS_CALL(mprotect, from, PAGE_BYTES, PROT_READ) != 0;
    struct shared_mapping *smallest = known;
    FOR_EACH (mapping, known)
        if (mapping->to - mapping->from < smallest->to - smallest->from)
            smallest = mapping;
    if (to - from > smallest->to - smallest->from)
        *smallest = (struct shared_mapping){from, to, huge ? 0 : from};
    return OS_CALL(mprotect, from, to - from, PROT_READ) == 0;
}

/* A line of /proc/self/maps, which begins "FROM-TO rwxs ". */
struct line {
    enum { FROM, TO, PERMISSIONS, REST } field;
    uintptr_t bounds[2];
    bool writable;
    bool shared;
};

static void take_character(struct line *line, uint8_t character)
{
    if (character == (line->field == FROM ? '-' : ' ')) {
        line->field++;
    } else if (line->field == PERMISSIONS) {
        line->writable |= character == 'w';
        line->shared |= character == 's';
    } else {
        uintptr_t *const bound = &AT(line->bounds, line->field);
        *bound = *bound << 4 | (uint8_t)(character - (character <= '9' ? '0' : 'a' - 10));
    }
}

static bool cut_off_all(const struct scout_report *report)
{
    static BULKY uint8_t text[PAGE_BYTES];
    const int fd = own_fd_open("/proc/self/maps");
    bool saw_report = false;
    struct line line = {.field = FROM};
    long got;
    while ((got = OS_CALL(read, fd, text, sizeof text)) > 0)
        for (long i = 0; i < got; i++) {
            if (text[i] != '\n') {
                if (line.field != REST)
                    take_character(&line, text[i]);
                continue;
            }
            const bool exposed = line.writable && line.shared;
            if (exposed && line.bounds[FROM] == (uintptr_t)report)
                saw_report = true;
            else if (line.field != REST ||
                     (exposed && !cut_off(line.bounds[FROM], line.bounds[TO])))
                return false;
            line = (struct line){.field = FROM};
        }
    own_fd_close();
    return got == 0 && saw_report;
}

/*
 * Makes every shared mapping read-only, but for the report. False unless it has seen them all. It
 * adds what it maps to `*mapped_bytes`.
 */
static bool mappings_cut_off(const struct scout_report *report, uint64_t *mapped_bytes)
{
    if (!cut_off_all(report))
        return false;
    FOR_EACH (mapping, known)
        if (mapping->to && !mapping->source && !move_aside(mapping, mapped_bytes))
            scout_exit(OBSTACLE_HUGE_PAGES);
    return true;
}

/* One that the host could write to, or NULL. */
static const struct shared_mapping *mappings_find(uintptr_t address)
{
    FOR_EACH (mapping, known)
        if (address >= mapping->from && address < mapping->to)
            return mapping;
    return NULL;
}

/*
 * This is most of a scout's cost. A page by itself takes a signal and a new mapping, as long as
 * eight do in one go. So a stretch is copied whole once it looks busy.
 */

enum {
    STRETCH_BYTES = 64 << 10, /* a whole number of pages of any size */
    STRETCHES = 4096,
    TOUCHES_WHEN_BUSY = 3,
};

static BULKY struct stretch {
    uint64_t number : 40;
    uint64_t touches : 8;
    uint64_t copied : 16; /* a bit for each page */
} stretches[STRETCHES];

static BULKY uint8_t scratch[STRETCH_BYTES];
static uint64_t copied_bytes;

static struct stretch *stretch_at(uintptr_t address)
{
    const uint64_t number = address / STRETCH_BYTES;
    for (uint64_t i = 0; i < STRETCHES; i++) {
        struct stretch *const stretch = &AT(stretches, (number + i) % STRETCHES);
        if (stretch->number == 0)
            stretch->number = number & ((UINT64_C(1) << 40) - 1);
        if (stretch->number == number)
            return stretch;
    }
    scout_exit(OBSTACLE_NONE);
}

static struct buffer between(uintptr_t from, uintptr_t to)
{
    return (struct buffer){(uint8_t *)from, to - from};
}

/* What lies in `unwanted` is not kept. */
static void replace(const struct shared_mapping *mapping, struct buffer pages,
                    struct buffer unwanted)
{
    const uintptr_t from = (uintptr_t)pages.start, to = from + pages.length;
    const struct buffer head = between(from, clamp((uintptr_t)unwanted.start, from, to));
    const struct buffer tail =
        between(clamp((uintptr_t)unwanted.start + unwanted.length, from, to), to);
    const struct bytes source = {(const uint8_t *)mapping->source, mapping->to - mapping->from};
    copy_from(ROOM(scratch, 0, head.length), source, from - mapping->from);
    copy_from(ROOM(scratch, head.length, tail.length), source, to - tail.length - mapping->from);
    if ((copied_bytes += pages.length) > SCOUT_MEMORY_BYTES ||
        OS_CALL(mmap, from, pages.length, (PROT_READ | PROT_WRITE),
                (MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_POPULATE), -1, 0) == -1)
        scout_exit(OBSTACLE_NONE);
    copy_from(head, BYTES_OF(scratch), 0);
    copy_from(tail, BYTES_OF(scratch), head.length);
}

static uint16_t bit_of(uintptr_t address)
{
    return (uint16_t)(1U << address % STRETCH_BYTES / machine_page_bytes);
}

/* The pages lie in one stretch. Returns false if all had been copied before. */
static bool copy_pages(const struct shared_mapping *mapping, uintptr_t from, uintptr_t to,
                       struct buffer unwanted)
{
    const uintptr_t start = from - from % STRETCH_BYTES;
    struct stretch *const stretch = stretch_at(from);
    if (stretch->copied & bit_of(from) && stretch->copied & bit_of(to - 1))
        return false;
    const bool goes_on =
        from - start < SCOUTED_BLOCK_BYTES && stretch_at(start - 1)->touches >= TOUCHES_WHEN_BUSY;
    stretch->touches = (uint8_t)(stretch->touches + (goes_on ? TOUCHES_WHEN_BUSY : 1));
    if (stretch->touches >= TOUCHES_WHEN_BUSY) {
        from = most(start, mapping->from);
        to = least(start + STRETCH_BYTES, mapping->to);
    }
    for (uintptr_t end = from; from < to; from = end += machine_page_bytes) {
        for (; end < to && !(stretch->copied & bit_of(end)); end += machine_page_bytes)
            stretch->copied |= bit_of(end);
        if (end > from)
            replace(mapping, between(from, end), unwanted);
    }
    return true;
}

/* Takes an access that has faulted. These two end the scout if they fail. */
static void copies_take_fault(uintptr_t address)
{
    const struct shared_mapping *const mapping = mappings_find(address);
    const uintptr_t page = address - address % machine_page_bytes;
    if (!mapping || !copy_pages(mapping, page, page + machine_page_bytes, (struct buffer){0}))
        scout_exit(OBSTACLE_NONE);
}

void copies_make_room(struct buffer contents)
{
    const uintptr_t start = (uintptr_t)contents.start, end = start + contents.length;
    const struct shared_mapping *const mapping = mappings_find(start);
    const uintptr_t last = mapping ? least(end + -end % machine_page_bytes, mapping->to) : 0;
    for (uintptr_t from = start - start % machine_page_bytes, to; from < last; from = to) {
        to = least(last, from - from % STRETCH_BYTES + STRETCH_BYTES);
        copy_pages(mapping, from, to, contents);
    }
}

/* Both machines are little-endian, so of an argument this loads the lower half. */
#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define SKIP_IF(test, value, count) BPF_JUMP(BPF_JMP | (test) | BPF_K, value, count, 0)
#define SKIP_UNLESS(test, value, count) BPF_JUMP(BPF_JMP | (test) | BPF_K, value, 0, count)
#define ALLOW BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
/* Unlike a kill, this is not logged. */
#define TRAP BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP)
#define ALLOW_CALL(name) SKIP_UNLESS(BPF_JEQ, SYS_##name, 1), ALLOW

#define PRIVATE_MAP_FLAGS (MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_POPULATE | MAP_NORESERVE)

/* clang-format off */
static const struct sock_filter rules[] = {
    LOAD(arch), SKIP_IF(BPF_JEQ, MACHINE_AUDIT_ARCH, 1), TRAP,
    LOAD(nr),
    ALLOW_CALL(rt_sigreturn), ALLOW_CALL(exit_group), ALLOW_CALL(brk), ALLOW_CALL(munmap),
    ALLOW_CALL(mincore), ALLOW_CALL(fstat), ALLOW_CALL(clock_gettime), ALLOW_CALL(gettimeofday),
    ALLOW_CALL(getrusage), ALLOW_CALL(sched_yield),

    /* It moves no offset, and a pipe or a socket refuses it. */
    SKIP_UNLESS(BPF_JEQ, SYS_pread64, 4),
        LOAD(args[5]), SKIP_IF(BPF_JEQ, REAL_READ, 1), TRAP, ALLOW,

    /* Private memory, or a view of a file that only mincore can use. */
    SKIP_UNLESS(BPF_JEQ, SYS_mmap, 6),
        LOAD(args[3]), SKIP_IF(BPF_JSET, ~(uint32_t)PRIVATE_MAP_FLAGS, 4),
        SKIP_IF(BPF_JSET, MAP_ANONYMOUS, 2),
        LOAD(args[2]), SKIP_UNLESS(BPF_JEQ, PROT_NONE, 1), ALLOW,
    TRAP,
};
/* clang-format on */

static uintptr_t attempt_frame;

void scout_attempt(work_function *work, void *argument)
{
    machine_call(work, argument, NULL, &attempt_frame);
    attempt_frame = 0;
}

static void take_fault(int number, siginfo_t *about, void *context)
{
    if (attempt_frame) {
        machine_abandon_on_return(context, attempt_frame, 1);
        return;
    }
    if (number != SIGSEGV || about->si_code != SEGV_ACCERR)
        scout_exit(OBSTACLE_NONE);
    scout_give_way();
    copies_take_fault((uintptr_t)about->si_addr);
}

/* A crash that is handled is not logged. All other signals stay blocked. */
static bool take_over_signals(signal_handler *answer_call)
{
    static const int caught[] = {SIGSYS, SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP};
    static BULKY uint8_t stack[64 * KIB];
    uint64_t blocked = UINT64_MAX;
    if (OS_CALL(sigaltstack, (&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}), NULL) != 0)
        return false;
    FOR_EACH (number, caught) {
        const struct signal_action action = {
            .handler = (uintptr_t)(*number == SIGSYS ? answer_call : take_fault),
            .flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER | KERNEL_SA_RESTORER,
            .restorer = (uintptr_t)machine_signal_return};
        if (!signals_exchange(*number, &action, NULL))
            return false;
        blocked &= ~SIGNAL_SET(*number);
    }
    return signals_mask(SIG_SETMASK, blocked, NULL);
}

/* The limit comes first: the backend has just made that call, so no filter kills for it. */
static bool forbid_core_dump(void)
{
    return OS_CALL(prlimit64, 0, RLIMIT_CORE, &(struct rlimit){0}, NULL) == 0 &&
           OS_CALL(prctl, PR_SET_DUMPABLE, 0) == 0;
}

/* The kernel ends it even if its backend has died, or has been stopped. */
static bool limit_life(const struct scout_brief *brief)
{
    const struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    const struct itimerspec lifetime = {.it_value.tv_nsec = (long)brief->orders.lifetime_ns};
    int32_t timer;
    return OS_CALL(prctl, PR_SET_PDEATHSIG, SIGKILL) == 0 && OS_CALL(getppid) == brief->backend &&
           OS_CALL(timer_create, CLOCK_MONOTONIC, &event, &timer) == 0 &&
           OS_CALL(timer_settime, timer, 0, &lifetime, NULL) == 0;
}

static bool limit_memory(uint64_t mapped_bytes)
{
    struct rlimit limit;
    if (OS_CALL(prlimit64, 0, RLIMIT_AS, NULL, &limit) != 0)
        return false;
    limit.rlim_cur = least(limit.rlim_cur, mapped_bytes + SCOUT_MEMORY_BYTES);
    return OS_CALL(prlimit64, 0, RLIMIT_AS, &limit, NULL) == 0;
}

static bool install_filter(void)
{
    const struct sock_fprog program = {COUNT_OF(rules), (struct sock_filter *)rules};
    return OS_CALL(prctl, PR_SET_NO_NEW_PRIVS, 1) == 0 &&
           OS_CALL(prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

struct confining {
    const struct scout_brief *brief;
    signal_handler *answer_call;
    bool done;
};

static void take_each_step(void *argument)
{
    struct confining *const confining = argument;
    const struct scout_brief *const brief = confining->brief;
    uint64_t mapped_bytes = brief->mapped_bytes;
    confining->done = forbid_core_dump() && limit_life(brief) &&
                      take_over_signals(confining->answer_call) &&
                      mappings_cut_off(brief->report, &mapped_bytes) &&
                      limit_memory(mapped_bytes) && install_filter();
}

void confine(const struct scout_brief *brief, signal_handler *answer_call)
{
    /* A failed check must come back here, and not to the hook, which would return to the host. */
    struct confining confining = {brief, answer_call, false};
    if (fault_attempt(take_each_step, &confining) != FAULT_NONE || !confining.done)
        scout_exit(OBSTACLE_CONFINEMENT);
    atomic_store(&brief->report->confined, true);
}
