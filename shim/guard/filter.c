/*
 * Runs a classic BPF program for each system call of the shim. Only the call's number and the
 * architecture are known, so a test of anything else is followed both ways. What is too long or
 * too clever to follow counts as deadly.
 */
#include "shim/guard/filter.h"

#include <linux/seccomp.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/syscall.h>

#include "shim/os/machine.h"

enum { MAX_OPEN_PATHS = 32, MAX_STEPS = 1 << 16 };

/* All that the shim calls once it has started. Under a filter it does without the others. */
static const uint32_t own_calls[] = {
    SYS_close,         SYS_getppid,        SYS_newfstatat,   SYS_openat,      SYS_read,
    SYS_clock_gettime, SYS_fadvise64,      SYS_fcntl,        SYS_fstat,       SYS_fstatfs,
    SYS_getpid,        SYS_getrusage,      SYS_gettid,       SYS_kill,        SYS_lseek,
    SYS_madvise,       SYS_mmap,           SYS_munmap,       SYS_readlinkat,  SYS_pread64,
    SYS_rt_sigaction,  SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_sigaltstack,
};

struct path {
    uint32_t next; /* instruction */
    uint32_t accumulator;
    bool known; /* whether the accumulator is */
};

static bool is_harmless(uint32_t verdict)
{
    const uint32_t action = verdict & SECCOMP_RET_ACTION_FULL;
    /* An errno of 0 feigns success, and would leave us reading a result that was never written. */
    return action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG ||
           (action == SECCOMP_RET_ERRNO && (verdict & SECCOMP_RET_DATA) != 0);
}

static void load(struct path *path, const struct sock_filter *instruction, uint32_t call)
{
    const bool from_call = instruction->code == (BPF_LD | BPF_W | BPF_ABS);
    path->known = from_call && instruction->k == offsetof(struct seccomp_data, nr);
    path->accumulator = call;
    if (from_call && instruction->k == offsetof(struct seccomp_data, arch)) {
        path->known = true;
        path->accumulator = MACHINE_AUDIT_ARCH;
    }
}

static bool holds(const struct sock_filter *test, uint32_t accumulator)
{
    switch (BPF_OP(test->code)) {
    case BPF_JEQ:
        return accumulator == test->k;
    case BPF_JGT:
        return accumulator > test->k;
    case BPF_JGE:
        return accumulator >= test->k;
    default:
        return (accumulator & test->k) != 0;
    }
}

static bool spares(const struct sock_fprog *filter, uint32_t call)
{
    struct path paths[MAX_OPEN_PATHS] = {{0}};
    uint32_t open = 1;
    for (uint32_t step = 0; open > 0; step++) {
        struct path *const path = &paths[open - 1];
        if (step == MAX_STEPS || open == MAX_OPEN_PATHS || path->next >= filter->len)
            return false;
        const struct sock_filter *const instruction = &filter->filter[path->next++];
        const uint16_t code = instruction->code;

        if (BPF_CLASS(code) == BPF_RET) {
            if (BPF_RVAL(code) != BPF_K || !is_harmless(instruction->k))
                return false;
            open--;
        } else if (BPF_CLASS(code) == BPF_LD) {
            load(path, instruction, call);
        } else if (code == (BPF_ALU | BPF_AND | BPF_K)) {
            path->accumulator &= instruction->k;
        } else if (code == (BPF_ALU | BPF_DIV | BPF_X)) {
            return false; /* a division by zero kills */
        } else if (BPF_CLASS(code) != BPF_JMP) {
            path->known = false;
        } else if (BPF_OP(code) == BPF_JA) {
            path->next += instruction->k;
        } else if (path->known && BPF_SRC(code) == BPF_K) {
            path->next += holds(instruction, path->accumulator) ? instruction->jt : instruction->jf;
        } else {
            paths[open] = *path;
            paths[open++].next += instruction->jt;
            path->next += instruction->jf;
        }
    }
    return true;
}

bool sandbox_filter_spares_us(const struct sock_fprog *filter)
{
    for (size_t i = 0; i < sizeof own_calls / sizeof *own_calls; i++)
        if (!spares(filter, own_calls[i]))
            return false;
    return true;
}
