/* What all hooks share: the way to the real function, and a look into libc's FILE. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <sys/types.h>
#include <unistd.h>

#include "include/os.h"
#include "include/relaxed.h"
#include "shim/fd/fd.h"

/* ------------------------------------------------------------
 * The functions that the hooks stand in front of: libc's, or the next preloaded library's.
 */

_Static_assert(sizeof(off_t) == 8 && sizeof(long) == 8, "only 64-bit systems are supported");

#define HOOK __attribute__((visibility("default")))

/* clang-format off */
#ifdef __GLIBC__
#define GLIBC_FUNCTIONS(X)                                                             \
    X(__read_chk) X(pread64) X(__pread_chk) X(__pread64_chk) X(preadv64) X(preadv64v2) \
    X(lseek64) X(posix_fadvise64) X(close_range) X(closefrom)                          \
    X(fseeko64) X(__fread_chk) X(__fread_unlocked_chk) X(sysv_signal)
#else
#define GLIBC_FUNCTIONS(X)
#endif
#define REAL_FUNCTIONS(X)                                                              \
    X(read) X(readv) X(pread) X(preadv) X(preadv2) X(lseek) X(write) X(writev)         \
    X(posix_fadvise) X(close) X(dup2) X(dup3) X(copy_file_range)                       \
    X(fclose) X(fseek) X(fseeko) X(fread) X(fread_unlocked) X(pthread_create)          \
    X(sigaction) X(signal) X(bsd_signal) X(__sysv_signal) X(sigset) X(sigignore)       \
    X(sigprocmask) X(pthread_sigmask) X(sigaltstack) X(epoll_wait) X(recv)             \
    GLIBC_FUNCTIONS(X)
/* clang-format on */

#define REAL_ENUMERATOR(name) REAL_##name,
enum real_function { REAL_FUNCTIONS(REAL_ENUMERATOR) REAL_FUNCTION_COUNT };

extern INTERNAL void *_Atomic real_functions[REAL_FUNCTION_COUNT];

/* For hooks that run before the constructor. NULL from deep inside dlsym, or if there is none. */
void *real_find_early(enum real_function function);

static inline void *real_find(enum real_function function)
{
    void *const found = PEEK(real_functions[function]);
    return LIKELY(found) ? found : real_find_early(function);
}

/* Calls the next `name`, or evaluates `otherwise` where there is none to be had. */
#define CALL_REAL(name, otherwise, ...)                              \
    __extension__({                                                  \
        __typeof__(&(name)) const next_ = real_find(REAL_##name);    \
        LIKELY(next_) ? next_(__VA_ARGS__) : otherwise; /* NOLINT */ \
    })

/* ------------------------------------------------------------
 * What a FILE shows. Its fields are only looked at, with no lock and no call into libc.
 */

#define FIELD(stream, name) __atomic_load_n(&(stream)->name, __ATOMIC_RELAXED)

#ifdef __GLIBC__

/* -1 if it has none. A stream in memory leaves the number, and the position, uninitialised. */
static inline int stream_fd(const FILE *stream)
{
    enum { IS_FILE = 0x2000 };
    return FIELD(stream, _flags) & IS_FILE ? FIELD(stream, _fileno) : -1;
}

static inline size_t stream_unread_bytes(const FILE *stream)
{
    return (uintptr_t)FIELD(stream, _IO_read_end) - (uintptr_t)FIELD(stream, _IO_read_ptr);
}

/* That of its fd. It is known only once the stream has been sought. */
static inline int64_t stream_position(const FILE *stream)
{
    return FIELD(stream, _offset);
}

/* A seek that leaves the buffer also reads the block that it lands in. */
static inline size_t stream_bytes_read_by_seek(const FILE *stream)
{
    return (uintptr_t)FIELD(stream, _IO_read_end) - (uintptr_t)FIELD(stream, _IO_read_base);
}

#else

/* How musl's FILE begins. It is in no header, so the standard streams must bear it out. */
struct musl_stream {
    uint32_t flags;
    const uint8_t *unread, *unread_end;
    const void *others[12];
    int32_t fd;
};

static inline int fd_field(const FILE *stream)
{
    return FIELD((const struct musl_stream *)stream, fd);
}

static inline int stream_fd(const FILE *stream)
{
    return fd_field(stdout) == 1 && fd_field(stderr) == 2 ? fd_field(stream) : -1;
}

static inline size_t stream_unread_bytes(const FILE *stream)
{
    const struct musl_stream *known = (const struct musl_stream *)stream;
    return (uintptr_t)FIELD(known, unread_end) - (uintptr_t)FIELD(known, unread);
}

static inline int64_t stream_position(const FILE *stream)
{
    (void)stream;
    return NO_POSITION;
}

static inline size_t stream_bytes_read_by_seek(const FILE *stream)
{
    (void)stream;
    return 0;
}

#endif
