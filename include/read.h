/* What goes into the policy: one read that the host has made, or that a worker has made for it. */
#pragma once

#include "include/checked.h"

enum {
    PAGE_BYTES = 4096,
    /* Linux's default readahead. Any device takes one request of this size without harm. */
    USUAL_READAHEAD_BYTES = 128 << 10,
};

struct file {
    int32_t fd;
    uint32_t part;   /* the number in a name such as NAME.2, or 0 */
    uint64_t series; /* is the same for NAME, NAME.1 and NAME.2 */
    uint64_t id;     /* unlike that of an earlier file with the same inode */
    uint64_t device;
    uint64_t bytes; /* as last seen */
};

struct read_event {
    struct file file; /* only the fd is known, unless `cold`, `relayed` or sampled */
    uint64_t offset;
    uint64_t length;
    struct bytes data;   /* as much of it as lies in the host's first buffer; empty if not known */
    uint32_t file_reads; /* through this fd so far, seen by the policy or not */
    uint32_t thread_reads;
    uint64_t statement; /* changes with each that the host runs; 0 where that is not known */
    uint64_t stack;     /* an address in the hook's frame; the host's frames lie above it */

    bool cold;                      /* it waited, or its thread has a live scan */
    bool relayed;                   /* it may continue the scan of another short-lived process */
    uint32_t unseen_reads;          /* of the thread, just before it */
    bool may_search;                /* there is time to spare for looking into the host's memory */
    uint32_t threads_per_processor; /* that are ready to run; at least 1 */

    uint64_t now_ns; /* when it returned */
    uint64_t duration_ns;
    uint64_t hint_ns;         /* what the hints after this reader's previous read took */
    uint64_t idle_hint_share; /* of its last few, out of CERTAIN: their pages were cached */
    bool waited;              /* for the device */
    uint32_t unseen_waits;    /* earlier ones in its region, for which it stands too */
    uint64_t fetched_bytes;   /* that it asked of the device, readahead included; 0 if in doubt */
    bool scouts_withheld;     /* from this session for now, whatever the settings say */
    bool unaccounted;         /* the kernel does not say what it asked, so that figure is a guess */
    bool said_random;         /* the host has, of this file, by POSIX_FADV_RANDOM */
    bool host_hints;          /* the host has lately given hints of its own for this file */
    uint64_t host_lead;       /* bytes by which those are beyond this read */
    uint32_t host_depth;      /* how many reads the host itself has under way */

    bool delegated;  /* a worker made it for this thread, so it has no data */
    bool for_others; /* this is such a worker, which sees too few of a scan's reads to follow it */

    /* A sample of the cached reads that the policy has not seen stands for this many. */
    uint32_t sampled_reads;
    bool in_order; /* they went up the file, with few gaps */
};

/*
 * Some hosts hand their reads to worker processes, and wait for those. Each worker sees some of the
 * reads of many scans, so a scan can be followed only where it waits. At each wait, the host's own
 * queue tells which reads have been made since the last, and the policy is shown those.
 */

enum { MOST_DELEGATED_READS = CAPACITY(32, 4) };

struct delegated_read {
    uint32_t part;
    uint32_t length;
    uint64_t offset;
};

/* The last is the one that was waited for. */
struct delegated_reads {
    uint32_t name; /* of their series of files, which is a number */
    uint32_t count;
    bool incomplete; /* others may have come before the last, and gone unseen */
    struct delegated_read each[MOST_DELEGATED_READS + 1];
};
