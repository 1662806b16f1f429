/*
 * Memory is read through /proc/self/mem, so the kernel makes the load and reports a bad address.
 * process_vm_readv would cost less, but a filter that was inherited may kill for it, and the shim
 * cannot see such a filter. Every one allows these calls, since the dynamic linker makes them.
 */
#include "shim/host.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "include/arithmetic.h"
#include "shim/sandbox/sandbox.h"

enum { PATH_BYTES = 1024 };

static __attribute__((noinline)) uint64_t hash_of_program(void)
{
    /* What the kernel adds once an upgrade has replaced the file. */
    static const char deleted[] = " (deleted)";
    const size_t ending = sizeof deleted - 1;
    char path[PATH_BYTES];
    const long got = syscall(SYS_readlinkat, (long)AT_FDCWD, "/proc/self/exe", path, sizeof path);
    size_t end = got > 0 && got < PATH_BYTES ? (size_t)got : 0;
    if (end > ending && memcmp(path + end - ending, deleted, ending) == 0)
        end -= ending;
    size_t start = end;
    while (start > 0 && path[start - 1] != '/')
        start--;
    return hash_text(path + start, end - start);
}

bool host_runs_program(const struct platform *self, const char *name)
{
    (void)self;
    static _Atomic uint64_t program;
    if (PEEK(program) == 0)
        POKE(program, hash_of_program());
    return PEEK(program) == hash_text(name, strlen(name));
}

bool host_has_file(const struct platform *self, const char *name)
{
    (void)self;
    struct stat unused;
    return syscall(SYS_newfstatat, (long)AT_FDCWD, name, &unused, 0L) == 0;
}

int32_t host_open_memory(const struct platform *self)
{
    (void)self;
    if (sandbox_forbids_us())
        return -1;
    return (int32_t)syscall(SYS_openat, (long)AT_FDCWD, "/proc/self/mem",
                            (long)(O_RDONLY | O_CLOEXEC));
}

bool host_copy_page(const struct platform *self, int32_t handle, uint64_t address, void *to)
{
    (void)self;
    return syscall(SYS_pread64, (long)handle, to, (size_t)PAGE_BYTES, address) == PAGE_BYTES;
}

void host_close_memory(const struct platform *self, int32_t handle)
{
    (void)self;
    syscall(SYS_close, (long)handle);
}
