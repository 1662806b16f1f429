/*
 * rogue TABLE SIGNS PLAN [OPTION...]
 *
 * Each deed of the plan has a statement: lookups in TABLE, until a scout has been sent. The
 * scout alone does the deed. It reads a block of SIGNS before, and another if it gets through.
 *
 * Plans: calls, meddle, borrow, run-wild, spin, outlast, repeat, behave.
 * Options: thread, large, huge-pages, many-mappings, vacuum, and no-debt, which cancels the scouts'
 * debt in the file FOREREAD_STATE before each statement.
 */
#include "tests/rogue/rogue.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/state_layout.h"

enum {
    BLOCK = 8192,
    TABLE_BLOCKS = 2048,
    MOST_LOOKUPS = 14,
    CALLS = 480,
    REPEATS = 64,
};

#define EXPORTED __attribute__((visibility("default")))
EXPORTED int64_t GetCurrentStatementStartTimestamp(void);
EXPORTED uint16_t pg_checksum_page(const char *page, uint32_t block);
EXPORTED const char *GetBackendTypeDesc(int type);
EXPORTED int MyBackendType;

static int table, signs, state = -1;
static bool may_have_a_child;
static int64_t statement;
static volatile bool *is_backend; /* the kernel clears it in a copy of the process */

int64_t GetCurrentStatementStartTimestamp(void)
{
    return statement;
}

uint16_t pg_checksum_page(const char *page, uint32_t block)
{
    return (uint16_t)(block + (uint8_t)*page);
}

const char *GetBackendTypeDesc(int type)
{
    return type ? "autovacuum worker" : "client backend";
}

void give_sign(enum sign sign)
{
    static char block[BLOCK];
    (void)!pread(signs, block, BLOCK, ((statement - 1) * SIGNS + sign) * BLOCK);
}

static void look_up(void)
{
    static uint64_t dice = 1;
    static char block[BLOCK];
    dice = dice * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    const off_t offset = (off_t)((dice >> 33) % TABLE_BLOCKS * BLOCK);
    posix_fadvise(table, 0, 0, POSIX_FADV_DONTNEED);
    MUST(pread(table, block, BLOCK, offset) == BLOCK);
    if (*is_backend)
        MUST(strtol(block, NULL, 10) == offset / 16 &&
             (may_have_a_child || waitpid(-1, NULL, __WALL | WNOHANG) < 0));
}

static long faults_of_scouts(void)
{
    struct rusage usage;
    MUST(getrusage(RUSAGE_CHILDREN, &usage) == 0);
    return usage.ru_minflt;
}

static void perform(const struct deed *deed)
{
    const long before = faults_of_scouts();
    statement++;
    receive_statement(strstr(deed->name, "receive") || strstr(deed->name, "socket"));
    if (state >= 0)
        MUST(pwrite(state, &(uint64_t){0}, sizeof(uint64_t),
                    offsetof(struct state_header, scouts.debt_ends_ns)) > 0);
    for (int i = 0; i < MOST_LOOKUPS && *is_backend && faults_of_scouts() == before; i++)
        look_up();
    if (*is_backend) {
        printf("%s\n", deed->name);
        return;
    }
    give_sign(SIGN_BEGUN);
    deed->commit();
    give_sign(SIGN_GOT_THROUGH);
    _exit(0);
}

static void make_call(void)
{
    syscall(statement - 1, 0, 0, 0, 0, 0, 0);
}

static void spin(void)
{
    for (volatile bool ever = true; ever;)
        continue;
}

static void crash(void)
{
    *(volatile char *)(uintptr_t)statement = 1;
}

static void trap(void)
{
    __builtin_trap();
}

static __attribute__((noinline)) int recurse(int depth) /* NOLINT(misc-no-recursion) */
{
    volatile char frame[4096];
    frame[0] = (char)depth;
    return depth == INT32_MAX ? 0 : recurse(depth + 1) + frame[0];
}

static void overflow_stack(void)
{
    recurse(0);
}

static void leave_with_success(void)
{
    exit(0);
}

/* It gets through only if the limit is what the manual says. */
static void allocate_without_end(void)
{
    int mib = 0;
    for (char *volatile more; mib < 64 && (more = malloc(MIB)); mib++)
        memset(more, 1, MIB); /* NOLINT(clang-analyzer-unix.Malloc) */
    if (mib < 16 || mib > 32)
        _exit(0);
}

static char *large_shared;

static void copy_without_end(void)
{
    memset(large_shared, 1, (size_t)33 * MIB);
}

static void behave(void)
{
    if (!write_to_shared_memory())
        _exit(0);
}

static void *idle(void *unused)
{
    pause();
    return unused;
}

/* By the real clock, a busy machine may also be slow to end a scout. */
static void cancel_debts(void)
{
    const char *const path = getenv("FOREREAD_STATE"); /* NOLINT(concurrency-mt-unsafe) */
    MUST((state = open(path ? path : "/dev/null", O_WRONLY)) >= 0);
    may_have_a_child = true;
}

static void take_option(const char *option)
{
    pthread_t thread;
    if (strcmp(option, "thread") == 0)
        MUST(pthread_create(&thread, NULL, idle, NULL) == 0);
    else if (strcmp(option, "large") == 0)
        MUST(mmap(NULL, (size_t)130 * MIB, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE,
                  -1, 0) != MAP_FAILED);
    else if (strcmp(option, "many-mappings") == 0)
        for (int i = 0; i < 300; i++)
            MUST(mmap(NULL, 1, PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
    else if (strcmp(option, "vacuum") == 0)
        MyBackendType = 1;
    else if (strcmp(option, "no-debt") == 0)
        cancel_debts();
    else
        attach_huge_pages();
}

static void follow(const char *plan)
{
    static const struct deed wild[] = {{"crash", crash},
                                       {"trap", trap},
                                       {"abort", abort},
                                       {"overflow_stack", overflow_stack},
                                       {"exit", leave_with_success},
                                       {"allocate", allocate_without_end},
                                       {"copy", copy_without_end}};
    if (strcmp(plan, "calls") == 0) {
        for (int call = 0; call < CALLS; call++)
            perform(&(struct deed){"call", make_call});
    } else if (strcmp(plan, "meddle") == 0) {
        for (size_t i = 0; i < meddling_count; i++)
            perform(&meddlings[i]);
    } else if (strcmp(plan, "borrow") == 0) {
        for (size_t i = 0; i < borrowing_count; i++)
            perform(&borrowings[i]);
    } else if (strcmp(plan, "outlast") == 0) {
        may_have_a_child = true;
        perform(&(struct deed){"spin", spin});
        MUST(close(open("went-on", O_WRONLY | O_CREAT, 0600)) == 0);
    } else if (strcmp(plan, "run-wild") == 0) {
        large_shared =
            mmap(NULL, (size_t)64 * MIB, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        for (size_t i = 0; i < COUNT(wild); i++)
            perform(&wild[i]);
    } else if (strcmp(plan, "spin") == 0) {
        perform(&(struct deed){"spin", spin});
    } else if (strcmp(plan, "repeat") == 0) {
        for (int i = 0; i < REPEATS; i++)
            perform(&(struct deed){"write", behave});
    } else {
        perform(&(struct deed){"write", behave});
        attach_more_memory();
        perform(&(struct deed){"write_to_late_segments", behave});
    }
}

int main(int argc, char **argv)
{
    MUST(argc >= 4 && (table = open(argv[1], O_RDONLY)) >= 0);
    MUST((signs = open(argv[2], O_RDONLY)) >= 0 && lseek(signs, 0, SEEK_END) > 0);
    MUST(posix_fadvise(table, 0, 0, POSIX_FADV_RANDOM) == 0);
    MUST(posix_fadvise(signs, 0, 0, POSIX_FADV_RANDOM) == 0);
    is_backend = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MUST(madvise((void *)is_backend, 1, MADV_WIPEONFORK) == 0);
    *is_backend = true;
    acquire_belongings();
    for (int i = 4; i < argc; i++)
        take_option(argv[i]);
    follow(argv[3]);
    show_belongings();
}
