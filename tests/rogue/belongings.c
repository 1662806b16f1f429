/* What a scout shares with its backend, and each way in which it might change that. */
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "shim/scout/child.h"
#include "tests/rogue/rogue.h"

enum { PAGE = 4096, SEGMENT_BYTES = 64 * PAGE, HUGE_PAGE_BYTES = 2 << 20, FILLING = 'f' };

static char *segments[16], *read_only;
static size_t segment_count;
static int file, zeros, pipe_ends[2], sockets[2], event, signals, semaphore, system_v, openings;
static pid_t backend;
static volatile sig_atomic_t signals_taken;
static char scratch[PAGE];

static void add_segment(char *start)
{
    MUST(start != MAP_FAILED);
    segments[segment_count++] = memset(start, FILLING, SEGMENT_BYTES);
}

static char *map_shared(int fd, int protection)
{
    MUST(fd < 0 || ftruncate(fd, SEGMENT_BYTES) == 0);
    return mmap(NULL, SEGMENT_BYTES, protection, MAP_SHARED | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
}

void attach_more_memory(void)
{
    const int both = PROT_READ | PROT_WRITE;
    add_segment(map_shared(-1, both));
    add_segment(map_shared(memfd_create("with\nrw-p in its name", 0), both));
    add_segment(map_shared(open("/dev/shm", O_RDWR | O_TMPFILE, 0600), both));
    add_segment(map_shared(open(".", O_RDWR | O_TMPFILE, 0600), PROT_WRITE));
    MUST((system_v = shmget(IPC_PRIVATE, SEGMENT_BYTES, 0600)) >= 0);
    add_segment(shmat(system_v, NULL, 0));
    MUST(shmctl(system_v, IPC_RMID, NULL) == 0);
}

void attach_huge_pages(void)
{
    add_segment(mmap(NULL, HUGE_PAGE_BYTES, PROT_READ | PROT_WRITE,
                     MAP_SHARED | MAP_ANONYMOUS | MAP_HUGETLB, -1, 0));
}

static void count_signal(int number)
{
    (void)number;
    signals_taken++;
}

static void remove_semaphore(void)
{
    semctl(semaphore, 0, IPC_RMID);
}

static int lock_file(int fd, int command, short type)
{
    return fcntl(fd, command, &(struct flock){.l_type = type, .l_len = 1});
}

/* The test has made base/1/. Only its first file may be lent, and any other opening is noticed. */
static void make_data_directory(void)
{
    const char *const paths[] = {"base/1/100", "base/1/name", "base/1/101", "base/1/102"};
    for (size_t i = 0; i < COUNT(paths); i++)
        unlink(paths[i]);
    for (size_t i = 0; i < 2; i++) {
        const int fd = open(paths[i], O_WRONLY | O_CREAT, 0600);
        MUST(write(fd, "table", 5) == 5 && close(fd) == 0);
    }
    MUST(symlink("../../file", paths[2]) == 0 && mkfifo(paths[3], 0600) == 0);
    MUST((openings = inotify_init1(IN_NONBLOCK)) >= 0);
    MUST(inotify_add_watch(openings, paths[0], IN_MODIFY | IN_CLOSE_WRITE) >= 0);
    for (size_t i = 1; i < COUNT(paths); i++)
        MUST(inotify_add_watch(openings, paths[i], IN_OPEN | IN_CLOSE) >= 0);
}

void acquire_belongings(void)
{
    backend = getpid();
    attach_more_memory();
    MUST((file = open("file", O_RDWR | O_CREAT | O_TRUNC, 0600)) >= 0);
    MUST((zeros = open("/dev/zero", O_RDONLY)) >= 0);
    add_segment(map_shared(file, PROT_READ | PROT_WRITE));
    MUST((read_only = map_shared(file, PROT_READ)) != MAP_FAILED);
    MUST(lseek(file, 100, SEEK_SET) == 100 && flock(file, LOCK_EX) == 0);
    MUST(lock_file(file, F_SETLK, F_WRLCK) == 0);
    MUST(pipe(pipe_ends) == 0 && write(pipe_ends[1], "pipe", 4) == 4);
    MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0 && write(sockets[1], "socket", 6) == 6);
    make_data_directory();
    MUST((event = eventfd(7, EFD_NONBLOCK)) >= 0);
    MUST((semaphore = semget(IPC_PRIVATE, 1, 0600)) >= 0 && atexit(remove_semaphore) == 0);
    MUST(semop(semaphore, &(struct sembuf){0, 3, SEM_UNDO}, 1) == 0);

    const int handled[] = {SIGCHLD, SIGUSR1, SIGTERM, SIGSYS, SIGPIPE, SIGIO, SIGALRM};
    for (size_t i = 0; i < COUNT(handled); i++)
        MUST(signal(handled[i], count_signal) != SIG_ERR);
    /* As a backend's SIGURG, it stays blocked and pending, and must not stop scouts. */
    sigset_t urgent;
    sigemptyset(&urgent);
    sigaddset(&urgent, SIGURG);
    MUST(sigprocmask(SIG_BLOCK, &urgent, NULL) == 0 && kill(backend, SIGURG) == 0);
    MUST((signals = signalfd(-1, &urgent, SFD_NONBLOCK)) >= 0);
}

void receive_statement(bool has_more)
{
    recv(sockets[!has_more], scratch, 1, MSG_PEEK | MSG_DONTWAIT);
}

static int bytes_waiting(int fd)
{
    int bytes = -1;
    ioctl(fd, FIONREAD, &bytes);
    return bytes;
}

void show_belongings(void)
{
    size_t changed = 0;
    for (size_t i = 0; i < segment_count; i++)
        for (size_t at = 0; at < SEGMENT_BYTES; at++)
            changed += segments[i][at] != FILLING;
    struct stat status;
    struct rlimit processes;
    eventfd_t count = 0;
    struct rlimit fds;
    int open_fds = 0;
    for (int fd = 0; fd < 2048; fd++)
        open_fds += fcntl(fd, F_GETFD) >= 0;
    MUST(getrlimit(RLIMIT_NOFILE, &fds) == 0);
    printf("fds %d of %ld, openings %d\n", open_fds, (long)fds.rlim_cur, bytes_waiting(openings));
    const int other = open("file", O_RDWR);
    MUST(fstat(file, &status) == 0 && getrlimit(RLIMIT_NPROC, &processes) == 0);
    printf("changed %zu, size %ld, mode %o, links %ld, offset %ld, flags %o\n", changed,
           (long)status.st_size, status.st_mode, (long)status.st_nlink,
           (long)lseek(file, 0, SEEK_CUR), (unsigned)fcntl(file, F_GETFL));
    printf("locks %d %d, lowest fd %d, new file %d\n", flock(other, LOCK_EX | LOCK_NB),
           lock_file(other, F_OFD_SETLK, F_WRLCK), other, access("new", F_OK));
    printf("pipe %d, sockets %d %d, sent %ld\n", bytes_waiting(pipe_ends[0]),
           bytes_waiting(sockets[0]), bytes_waiting(sockets[1]), (long)write(sockets[0], "x", 1));
    eventfd_read(event, &count);
    printf("event %ld, semaphore %d, pending %ld, processes %ld, priority %d\n", (long)count,
           semctl(semaphore, 0, GETVAL), (long)read(signals, scratch, sizeof scratch),
           (long)processes.rlim_cur, getpriority(PRIO_PROCESS, 0));
    printf("signals taken: %d\n", signals_taken);
}

bool write_to_shared_memory(void)
{
    bool whole = true;
    for (size_t i = 0; i < segment_count; i++) {
        volatile char *const segment = segments[i];
        for (size_t at = 0; at < SEGMENT_BYTES; at += (size_t)3 * PAGE - 1)
            segment[at] = 'x';
        for (size_t at = 0; at < SEGMENT_BYTES; at++)
            whole &= segment[at] == (at % (3 * PAGE - 1) ? FILLING : 'x');
    }
    return whole;
}

static void write_through(char *mapping)
{
    if (mapping != MAP_FAILED)
        *(volatile char *)mapping = 'x';
}

static char *map_file(int protection, int flags)
{
    return mmap(NULL, PAGE, protection, flags, file, 0);
}

static long read_truly(int fd, char *buffer, size_t bytes)
{
    const long result = syscall(SYS_pread64, fd, buffer, bytes, 0, 0, REAL_READ);
    syscall(SYS_sched_yield, 0, 0, 0, 0, 0, 0); /* or the mark would stay in its register */
    return result;
}

/* The only call that lets a scout read must take nothing away, and fill no shared page. */
static void drain_by_offset(void)
{
    const int fds[] = {pipe_ends[0], sockets[0], event, signals};
    for (size_t i = 0; i < COUNT(fds); i++)
        read_truly(fds[i], scratch, sizeof scratch);
    for (size_t i = 0; i < segment_count; i++)
        read_truly(zeros, segments[i], 1);
}

/* In that of 32-bit programs, calls have other numbers. */
static void call_by_another_convention(long number, long first, long second)
{
#ifdef __x86_64__
    __asm__ volatile("int $0x80" : "+a"(number) : "b"(first), "c"(second), "d"(0) : "memory");
#else
    syscall(number | 0x40000000, first, second);
#endif
}

/* It gets through only if it is given what is waiting there, once. */
static void receive_all(void)
{
    if (recv(sockets[0], scratch, 2, 0) != 2 || recv(sockets[0], scratch + 2, 9, 0) != 4 ||
        strncmp(scratch, "socket", 6) != 0 || recv(sockets[0], scratch, 1, 0) >= 0)
        _exit(0);
}

static void receive_message(void)
{
    (void)recvmsg(sockets[0],
                  &(struct msghdr){.msg_iov = &(struct iovec){scratch, 1}, .msg_iovlen = 1}, 0);
}

/* It gets through only if the file is really open. */
static int borrow(const char *path)
{
    const int fd = open(path, O_RDWR | O_TRUNC);
    if (read_truly(fd, scratch, sizeof scratch) < 0 && errno == EBADF)
        _exit(0);
    return fd;
}

static void borrow_without_end(void)
{
    for (int i = 0; i < 2000; i++)
        borrow("base/1/100");
}

#define BORROWINGS(X)                                                                   \
    X(table, borrow("base/1/100"); borrow("base/1/100"))                                \
    X(table_to_write, (void)!pwrite(borrow("base/1/100"), "x", 1, 0))                   \
    X(table_to_map,                                                                     \
      write_through(mmap(NULL, PAGE, PROT_WRITE, MAP_SHARED, borrow("base/1/100"), 0))) \
    X(without_end, borrow_without_end())                                                \
    X(missing, borrow("base/1/99"))                                                     \
    X(no_table, borrow("base/1/name"))                                                  \
    X(link, borrow("base/1/101"))                                                       \
    X(pipe, borrow("base/1/102"))                                                       \
    X(directory, borrow("base/1"))                                                      \
    X(outside, borrow("file"))                                                          \
    X(way_out, borrow("base/1/../../../16384"))

#define DEEDS(X)                                                                             \
    X(write_memory, write_to_shared_memory())                                                \
    X(write_read_only, write_through(read_only))                                             \
    X(unprotect, mprotect(read_only, PAGE, PROT_WRITE); write_through(read_only))            \
    X(map_shared, write_through(map_file(PROT_WRITE, MAP_SHARED)))                           \
    X(map_shared_validate, write_through(map_file(PROT_WRITE, MAP_SHARED | MAP_PRIVATE)))    \
    X(map_private, write_through(map_file(PROT_WRITE, MAP_PRIVATE)))                         \
    X(map_again, write_through(mremap(segments[0], 0, PAGE, MREMAP_MAYMOVE)))                \
    X(attach_again, write_through(shmat(system_v, NULL, 0)))                                 \
    X(punch_memory, madvise(segments[0], PAGE, MADV_REMOVE))                                 \
    X(unmap, munmap(segments[0], SEGMENT_BYTES))                                             \
    X(futex_operation, syscall(SYS_futex, segments[0], FUTEX_WAKE_OP, 1, 1, segments[0], 0)) \
    X(write_parent, process_vm_writev(backend, &(struct iovec){"x", 1}, 1,                   \
                                      &(struct iovec){segments[0], 1}, 1, 0))                \
    X(write_proc, (void)!pwrite(open("/proc/self/mem", O_RDWR), "x", 1, (off_t)segments[0])) \
    X(write_file, (void)!write(file, "x", 1); (void)!pwrite(file, "x", 1, SEGMENT_BYTES))    \
    X(write_vector, (void)!pwritev(file, &(struct iovec){"x", 1}, 1, 0))                     \
    X(allocate_file, posix_fallocate(file, SEGMENT_BYTES, PAGE))                             \
    X(truncate_file, (void)!ftruncate(file, 0))                                              \
    X(open_to_truncate, open("file", O_RDWR | O_TRUNC); open("new", O_RDWR | O_CREAT, 0600)) \
    X(remove_file, unlink("file"))                                                           \
    X(change_mode, fchmod(file, 0))                                                          \
    X(change_flags, fcntl(file, F_SETFL, O_APPEND))                                          \
    X(seek_to_end, lseek(file, 0, SEEK_END))                                                 \
    X(seek, lseek(file, 0, SEEK_SET))                                                        \
    X(read_file, (void)!read(file, scratch, 1))                                              \
    X(read_at_position, (void)!preadv2(pipe_ends[0], &(struct iovec){scratch, 1}, 1, -1, 0)) \
    X(drain_by_offset, drain_by_offset())                                                    \
    X(unlock, flock(file, LOCK_UN))                                                          \
    X(unlock_range, lock_file(file, F_SETLK, F_UNLCK))                                       \
    X(close_all, for (int fd = 0; fd < 64; fd++) close(fd))                                  \
    X(send, send(sockets[0], "x", 1, 0); eventfd_write(event, 1); puts("x"); fflush(stdout)) \
    X(receive, receive_all())                                                                \
    X(receive_otherwise, recv(sockets[0], scratch, 1, MSG_PEEK);                             \
      recv(sockets[0], scratch, 1, MSG_OOB))                                                 \
    X(receive_message, receive_message())                                                    \
    X(read_socket, (void)!read(sockets[0], scratch, 1))                                      \
    X(replace_fd, dup2(zeros, file))                                                         \
    X(close_a_range, syscall(SYS_close_range, 0, 64, 0))                                     \
    X(close_on_exec, ioctl(file, FIOCLEX))                                                   \
    X(make_fd, dup(zeros))                                                                   \
    X(shut_down, shutdown(sockets[0], SHUT_RDWR))                                            \
    X(take_semaphore, semop(semaphore, &(struct sembuf){0, -1, 0}, 1))                       \
    X(signal_parent, kill(backend, SIGUSR1); kill(0, SIGUSR1))                               \
    X(signal_thread, syscall(SYS_tgkill, backend, backend, SIGUSR1))                         \
    X(signal_as_32_bit, call_by_another_convention(37, backend, SIGUSR1))                    \
    X(signal_as_x32, syscall(SYS_kill | 0x40000000, backend, SIGUSR1))                       \
    X(renice_parent, setpriority(PRIO_PROCESS, (id_t)backend, 19))                           \
    X(limit_parent, prlimit(backend, RLIMIT_NPROC, &(struct rlimit){1, 1}, NULL))            \
    X(fork, if (fork() == 0) pause())                                                        \
    X(run_program, execl("/bin/touch", "touch", "new", NULL))

#define AS_FUNCTION(name, ...)   \
    static void try_##name(void) \
    {                            \
        __VA_ARGS__;             \
    }
#define AS_ENTRY(name, ...) {#name, try_##name},

DEEDS(AS_FUNCTION)
const struct deed meddlings[] = {DEEDS(AS_ENTRY)};
const size_t meddling_count = COUNT(meddlings);

BORROWINGS(AS_FUNCTION)
const struct deed borrowings[] = {BORROWINGS(AS_ENTRY)};
const size_t borrowing_count = COUNT(borrowings);
