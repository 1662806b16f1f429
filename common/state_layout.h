/*
 * The layout of the shared state: what all processes of one server learn and count together.
 *
 * It is a stored format, which docs/state-file.md describes. A new field takes reserved room or
 * lengthens the annex, and means nothing while it is 0. Any other change needs a new version.
 *
 * Zeros are a valid state, so making a file takes only steps that can be repeated. There are no
 * locks and no pointers. Any field may hold anything, and a text may lack its terminator.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "include/arithmetic.h"
#include "include/outcome.h"
#include "include/regions.h"
#include "include/server.h"
#include "include/settings.h"

/* ------------------------------------------------------------
 * The figures of a process or a file, as the shared state stores them.
 */

enum {
    STATE_COUNTERS = 12,
    STATE_KINDS = 16, /* room for patterns, and for reasons */
    STATE_NAME_BYTES = 192,
};

struct state_activity {
    _Atomic uint64_t counts[STATE_COUNTERS];
    _Atomic uint64_t updated_ns; /* CLOCK_MONOTONIC */
    _Atomic uint32_t pattern;
    _Atomic uint32_t reason;
};

/*
 * Totals by file, which outlast the processes that made them. They are part of the stored format.
 * A file is known by its path, since a file system soon gives a removed file's inode to another.
 */

enum { TOTALLED_FILES = 1000 };

struct file_total {
    struct state_activity activity; /* its reason is unused */
    _Atomic uint64_t waits_by_reason[STATE_KINDS];
    char name[STATE_NAME_BYTES];
    _Atomic uint64_t id; /* of the file that last had the name */
    /*
     * Unlike that of any earlier record, or 0 while the record changes hands. It is copied out
     * last.
     */
    _Atomic uint64_t serial;
};

struct file_totals {
    /* Apart from the records, so that a search touches few pages. A key is 0 if never used. */
    _Atomic uint64_t keys[TOTALLED_FILES];
    _Atomic uint64_t worths_ns[TOTALLED_FILES];
    _Atomic uint64_t admissions;
    _Atomic uint64_t least_worth_ns; /* when a record last changed hands */
    uint64_t reserved[46];

    struct file_total other; /* of the files that have no record, or have lost it */
    struct file_total records[TOTALLED_FILES];
    uint8_t padding[2112];
};

_Static_assert(sizeof(struct file_total) == 448, "stored format");
_Static_assert(offsetof(struct file_totals, other) == 16 << 10, "stored format");
_Static_assert(sizeof(struct file_totals) == 456 << 10, "stored format");

/*
 * `foreread trial` sets the mode by a lease, which it keeps renewing. So however the trial ends,
 * the mode that it found is back within a second.
 *
 * A lease is one word: the CLOCK_BOOTTIME at which it ends, with the mode in the lowest two bits.
 * Whoever finds it lapsed takes the mode out. A command that sets the mode makes it 0.
 *
 * A trial of scouts keeps the mode on. For the slices without scouts it copies each lease to a
 * second word, and no scout goes while both words hold a lease that has not lapsed. This is no
 * third bit of the lease, because earlier releases leave that bit of the time as it falls.
 */

#define TRIAL_LEASE_NS SECOND

enum { TRIAL_MODE_MASK = 3 };

static inline uint64_t trial_without_mode(uint64_t lease)
{
    return lease & ~(uint64_t)TRIAL_MODE_MASK;
}

static inline uint64_t trial_lease(uint32_t mode, uint64_t since_boot_ns)
{
    return trial_without_mode(since_boot_ns + TRIAL_LEASE_NS) | mode;
}

/* 0 if it has lapsed. One that ends too far ahead is from before a reboot. */
static inline uint32_t trial_mode(uint64_t lease, uint64_t since_boot_ns)
{
    return lease - since_boot_ns <= 2 * TRIAL_LEASE_NS ? lease & TRIAL_MODE_MASK : 0;
}

/*
 * How long the reads that waited took. Each bucket counts the waits that are longer than the bound
 * of the one before it, and no longer than its own. The bounds are round numbers from 12 µs to 1 s,
 * each at most a quarter above the last, and are part of the stored format. The last bucket has
 * no bound.
 *
 * The histogram has its own sum, because the totals also hold the waits that releases before 0.4.0
 * counted.
 */

enum { WAIT_BOUNDS_PER_DECADE = 16, WAIT_BOUNDS = 5 * WAIT_BOUNDS_PER_DECADE, WAIT_BUCKETS };

struct state_waits {
    _Atomic uint64_t sum_ns;
    _Atomic uint64_t buckets[WAIT_BUCKETS];
};

/* Takes any bucket but the last. */
static inline uint64_t wait_bound_ns(uint32_t bucket)
{
    static const uint8_t first_decade[WAIT_BOUNDS_PER_DECADE] = {12, 14, 16, 18, 20, 25, 30, 35,
                                                                 40, 45, 50, 60, 70, 80, 90, 100};
    uint64_t bound_ns = first_decade[bucket % WAIT_BOUNDS_PER_DECADE] * MICROSECOND;
    for (uint32_t decade = bucket / WAIT_BOUNDS_PER_DECADE; decade > 0; decade--)
        bound_ns *= 10;
    return bound_ns;
}

static inline uint32_t wait_bucket_of(uint64_t wait_ns)
{
    uint32_t bucket = 0;
    while (bucket < WAIT_BOUNDS && wait_ns > wait_bound_ns(bucket + WAIT_BOUNDS_PER_DECADE - 1))
        bucket += WAIT_BOUNDS_PER_DECADE;
    while (bucket < WAIT_BOUNDS && wait_ns > wait_bound_ns(bucket))
        bucket++;
    return bucket;
}

#define STATE_MAGIC "foreread"

enum {
    STATE_VERSION = 1,
    STATE_PROCESSES = 1024,
    STATE_FILES_PER_PROCESS = 10,
    STATE_TRAFFIC_BYTES = 32 << 10,
    STATE_RELAY_BYTES = 480 << 10,
};

struct state_signature {
    char magic[8];
    uint32_t version;
    uint32_t bytes;
};

/* The settings that a process runs with. A text that was too long begins with "...". */
struct state_settings {
    struct limits limits;
    uint32_t mode;
    uint32_t backend;
    uint32_t postgres;         /* 1 unless it is off */
    uint32_t postgres_lists;   /* 1 if it is on, and the library can follow lists */
    uint32_t sqlite;           /* 1 if it is on, and the library knows the format */
    uint32_t warm;             /* 1 if it is on, and the library can warm files */
    uint32_t scout;            /* 1 unless it is off */
    uint32_t version;          /* of its library, as VERSION_NUMBER; 0 before 0.2.0 */
    uint32_t scout_by_session; /* 1 if it is `session` */
    uint32_t scout_trials;     /* 1 if the library heeds a trial of scouts */
    struct server server;      /* what the library made of its host; zeros before 0.4.0 */
    uint32_t reserved[4];
    char unknown_name[48]; /* the first FOREREAD_ variable that is no setting */
    char include[280];
    char exclude[280];
};

/* No scout goes in an unknown server, whatever it was started with. */
static inline enum scout_setting state_scout_setting(const struct state_settings *settings)
{
    if (is_unknown_server(settings->server))
        return SCOUT_OFF;
    return !settings->scout ? SCOUT_OFF : settings->scout_by_session ? SCOUT_SESSION : SCOUT_ON;
}

struct state_scouts {
    _Atomic uint64_t sent;
    _Atomic uint64_t spent_ns;     /* by their backends; it is counted as hinting too */
    _Atomic uint64_t last_attempt; /* its obstacle in the lowest byte, below a mark of the server */
    _Atomic uint64_t debt_ends_ns; /* when time alone would repay what scouts have not earned */
    scout_permits permits;         /* shim/scout/permits.c describes them; they may hold anything */
};

static inline enum obstacle state_last_obstacle(const struct state_scouts *scouts)
{
    const uint8_t obstacle = (uint8_t)scouts->last_attempt;
    return obstacle < OBSTACLE_KINDS ? (enum obstacle)obstacle : OBSTACLE_NONE;
}

struct state_header {
    struct state_signature signature;
    uint32_t allocated;              /* 1 once the file has had its full size */
    _Atomic uint32_t commanded_mode; /* 0 until `foreread on|off|observe` */
    _Atomic uint64_t trial;          /* a lease, as trial_lease() makes it; 0 if there is none */
    _Atomic uint64_t trial_without_scouts; /* a copy of that lease, or 0 */
    uint64_t reserved_read_mostly[3];

    _Atomic uint64_t rate_clock_ns;
    _Atomic uint64_t claims;          /* processes that have attached */
    _Atomic uint64_t claims_unplaced; /* those that found no slot, and count only in the totals */
    _Atomic uint64_t fallback_hints;
    uint64_t unused[2];
    _Atomic uint64_t internal_faults;
    _Atomic uint64_t watch_ns;

    _Atomic uint64_t totals[STATE_KINDS];
    _Atomic uint64_t waits_by_reason[STATE_KINDS];
    _Atomic uint64_t hinted_bytes_by_pattern[STATE_KINDS];

    struct state_settings anonymous_settings; /* only where there are no process slots */
    struct state_scouts scouts;
    struct state_waits waits;
    uint64_t reserved[10];
};

struct state_core {
    struct state_header header;
    struct device devices[STATE_DEVICES];
};

/* A file may end before it. The first library to use such a file lengthens it. */
struct state_annex {
    struct warm_state warm;
    struct file_totals files;
    uint8_t reserved[4096]; /* the last byte stays 0 */
};

struct anonymous_state {
    struct state_core core;
    struct warm_state warm;
    struct traffic traffic[STATE_DEVICES];
};

struct state_file {
    _Atomic uint64_t key; /* a hash of device and inode, or 0 while free */
    uint64_t device;
    struct state_activity activity;
    char name[STATE_NAME_BYTES];
};

struct state_process {
    struct state_activity activity;
    char name[32];
    _Atomic uint64_t faulted;      /* 1 once a fault of the library's has switched it off */
    _Atomic uint32_t session_mode; /* these two are its `struct session_choice`, as last seen */
    _Atomic uint32_t session_scout;
    uint64_t reserved[4];
    struct state_settings settings;
    struct state_file files[STATE_FILES_PER_PROCESS];
};

/* Tells a slot's owner from another process with the same pid. */
struct state_origin {
    _Atomic uint64_t claimed_ns;    /* CLOCK_BOOTTIME */
    _Atomic uint64_t pid_namespace; /* its inode, or 0 if unknown */
};

struct state {
    struct state_core core;
    /* Apart from the slots, so that a search touches few pages. 0 if never used. */
    _Atomic uint64_t owners[STATE_PROCESSES];
    struct state_origin origins[STATE_PROCESSES];
    uint8_t reserved[24 << 10];
    /* These two are scratch: they hold nothing that must last, and may start as anything. */
    union {
        struct traffic traffic[STATE_DEVICES];
        uint8_t room_for_traffic[STATE_TRAFFIC_BYTES];
    };
    uint8_t relay[STATE_RELAY_BYTES];
    struct state_process processes[STATE_PROCESSES];
    struct state_annex annex;
};

/* What the signature gives as the size, and all that a file must have. */
#define STATE_BASE_BYTES offsetof(struct state, annex)

static inline uint64_t state_file_key(uint64_t device, uint64_t inode)
{
    return (device * GOLDEN_RATIO + inode) << 1 | 1;
}

/* An owner is the claim's number in the high half, then this bit, then the pid. */
#define STATE_OWNER_ENDED (UINT64_C(1) << 31)

static inline int32_t state_owner_pid(uint64_t owner)
{
    return (int32_t)(owner & (STATE_OWNER_ENDED - 1));
}

_Static_assert((int)COUNTER_KINDS < STATE_COUNTERS, "no room for a counter");
_Static_assert((int)PATTERN_KINDS <= STATE_KINDS, "no room for a pattern");
_Static_assert((int)REASON_KINDS <= STATE_KINDS, "no room for a reason");
_Static_assert(sizeof(struct device) == 256, "stored format");
_Static_assert(sizeof(struct state_settings) == 704, "stored format");
_Static_assert(sizeof(struct state_file) == 320, "stored format");
_Static_assert(sizeof(struct state_process) == 4096, "stored format");
_Static_assert(offsetof(struct state_header, commanded_mode) == 20, "stored format");
_Static_assert(offsetof(struct state_header, totals) == 128, "stored format");
_Static_assert(offsetof(struct state_header, scouts) == 1216, "stored format");
_Static_assert(offsetof(struct state_header, waits) == 1312, "stored format");
_Static_assert(offsetof(struct state_core, devices) == 2048, "stored format");
_Static_assert(offsetof(struct state, owners) == 16 << 10, "stored format");
_Static_assert(offsetof(struct state, traffic) == 64 << 10, "stored format");
_Static_assert(offsetof(struct warm_state, regions) == 4096, "stored format");
_Static_assert(STATE_BASE_BYTES == 4784128, "stored format");
