/*
 * Answers the system calls that a scout's filter traps, so that the scout goes on as its backend
 * will. A read that would wait is reported and gets an empty page. A write seems to succeed. A
 * table's file is borrowed from the backend, and the client's input comes from a copy. Any call
 * that has no answer here, such as a wait for a lock or for more input, ends the scout. Safety does
 * not rest on any of this.
 */

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "include/arithmetic.h"
#include "policy/sources/postgres/page_layout.h"
#include "shim/os/machine.h"
#include "shim/scout/child.h"
#include "shim/scout/executor.h"
#include "shim/scout/loans.h"

/* Even opening a file can be seen from outside, so any that is not lent is this empty one. */
enum { IMAGINED_FD = INT32_MAX - 1, FILES = 2048, SENT_BY_SECCOMP = 1 };

/* A longer run is a sequential scan, which hints for single blocks would only slow down. */
enum { LONGEST_RUN_BLOCKS = 4 };

static struct scout_brief brief;
static uint32_t found;

static BULKY struct file_use {
    uint32_t fd_plus_one;
    uint32_t run_blocks;
    uint64_t run_end;
    uint64_t grown_bytes;
    struct file_facts facts;
    struct file_shape shape;
    bool has_tried_first_page;
} files[FILES];

void emulation_begin(const struct scout_brief *given)
{
    brief = *given;
    executor_begin(brief.frame);
}

/* Fds that are equal modulo the size take turns. */
static struct file_use *begin_use(int32_t fd, struct file_facts facts)
{
    struct file_use *const file = &AT(files, (uint32_t)fd % FILES);
    *file = (struct file_use){(uint32_t)fd + 1, .facts = facts, .shape.kind = facts.kind};
    return file;
}

static struct file_use *use_of(int32_t fd)
{
    struct file_use *const file = &AT(files, (uint32_t)fd % FILES);
    return file->fd_plus_one == (uint32_t)fd + 1 && fd != IMAGINED_FD
               ? file
               : begin_use(fd, brief.describe(fd));
}

/* ---- Reads ---- */

static bool is_in_a_long_run(struct block block)
{
    struct file_use *const file = use_of(block.fd);
    file->run_blocks = block.offset == file->run_end ? file->run_blocks + 1 : 1;
    file->run_end = block.offset + SCOUTED_BLOCK_BYTES;
    return file->run_blocks > LONGEST_RUN_BLOCKS;
}

/* Unlike a read that must not wait, this fetches nothing, and all file systems can answer it. */
static bool is_cached(struct block block)
{
    static void *view;
    const uint64_t before = block.offset % machine_page_bytes;
    const size_t bytes = before + SCOUTED_BLOCK_BYTES;
    uint8_t resident[SCOUTED_BLOCK_BYTES / PAGE_BYTES] = {1, 1};
    void *const mapped =
        (void *)OS_CALL(mmap, view, bytes, PROT_NONE, (MAP_PRIVATE | (view ? MAP_FIXED : 0)),
                        block.fd, block.offset - before);
    view = mapped == MAP_FAILED ? NULL : mapped;
    return view && OS_CALL(mincore, view, bytes, resident) == 0 && (resident[0] & resident[1] & 1);
}

static void report(struct block block)
{
    if (!brief.is_wanted())
        scout_exit(OBSTACLE_NONE);
    __typeof__(*brief.report->finds) *const find = &AT(brief.report->finds, found);
    POKE(find->fd, block.fd);
    POKE(find->number, (uint32_t)(block.offset / SCOUTED_BLOCK_BYTES));
    atomic_store(&brief.report->found, ++found);
    if (found == brief.orders.finds)
        scout_exit(OBSTACLE_NONE);
}

static bool read_truly(struct block block, struct buffer contents)
{
    if (OS_CALL(pread64, block.fd, contents.start, contents.length, block.offset, 0, REAL_READ) !=
        (long)contents.length)
        return false;
    page_learn_shape(&use_of(block.fd)->shape, (struct bytes){contents.start, contents.length});
    return true;
}

/* A file's first page tells its kind and its root, so that is looked at first if it is cached. */
static void invent(struct block block, struct buffer contents)
{
    struct file_use *const file = use_of(block.fd);
    const struct block first = {block.fd, 0};
    if (!file->has_tried_first_page && block.offset > 0 && is_cached(first))
        read_truly(first, contents);
    file->has_tried_first_page = true;
    page_make_empty(&file->shape,
                    file->facts.segment * PG_SEGMENT_BLOCKS +
                        (uint32_t)(block.offset / PG_PAGE_BYTES),
                    executor_has_failed(), contents);
    executor_note_empty_page();
}

static void read_block(struct block block, struct buffer contents)
{
    const struct file_facts facts = use_of(block.fd)->facts;
    const bool is_requested = facts.id && brief.is_requested(facts.id, block.offset);
    const bool is_new = !is_requested && !facts.is_foreign;
    const bool in_a_scan = is_in_a_long_run(block) && is_new;
    const bool is_real = in_a_scan || is_requested || is_cached(block);
    const bool is_find = !is_real && is_new;
    ADD(brief.report->progress, is_find || is_requested);
    if (is_find)
        report(block);
    copies_make_room(contents);
    const bool is_needed = is_find && (facts.is_catalog || executor_needs_true_pages());
    if (!(is_real || is_needed) || !read_truly(block, contents))
        invent(block, contents);
}

struct transfer {
    int32_t fd;
    const struct iovec *parts;
    uint64_t count;
    uint64_t offset;
};

static int64_t emulate_read(struct transfer read)
{
    uint64_t done = 0;
    for (const struct iovec *part = read.parts; part < read.parts + read.count; part++) {
        const struct buffer whole = {part->iov_base, part->iov_len};
        if ((read.offset | whole.length) % SCOUTED_BLOCK_BYTES != 0)
            scout_exit(OBSTACLE_NONE);
        for (size_t at = 0; at < whole.length; at += SCOUTED_BLOCK_BYTES)
            read_block((struct block){read.fd, read.offset + done + at},
                       buffer_part(whole, at, SCOUTED_BLOCK_BYTES));
        done += whole.length;
    }
    return (int64_t)done;
}

/* ---- Other calls ---- */

static void grow(int32_t fd, uint64_t size)
{
    struct file_use *const file = use_of(fd);
    file->grown_bytes = most(file->grown_bytes, size);
}

static int64_t emulate_write(struct transfer write)
{
    uint64_t bytes = 0;
    for (const struct iovec *part = write.parts; part < write.parts + write.count; part++)
        bytes += part->iov_len;
    grow(write.fd, write.offset + bytes);
    return (int64_t)bytes;
}

static int64_t emulate_seek_to_end(int32_t fd)
{
    struct stat status = {0};
    OS_CALL(fstat, fd, &status);
    return (int64_t)most((uint64_t)status.st_size, use_of(fd)->grown_bytes);
}

/*
 * The scout shares its backend's table of fds, so a file that the backend opens is open here too.
 */
static int64_t emulate_open(const char *path, uint64_t flags)
{
    struct scout_report *const shared = brief.report;
    if (flags & O_CREAT || !path || !loan_path_is_allowed(path))
        return IMAGINED_FD;
    copy_bytes(BUFFER_OF(shared->path), text_bytes(path, strlen(path) + 1));
    const uint32_t asked = atomic_fetch_add(&shared->loans_asked, 1) + 1;
    while (atomic_load(&shared->loans_answered) != asked)
        scout_give_way();
    if (shared->loan.fd < 0)
        return IMAGINED_FD;
    begin_use(shared->loan.fd, shared->loan.facts);
    return shared->loan.fd;
}

static int64_t emulate_receive(int32_t fd, struct buffer room, uint64_t flags)
{
    struct bytes *const input = &brief.input.bytes;
    if (fd != brief.input.fd || input->length == 0 || flags != 0)
        return -EAGAIN;
    room.length = least(room.length, input->length);
    copy_from(room, *input, 0);
    *input = (struct bytes){input->start + room.length, input->length - room.length};
    return (int64_t)room.length;
}

static int64_t answer(int call, struct call_arguments arguments)
{
    const int32_t fd = (int32_t)arguments.each[0];
    const uint64_t second = arguments.each[1], third = arguments.each[2];
    const struct transfer plain = {fd, &(struct iovec){(void *)second, third}, 1,
                                   arguments.each[3]};
    const struct transfer vectored = {fd, (const struct iovec *)second, third, arguments.each[3]};
    switch (call) {
    case SYS_pread64:
    case SYS_preadv:
        return emulate_read(call == SYS_preadv ? vectored : plain);
    case SYS_pwrite64:
    case SYS_pwritev:
        return emulate_write(call == SYS_pwritev ? vectored : plain);
    case SYS_fallocate:
        grow(fd, third + arguments.each[3]);
        return 0;
    case SYS_write:
    case SYS_sendto:
        return (int64_t)third;
    case SYS_recvfrom:
        return emulate_receive(fd, (struct buffer){(uint8_t *)second, third}, arguments.each[3]);
    case SYS_openat:
        return emulate_open((const char *)second, third);
    case SYS_getpid: /* or OpenSSL would draw other random keys than the backend will */
        return brief.backend;
    case SYS_mremap: /* realloc then copies */
        return -ENOMEM;
    case SYS_close:
    case SYS_fadvise64:
    case SYS_fdatasync:
    case SYS_fsync:
    case SYS_kill:
    case SYS_rt_sigprocmask:
    case SYS_setitimer:
    case SYS_sync_file_range:
        return 0;
    default:
        if (call == SYS_lseek && third == SEEK_END)
            return emulate_seek_to_end(fd);
        if (call == SYS_futex && (second & (uint64_t)FUTEX_CMD_MASK) == FUTEX_WAKE)
            return 0;
        scout_exit(OBSTACLE_NONE);
    }
}

void emulation_answer(int number, siginfo_t *about, void *context)
{
    (void)number;
    if (about->si_code != SENT_BY_SECCOMP || about->si_arch != MACHINE_AUDIT_ARCH)
        scout_exit(OBSTACLE_NONE);
    scout_give_way();
    machine_answer_call(context, answer(about->si_syscall, machine_arguments_of(context)));
}
