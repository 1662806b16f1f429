/* Another preloaded library. It counts the calls of pread that reach it. */
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

static unsigned long calls;

__attribute__((visibility("default"))) ssize_t pread(int fd, void *buffer, size_t bytes, off_t at)
{
    __typeof__(pread) *const next = (__typeof__(pread) *)dlsym(RTLD_NEXT, "pread");
    calls++;
    return next(fd, buffer, bytes, at);
}

__attribute__((destructor)) static void report(void)
{
    if (calls)
        dprintf(STDOUT_FILENO, "the other library saw %lu reads\n", calls);
}
