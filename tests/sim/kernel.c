#include "tests/sim/kernel.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/uio.h>

#include "common/state_file.h"
#include "include/os.h"
#include "shim/backend/backend.h"
#include "shim/os/clock.h"

/* As measured on a small virtual machine. */
enum { CLOCK_NS = 20, CALL_NS = 200, OPEN_NS = 5000, MEMORY_COPY_NS = 2000 };
enum { STATE_FD = 100, TEXT_FD, MACHINE_KIB = 10 << 20, STACK_BYTES = 8 << 20 };

struct kernel *kernel;

/* Of the file in /proc that is open. */
static char text[128];

void kernel_start(const struct scenario *scenario)
{
    /* A run touches few of its pages, and calloc would clear them all. */
    kernel = mmap(NULL, sizeof *kernel, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (kernel == MAP_FAILED)
        abort();
    kernel->scenario = scenario;
    kernel->queues[0].disk = scenario->disk;
    kernel->queues[1].disk = scenario->second_disk;
    for (uint32_t file = 0; file < FILES; file++) {
        kernel->files[file].queue = &kernel->queues[file > 0 && scenario->second_disk];
        kernel->files[file].room_pages = scenario->cache_blocks * SIM_BLOCK / PAGE_BYTES;
        kernel->files[file].said_random = scenario->says_random;
    }
    for (uint64_t page = 0; page < scenario->cached_blocks * SIM_BLOCK / PAGE_BYTES; page++)
        kernel->files[0].pages[page].ready_ns = 1;
}

void kernel_stop(void)
{
    for (uint32_t i = 0; i < kernel->mapping_count; i++)
        munmap(kernel->mappings[i].start, kernel->mappings[i].length);
    munmap(kernel, sizeof *kernel);
    kernel = NULL;
}

static uint32_t file_of(long fd)
{
    return fd < INDEX_FD ? 0 : fd == INDEX_FD ? 1 : 2;
}

static bool counts_input(void)
{
    return !kernel->scenario->unaccounted && !kernel->scenario->reads_bypass_cache;
}

static void end_call(struct call_result call)
{
    struct thread *thread = &kernel->current->threads[kernel->current->thread];
    kernel->current->now_ns = call.done_ns;
    thread->input_bytes += counts_input() ? call.fetched_bytes : 0;
    thread->sleeps += call.slept;
}

void kernel_read(int32_t fd, uint64_t offset, uint64_t length)
{
    struct process *process = kernel->current;
    struct cached_file *file = &kernel->files[file_of(fd)];
    const uint64_t began_ns = process->now_ns;
    const struct call_result call =
        kernel->scenario->reads_bypass_cache
            ? (struct call_result){disk_request(file->queue, length, began_ns), length, true}
            : cache_read(file, &process->readaheads[file_of(fd)], offset, length, began_ns);
    end_call(call);
    kernel->result.waits += call.slept;
    kernel->result.wait_ns += call.slept ? call.done_ns - began_ns : 0;
    process->hinting = false;
}

void kernel_hint(int32_t fd, uint64_t offset, uint64_t length)
{
    struct cached_file *file = &kernel->files[file_of(fd)];
    struct result *result = &kernel->result;
    const struct call_result call = cache_hint(file, offset, length, kernel->current->now_ns);
    end_call(call);
    result->hints++;
    result->hinted_bytes += length;
    result->most_ahead_bytes =
        most(result->most_ahead_bytes, file->unread_hinted_pages * PAGE_BYTES);
}

static long advise(long fd, uint64_t offset, uint64_t length, long advice)
{
    struct process *process = kernel->current;
    static struct advice last;
    if (advice != POSIX_FADV_WILLNEED || length == 0 || fd < DATA_FD || fd >= FAKE_FDS)
        abort();
    /* The shim follows a long hint with its pieces, in case the kernel has cut it. */
    if (process->hinting && fd == last.fd && offset - last.offset < last.length)
        return 0;
    process->now_ns += process->hinting ? 0 : kernel->scenario->wake_ns;
    process->hinting = true;
    last = (struct advice){(int32_t)fd, (uint32_t)length, offset};
    kernel_hint((int32_t)fd, offset + (fd == SECOND_PART_FD ? PART_BYTES : 0), length);
    return 0;
}

static long fail(int error)
{
    errno = error;
    return -1;
}

static long describe_fd(long fd, struct stat *status)
{
    const struct process *process = kernel->current;
    const uint64_t bytes = fd == STATE_FD                    ? sizeof(struct state)
                           : fd == INDEX_FD                  ? process->index_bytes
                           : kernel->scenario->file_bytes    ? kernel->scenario->file_bytes
                           : process->split && fd < INDEX_FD ? PART_BYTES
                                                             : 2 * PART_BYTES;
    *status = (struct stat){.st_mode = S_IFREG | 0600,
                            .st_ino = (ino_t)fd,
                            .st_dev = fd >= INDEX_FD && kernel->scenario->second_disk,
                            .st_size = (off_t)bytes,
                            .st_blocks = (blkcnt_t)(bytes / 512)};
    return 0;
}

static long follow_link(const char *path, char *to, size_t room)
{
    static const char *const names[FAKE_FDS] = {[DATA_FD] = "table",
                                                [SECOND_PART_FD] = "table.1",
                                                [INDEX_FD] = "index",
                                                [OTHER_FD] = "other"};
    const char *program = kernel->scenario->program;
    if (strstr(path, "/exe"))
        return snprintf(to, room, "/bin/%s", program ? program : "reader");
    if (strstr(path, "/fd/"))
        return snprintf(to, room, "/data/%s", names[strtol(strrchr(path, '/') + 1, NULL, 10)]);
    return fail(EINVAL);
}

static long open_file(const char *path)
{
    const struct scenario *scenario = kernel->scenario;
    const uint64_t lived_ns = kernel->current->now_ns - START_NS;
    kernel->current->now_ns += OPEN_NS;
    if (strcmp(path, STATE_PATH) == 0)
        return STATE_FD;
    if (strstr(path, "/status"))
        snprintf(text, sizeof text, "Name:\treader\nSeccomp:\t0\n");
    else if (strstr(path, "/schedstat"))
        snprintf(text, sizeof text, "%lu %lu 0\n", lived_ns / 16, lived_ns / 15 * scenario->rivals);
    else if (strstr(path, "/bdi/0:"))
        snprintf(text, sizeof text, "%lu\n",
                 kernel->queues[strstr(path, "0:1/") != NULL].disk->readahead_bytes / KIB);
    else if (strstr(path, "/meminfo"))
        snprintf(text, sizeof text, "MemTotal: %d kB\nMemFree: %lu kB\n", MACHINE_KIB,
                 MACHINE_KIB / 10 + excess(scenario->free_bytes,
                                           scenario->evict_every_ns ? 0 : kernel->queues[0].bytes) /
                                        KIB);
    else
        return fail(ENOENT);
    return TEXT_FD;
}

static long read_text(char *to)
{
    const size_t length = strlen(text);
    memcpy(to, text, length + 1);
    text[0] = '\0';
    return (long)length;
}

/* Its stack is empty but for the address of its scan, and that lies in an image. */
static long copy_memory(const struct iovec *ours, const struct iovec *theirs, long count)
{
    static uint8_t image[IMAGE_BYTES];
    static uint64_t scan;
    static struct access built;
    struct process *process = kernel->current;
    const uintptr_t slot = process->scan_on_stack - (uintptr_t)theirs->iov_base;
    process->now_ns += MEMORY_COPY_NS + (uint64_t)count * CALL_NS;
    kernel->result.copies++;
    if (process->access.list && (kernel->result.copies == 1 || built.list != process->access.list ||
                                 built.current != process->access.current)) {
        built = process->access;
        scan = build_scan((struct image){image, FAKE_IMAGE}, built.list, built.current);
    }
    if (slot < PAGE_BYTES) {
        memset(ours->iov_base, 0, ours->iov_len);
        memcpy((uint8_t *)ours->iov_base + slot, &scan, process->access.list ? sizeof scan : 0);
        return (long)ours->iov_len;
    }
    for (size_t i = 0; i < (size_t)count; i++) {
        const uintptr_t at = (uintptr_t)theirs[i].iov_base - FAKE_IMAGE;
        if (at > IMAGE_BYTES - theirs[i].iov_len)
            return fail(EFAULT);
        memcpy((uint8_t *)ours->iov_base + i * theirs[i].iov_len, &image[at], theirs[i].iov_len);
    }
    return (long)ours->iov_len;
}

static long map(void *at, size_t bytes, long protection, long flags, long fd)
{
    void *const start = mmap(at, bytes, (int)protection,
                             MAP_PRIVATE | MAP_ANONYMOUS | (int)(flags & MAP_FIXED), -1, 0);
    if (start == MAP_FAILED || kernel->mapping_count == MOST_MAPPINGS)
        abort();
    if (!at)
        kernel->mappings[kernel->mapping_count++] = (struct buffer){start, bytes};
    if (fd == STATE_FD)
        kernel->state = start;
    return (long)start;
}

static long swap_action(long number, const void *action, void *before)
{
    static uint64_t actions[2][4];
    if (before)
        memcpy(before, actions[number == SIGBUS], sizeof *actions);
    if (action)
        memcpy(actions[number == SIGBUS], action, sizeof *actions);
    return 0;
}

static long report_usage(struct rusage *usage)
{
    const struct thread *thread = &kernel->current->threads[kernel->current->thread];
    kernel->current->now_ns += kernel->scenario->usage_ns;
    *usage = (struct rusage){.ru_inblock = (long)(thread->input_bytes / 512),
                             .ru_nvcsw = (long)thread->sleeps};
    return 0;
}

long os_call(long a, long b, long c, long d, long e, long f, long number)
{
    (void)f;
    kernel->result.calls++;
    kernel->current->now_ns += number == SYS_fadvise64 ? 0 : CALL_NS;
    switch (number) {
    case SYS_fadvise64:
        return advise(a, (uint64_t)b, (uint64_t)c, d);
    case SYS_getrusage:
        return report_usage((struct rusage *)b);
    case SYS_fstat:
        return describe_fd(a, (struct stat *)b);
    case SYS_fstatfs:
        *(struct statfs *)b =
            (struct statfs){.f_type = counts_input() ? EXT4_SUPER_MAGIC : FUSE_SUPER_MAGIC};
        return 0;
    case SYS_newfstatat:
        *(struct stat *)c = (struct stat){.st_nlink = 3};
        return strcmp((const char *)b, "/proc/self/task") == 0 ? 0 : fail(ENOENT);
    case SYS_readlinkat:
        return follow_link((const char *)b, (char *)c, (size_t)d);
    case SYS_openat:
        return open_file((const char *)b);
    case SYS_read:
        return read_text((char *)b);
    case SYS_pread64: /* of a state file that has been set up */
        memset((void *)b, 1, (size_t)c);
        memcpy((void *)b, &state_signature, sizeof state_signature);
        return c;
    case SYS_process_vm_readv:
        return copy_memory((const struct iovec *)b, (const struct iovec *)d, e);
    case SYS_mmap:
        return map((void *)a, (size_t)b, c, d, e);
    case SYS_rt_sigaction:
        return swap_action(a, (const void *)b, (void *)c);
    case SYS_rt_sigprocmask:
        if (c)
            *(uint64_t *)c = 0;
        return 0;
    case SYS_sigaltstack:
        if (b)
            *(stack_t *)b = (stack_t){.ss_flags = SS_DISABLE};
        return 0;
    case SYS_prlimit64:
        *(struct rlimit *)d = (struct rlimit){STACK_BYTES, STACK_BYTES};
        return 0;
    case SYS_getpid:
    case SYS_getppid:
        return kernel->current->pid;
    case SYS_gettid:
        return kernel->current->pid * POOL_THREADS + (int32_t)kernel->current->thread;
    case SYS_close:
    case SYS_fcntl:
    case SYS_geteuid:
    case SYS_kill:
    case SYS_madvise:
    case SYS_prctl:
        return 0;
    case SYS_cachestat:
    case SYS_preadv2:
    case SYS_statx:
        return fail(ENOSYS);
    default:
        abort();
    }
}

void clock_start(void)
{
}

uint64_t clock_now_ns(void)
{
    kernel->result.clock_readings++;
    return kernel->current->now_ns += CLOCK_NS;
}

uint64_t clock_since_boot_ns(void)
{
    return kernel->current->now_ns;
}
