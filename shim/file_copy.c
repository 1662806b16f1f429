#include "shim/file_copy.h"

#include <errno.h>
#include <linux/fs.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "shim/sandbox/sandbox.h"

enum file_copy file_copy_without_waiting(const struct platform *self, int32_t fd, uint64_t offset,
                                         void *to, uint32_t bytes)
{
    (void)self;
    /* A filter written for the shim's other calls may kill for this one. */
    if (!sandbox_is_unfiltered())
        return FILE_COPY_REFUSED;
    if (bytes == 0)
        return FILE_COPY_DONE;
    const struct iovec vector = {to, bytes};
    const long got = syscall(SYS_preadv2, (long)fd, &vector, 1L, offset, 0L, (long)RWF_NOWAIT);
    if (got < 0)
        return errno == EAGAIN ? FILE_COPY_NOT_YET : FILE_COPY_REFUSED;
    return got == bytes ? FILE_COPY_DONE : got == 0 ? FILE_COPY_PAST_END : FILE_COPY_NOT_YET;
}
