/*
 * The hooks for all calls that read, or that wait for a read. Each makes the host's call unchanged,
 * times it, and returns its result untouched. ../read_path.c then decides what the read means.
 */

#include <stdio.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "shim/guard/guard.h"
#include "shim/hooks/hooks.h"
#include "shim/os/clock.h"
#include "shim/postgres.h"
#include "shim/process.h"
#include "shim/read_path.h"
#include "shim/stats.h"
#include "shim/wait.h"

/* ------------------------------------------------------------
 * The read family.
 */

#ifndef __GLIBC__
/* musl has it from 1.2.5. */
ssize_t preadv2(int fd, const struct iovec *vectors, int count, off_t offset, int flags);
#endif

/* Nothing is held across `real_call`, so it may be cancelled or jumped out of. */
#define TIMED(style_, offset_, vectors_, real_call)                                     \
    struct fd_entry *const entry = read_path_begin(fd, style_);                         \
    if (!entry)                                                                         \
        return real_call;                                                               \
    const uint64_t started_ns = clock_now_ns();                                         \
    const ssize_t result = real_call;                                                   \
    if (result > 0)                                                                     \
        read_path_end(&(struct read_call){entry, fd, style_, offset_, (uint64_t)result, \
                                          started_ns, .vectors = (vectors_)});          \
    return result

#define TIMED_READ(name, ...)                                              \
    TIMED(READ_AT_POSITION, NO_POSITION, (&(struct iovec){buffer, bytes}), \
          CALL_REAL(name, OS_CALL(read, fd, buffer, bytes), __VA_ARGS__))

#define TIMED_PREAD(name, ...)                                      \
    TIMED(READ_AT_OFFSET, offset, (&(struct iovec){buffer, bytes}), \
          CALL_REAL(name, OS_CALL(pread64, fd, buffer, bytes, offset), __VA_ARGS__))

#define TIMED_PREADV(name)                                                                    \
    TIMED(READ_AT_OFFSET, offset, vectors,                                                    \
          CALL_REAL(name, OS_CALL(preadv, fd, vectors, count, offset, 0), fd, vectors, count, \
                    offset))

/* An offset of -1 means the fd's position. */
#define TIMED_PREADV2(name)                                                                    \
    TIMED(offset == -1 ? READ_AT_POSITION : READ_AT_OFFSET, offset, vectors,                   \
          CALL_REAL(name, OS_CALL(preadv2, fd, vectors, count, offset, 0, flags), fd, vectors, \
                    count, offset, flags))

HOOK ssize_t read(int fd, void *buffer, size_t bytes)
{
    TIMED_READ(read, fd, buffer, bytes);
}

HOOK ssize_t readv(int fd, const struct iovec *vectors, int count)
{
    TIMED(READ_AT_POSITION, NO_POSITION, vectors,
          CALL_REAL(readv, OS_CALL(readv, fd, vectors, count), fd, vectors, count));
}

HOOK ssize_t pread(int fd, void *buffer, size_t bytes, off_t offset)
{
    TIMED_PREAD(pread, fd, buffer, bytes, offset);
}

HOOK ssize_t preadv(int fd, const struct iovec *vectors, int count, off_t offset)
{
    TIMED_PREADV(preadv);
}

HOOK ssize_t preadv2(int fd, const struct iovec *vectors, int count, off_t offset, int flags)
{
    TIMED_PREADV2(preadv2);
}

#ifdef __GLIBC__
ssize_t __read_chk(int fd, void *buffer, size_t bytes, size_t room);
ssize_t __pread_chk(int fd, void *buffer, size_t bytes, off_t offset, size_t room);
ssize_t __pread64_chk(int fd, void *buffer, size_t bytes, off_t offset, size_t room);

HOOK ssize_t __read_chk(int fd, void *buffer, size_t bytes, size_t room)
{
    TIMED_READ(__read_chk, fd, buffer, bytes, room);
}

HOOK ssize_t pread64(int fd, void *buffer, size_t bytes, off_t offset)
{
    TIMED_PREAD(pread64, fd, buffer, bytes, offset);
}

HOOK ssize_t __pread_chk(int fd, void *buffer, size_t bytes, off_t offset, size_t room)
{
    TIMED_PREAD(__pread_chk, fd, buffer, bytes, offset, room);
}

HOOK ssize_t __pread64_chk(int fd, void *buffer, size_t bytes, off_t offset, size_t room)
{
    TIMED_PREAD(__pread64_chk, fd, buffer, bytes, offset, room);
}

HOOK ssize_t preadv64(int fd, const struct iovec *vectors, int count, off_t offset)
{
    TIMED_PREADV(preadv64);
}

HOOK ssize_t preadv64v2(int fd, const struct iovec *vectors, int count, off_t offset, int flags)
{
    TIMED_PREADV2(preadv64v2);
}
#endif

/*
 * Streams read inside libc, where no hook sees it. But a FILE shows its buffer, so what was read
 * can be worked out afterwards. Buffering, locking and position stay libc's own, and a race costs a
 * wasted hint.
 */

#undef fread_unlocked

/* libc has just read this many bytes from the fd. */
static void refilled(struct fd_entry *entry, int fd, int64_t position, size_t bytes,
                     uint64_t started_ns)
{
    if ((ssize_t)bytes <= 0)
        return;
    if (position >= (int64_t)bytes)
        fd_note_position(entry, position - (int64_t)bytes);
    read_path_end(&(struct read_call){entry, fd, READ_AT_POSITION, NO_POSITION, bytes,
                                      .started_ns = started_ns});
}

/* A request that the buffer can serve goes straight on. An empty one may have no stream at all. */
#define TIMED_FREAD(name, ...)                                                            \
    const size_t buffered = size * count == 0 ? 0 : stream_unread_bytes(stream);          \
    const int fd = size * count <= buffered ? -1 : stream_fd(stream);                     \
    struct fd_entry *const entry = fd < 0 ? NULL : read_path_begin(fd, READ_AT_POSITION); \
    if (!entry)                                                                           \
        return CALL_REAL(name, 0, __VA_ARGS__);                                           \
    const uint64_t started_ns = clock_now_ns();                                           \
    const size_t result = CALL_REAL(name, 0, __VA_ARGS__);                                \
    refilled(entry, fd, stream_position(stream),                                          \
             result *size + stream_unread_bytes(stream) - buffered, started_ns);          \
    return result

HOOK size_t fread(void *buffer, size_t size, size_t count, FILE *stream)
{
    TIMED_FREAD(fread, buffer, size, count, stream);
}

HOOK size_t fread_unlocked(void *buffer, size_t size, size_t count, FILE *stream)
{
    TIMED_FREAD(fread_unlocked, buffer, size, count, stream);
}

static void sought(struct fd_entry *entry, int fd, const FILE *stream, int64_t before,
                   uint64_t started_ns)
{
    const int64_t position = stream_position(stream);
    if (position < 0)
        POKE(entry->position, NO_POSITION);
    else if (position != before)
        refilled(entry, fd, position, stream_bytes_read_by_seek(stream), started_ns);
}

#define TIMED_FSEEK(name)                                                 \
    const int fd = stream_fd(stream);                                     \
    struct fd_entry *const entry = read_path_begin(fd, READ_AT_POSITION); \
    if (!entry)                                                           \
        return CALL_REAL(name, -1, stream, offset, whence);               \
    const int64_t before = stream_position(stream);                       \
    const uint64_t started_ns = clock_now_ns();                           \
    const int result = CALL_REAL(name, -1, stream, offset, whence);       \
    if (result == 0)                                                      \
        sought(entry, fd, stream, before, started_ns);                    \
    return result

HOOK int fseek(FILE *stream, long offset, int whence)
{
    TIMED_FSEEK(fseek);
}

HOOK int fseeko(FILE *stream, off_t offset, int whence)
{
    TIMED_FSEEK(fseeko);
}

#ifdef __GLIBC__
size_t __fread_chk(void *buffer, size_t room, size_t size, size_t count, FILE *stream);
size_t __fread_unlocked_chk(void *buffer, size_t room, size_t size, size_t count, FILE *stream);

HOOK size_t __fread_chk(void *buffer, size_t room, size_t size, size_t count, FILE *stream)
{
    TIMED_FREAD(__fread_chk, buffer, room, size, count, stream);
}

HOOK size_t __fread_unlocked_chk(void *buffer, size_t room, size_t size, size_t count, FILE *stream)
{
    TIMED_FREAD(__fread_unlocked_chk, buffer, room, size, count, stream);
}

HOOK int fseeko64(FILE *stream, off_t offset, int whence)
{
    TIMED_FSEEK(fseeko64);
}
#endif

/* ------------------------------------------------------------
 * Copies that the kernel makes, as for cp. Nothing can be fetched for them, but they wait.
 */

#define REAL_COPY                                                                             \
    CALL_REAL(copy_file_range,                                                                \
              OS_CALL(copy_file_range, from, from_offset, to, to_offset, bytes, flags), from, \
              from_offset, to, to_offset, bytes, flags)

struct copy {
    int fd;
    uint64_t started_ns;
    uint64_t input_before;
};

static void report(void *argument)
{
    const struct copy *copy = argument;
    const uint64_t duration_ns = excess(clock_now_ns(), copy->started_ns);
    stats_add_copy(copy->fd, wait_input_bytes() > copy->input_before ? duration_ns : 0);
}

HOOK ssize_t copy_file_range(int from, off_t *from_offset, int to, off_t *to_offset, size_t bytes,
                             unsigned int flags)
{
    if (!shim_active() || !shim_reports())
        return REAL_COPY;
    const int saved_errno = errno;
    struct copy copy = {from, clock_now_ns(), wait_input_bytes()};
    errno = saved_errno;
    const ssize_t result = REAL_COPY;
    if (result > 0 && shim_active())
        guard_run(report, &copy);
    return result;
}

/* ------------------------------------------------------------
 * The call in which a backend waits for its I/O workers.
 */

#define REAL_EPOLL_WAIT                                                                          \
    CALL_REAL(epoll_wait, (int)OS_CALL(epoll_pwait, fd, events, count, timeout_ms, NULL, 0), fd, \
              events, count, timeout_ms)

HOOK int epoll_wait(int fd, struct epoll_event *events, int count, int timeout_ms)
{
    const uint64_t queue = shim_active() ? io_workers_awaited_queue() : 0;
    if (!queue)
        return REAL_EPOLL_WAIT;
    const uint64_t started_ns = clock_now_ns();
    const int result = REAL_EPOLL_WAIT;
    if (result > 0)
        delegation_end_wait(&(struct delegated_wait){queue, started_ns, 0});
    return result;
}

/* ------------------------------------------------------------
 * The call through which a backend gets its statements. It is only counted.
 */

HOOK ssize_t recv(int fd, void *buffer, size_t length, int flags)
{
    input_record = (struct input_record){fd, input_record.receives + 1};
    return CALL_REAL(recv, OS_CALL(recvfrom, fd, buffer, length, flags), fd, buffer, length, flags);
}
