/*
 * What comes out of the policy: hints for the kernel, orders for a scout, and counts for the
 * operator.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "include/checked.h"

/* ------------------------------------------------------------
 * What the shim reports about its work. The numbers of these enums are stored in state files.
 */

/* Wasted bytes are not counted: they are those hinted and not (yet) used. */
enum counter {
    COUNT_READS,
    COUNT_WAITS, /* reads that waited for the device */
    COUNT_WAIT_NS,
    COUNT_HINTS, /* requests made of the kernel */
    COUNT_HINTED_BYTES,
    COUNT_USED_BYTES,
    COUNT_EVICTED_BYTES, /* estimate: hinted, yet gone when the reader came */
    COUNT_HINT_NS,
    COUNT_SAVABLE_NS,   /* in observe mode: the waiting that prefetching could have shortened */
    COUNT_LISTED_BYTES, /* hinted from a list in the host's memory */
    COUNT_SAVED_NS,     /* estimate: waiting that hints took away, less hinting and watching */
    /* Stored files may hold an old count under the next number, so no new counter can have it. */
    COUNTER_KINDS
};

/* These are kept only in the totals. */
enum {
    COUNT_FALLBACK_HINTS = COUNTER_KINDS, /* that went by fadvise, though io_uring was wanted */
    COUNT_WATCH_NS,                       /* inside the library, other than hinting */
    TALLY_KINDS
};

/* The counters from here on can fall, and are in two's complement. The others only grow. */
enum { FIRST_SIGNED_COUNTER = COUNT_SAVED_NS };

static inline bool counter_is_negative(enum counter counter, uint64_t value)
{
    return (int)counter >= FIRST_SIGNED_COUNTER && (int64_t)value < 0;
}

/* What the reads would have waited without the library. Files are sorted by it. */
static inline uint64_t time_at_stake(uint64_t wait_ns, uint64_t saved_ns)
{
    return wait_ns + ((int64_t)saved_ns < 0 ? 0 : saved_ns);
}

enum pattern {
    PATTERN_NONE,
    PATTERN_SEQUENTIAL,
    PATTERN_BACKWARD,
    PATTERN_SPARSE,
    PATTERN_PERIODIC,
    PATTERN_INDEX_SCAN,
    PATTERN_BITMAP_SCAN,
    PATTERN_LEAVES,
    PATTERN_KEYS,
    PATTERN_TREE,
    PATTERN_WARM,
    PATTERN_QUEUE,
    PATTERN_SCOUT,
    PATTERN_VECTOR,
    PATTERN_KINDS
};

/* Why nothing is being fetched for a reader. */
enum reason {
    REASON_NONE,       /* it is being fetched for */
    REASON_CACHED,     /* its reads do not wait */
    REASON_NO_PATTERN, /* nothing foretells its reads */
    REASON_UNPROVEN,   /* a pattern is forming, or recent ones ended early */
    REASON_TOO_THIN,   /* FOREREAD_OVERREAD forbids reading through its gaps */
    REASON_NO_GAIN,    /* hints do not make its reads faster */
    REASON_CROWDED,    /* other scans need the device's bandwidth */
    REASON_RATE,       /* FOREREAD_RATE is used up */
    REASON_MEMORY,     /* fetched pages were evicted before use */
    REASON_MODE,       /* the mode is observe or off */
    REASON_NO_ROOM,    /* too little memory is free to warm its file, or that is not known */
    REASON_EXCLUDED,   /* the path settings leave its file out */
    REASON_SMALL_FILE, /* its files are too small to fetch ahead in, or too many */
    REASON_COPY,       /* the kernel copies its file, all in one call */
    REASON_WORKER,     /* it reads for other processes, which are fetched for in its place */
    REASON_ROW_BY_ROW, /* one statement waits for block after block, which only a scout can name */
    REASON_KINDS
};

/* Counts are additions since the last tally; the pattern and reason are the present ones. */
struct tally {
    uint64_t counts[TALLY_KINDS];
    enum pattern pattern;
    enum reason reason;
};

/* ------------------------------------------------------------
 * What the scout, the queue and the operator's figures have in common.
 */

enum { SCOUTED_BLOCK_BYTES = 8192, MOST_FINDS = CAPACITY(256, 8) };

/* Each copy of a shared page takes a lock that the whole server shares, so scouts must be few. */
enum { MOST_SCOUTS_OUT = 8 };
typedef _Atomic uint64_t scout_permits[MOST_SCOUTS_OUT];

struct scout_orders {
    uint32_t finds;         /* blocks that it may name; 0 if none is to be sent */
    bool has_finds;         /* an earlier scout has left some that have yet to be requested */
    bool follows_up;        /* the statement's last scout was fruitful */
    uint64_t waited_ns;     /* by the statement, since it began or since its last scout */
    uint64_t expected_ns;   /* that finds which it has yet to come to are likely to save */
    uint64_t find_price_ns; /* what the device's time for one find counts for in the budget */
    uint64_t lifetime_ns;   /* in all */
    uint64_t patience_ns;   /* from one find to the next */
};

/* Why a scout that was due did not run. The numbers are stored in state files. */
enum obstacle {
    OBSTACLE_NONE,
    OBSTACLE_THREADS,
    OBSTACLE_OVERCOMMIT,
    OBSTACLE_MEMORY,
    OBSTACLE_LARGE_BACKEND,
    OBSTACLE_PROCESSES,
    OBSTACLE_CONFINEMENT, /* a step of it failed */
    OBSTACLE_FILTER,      /* the server's own kills for a call of the scout's */
    OBSTACLE_HUGE_PAGES,
    OBSTACLE_OTHER_SCOUTS, /* too many are out, or the last has yet to end */
    OBSTACLE_KINDS
};

/* ------------------------------------------------------------
 * Hints, and the outcome as a whole.
 */

enum { MAX_HINTS_PER_READ = CAPACITY(32, 4), MAX_HINT_BYTES = 1 << 20 };

/* A range to fetch. It is never empty, and lies in a file that the host had open a moment ago. */
struct hint {
    int32_t fd;
    uint32_t length;
    uint64_t offset;
    enum pattern pattern; /* that named it */
};

/* A request that must arrive before more of a scout's finds can be requested. */
struct awaited_request {
    int32_t fd;
    uint64_t file;
    uint64_t offset;
    uint64_t due_ns; /* it cannot have arrived before; 0 if nothing is awaited */
};

struct outcome {
    uint32_t hint_count;
    bool hit;            /* the read lay in a request, in time or not */
    bool scouted;        /* and a scout had found its block */
    bool stream_is_live; /* so the thread's next reads are wanted, cached or not */
    struct awaited_request awaited;
    struct scout_orders orders;
    struct tally tally;
    struct hint hints[MAX_HINTS_PER_READ];
};
