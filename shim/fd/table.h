/*
 * What the shim believes about each of the host's fds. It can always be stale, since fds also
 * close and change behind the hooks. Fds that are equal modulo the table's size take turns.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "include/relaxed.h"

enum { FD_SLOTS = 4096, NO_POSITION = -1 };

enum fd_kind {
    FD_UNKNOWN,
    FD_FILE,
    FD_IGNORED, /* a file that is excluded, in memory, or opened for direct I/O */
    FD_NO_FILE, /* a pipe, socket or terminal */
};

struct fd_entry {
    /* Used by every read. */
    _Atomic uint32_t fd_plus_one;
    _Atomic uint8_t kind;
    _Atomic bool position_sure; /* a seek has told it since the last read */
    _Atomic bool positioned;    /* it was ever read at a known offset, so it is no pipe */
    _Atomic bool unaccounted;   /* the kernel does not count input from its file system */
    _Atomic bool holds_index;   /* a B-tree page has been read from it */
    _Atomic int64_t position;
    _Atomic uint32_t reads;
    _Atomic uint32_t reads_reported;
    _Atomic uint32_t host_hint_read; /* `reads` at the host's last hint, plus one */
    _Atomic uint32_t segment;
    _Atomic uint64_t host_hint_end;
    /* Reads that the policy has asked not to see. The end is 0 if it wants them all. */
    _Atomic uint64_t coast_start;
    _Atomic uint64_t coast_end;
    _Atomic uint64_t coast_bytes;

    /* Known for an FD_FILE. */
    _Atomic uint64_t device;
    _Atomic uint64_t inode;
    _Atomic uint64_t family;
    _Atomic uint64_t bytes;
    _Atomic uint64_t confirmed_ns;
} __attribute__((aligned(128)));

extern INTERNAL struct fd_entry fd_table[FD_SLOTS];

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

static inline void fd_forget(struct fd_entry *entry)
{
    POKE(entry->fd_plus_one, 0);
}

/* No slot from this one up has ever been used. */
uint32_t fd_slots_used(void);
