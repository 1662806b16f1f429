/*
 * What the library knows about each of the host's fds, and how it asks the kernel when that may be
 * stale.
 */
#pragma once

#include <linux/magic.h>
#include <stdint.h>

#include "include/checked.h"
#include "include/outcome.h"
#include "include/relaxed.h"

/* ------------------------------------------------------------
 * What the kernel's count of a thread's input is worth, by file system.
 */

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

/*
 * What the shim believes about each of the host's fds. It can always be stale, since fds also
 * close and change behind the hooks. Fds that are equal modulo the table's size take turns.
 */

/* The simulator copies the table whenever another process runs. */
#ifndef FD_SLOTS
#define FD_SLOTS 4096
#endif

enum { NO_POSITION = -1, FIRST_READS = 2 };

enum fd_kind {
    FD_UNKNOWN,
    FD_EXCLUDED, /* by the path settings: its waits are counted, and that is all */
    FD_FILE,
    FD_IGNORED, /* a file in memory or on CephFS, for direct I/O, or excluded where nobody counts */
    FD_NO_FILE, /* a pipe, socket or terminal */
};

/* Counts that have yet to reach the shared state, and the last verdict. */
struct unreported {
    _Atomic uint64_t counts[TALLY_KINDS];
    _Atomic uint8_t pattern;
    _Atomic uint8_t reason;
};

struct fd_entry {
    /* Used by every read. */
    _Atomic uint32_t fd_plus_one;
    _Atomic uint8_t kind;
    _Atomic bool position_sure; /* a seek has told it since the last read */
    _Atomic bool seekable;      /* so it is no pipe or socket */
    _Atomic uint8_t accounting;
    _Atomic bool recognised;      /* a source has known the content of one of its reads */
    _Atomic bool said_random;     /* the host has, by POSIX_FADV_RANDOM */
    _Atomic uint8_t wanted_reads; /* that the policy is to be shown, cached or not */
    _Atomic bool has_stream; /* those are for a scan, and not only to see the kernel read ahead */
    _Atomic uint8_t host_hints_unread;
    _Atomic uint8_t page_kind;   /* of the last page that was followed, for scouts */
    _Atomic uint32_t total_hint; /* where its totals were last found */
    _Atomic int64_t position;
    _Atomic uint32_t reads;
    _Atomic uint32_t reads_reported;
    _Atomic uint32_t host_hint_read; /* `reads` at the host's last hint, plus one */
    _Atomic uint32_t part;
    _Atomic uint64_t host_hint_end;
    _Atomic uint32_t unseen_hits;  /* cached reads, since the policy was shown a sample of them */
    _Atomic uint32_t sampled_page; /* of that sample */

    /* Known for an FD_FILE or FD_EXCLUDED. */
    _Atomic uint64_t device;
    _Atomic uint64_t inode;
    _Atomic uint64_t id; /* as `struct file` has it */
    _Atomic uint64_t series;
    _Atomic uint64_t bytes;
    _Atomic uint64_t name; /* of the series, if that is a number; or else 0 */
    _Atomic uint64_t confirmed_ns;

    struct unreported unreported;
} __attribute__((aligned(64)));

extern INTERNAL struct fd_entry fd_table[FD_SLOTS];

/* What was still unreported of files whose slots were given up. */
extern INTERNAL struct unreported fd_orphans;

static inline struct fd_entry *fd_slot(int fd)
{
    return &fd_table[(uint32_t)fd % FD_SLOTS];
}

/* NULL if nothing is believed about the fd. */
static inline struct fd_entry *fd_find(int fd)
{
    struct fd_entry *entry = fd_slot(fd);
    return fd >= 0 && PEEK(entry->fd_plus_one) == (uint32_t)fd + 1 ? entry : 0;
}

struct fd_entry *fd_claim(int fd);

static inline struct fd_entry *fd_get(int fd)
{
    struct fd_entry *entry = fd_slot(fd);
    return LIKELY(PEEK(entry->fd_plus_one) == (uint32_t)fd + 1) ? entry : fd_claim(fd);
}

/* The fd that an entry is about, or -1. */
static inline int fd_of(const struct fd_entry *entry)
{
    return (int)(PEEK(entry->fd_plus_one) - 1);
}

void fd_forget(struct fd_entry *entry);

/* Takes the result of a seek. */
static inline void fd_note_position(struct fd_entry *entry, int64_t position)
{
    if (UNLIKELY(PEEK(entry->kind) == FD_NO_FILE))
        POKE(entry->kind, FD_UNKNOWN);
    POKE(entry->position, position);
    POKE(entry->position_sure, true);
    POKE(entry->seekable, true);
}

/* Takes the host's own posix_fadvise, of a range that has this end. */
void fd_note_advice(struct fd_entry *entry, int advice, uint64_t end);

static inline bool fd_has_unreported(const struct fd_entry *entry)
{
    return PEEK(entry->reads) != PEEK(entry->reads_reported) ||
           PEEK(entry->unreported.counts[COUNT_HINTS]) ||
           PEEK(entry->unreported.counts[COUNT_USED_BYTES]);
}

static inline uint64_t unreported_take(struct unreported *from, size_t counter)
{
    return PEEK(from->counts[counter]) ? atomic_exchange(&AT(from->counts, counter), 0) : 0;
}

void unreported_move(struct unreported *to, struct unreported *from);

/* The reads since this was last called. */
static inline uint32_t fd_take_unreported_reads(struct fd_entry *entry)
{
    const uint32_t reads = PEEK(entry->reads);
    const uint32_t unreported = reads - atomic_exchange(&entry->reads_reported, reads);
    /* Threads that race on one fd can step the count back. */
    return unreported < INT32_MAX ? unreported : 0;
}

/* No slot from this one up has ever been used. */
uint32_t fd_slots_used(void);

/* ------------------------------------------------------------
 * Asks the kernel what an fd is. It never opens or duplicates a file.
 */

/* The kernel's first readahead covers most of a file smaller than this. */
#define SMALL_FILE_BYTES (64 * KIB)

/* What a file is to be taken for. Its path is NULL if that is not to be had. */
typedef enum fd_kind path_filter(const char *path);
void identity_start(path_filter *filter);

/*
 * Whether the fd is a file to fetch for, asking again unless it was asked a moment ago. A file
 * under `least_bytes` that is not yet known is not worth the questions, and stays unknown.
 */
bool identity_confirm(struct fd_entry *entry, int fd, uint64_t least_bytes, uint64_t now_ns);

/* Whether the fd is a regular file, at the cost of one system call at most. */
bool identity_is_file(struct fd_entry *entry, int fd);

/* A guess that costs nothing: a new fd is taken to be like the last that was asked about. */
bool identity_is_likely_file(const struct fd_entry *entry);

/* Asks about some of the files that the host has only sought in so far. */
void identity_confirm_unknown(uint64_t now_ns);

/* A confirmed fd for that part of the series to which `fd` belongs, or -1. */
int identity_find_part(int fd, uint32_t part, uint64_t now_ns);

/* Likewise, of the series whose name is this number. */
int identity_find_named(uint32_t name, uint32_t part, uint64_t now_ns);

/* When the file was made, or 0 if its file system does not say or it is not safe to ask. */
uint64_t birth_of(int fd);
