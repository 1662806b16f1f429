/* A seeded random sequence of file calls, with every result printed. */
#include <inttypes.h>
#include <sys/uio.h>

#include "tests/hosts/host.h"

enum { FILES = 2, SLOTS = 5, FIRST_FD = 20, FILE_BYTES = 4 << 20, STEPS = 400 };

static uint16_t generator[3];
static int files[FILES];
static unsigned char buffer[8 * BLOCK];

static int64_t below(int64_t limit)
{
    return nrand48(generator) % limit;
}

static void record(const char *call, int fd, int64_t result, int64_t bytes_read)
{
    const int error = errno;
    uint64_t digest = 0;
    for (int64_t i = 0; i < bytes_read; i++)
        digest = digest * 1099511628211U + buffer[i];
    printf("%s on %d = %" PRId64 ", errno %d, offset %ld, data %" PRIx64 "\n", call, fd, result,
           error, syscall(SYS_lseek, fd, 0L, SEEK_CUR), digest);
    errno = UNTOUCHED_ERRNO;
}

#define RECORD(fd, call) record(#call, fd, call, 0)

#ifndef __GLIBC__
#define preadv2(fd, parts, count, at, flags) \
    ((at) < 0 ? readv(fd, parts, count) : preadv(fd, parts, count, at))
#endif

static void read_somehow(int fd, int64_t way, size_t bytes, off_t at)
{
    const struct iovec parts[] = {{buffer, bytes / 3}, {buffer + bytes / 3, bytes - bytes / 3}};
    if (way >= 3)
        RECORD(fd, lseek(fd, at, SEEK_SET));
    const ssize_t result = way == 0   ? pread(fd, buffer, bytes, at)
                           : way == 1 ? preadv(fd, parts, 2, at)
                           : way == 2 ? preadv2(fd, parts, 2, at, 0)
                           : way == 3 ? read(fd, buffer, bytes)
                           : way == 4 ? readv(fd, parts, 2)
                                      : preadv2(fd, parts, 2, -1, 0);
    record("a read", fd, result, result);
}

/* Up or down, regular or not, and free to run off either end of the file. */
static void read_a_run(int fd)
{
    const int64_t way = below(6);
    const size_t bytes = below(2) ? BLOCK : (size_t)below(sizeof buffer);
    const off_t step = (below(2) ? BLOCK * below(6) : below(100000)) * (below(4) ? 1 : -1);
    const off_t jitter = below(3) ? 1 : 4;
    off_t at = below(FILE_BYTES / BLOCK) * BLOCK;
    for (int64_t left = below(40); left >= 0; left--, at += step * (1 + below(jitter)))
        read_somehow(fd, way, bytes, at);
}

static void use_a_stream(int fd)
{
    FILE *const stream = fdopen(dup(fd), "r");
    if (!stream)
        return;
    const long gap = below(50000);
    for (int64_t left = below(20); left >= 0; left--) {
        RECORD(fd, fseek(stream, gap, SEEK_CUR));
        const int64_t bytes = (int64_t)fread(buffer, 1, (size_t)below(BLOCK), stream);
        record("fread", fd, bytes, bytes);
    }
    RECORD(fd, fclose(stream));
}

static void reopen(int fd)
{
    static const int flags[] = {O_RDONLY, O_RDWR, O_RDWR, O_RDWR | O_APPEND, O_WRONLY};
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", files[below(FILES)]);
    const int opened = open(path, flags[below(LENGTH(flags))]);
    RECORD(fd, below(2) ? dup2(opened, fd) : syscall(SYS_dup3, opened, fd, 0));
    close(opened);
}

static void take_a_step(void)
{
    const int fd = FIRST_FD + (int)below(SLOTS);
    const off_t at = below(FILE_BYTES);
    const size_t bytes = (size_t)below(BLOCK);
    switch (below(20)) {
    case 0:
        RECORD(fd, write(fd, buffer, bytes));
        break;
    case 1:
        RECORD(fd, writev(fd, (const struct iovec[]){{buffer, bytes}, {buffer, 7}}, 2));
        break;
    case 2:
        RECORD(fd, lseek(fd, at - FILE_BYTES / 2, (int)below(3)));
        break;
    case 3:
        RECORD(fd, ftruncate(fd, FILE_BYTES - at / 4));
        break;
    case 4:
        RECORD(fd, posix_fadvise(fd, at, (off_t)bytes, (int)below(7)));
        break;
    case 5:
        RECORD(fd, below(2) ? close(fd) : syscall(SYS_close, fd));
        break;
    case 6:
        RECORD(fd, dup3(FIRST_FD + (int)below(SLOTS), fd, 0));
        break;
    case 7:
    case 8:
    case 9:
        reopen(fd);
        break;
    case 10:
        use_a_stream(fd);
        break;
    case 11:
    case 12:
    case 13:
        evict(files[below(FILES)]);
        break;
    default:
        read_a_run(fd);
    }
}

SCENARIO(random_calls)
{
    CHECK(scenario_arguments[0]);
    const unsigned long seed = strtoul(scenario_arguments[0], NULL, 10);
    generator[1] = (uint16_t)seed;
    generator[2] = (uint16_t)(seed >> 16);
    setvbuf(stdout, NULL, _IOFBF, BUFSIZ);
    for (int i = 0; i < FILES; i++) {
        files[i] = open_scratch();
        fill(files[i], 0, FILE_BYTES);
        evict(files[i]);
    }
    for (int slot = 0; slot < SLOTS; slot++)
        reopen(FIRST_FD + slot);
    for (int step = 0; step < STEPS; step++)
        take_a_step();
    scan("afterwards", open_data());
}
