/* Every way to make a process, and the two ends of its life. */
#include <signal.h>
#include <spawn.h>

#include "tests/hosts/host.h"

static void scan_in_child(int fd)
{
    scan("child", fd);
}

static void scan_and_fork_again(int fd)
{
    scan("child", fd);
    CHECK(in_child(scan_in_child, fd) == 0);
}

static void move_offset(int fd)
{
    lseek(fd, 5L * BLOCK, SEEK_SET);
}

SCENARIO(forks)
{
    const int fd = open_data();
    scan("parent", fd);
    CHECK(in_child(scan_and_fork_again, fd) == 0);

    /* Both go on with the same scan at once. */
    const off_t at = read_strided(by_pread, fd, cold_start(fd), SCAN_READS);
    const pid_t child = fork();
    read_strided(by_pread, fd, at, SCAN_READS);
    if (child == 0) {
        scan("child that was forked in a scan", fd);
        _exit(0);
    }
    CHECK(wait_for(child) == 0);

    uint64_t word;
    scan_with("parent, seeking", by_read, fd);
    CHECK(in_child(move_offset, fd) == 0);
    CHECK(read(fd, &word, sizeof word) == sizeof word && word == 5UL * BLOCK);
    scan_with("parent, afterwards", by_read, fd);
}

/* The child reads, replaces and closes fds in its parent's memory. */
static void vfork_and_meddle(int fd)
{
    // NOLINTBEGIN(*vfork,*Vfork)
    const pid_t child = vfork();
    if (child == 0) {
        read_strided(by_pread, fd, cold_start(fd), SCAN_READS);
        dup2(STDERR_FILENO, fd);
        close(fd);
        _exit(0);
    }
    // NOLINTEND(*vfork,*Vfork)
    CHECK(wait_for(child) == 0);
}

SCENARIO(vforks)
{
    const int fd = open_data();
    vfork_and_meddle(fd);
    scan("after a child that read first", fd);
    vfork_and_meddle(fd);
    scan("after a second child", fd);
}

/* No fork handler runs. */
SCENARIO(raw_clone)
{
    const int fd = open_data();
    scan("parent", fd);
    const pid_t child = (pid_t)syscall(SYS_clone, (long)SIGCHLD, 0L, 0L, 0L, 0L);
    if (child == 0) {
        scan("child", fd);
        _exit(0);
    }
    CHECK(wait_for(child) == 0);
    scan("parent, afterwards", fd);
}

SCENARIO(scan_stdin)
{
    SHOW(lseek(STDIN_FILENO, 0, SEEK_CUR));
    SHOW(count_entries("/proc/self/fd"));
    scan_with("new program", by_read, STDIN_FILENO);
}

SCENARIO(spawn_and_exec)
{
    char *const command[] = {"/proc/self/exe", "scan_stdin", (char *)data_path, NULL};
    const int fd = open_data();
    scan_with("first program", by_read, fd);

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fd, STDIN_FILENO);
    pid_t child;
    CHECK(posix_spawn(&child, command[0], &actions, NULL, command, environ) == 0);
    CHECK(wait_for(child) == 0);

    SHOW(execv("/nonexistent", command));
    scan_with("after a failed exec", by_read, fd);
    dup2(fd, STDIN_FILENO);
    CHECK(execv(command[0], command) == 0);
}

/* Runs before the constructor of any library. */
static void read_before_constructors(int argc, char **argv, char **environment)
{
    (void)environment;
    if (argc < 3 || strcmp(argv[1], "early_and_late") != 0)
        return;
    data_path = argv[2];
    const int fd = open_data();
    read_strided(by_read, fd, cold_start(fd), 16);
    read_strided(by_pread, fd, cold_start(fd), 16);
    CHECK(dup2(fd, fd + 1) == fd + 1 && close(fd + 1) == 0 && close(fd) == 0);
}

__attribute__((used, section(".preinit_array"))) static void (*const preinit)(
    int, char **, char **) = read_before_constructors;

static void scan_at_exit(void)
{
    scan("at exit", open_data());
}

/* libc flushes streams after all destructors have run. */
static ssize_t read_while_flushing(void *cookie, const char *data, size_t bytes)
{
    (void)cookie;
    (void)data;
    const int fd = open_data();
    read_strided(by_read, fd, cold_start(fd), SCAN_READS);
    CHECK(write(STDOUT_FILENO, "flushed\n", 8) == 8);
    return (ssize_t)bytes;
}

SCENARIO(early_and_late)
{
    /* As PostgreSQL does, to make room for its process title. */
    for (char **variable = environ; *variable; variable++)
        memset(*variable, 'x', strlen(*variable));
    clearenv();
    scan("without an environment", open_data());
    atexit(scan_at_exit);
    fputc('x', fopencookie(NULL, "w", (cookie_io_functions_t){.write = read_while_flushing}));
}
