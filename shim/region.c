#include "shim/region.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "include/relaxed.h"

void *region_get(struct region *region, size_t bytes)
{
    void *start = atomic_load_explicit(&region->start, memory_order_acquire);
    if (LIKELY(start))
        return start;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    void *const mapped =
        (void *)syscall(SYS_mmap, NULL, bytes, (long)(PROT_READ | PROT_WRITE),
                        (long)(MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE), -1L, 0L);
    if (mapped == MAP_FAILED)
        return NULL;
    /* A huge page would make all of it resident. Row data has no place in a core dump. */
    syscall(SYS_madvise, mapped, bytes, (long)MADV_NOHUGEPAGE);
    syscall(SYS_madvise, mapped, bytes, (long)MADV_DONTDUMP);
    if (atomic_compare_exchange_strong(&region->start, &start, mapped))
        return mapped;
    syscall(SYS_munmap, mapped, bytes);
    return start;
}

void region_wipe(struct region *region, size_t bytes)
{
    void *const start = PEEK(region->start);
    /* The kernel refuses for locked memory. */
    if (start && syscall(SYS_madvise, start, bytes, (long)MADV_DONTNEED) != 0)
        memset(start, 0, bytes);
}
