/* Every hook, in success and in failure. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "tests/hosts/host.h"

#ifdef __GLIBC__
/* What _FORTIFY_SOURCE makes of the plain calls. */
// NOLINTBEGIN(*-reserved-identifier,cert-dcl*)
ssize_t __read_chk(int fd, void *buffer, size_t bytes, size_t room);
ssize_t __pread_chk(int fd, void *buffer, size_t bytes, off_t offset, size_t room);
ssize_t __pread64_chk(int fd, void *buffer, size_t bytes, off_t offset, size_t room);
size_t __fread_chk(void *buffer, size_t room, size_t size, size_t count, FILE *stream);
// NOLINTEND(*-reserved-identifier,cert-dcl*)
#endif

#define HALVES(block) \
    (const struct iovec[]){{(block), BLOCK / 2}, {(char *)(block) + BLOCK / 2, BLOCK / 2}}, 2

/* A positioned call leaves the file offset alone. */
#define POSITIONED(name, ...)                                     \
    static ssize_t via_##name(int fd, void *block, off_t at)      \
    {                                                             \
        const long before = syscall(SYS_lseek, fd, 0L, SEEK_CUR); \
        const ssize_t result = name(fd, __VA_ARGS__);             \
        CHECK(syscall(SYS_lseek, fd, 0L, SEEK_CUR) == before);    \
        return result;                                            \
    }

/* Any other moves it by what was read. */
#define SEEKING(name, seek, call)                                                  \
    static ssize_t via_##name(int fd, void *block, off_t at)                       \
    {                                                                              \
        const off_t before = syscall(SYS_lseek, fd, 0L, SEEK_CUR);                 \
        const ssize_t result = (seek) == at ? (call) : -1;                         \
        const off_t after = syscall(SYS_lseek, fd, 0L, SEEK_CUR);                  \
        CHECK(result < 0 ? after == at || after == before : after == at + result); \
        return result;                                                             \
    }

POSITIONED(pread, block, BLOCK, at)
POSITIONED(preadv, HALVES(block), at)
SEEKING(read, lseek(fd, at, SEEK_SET), read(fd, block, BLOCK))
SEEKING(readv, lseek(fd, at - before, SEEK_CUR), readv(fd, HALVES(block)))
#ifdef __GLIBC__
POSITIONED(pread64, block, BLOCK, at)
POSITIONED(__pread_chk, block, BLOCK, at, BLOCK)
POSITIONED(__pread64_chk, block, BLOCK, at, BLOCK)
POSITIONED(preadv64, HALVES(block), at)
POSITIONED(preadv2, HALVES(block), at, 0)
POSITIONED(preadv64v2, HALVES(block), at, 0)
SEEKING(read_chk, lseek64(fd, at, SEEK_SET), __read_chk(fd, block, BLOCK, BLOCK))
SEEKING(preadv2_here, lseek(fd, at - DATA_BYTES, SEEK_END), preadv2(fd, HALVES(block), -1, 0))
#endif

#define ENTRY(name)       \
    {                     \
#name, via_##name \
    }
static const struct {
    const char *name;
    reader *read_block;
} entries[] = {
    ENTRY(pread),   ENTRY(preadv),      ENTRY(read),          ENTRY(readv),
#ifdef __GLIBC__
    ENTRY(pread64), ENTRY(__pread_chk), ENTRY(__pread64_chk), ENTRY(preadv64),
    ENTRY(preadv2), ENTRY(preadv64v2),  ENTRY(read_chk),      ENTRY(preadv2_here),
#endif
};

SCENARIO(entry_points)
{
    for (size_t i = 0; i < LENGTH(entries); i++) {
        const int fd = open_data();
        scan_with(entries[i].name, entries[i].read_block, fd);
        close(fd);
    }
}

/* A page that faults, after one that does not. */
static char *forbidden_page(void)
{
    const size_t page = (size_t)getpagesize();
    char *const pages =
        mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED && mprotect(pages + page, page, PROT_NONE) == 0);
    return pages + page;
}

static void fail_every_read(int fd)
{
    static char block[BLOCK];
    char *const forbidden = forbidden_page();
    const int write_only = open(data_path, O_WRONLY);
    for (size_t i = 0; i < LENGTH(entries); i++) {
        reader *const read_block = entries[i].read_block;
        puts(entries[i].name);
        SHOW(read_block(-1, block, BLOCK));
        SHOW(read_block(INT32_MAX, block, BLOCK));
        SHOW(read_block(write_only, block, BLOCK));
        SHOW(read_block(fd, block, -2));
        SHOW(read_block(fd, block, DATA_BYTES));
        SHOW(read_block(fd, block, DATA_BYTES - 100));
        SHOW(read_block(fd, forbidden, cold_start(fd)));
        SHOW(read_block(fd, forbidden - 1024, cold_start(fd)));
    }
}

SCENARIO(failing_calls)
{
    static char block[BLOCK];
    const int fd = open_data();
    scan("before", fd);
    fail_every_read(fd);

    int ends[2];
    CHECK(pipe2(ends, O_NONBLOCK) == 0);
    const volatile int negative = -1;
    SHOW(read(ends[0], block, 1));
    SHOW(pread(ends[0], block, 1, 0));
    SHOW(lseek(ends[0], 0, SEEK_CUR));
    SHOW(read(open("/", O_RDONLY), block, 1));
    SHOW(read(fd, block, 0));
    SHOW(readv(fd, (const struct iovec[]){{block, 1}}, negative));
#if !defined(__SANITIZE_ADDRESS__) /* whose own hook would look at the vector */
    SHOW(readv(fd, (const struct iovec *)forbidden_page(), 2));
#endif
#ifdef __GLIBC__
    SHOW(preadv2(fd, HALVES(block), 0, 1 << 30));
#endif
    SHOW(copy_file_range(fd, NULL, ends[1], NULL, 1, 0));
    SHOW(copy_file_range(negative, NULL, fd, NULL, 1, 0));
    SHOW(lseek(fd, -1, SEEK_SET));
    SHOW(lseek(fd, 0, 99));
    SHOW(lseek(fd, DATA_BYTES, SEEK_DATA));
    SHOW(write(ends[0], block, 1));
    SHOW(write(ends[1], block, 1));
    SHOW(writev(ends[0], HALVES(block)));
    SHOW(posix_fadvise(ends[0], 0, 1, POSIX_FADV_WILLNEED));
    SHOW(posix_fadvise64(fd, 0, 1, 99));
    SHOW(posix_fadvise(fd, 0, -1, POSIX_FADV_WILLNEED));
    SHOW(close(negative));
    SHOW(dup2(negative, fd));
    SHOW(dup2(fd, fd));
    SHOW(dup2(fd, INT32_MAX));
    SHOW(dup3(fd, fd, 0));
    SHOW(prctl(negative, 0L, 0L, 0L, 0L));
    SHOW(prctl(PR_SET_SECCOMP, 2L, 0L, 0L, 0L));
    SHOW(prctl(PR_GET_DUMPABLE));
    SHOW(lseek(fd, 0, SEEK_CUR));
    scan("after", fd);
}

#ifdef __GLIBC__
static void overflow(int fd)
{
    static char block[BLOCK];
    const struct rlimit no_core = {0, 0};
    setrlimit(RLIMIT_CORE, &no_core);
    close(STDERR_FILENO);
    switch (lseek(fd, 0, SEEK_CUR)) {
    case 0:
        __read_chk(fd, block, BLOCK, 1);
        break;
    case 1:
        __pread_chk(fd, block, BLOCK, 0, 1);
        break;
    case 2:
        __pread64_chk(fd, block, BLOCK, 0, 1);
        break;
    default:
        __fread_chk(block, 1, 1, BLOCK, fdopen(fd, "r"));
    }
}

SCENARIO(fortified_overflow)
{
    const int fd = open_data();
    scan("scan", fd);
    for (off_t call = 0; call < 4; call++) {
        lseek(fd, call, SEEK_SET);
        const int status = in_child(overflow, fd);
        CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
    }
}
#endif

SCENARIO(truncation)
{
    static char block[BLOCK];
    const int fd = open_scratch();
    fill(fd, 0, REGION_BYTES);
    evict(fd);
    scan_from("before the cut", by_pread, fd, STRIDE);
    off_t at = STRIDE + SCAN_BYTES;
    CHECK(ftruncate(fd, at + STRIDE + 100) == 0);
    for (int i = 0; i < 8; i++, at += STRIDE)
        SHOW(pread(fd, block, BLOCK, at));
    CHECK(ftruncate(fd, 0) == 0);
    SHOW(by_read(fd, block, at));
    SHOW(lseek(fd, 0, SEEK_END));
}

static off_t largest_file_size(int fd)
{
    off_t size = 0;
    for (int bit = 62; bit >= 0; bit--)
        if (lseek(fd, size | (off_t)1 << bit, SEEK_SET) >= 0)
            size |= (off_t)1 << bit;
    return size;
}

SCENARIO(huge_offsets)
{
    static char block[BLOCK];
    const int fd = open_scratch();
    const off_t start = (largest_file_size(fd) - REGION_BYTES) / BLOCK * BLOCK;
    fill(fd, start, REGION_BYTES);
    evict(fd);
    scan_from("at the largest size of a file", by_read, fd, start);
    read_strided(by_read, fd, start + SCAN_BYTES, REGION_BYTES / STRIDE - SCAN_READS);

    /* Steady steps, small and vast, whose next would overflow or fall below 0. */
    for (off_t step = STRIDE; step < INT64_MAX / 1024; step *= 64) {
        evict(fd);
        read_strided(by_pread, fd, start, 16);
        for (off_t i = 15; i >= 0; i--)
            SHOW(pread(fd, block, BLOCK, INT64_MAX - BLOCK - i * step));
        for (off_t i = 15; i >= 0; i--)
            SHOW(pread(fd, block, BLOCK, i * step));
    }
    SHOW(pread(fd, block, BLOCK, INT64_MAX));
    SHOW(pread(fd, block, BLOCK, INT64_MIN));
    SHOW(lseek(fd, INT64_MAX, SEEK_CUR));
    SHOW(lseek(fd, INT64_MIN, SEEK_END));
}
