/* The calls that move an fd's position, give hints for it, or end it. */
#include <fcntl.h>
#include <stdio.h>

#include "shim/guard/guard.h"
#include "shim/hooks/hooks.h"
#include "shim/read_path.h"
#include "shim/stats.h"

static off_t sought(int fd, off_t result)
{
    if (result >= 0 && shim_active())
        fd_note_position(fd_get(fd), result);
    return result;
}

#define REAL_LSEEK(name) CALL_REAL(name, OS_CALL(lseek, fd, offset, whence), fd, offset, whence)

HOOK off_t lseek(int fd, off_t offset, int whence)
{
    return sought(fd, REAL_LSEEK(lseek));
}

#ifdef __GLIBC__
HOOK off_t lseek64(int fd, off_t offset, int whence)
{
    return sought(fd, REAL_LSEEK(lseek64));
}
#endif

/* With O_APPEND a write can leave the position anywhere, so it is asked for when next needed. */
static void lose_position(int fd)
{
    struct fd_entry *entry = fd_find(fd);
    if (entry && PEEK(entry->position) != NO_POSITION)
        POKE(entry->position, NO_POSITION);
}

HOOK ssize_t write(int fd, const void *buffer, size_t bytes)
{
    lose_position(fd);
    return CALL_REAL(write, OS_CALL(write, fd, buffer, bytes), fd, buffer, bytes);
}

HOOK ssize_t writev(int fd, const struct iovec *vectors, int count)
{
    lose_position(fd);
    return CALL_REAL(writev, OS_CALL(writev, fd, vectors, count), fd, vectors, count);
}

static void note_advice(int fd, off_t offset, off_t length, int advice)
{
    if (fd >= 0 && shim_active())
        fd_note_advice(fd_get(fd), advice, (uint64_t)offset + (uint64_t)length);
}

/* Advice has no effect that a caller can rely on, so where there is no way to give it, none is. */
HOOK int posix_fadvise(int fd, off_t offset, off_t length, int advice)
{
    note_advice(fd, offset, length, advice);
    return CALL_REAL(posix_fadvise, 0, fd, offset, length, advice);
}

#ifdef __GLIBC__
HOOK int posix_fadvise64(int fd, off_t offset, off_t length, int advice)
{
    note_advice(fd, offset, length, advice);
    return CALL_REAL(posix_fadvise64, 0, fd, offset, length, advice);
}
#endif

/* This comes before the real call: after it, the number may already be another thread's. */
static void forget(int fd)
{
    struct fd_entry *const entry = fd_find(fd);
    if (entry && shim_active()) {
        stats_close(entry);
        fd_forget(entry);
    }
}

static int closed(int result)
{
    apart_await_copies();
    return result;
}

HOOK int close(int fd)
{
    forget(fd);
    return closed(CALL_REAL(close, (int)OS_CALL(close, fd), fd));
}

#if defined(__GLIBC__) && __GLIBC_MINOR__ >= 34
static void forget_range(uint32_t first, uint32_t last)
{
    for (uint32_t slot = 0; slot < fd_slots_used(); slot++) {
        const int fd = fd_of(&fd_table[slot]);
        if ((uint32_t)fd >= first && (uint32_t)fd <= last)
            forget(fd);
    }
}

static int raw_close_range(uint32_t first, uint32_t last, int flags)
{
    return (int)OS_CALL(close_range, first, last, flags);
}

HOOK int close_range(unsigned int first, unsigned int last, int flags)
{
    forget_range(first, last);
    return closed(CALL_REAL(close_range, raw_close_range(first, last, flags), first, last, flags));
}

HOOK void closefrom(int first)
{
    const uint32_t lowest = first < 0 ? 0 : (uint32_t)first;
    forget_range(lowest, UINT32_MAX);
    CALL_REAL(closefrom, (void)raw_close_range(lowest, UINT32_MAX, 0), first);
    apart_await_copies();
}
#endif

static int raw_dup3(int from, int to, int flags)
{
    return (int)OS_CALL(dup3, from, to, flags);
}

HOOK int dup2(int from, int to)
{
    forget(to);
    return closed(CALL_REAL(dup2, from == to ? to : raw_dup3(from, to, 0), from, to));
}

HOOK int dup3(int from, int to, int flags)
{
    forget(to);
    return closed(CALL_REAL(dup3, raw_dup3(from, to, flags), from, to, flags));
}

HOOK int fclose(FILE *stream)
{
    forget(stream_fd(stream));
    return closed(CALL_REAL(fclose, EOF, stream));
}
