/*
 * Keeps the table of the host's fds, and finds out what file an fd stands for. It never opens or
 * duplicates a file: closing the copy would release the host's locks on it.
 */

#include <fcntl.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "common/proc.h"
#include "include/arithmetic.h"
#include "include/os.h"
#include "shim/fd/fd.h"

BULKY struct fd_entry fd_table[FD_SLOTS];
struct unreported fd_orphans;
static _Atomic uint32_t slots_used;

void unreported_move(struct unreported *to, struct unreported *from)
{
    for (size_t i = 0; i < TALLY_KINDS; i++)
        if (PEEK(from->counts[i]))
            ADD(to->counts[i], unreported_take(from, i));
}

void fd_forget(struct fd_entry *entry)
{
    if (fd_of(entry) >= 0 && fd_has_unreported(entry)) {
        if (PEEK(entry->seekable) && PEEK(entry->kind) != FD_NO_FILE)
            ADD(fd_orphans.counts[COUNT_READS], fd_take_unreported_reads(entry));
        unreported_move(&fd_orphans, &entry->unreported);
    }
    POKE(entry->fd_plus_one, 0);
}

struct fd_entry *fd_claim(int fd)
{
    struct fd_entry *entry = fd_slot(fd);
    fd_forget(entry);
    POKE(entry->kind, FD_UNKNOWN);
    POKE(entry->position_sure, false);
    POKE(entry->seekable, false);
    POKE(entry->accounting, ACCOUNTING_UNKNOWN);
    POKE(entry->recognised, false);
    POKE(entry->said_random, false);
    POKE(entry->wanted_reads, 0);
    POKE(entry->position, NO_POSITION);
    POKE(entry->reads, 0);
    POKE(entry->reads_reported, 0);
    POKE(entry->unseen_hits, 0);
    POKE(entry->host_hint_read, 0);
    POKE(entry->host_hints_unread, 0);
    POKE(entry->page_kind, 0);
    POKE(entry->total_hint, 0);
    POKE(entry->unreported.reason, REASON_NO_PATTERN);
    POKE(entry->fd_plus_one, (uint32_t)fd + 1);
    const uint32_t slot = (uint32_t)(entry - fd_table);
    if (slot >= PEEK(slots_used))
        POKE(slots_used, slot + 1);
    return entry;
}

void fd_note_advice(struct fd_entry *entry, int advice, uint64_t end)
{
    if (advice == POSIX_FADV_RANDOM || advice == POSIX_FADV_NORMAL ||
        advice == POSIX_FADV_SEQUENTIAL)
        POKE(entry->said_random, advice == POSIX_FADV_RANDOM);
    if (advice != POSIX_FADV_WILLNEED)
        return;
    const uint32_t reads_since = PEEK(entry->reads) + 1 - PEEK(entry->host_hint_read);
    POKE(entry->host_hints_unread,
         (uint8_t)least(excess(PEEK(entry->host_hints_unread), reads_since) + 1, UINT8_MAX));
    POKE(entry->host_hint_end, end);
    POKE(entry->host_hint_read, PEEK(entry->reads) + 1);
}

uint32_t fd_slots_used(void)
{
    return PEEK(slots_used);
}

#define CONFIRMATION_LASTS_NS (10 * MILLISECOND)

enum {
    PATH_BYTES = 1024, /* hooks may run on a small stack */
    MOST_PART_DIGITS = 6,
    MOST_NAME_DIGITS = 10,
    REMEMBERED_DEVICES = 7,
    FDS_IDENTIFIED_PER_SEARCH = 32,
    CEPH_MAGIC = 0x00c36400, /* the headers have it only from Linux 5.17 on */
};

static path_filter *kind_of_path;
static _Atomic bool last_was_file;

void identity_start(path_filter *filter)
{
    kind_of_path = filter;
}

static bool lives_in_memory(uint32_t type)
{
    return type == TMPFS_MAGIC || type == RAMFS_MAGIC || type == HUGETLBFS_MAGIC ||
           type == PROC_SUPER_MAGIC || type == SYSFS_MAGIC || type == DEBUGFS_MAGIC ||
           type == TRACEFS_MAGIC || type == CGROUP_SUPER_MAGIC || type == CGROUP2_SUPER_MAGIC;
}

/*
 * CephFS widens each hint to a whole stripe unit, 4 MiB by default, and does not say so. None of
 * the limits on what is fetched could be kept there.
 */
static bool widens_hints(uint32_t type)
{
    return type == CEPH_MAGIC;
}

/* Small files are many, so the answer is kept for their device. */
static enum accounting accounting_on(uint64_t device, int fd)
{
    static _Atomic uint64_t answers[REMEMBERED_DEVICES];
    _Atomic uint64_t *const slot = &answers[device % REMEMBERED_DEVICES];
    uint64_t answer = PEEK(*slot);
    if (answer == 0 || answer >> 8 != device) {
        struct statfs system = {0};
        if (OS_CALL(fstatfs, fd, &system) != 0)
            return ACCOUNTING_PARTIAL;
        answer = device << 8 | accounting_of((uint32_t)system.f_type);
        POKE(*slot, answer);
    }
    return (enum accounting)(uint8_t)answer;
}

/* The number with which the text ends, and where that starts. */
static uint64_t last_number(const char *text, size_t length, size_t most_digits, size_t *start)
{
    uint64_t number = 0, unit = 1;
    for (*start = length; *start > 0 && length - *start < most_digits && text[*start - 1] >= '0' &&
                          text[*start - 1] <= '9';
         unit *= 10)
        number += unit * (uint64_t)(text[--*start] - '0');
    return number;
}

/* Large data is often kept in a series of files: NAME, NAME.1, NAME.2 and so on. */
static void name_series(struct fd_entry *entry, const char *path, size_t length)
{
    size_t start;
    const uint64_t part = last_number(path, length, MOST_PART_DIGITS, &start);
    const bool numbered = start > 0 && start < length && path[start - 1] == '.';
    const size_t stem = numbered ? start - 1 : length;
    const uint64_t name = last_number(path, stem, MOST_NAME_DIGITS, &start);

    POKE(entry->series, length ? hash_of(text_bytes(path, stem)) : PEEK(entry->inode));
    POKE(entry->part, numbered ? (uint32_t)part : 0);
    POKE(entry->name, start > 0 && path[start - 1] == '/' ? name : 0);
}

static __attribute__((noinline)) enum fd_kind admit(struct fd_entry *entry, int fd,
                                                    bool block_device)
{
    struct statfs system;
    if (OS_CALL(fstatfs, fd, &system) != 0 ||
        (!block_device &&
         (lives_in_memory((uint32_t)system.f_type) || widens_hints((uint32_t)system.f_type))))
        return FD_IGNORED;
    POKE(entry->accounting, (uint8_t)accounting_of((uint32_t)system.f_type));

    char path[PATH_BYTES];
    /* One that fills the buffer may have been cut, and counts as not to be had. */
    const size_t length = proc_name_of_fd(fd, BUFFER_OF(path)) % sizeof path;
    path[length] = '\0';
    name_series(entry, path, length);
    /* A file system soon gives a removed file's inode to another. */
    const uint64_t born = birth_of(fd);
    const uint64_t marks[] = {PEEK(entry->device), PEEK(entry->inode),
                              born ? born : hash_of(text_bytes(path, length))};
    POKE(entry->id, hash_of(BYTES_OF(marks)));
    return kind_of_path(length ? path : NULL);
}

static bool find_file(struct fd_entry *entry, int fd, struct stat *status)
{
    const bool is_file =
        OS_CALL(fstat, fd, status) == 0 && (S_ISREG(status->st_mode) || S_ISBLK(status->st_mode));
    POKE(last_was_file, is_file);
    POKE(entry->seekable, is_file);
    return is_file;
}

static enum fd_kind examine(struct fd_entry *entry, int fd, uint64_t least_bytes)
{
    struct stat status;
    if (!find_file(entry, fd, &status))
        return FD_NO_FILE;
    const bool block_device = S_ISBLK(status.st_mode);
    const uint64_t device = block_device ? status.st_rdev : status.st_dev;
    const uint64_t bytes = block_device ? INT64_MAX : (uint64_t)status.st_size;
    const bool known = PEEK(entry->kind) == FD_FILE && PEEK(entry->device) == device &&
                       PEEK(entry->inode) == status.st_ino;
    POKE(entry->bytes, bytes);
    if (!known && bytes < least_bytes) {
        POKE(entry->accounting, (uint8_t)accounting_on(device, fd));
        return FD_UNKNOWN;
    }

    const long flags = OS_CALL(fcntl, fd, F_GETFL);
    if (flags < 0 || (flags & O_DIRECT))
        return FD_IGNORED;
    POKE(entry->device, device);
    POKE(entry->inode, status.st_ino);
    return known ? FD_FILE : admit(entry, fd, block_device);
}

bool identity_confirm(struct fd_entry *entry, int fd, uint64_t least_bytes, uint64_t now_ns)
{
    const uint64_t age_ns = distance(now_ns, PEEK(entry->confirmed_ns));
    const bool just_found_small = age_ns == 0 && PEEK(entry->bytes) < least_bytes;
    if (PEEK(entry->kind) == FD_UNKNOWN ? !just_found_small : age_ns > CONFIRMATION_LASTS_NS) {
        POKE(entry->kind, (uint8_t)examine(entry, fd, least_bytes));
        POKE(entry->confirmed_ns, now_ns);
    }
    return PEEK(entry->kind) == FD_FILE;
}

bool identity_is_file(struct fd_entry *entry, int fd)
{
    struct stat status;
    if (PEEK(entry->kind) == FD_UNKNOWN && !PEEK(entry->seekable) && !find_file(entry, fd, &status))
        POKE(entry->kind, FD_NO_FILE);
    return PEEK(entry->kind) <= FD_FILE;
}

bool identity_is_likely_file(const struct fd_entry *entry)
{
    return PEEK(entry->kind) <= FD_FILE && (PEEK(entry->seekable) || PEEK(last_was_file));
}

void identity_confirm_unknown(uint64_t now_ns)
{
    uint32_t identified = 0;
    for (uint32_t slot = fd_slots_used(); slot-- > 0 && identified < FDS_IDENTIFIED_PER_SEARCH;) {
        struct fd_entry *entry = &fd_table[slot];
        if (fd_of(entry) >= 0 && PEEK(entry->kind) == FD_UNKNOWN && PEEK(entry->seekable)) {
            identity_confirm(entry, fd_of(entry), 0, now_ns);
            identified++;
        }
    }
}

/* Its series is known by its name, unless that is 0. */
struct sought_part {
    uint64_t series;
    uint32_t name;
    uint32_t part;
};

static bool is_part(const struct fd_entry *entry, struct sought_part sought)
{
    return PEEK(entry->kind) == FD_FILE && PEEK(entry->part) == sought.part &&
           (sought.name ? PEEK(entry->name) == sought.name : PEEK(entry->series) == sought.series);
}

/* A host seeks the end of every part to learn their size, so each has an entry. */
static int find_among_all(struct sought_part sought, uint64_t now_ns)
{
    uint32_t identified = 0;
    for (uint32_t slot = fd_slots_used(); slot-- > 0;) {
        struct fd_entry *entry = &fd_table[slot];
        const int fd = fd_of(entry);
        const bool candidate = is_part(entry, sought) ||
                               (fd >= 0 && PEEK(entry->kind) == FD_UNKNOWN &&
                                PEEK(entry->seekable) && identified++ < FDS_IDENTIFIED_PER_SEARCH);
        if (fd >= 0 && candidate && identity_confirm(entry, fd, 0, now_ns) &&
            is_part(entry, sought))
            return fd;
    }
    return -1;
}

int identity_find_part(int fd, uint32_t part, uint64_t now_ns)
{
    struct fd_entry *entry = fd_find(fd);
    if (!entry || !identity_confirm(entry, fd, 0, now_ns))
        return -1;
    return PEEK(entry->part) == part
               ? fd
               : find_among_all((struct sought_part){PEEK(entry->series), 0, part}, now_ns);
}

int identity_find_named(uint32_t name, uint32_t part, uint64_t now_ns)
{
    static PER_THREAD int last_fd;
    const struct sought_part sought = {.name = name, .part = part};
    struct fd_entry *entry = fd_find(last_fd);
    if (!entry || !is_part(entry, sought) || !identity_confirm(entry, last_fd, 0, now_ns) ||
        !is_part(entry, sought))
        last_fd = name ? find_among_all(sought, now_ns) : -1;
    return last_fd;
}
