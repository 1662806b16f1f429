/* Fds that close, change and run out, and the locks that hang on them. */
#include <liburing.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "tests/hosts/host.h"

#if defined(__GLIBC__) && __GLIBC_MINOR__ >= 34
static void by_closefrom(int fd)
{
    closefrom(fd);
}

static void by_close_range(int fd)
{
    CHECK(close_range((unsigned)fd, ~0U, 0) == 0);
}
#endif

static void by_close(int fd)
{
    CHECK(close(fd) == 0);
}

static void by_raw_close(int fd)
{
    CHECK(syscall(SYS_close, fd) == 0);
}

static void by_fclose(int fd)
{
    CHECK(fclose(fdopen(fd, "r")) == 0);
}

static void (*const closers[])(int fd) = {
    by_close,     by_raw_close,   by_fclose,
#if defined(__GLIBC__) && __GLIBC_MINOR__ >= 34
    by_closefrom, by_close_range,
#endif
};

/* What was sent arrives whole, and the peer sees the end as soon as we close. */
static void use_socket_at(int fd, void (*close_fd)(int fd))
{
    int ends[2];
    uint64_t word;
    CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0 && ends[0] == fd);
    for (uint64_t i = 0; i < 64; i++) {
        CHECK(write(ends[1], &i, sizeof i) == sizeof i);
        CHECK(read(fd, &word, sizeof word) == sizeof word && word == i);
    }
    by_raw_close(fd);
    CHECK(read(ends[1], &word, sizeof word) == 0);
    close_fd(ends[1]);
}

SCENARIO(fd_reuse)
{
    for (size_t i = 0; i < LENGTH(closers); i++) {
        const int fd = open_data();
        scan_with("reopened", by_read, fd);
        closers[i](fd);
        use_socket_at(fd, closers[i]);
    }
}

SCENARIO(fd_replaced)
{
    const int other = open_scratch();
    fill(other, 0, REGION_BYTES);
    for (int way = 0; way < 3; way++) {
        const int fd = open_data();
        scan_with("first file", by_read, fd);
        CHECK((way == 0   ? dup2(other, fd)
               : way == 1 ? dup3(other, fd, O_CLOEXEC)
                          : syscall(SYS_dup3, other, fd, 0)) == fd);
        evict(fd);
        const off_t start = (off_t)way * (REGION_BYTES / 3 / BLOCK * BLOCK) + STRIDE;
        scan_from("second file", by_read, fd, start);
        close(fd);
    }
}

SCENARIO(footprint)
{
    const int fd = open_data();
    scan("scan", fd);
    SHOW(count_entries("/proc/self/fd"));
    SHOW(dup(fd));
    SHOW(fcntl(fd, F_GETFL));
    SHOW(fcntl(fd, F_GETFD));
    fprintf(stderr, "threads: %d\n", count_entries("/proc/self/task"));
}

static void expect_parents_lock(int fd)
{
    struct flock lock = {.l_type = F_WRLCK};
    CHECK(fcntl(fd, F_GETLK, &lock) == 0 && lock.l_type == F_WRLCK && lock.l_pid == getppid());
}

SCENARIO(posix_locks)
{
    const int fd = open_data();
    CHECK(fcntl(fd, F_SETLK, &(const struct flock){.l_type = F_WRLCK}) == 0);
    scan("by pread", fd);
    CHECK(in_child(expect_parents_lock, fd) == 0);
    scan_with("by read", by_read, fd);
    CHECK(in_child(expect_parents_lock, fd) == 0);
}

/* A flock lasts as long as anything holds the open file, a request in a ring included. */
SCENARIO(close_lets_go)
{
    const int rival = open_data();
    for (int reads = 4; reads < 40; reads++) {
        const int fd = open_data();
        CHECK(flock(fd, LOCK_EX | LOCK_NB) == 0);
        read_strided(by_pread, fd, cold_start(fd), reads);
        by_raw_close(fd);
        CHECK(flock(rival, LOCK_EX | LOCK_NB) == 0 && flock(rival, LOCK_UN) == 0);
    }
    scan("afterwards", rival);
}

SCENARIO(highest_fd)
{
    struct rlimit limit;
    CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    limit.rlim_cur = limit.rlim_max < 1 << 20 ? limit.rlim_max : 1 << 20;
    CHECK(setrlimit(RLIMIT_NOFILE, &limit) == 0);
    const int fd = (int)limit.rlim_cur - 1;
    CHECK(dup2(open_data(), fd) == fd);
    scan_with("highest fd", by_read, fd);
}

SCENARIO(full_fd_table)
{
    enum { FDS = 256 };
    CHECK(setrlimit(RLIMIT_NOFILE, &(const struct rlimit){FDS, FDS}) == 0);
    const int first = open_data();
    int last = first;
    for (int fd; (fd = open(data_path, O_RDONLY)) >= 0;)
        last = fd;
    CHECK(errno == EMFILE);
    scan("last fd", last);
    close(first);
    close(last);
}

/* Strided reads of what has no page cache to fill. */
SCENARIO(pass_through)
{
    static char block[BLOCK] __attribute__((aligned(4096)));
    const int memory = open("/dev/shm", O_TMPFILE | O_RDWR, 0600);
    fill(memory, 0, REGION_BYTES);
    read_strided(by_read, memory, 0, SCAN_READS);

    const int direct = open(data_path, O_RDONLY | O_DIRECT);
    for (off_t at = cold_start(direct), i = 0; i < SCAN_READS; i++, at += STRIDE) {
        CHECK(pread(direct, block, BLOCK, at) == BLOCK);
        check_data(block, BLOCK, at);
    }

    const int proc = open("/proc/self/smaps", O_RDONLY);
    const int zero = open("/dev/zero", O_RDONLY);
    const int terminal = posix_openpt(O_RDWR | O_NOCTTY);
    CHECK(unlockpt(terminal) == 0);
    const int keyboard = open(ptsname(terminal), O_RDWR | O_NOCTTY);
    int ends[2];
    CHECK(pipe(ends) == 0);
    for (off_t i = 0; i < 32; i++) {
        CHECK(pread(proc, block, 64, i * 192) == 64);
        CHECK(pread(zero, block, BLOCK, i * STRIDE) == BLOCK);
        CHECK(write(keyboard, "x", 1) == 1 && read(terminal, block, 1) == 1);
        CHECK(write(ends[1], block, BLOCK) == BLOCK && read(ends[0], block, BLOCK) == BLOCK);
    }
}

/* The host has its own liburing, its own registered ring and its own limit on workers. */
SCENARIO(own_ring)
{
    static uint64_t block[BLOCK / sizeof(uint64_t)];
    const int fd = open_data();
    struct io_uring ring;
    CHECK(io_uring_queue_init(8, &ring, 0) == 0 && io_uring_register_ring_fd(&ring) == 1);
    unsigned limits[2] = {5, 7};
    CHECK(io_uring_register_iowq_max_workers(&ring, limits) == 0);
    scan("beside the host's ring", fd);
    CHECK(io_uring_cq_ready(&ring) == 0);

    io_uring_prep_read(io_uring_get_sqe(&ring), fd, block, BLOCK, BLOCK);
    struct io_uring_cqe *result;
    CHECK(io_uring_submit(&ring) == 1 && io_uring_wait_cqe(&ring, &result) == 0);
    CHECK(result->res == BLOCK);
    check_data(block, BLOCK, BLOCK);
    limits[0] = limits[1] = 0;
    CHECK(io_uring_register_iowq_max_workers(&ring, limits) == 0);
    CHECK(limits[0] == 5 && limits[1] == 7);
}

/* Root is exempt from the limit. */
SCENARIO(no_more_threads)
{
    const int fd = open_data();
    CHECK(geteuid() != 0 || setuid(65534) == 0);
    CHECK(setrlimit(RLIMIT_NPROC, &(const struct rlimit){0, 0}) == 0);
    scan("scan", fd);
}
