/*
 * Streams read inside libc, where no hook sees it. But glibc's FILE shows the buffer and the
 * fd's position, so what was read can be worked out afterwards. The fields are only looked at,
 * with no lock: buffering, locking and position stay libc's own, and a race costs a wasted hint.
 */
#include <stdio.h>

#include "shim/hooks/real.h"
#include "shim/read_path.h"

#undef fread_unlocked

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): libc's own names */
size_t __fread_chk(void *buffer, size_t room, size_t size, size_t count, FILE *stream);
size_t __fread_unlocked_chk(void *buffer, size_t room, size_t size, size_t count, FILE *stream);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

#define FIELD(stream, name) __atomic_load_n(&(stream)->name, __ATOMIC_RELAXED)

static inline size_t unread_bytes(const FILE *stream)
{
    return (uintptr_t)FIELD(stream, _IO_read_end) - (uintptr_t)FIELD(stream, _IO_read_ptr);
}

/* libc has just read this many bytes from the fd. */
static void refilled(struct fd_entry *entry, int fd, int64_t position, size_t bytes, uint64_t ticks)
{
    if ((ssize_t)bytes <= 0)
        return;
    /* libc knows the position only once the stream has been sought. */
    if (position >= (int64_t)bytes)
        fd_note_position(entry, position - (int64_t)bytes);
    read_path_end(entry, (struct read_call){
                             .fd = fd, .style = READ_AT_POSITION, .length = bytes, .ticks = ticks});
}

/* A request that the buffer can serve goes straight on. An empty one may have no stream at all. */
#define TIMED_FREAD(name, ...)                                                             \
    const size_t buffered = size * count == 0 ? 0 : unread_bytes(stream);                  \
    const int fd = size * count <= buffered ? -1 : FIELD(stream, _fileno);                 \
    struct fd_entry *const entry = fd < 0 ? NULL : read_path_begin(fd, READ_AT_POSITION);  \
    if (!entry)                                                                            \
        return CALL_REAL(name, 0, __VA_ARGS__);                                            \
    const uint64_t started = clock_ticks();                                                \
    const size_t result = CALL_REAL(name, 0, __VA_ARGS__);                                 \
    if (!sandbox_forbids_us())                                                             \
        refilled(entry, fd, FIELD(stream, _offset),                                        \
                 result *size + unread_bytes(stream) - buffered, clock_ticks() - started); \
    return result

HOOK size_t fread(void *buffer, size_t size, size_t count, FILE *stream)
{
    TIMED_FREAD(fread, buffer, size, count, stream);
}

HOOK size_t fread_unlocked(void *buffer, size_t size, size_t count, FILE *stream)
{
    TIMED_FREAD(fread_unlocked, buffer, size, count, stream);
}

HOOK size_t __fread_chk(void *buffer, size_t room, size_t size, size_t count, FILE *stream)
{
    TIMED_FREAD(__fread_chk, buffer, room, size, count, stream);
}

HOOK size_t __fread_unlocked_chk(void *buffer, size_t room, size_t size, size_t count, FILE *stream)
{
    TIMED_FREAD(__fread_unlocked_chk, buffer, room, size, count, stream);
}

/* A seek that leaves the buffer also reads the block that it lands in. */
static void sought(struct fd_entry *entry, int fd, const FILE *stream, int64_t before,
                   uint64_t started)
{
    const int64_t position = FIELD(stream, _offset);
    if (position == before || sandbox_forbids_us())
        return;
    const size_t bytes =
        (uintptr_t)FIELD(stream, _IO_read_end) - (uintptr_t)FIELD(stream, _IO_read_base);
    refilled(entry, fd, position, bytes, clock_ticks() - started);
}

#define TIMED_FSEEK(name)                                                 \
    const int fd = FIELD(stream, _fileno);                                \
    struct fd_entry *const entry = read_path_begin(fd, READ_AT_POSITION); \
    if (!entry)                                                           \
        return CALL_REAL(name, -1, stream, offset, whence);               \
    const int64_t before = FIELD(stream, _offset);                        \
    const uint64_t started = clock_ticks();                               \
    const int result = CALL_REAL(name, -1, stream, offset, whence);       \
    if (result == 0)                                                      \
        sought(entry, fd, stream, before, started);                       \
    return result

HOOK int fseek(FILE *stream, long offset, int whence)
{
    TIMED_FSEEK(fseek);
}

HOOK int fseeko(FILE *stream, off_t offset, int whence)
{
    TIMED_FSEEK(fseeko);
}

HOOK int fseeko64(FILE *stream, off_t offset, int whence)
{
    TIMED_FSEEK(fseeko64);
}
