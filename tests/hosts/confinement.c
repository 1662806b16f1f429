/* Hosts that confine themselves in mid-scan, or are started confined. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "tests/hosts/host.h"

static uint32_t action_named(const char *name)
{
    return strcmp(name, "allow") == 0  ? SCMP_ACT_ALLOW
           : strcmp(name, "deny") == 0 ? SCMP_ACT_ERRNO(EPERM)
           : strcmp(name, "trap") == 0 ? SCMP_ACT_TRAP
                                       : SCMP_ACT_KILL_PROCESS;
}

static struct sock_fprog compile(scmp_filter_ctx filter)
{
    static struct sock_filter program[BPF_MAXINSNS];
    const int fd = memfd_create("filter", 0);
    CHECK(seccomp_export_bpf(filter, fd) == 0);
    const ssize_t bytes = pread(fd, program, sizeof program, 0);
    CHECK(bytes > 0 && close(fd) == 0);
    return (struct sock_fprog){(uint16_t)((size_t)bytes / sizeof *program), program};
}

/* The words are: prctl|libseccomp DEFAULT-ACTION ACTION CALL,CALL... */
static void confine(char **words)
{
    CHECK(words[0] && words[1] && words[2] && words[3]);
    scmp_filter_ctx filter = seccomp_init(action_named(words[1]));
    for (const char *call; (call = strsep(&words[3], ","));)
        CHECK(seccomp_rule_add(filter, action_named(words[2]), seccomp_syscall_resolve_name(call),
                               0) == 0);
    if (strcmp(words[0], "libseccomp") == 0) {
        CHECK(seccomp_load(filter) == 0);
        return;
    }
    const struct sock_fprog program = compile(filter);
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) == 0);
    CHECK(prctl(PR_SET_SECCOMP, (long)SECCOMP_MODE_FILTER, &program, 0L, 0L) == 0);
}

/* Goes on with the scan, begins another, and leaves with no call but read, write and exit. */
static _Noreturn void read_on_and_leave(int fd, off_t at, bool can_seek)
{
    static uint64_t block[BLOCK / sizeof(uint64_t)];
    if (can_seek) {
        read_strided(by_pread, fd, at, 2 * SCAN_READS);
        read_strided(by_pread, fd, DATA_BYTES - REGION_BYTES, SCAN_READS);
    }
    for (int i = 0; i < SCAN_READS; i++)
        CHECK(read(fd, block, BLOCK) == BLOCK);
    CHECK(write(STDOUT_FILENO, "done\n", 5) == 5);
    syscall(can_seek ? SYS_exit_group : SYS_exit, 0);
    __builtin_unreachable();
}

static off_t begin_scan(int fd)
{
    const off_t start = cold_start(fd);
    scan_from("before", by_pread, fd, start);
    return start + SCAN_BYTES;
}

/* For filters under which the host can still see what was prefetched. */
SCENARIO(mild_filter)
{
    const int fd = open_data();
    begin_scan(fd);
    const off_t start = cold_start(fd);
    confine(scenario_arguments);
    scan_from("confined", by_pread, fd, start);
}

SCENARIO(harsh_filter)
{
    const int fd = open_data();
    const off_t at = begin_scan(fd);
    confine(scenario_arguments);
    read_on_and_leave(fd, at, true);
}

static void leave_at_once(int fd)
{
    close(fd);
}

/* Fork handlers and destructors are bound by the filter too. */
SCENARIO(filter_then_fork)
{
    const int fd = open_data();
    begin_scan(fd);
    confine(scenario_arguments);
    CHECK(in_child(leave_at_once, fd) == 0);
}

SCENARIO(inherited_filter)
{
    confine(scenario_arguments);
    CHECK(execl("/proc/self/exe", "host", "plain_scan", data_path, NULL) == 0);
}

SCENARIO(strict_mode)
{
    const int fd = open_data();
    const off_t at = begin_scan(fd);
    CHECK(prctl(PR_SET_SECCOMP, (long)SECCOMP_MODE_STRICT, 0L, 0L, 0L) == 0);
    read_on_and_leave(fd, at, false);
}

SCENARIO(no_cycle_counter)
{
    const int fd = open_data();
    const off_t at = begin_scan(fd);
    /* Not every processor has the switch. */
    CHECK(prctl(PR_SET_TSC, (long)PR_TSC_SIGSEGV, 0L, 0L, 0L) == 0 || errno == EINVAL);
    read_on_and_leave(fd, at, true);
}
