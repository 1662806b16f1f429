/* What the kernel's count of a thread's input is worth, by file system. */
#pragma once

#include <linux/magic.h>
#include <stdint.h>

enum accounting {
    ACCOUNTING_UNKNOWN,
    ACCOUNTING_EXACT,
    ACCOUNTING_BORNE_OUT, /* it might have been partial, but input has been seen */
    ACCOUNTING_PARTIAL,   /* a read may wait and count nothing: FUSE, or an overlay over it */
    ACCOUNTING_FALSE,     /* hits in the file system's own cache count too */
};

static inline enum accounting accounting_of(uint32_t file_system)
{
    enum { ZFS_MAGIC = 0x2fc12fc1 };
    if (file_system == EXT4_SUPER_MAGIC || file_system == XFS_SUPER_MAGIC ||
        file_system == BTRFS_SUPER_MAGIC || file_system == F2FS_SUPER_MAGIC)
        return ACCOUNTING_EXACT;
    return file_system == ZFS_MAGIC ? ACCOUNTING_FALSE : ACCOUNTING_PARTIAL;
}
