/*
 * Gives the policy what include/platform.h promises it: copies of the host's memory and of file
 * pages, the holes of a file, private memory for its state, and the host's open files. The policy
 * makes no system call itself, so that it also runs in a simulation.
 */

#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <unistd.h>

#include "common/proc.h"
#include "include/arithmetic.h"
#include "include/os.h"
#include "include/platform.h"
#include "shim/fd/fd.h"
#include "shim/guard/guard.h"
#include "shim/guard/sandbox.h"
#include "shim/os/machine.h"
#include "shim/platform/platform.h"
#include "shim/process.h"

/* ------------------------------------------------------------
 * The parts of the platform that look at the host itself: its executable, directory and memory.
 */

/*
 * The kernel makes each load from the host's memory, and reports a bad address. process_vm_readv
 * needs no fd, but a seccomp filter may kill for it. Under one, /proc/self/mem is read instead, by
 * calls that the dynamic linker makes too.
 */

enum { PATH_BYTES = 1024 };

/* A handle is an fd, or this bit and the thread's id. */
enum { BY_PROCESS = 1 << 30 };

static _Atomic bool kernel_lacks_vm_read;

/* 0 after an error that may pass. */
static __attribute__((noinline)) uint64_t hash_of_program(void)
{
    /* What the kernel adds once an upgrade has replaced the file. */
    static const char deleted[] = " (deleted)";
    const size_t ending = sizeof deleted - 1;
    char path[PATH_BYTES];
    const long got = OS_CALL(readlinkat, AT_FDCWD, "/proc/self/exe", path, sizeof path);
    if (got < 0 && errno == ENOMEM)
        return 0;
    size_t end = got > 0 && got < PATH_BYTES ? (size_t)got : 0;
    if (end > ending && same_bytes(ITEMS(path, end - ending, ending), ITEMS(deleted, 0, ending)))
        end -= ending;
    size_t start = end;
    while (start > 0 && path[start - 1] != '/')
        start--;
    return hash_of(ITEMS(path, start, end - start));
}

static bool host_runs_program(const struct platform *self, const char *name)
{
    (void)self;
    static _Atomic uint64_t program;
    if (PEEK(program) == 0)
        POKE(program, hash_of_program());
    return PEEK(program) == hash_of(text_bytes(name, strlen(name)));
}

static bool host_is_known_server(const struct platform *self)
{
    (void)self;
    return server_is_known();
}

static bool host_has_file(const struct platform *self, const char *name)
{
    (void)self;
    struct stat unused;
    return OS_CALL(newfstatat, AT_FDCWD, name, &unused, 0) == 0;
}

static int32_t host_open_memory(const struct platform *self)
{
    (void)self;
    if (sandbox_forbids_us())
        return -1;
    if (!PEEK(kernel_lacks_vm_read) && filter_status() == FILTER_NONE && !sandbox_has_filter())
        return BY_PROCESS | (int32_t)OS_CALL(gettid);
    if (!own_fd_enter())
        return -1;
    const int32_t fd = own_fd_open("/proc/self/mem");
    if (fd < 0)
        own_fd_leave();
    return fd;
}

static bool host_copy_memory(const struct platform *self, int32_t handle,
                             const struct addresses *from, struct buffer to)
{
    (void)self;
    const size_t bytes = to.length / from->count;
    struct iovec theirs[COUNT_OF(from->each)];
    for (uint32_t i = 0; i < from->count; i++) {
        theirs[i] = (struct iovec){(void *)from->each[i], bytes};
        if (!(handle & BY_PROCESS) &&
            OS_CALL(pread64, handle, buffer_part(to, i * bytes, bytes).start, bytes,
                    from->each[i]) != (long)bytes)
            return false;
    }
    if (!(handle & BY_PROCESS))
        return true;
    const struct iovec ours = {to.start, to.length};
    const long got = OS_CALL(process_vm_readv, handle & ~BY_PROCESS, &ours, 1, theirs, from->count);
    if (got < 0 && (errno == ENOSYS || errno == EPERM))
        POKE(kernel_lacks_vm_read, true);
    return got == (long)to.length;
}

static void host_close_memory(const struct platform *self, int32_t handle)
{
    (void)self;
    if (!(handle & BY_PROCESS))
        own_fd_leave();
}

/* ------------------------------------------------------------
 * The part of the platform that looks at other pages of the file that the host is reading.
 */

/*
 * RWF_NOWAIT copies a page only if it is cached. But a seccomp filter may kill for preadv2, and no
 * call that would find that out is itself sure to be allowed. So under a filter a page is copied by
 * pread, which the dynamic linker makes too, once its hint has had time to bring it.
 */

/* Of the kernel, the file system or a filter. Any other error may pass. */
static bool is_refusal(int error)
{
    return error == ENOSYS || error == EOPNOTSUPP || error == EINVAL || error == EPERM;
}

static enum file_copy file_copy(const struct platform *self, int32_t fd, uint64_t offset, bool due,
                                struct buffer to)
{
    (void)self;
    const enum filter_status filter = filter_status();
    const bool filtered = filter == FILTER_PRESENT;
    /* Where the kernel counts no input, reads may bypass the cache, and each copy would wait. */
    if (filtered && PEEK(fd_slot(fd)->accounting) >= ACCOUNTING_PARTIAL)
        return FILE_COPY_REFUSED;
    if (filter == FILTER_UNKNOWN || (filtered && !due))
        return FILE_COPY_NOT_YET;
    const struct iovec vector = {to.start, to.length};
    const long got = filtered ? OS_CALL(pread64, fd, to.start, to.length, offset)
                              : OS_CALL(preadv2, fd, &vector, 1, offset, 0, RWF_NOWAIT);
    if (got < 0)
        return is_refusal(errno) ? FILE_COPY_REFUSED : FILE_COPY_NOT_YET;
    return (size_t)got == to.length ? FILE_COPY_DONE
           : got == 0               ? FILE_COPY_EMPTY
                                    : FILE_COPY_NOT_YET;
}

/* ------------------------------------------------------------
 * Which parts of a file a hint would really have to fetch.
 */

/*
 * A hint for a hole fills memory with zeros. SEEK_DATA would find holes, but moves the host's file
 * offset. FIEMAP takes the file's lock, so it is used only where the file's size shows a hole.
 */

enum { STAT_BLOCK_BYTES = 512, MOST_RUNS = 64 };

static bool has_no_holes(int32_t fd)
{
    struct stat status;
    return OS_CALL(fstat, fd, &status) == 0 &&
           (S_ISBLK(status.st_mode) || status.st_blocks >= status.st_size / STAT_BLOCK_BYTES);
}

/*
 * Narrows the range to its first run of blocks. Those allocated and never written count as holes.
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

static enum absence file_map_find_absent(const struct platform *self, int32_t fd, uint64_t *from,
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

/* ---- The size of the kernel's readahead ---- */

struct readahead_look {
    uint64_t device;
    uint64_t kib;
    bool made;
    bool found;
};

static void look_in(struct readahead_look *look, const char *head, const char *tail)
{
    char path[80], text[24] = {0};
    size_t length = 0;
    append_text(BUFFER_OF(path), &length, head);
    proc_append_number(BUFFER_OF(path), &length, major(look->device));
    append_text(BUFFER_OF(path), &length, ":");
    proc_append_number(BUFFER_OF(path), &length, minor(look->device));
    append_text(BUFFER_OF(path), &length, tail);
    const int fd = own_fd_open(path);
    if (fd < 0)
        return;
    OS_CALL(read, fd, text, sizeof text - 1);
    own_fd_close();
    look->found = proc_take_number(&(const char *){text}, &look->kib);
}

/* A partition has that of its disk. */
static void look_up_readahead(void *argument)
{
    struct readahead_look *const look = argument;
    look_in(look, "/sys/class/bdi/", "/read_ahead_kb");
    if (!look->found)
        look_in(look, "/sys/dev/block/", "/../bdi/read_ahead_kb");
}

/* It is the size that sysfs gave when the thread first asked. */
static bool readahead_size_of(const struct platform *self, uint64_t device, uint64_t *bytes)
{
    static PER_THREAD struct readahead_look latest;
    (void)self;
    /* Only the operator's figures need it. */
    if ((!latest.made || latest.device != device) && shim_reports() && !sandbox_forbids_us()) {
        struct readahead_look look = {.device = device, .made = true};
        apart_run(look_up_readahead, &look);
        latest = look;
    }
    *bytes = scale(latest.kib, KIB, 1);
    return latest.found && latest.device == device;
}

/* ---- Private memory, and the host's open files ---- */

/* Mapped on first use, and never unmapped. */
struct region {
    void *_Atomic start;
    _Atomic size_t bytes;
};

static struct region states[PLATFORM_AREAS];

static void *map(struct region *region, size_t bytes, bool create)
{
    void *start = atomic_load_explicit(&region->start, memory_order_acquire);
    if (LIKELY(start || !create))
        return start;
    void *const mapped = mapping_make(bytes, &private_mapping);
    if (!mapped)
        return NULL;
    /* A huge page would make all of it resident. Row data has no place in a core dump. */
    OS_CALL(madvise, mapped, bytes, MADV_NOHUGEPAGE);
    OS_CALL(madvise, mapped, bytes, MADV_DONTDUMP);
    POKE(region->bytes, bytes);
    if (atomic_compare_exchange_strong(&region->start, &start, mapped))
        return mapped;
    mapping_remove(mapped, bytes, &private_mapping);
    return start;
}

static void wipe(struct region *region)
{
    void *const start = atomic_load_explicit(&region->start, memory_order_acquire);
    const size_t bytes = PEEK(region->bytes);
    /* The kernel refuses for locked memory. */
    if (start && OS_CALL(madvise, start, bytes, MADV_DONTNEED) != 0) {
        UNPOISON(start, bytes);
        fill_bytes((struct buffer){start, bytes}, 0);
    }
}

static void *state(const struct platform *self, uint32_t area, size_t bytes, bool create)
{
    (void)self;
    return map(&AT(states, area), bytes, create);
}

static bool find_part(const struct platform *self, int32_t fd, uint32_t part, uint64_t now_ns,
                      struct open_file *found)
{
    (void)self;
    found->fd = identity_find_part(fd, part, now_ns);
    if (found->fd < 0)
        return false;
    found->id = PEEK(fd_slot(found->fd)->id);
    found->device = PEEK(fd_slot(found->fd)->device);
    found->bytes = PEEK(fd_slot(found->fd)->bytes);
    return true;
}

void platform_wipe(void)
{
    FOR_EACH (region, states)
        wipe(region);
}

static void release_state(const struct platform *self)
{
    (void)self;
    if (sandbox_forbids_us() || !own_fd_enter())
        return;
    platform_wipe();
    own_fd_leave();
}

const struct platform shim_platform = {
    state,
    release_state,
    find_part,
    host_runs_program,
    host_is_known_server,
    host_open_memory,
    host_copy_memory,
    host_close_memory,
    file_copy,
    host_has_file,
    memory_free_for,
    file_map_find_absent,
    readahead_size_of,
};
