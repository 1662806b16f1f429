/* Gives hints to the kernel: through the ring where one is wanted and works, or else by fadvise. */
#include "shim/backend/backend.h"

#include <fcntl.h>

#include "include/os.h"

uint32_t backend_advise(bool by_ring, const struct advice *advice, uint32_t count)
{
    const uint32_t carried = by_ring ? uring_advise(advice, count) : 0;
    for (uint32_t i = carried; i < count; i++)
        OS_CALL(fadvise64, advice[i].fd, advice[i].offset, advice[i].length, POSIX_FADV_WILLNEED);
    return count - carried;
}
