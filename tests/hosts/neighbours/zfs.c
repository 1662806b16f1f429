/*
 * Makes every file look as if it were on ZFS. As in OpenZFS's zpl_file.c, each read counts as the
 * thread's input, whether or not a disk was asked. A read from its cache is slow by the page
 * cache's standards. The shim makes its own system calls, so these are caught by seccomp.
 *
 * TEST_FILE_SYSTEM may give the magic number of another file system to pass for.
 */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

enum { ZFS_MAGIC = 0x2fc12fc1, PASS = 0x5a465321, CACHE_HIT_NS = 25000 };

#if defined(__x86_64__)
#define FIRST_ARGUMENT gregs[REG_RDI]
#define SECOND_ARGUMENT gregs[REG_RSI]
#define RESULT gregs[REG_RAX]
#else
#define FIRST_ARGUMENT regs[0]
#define SECOND_ARGUMENT regs[1]
#define RESULT regs[0]
#endif

static long bytes_read, magic = ZFS_MAGIC;

static int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

__attribute__((visibility("default"))) ssize_t pread64(int fd, void *buffer, size_t bytes, off_t at)
{
    for (const int64_t end_ns = now_ns() + CACHE_HIT_NS; now_ns() < end_ns;)
        continue;
    bytes_read += (long)bytes;
    return syscall(SYS_pread64, (long)fd, buffer, bytes, at);
}

static void answer(int signal, siginfo_t *call, void *context)
{
    (void)signal;
    mcontext_t *const machine = &((ucontext_t *)context)->uc_mcontext;
    void *const report = (void *)machine->SECOND_ARGUMENT; // NOLINT(performance-no-int-to-ptr)
    if (syscall(call->si_syscall, machine->FIRST_ARGUMENT, report, 0L, 0L, 0L, (long)PASS) != 0)
        abort();
    if (call->si_syscall == SYS_fstatfs)
        ((struct statfs *)report)->f_type = magic;
    else
        ((struct rusage *)report)->ru_inblock = bytes_read / 512;
    machine->RESULT = 0;
}

__attribute__((constructor)) static void start(void)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_fstatfs, 1, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getrusage, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[5])),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, PASS, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    const char *const other = getenv("TEST_FILE_SYSTEM");
    magic = other ? strtol(other, NULL, 0) : magic;
    const struct sock_fprog program = {sizeof filter / sizeof *filter, filter};
    const struct sigaction action = {.sa_sigaction = answer, .sa_flags = SA_SIGINFO};
    if (sigaction(SIGSYS, &action, NULL) != 0 ||
        syscall(SYS_prctl, (long)PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) != 0 ||
        syscall(SYS_seccomp, (long)SECCOMP_SET_MODE_FILTER, 0L, &program) != 0)
        abort();
}
