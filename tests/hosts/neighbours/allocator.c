/*
 * A preloaded allocator that reads a file in every call, as some do to size themselves. It ends
 * the process if it is called from within a read, or again from within itself.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))

// NOLINTBEGIN(*-reserved-identifier,cert-dcl*)
void *__libc_malloc(size_t bytes);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *old, size_t bytes);
// NOLINTEND(*-reserved-identifier,cert-dcl*)

static _Thread_local volatile bool forbidden __attribute__((tls_model("initial-exec")));

static void admit(void)
{
    if (forbidden)
        abort();
    forbidden = true;
    const int host_errno = errno;
    char byte;
    const int fd = open("/proc/self/statm", O_RDONLY);
    if (fd >= 0 && (read(fd, &byte, 1) != 1 || close(fd) != 0))
        abort();
    errno = host_errno;
    forbidden = false;
}

EXPORTED void *malloc(size_t bytes)
{
    admit();
    return __libc_malloc(bytes);
}

EXPORTED void *calloc(size_t count, size_t size)
{
    admit();
    return __libc_calloc(count, size);
}

EXPORTED void *realloc(void *old, size_t bytes)
{
    admit();
    return __libc_realloc(old, bytes);
}

EXPORTED ssize_t pread(int fd, void *buffer, size_t bytes, off_t at)
{
    __typeof__(pread) *const next = (__typeof__(pread) *)dlsym(RTLD_NEXT, "pread");
    forbidden = true;
    const ssize_t result = next(fd, buffer, bytes, at);
    forbidden = false;
    return result;
}
