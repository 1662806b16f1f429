/* Chooses the back end, and holds the default one: fadvise in the reader's own thread. */
#include "shim/backend/backend.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "shim/backend/uring.h"

_Static_assert(sizeof(long) == sizeof(uint64_t), "32-bit ABIs split fadvise's offset in two");

uint32_t backend_advise(enum backend wanted, const struct advice *advice, uint32_t count)
{
    const uint32_t carried = wanted == BACKEND_IO_URING ? uring_advise(advice, count) : 0;
    for (uint32_t i = carried; i < count; i++)
        syscall(SYS_fadvise64, (long)advice[i].fd, advice[i].offset, (long)advice[i].length,
                (long)POSIX_FADV_WILLNEED);
    return count - carried;
}

void backend_forked(void)
{
    uring_forked();
}
