/*
 * A hint for a hole fills memory with zeros. SEEK_DATA would find holes, but moves the host's file
 * offset. FIEMAP takes the file's lock, so it is used only where the file's size shows a hole.
 */
#include "shim/platform/file_map.h"

#include <linux/fiemap.h>
#include <linux/fs.h>
#include <sys/stat.h>
#include <unistd.h>

#include "include/arithmetic.h"
#include "include/os.h"
#include "shim/guard/filter_status.h"
#include "shim/os/machine.h"
#include "shim/sandbox/sandbox.h"

enum { STAT_BLOCK_BYTES = 512, MOST_RUNS = 64 };

static bool has_no_holes(int32_t fd)
{
    struct stat status;
    return OS_CALL(fstat, fd, &status) == 0 &&
           (S_ISBLK(status.st_mode) || status.st_blocks >= status.st_size / STAT_BLOCK_BYTES);
}

/* Narrows the range to its first run of blocks. Those allocated and never written count as holes.
 */
static enum absence find_data(int32_t fd, uint64_t *from, uint64_t *to)
{
    for (uint32_t run = 0; run < MOST_RUNS && *from < *to; run++) {
        union {
            struct fiemap map;
            uint8_t room[sizeof(struct fiemap) + sizeof(struct fiemap_extent)];
        } query = {.room = {0}};
        query.map.fm_start = *from;
        query.map.fm_length = *to - *from;
        query.map.fm_extent_count = 1;
        if (OS_CALL(ioctl, fd, FS_IOC_FIEMAP, &query) != 0)
            return ABSENCE_UNKNOWN;
        if (query.map.fm_mapped_extents == 0)
            break;
        const struct fiemap_extent *extent = query.map.fm_extents;
        const uint64_t end = least(page_ceiling(extent->fe_logical + extent->fe_length), *to);
        if (!(extent->fe_flags & FIEMAP_EXTENT_UNWRITTEN)) {
            *from = most(*from, page_floor(extent->fe_logical));
            *to = end;
            return *from < *to ? ABSENCE_FOUND : ABSENCE_NONE;
        }
        *from = end;
    }
    return ABSENCE_NONE;
}

/* Where the kernel does not say, a hint passes over cached pages by itself. */
static bool is_cached(int32_t fd, uint64_t from, uint64_t to)
{
    const struct {
        uint64_t offset, length;
    } range = {from, to - from};
    struct {
        uint64_t cached, dirty, in_writeback, evicted, recently_evicted;
    } pages = {0};
    return OS_CALL(cachestat, fd, &range, &pages, 0) == 0 &&
           pages.cached >= machine_pages_in(from, to);
}

enum absence file_map_find_absent(const struct platform *self, int32_t fd, uint64_t *from,
                                  uint64_t *to)
{
    (void)self;
    if (sandbox_forbids_us())
        return ABSENCE_UNKNOWN;
    /* A filter written for the shim's other calls may kill for ioctl or cachestat. */
    if (filter_status() != FILTER_NONE)
        return has_no_holes(fd) ? ABSENCE_FOUND : ABSENCE_UNKNOWN;
    if (is_cached(fd, *from, *to))
        return ABSENCE_NONE;
    return has_no_holes(fd) ? ABSENCE_FOUND : find_data(fd, from, to);
}
