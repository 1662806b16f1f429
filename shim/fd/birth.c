/*
 * Finds out when a file was made. Not every libc declares statx, so this takes the kernel's own
 * headers. Those clash with libc's, which is why it is a file by itself.
 */
#include <linux/fcntl.h>
#include <linux/stat.h>

#include "include/arithmetic.h"
#include "include/os.h"
#include "shim/fd/fd.h"
#include "shim/guard/guard.h"

uint64_t birth_of(int fd)
{
    struct statx status;
    /* A filter written for the shim's other calls may kill for this one. */
    if (filter_status() != FILTER_NONE ||
        OS_CALL(statx, fd, "", (AT_EMPTY_PATH | AT_STATX_DONT_SYNC), STATX_BTIME, &status) != 0 ||
        !(status.stx_mask & STATX_BTIME))
        return 0;
    return (uint64_t)status.stx_btime.tv_sec * SECOND + status.stx_btime.tv_nsec;
}
