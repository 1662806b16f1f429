/*
 * The layout of the shared state. It is a stored format, described in docs/state-file.md: a new
 * field takes reserved room or lengthens the annex, and means nothing while 0; any other change
 * needs a new version.
 *
 * Zeros are a valid state, so making a file takes only steps that can be repeated. There are no
 * locks and no pointers. Any field may hold anything, and a text may lack its terminator.
 */
#pragma once

#include "common/state/file_totals.h"
#include "include/regions.h"
#include "include/scout.h"
#include "include/settings.h"
#include "include/tally.h"

#define STATE_MAGIC "foreread"

enum {
    STATE_VERSION = 1,
    STATE_PROCESSES = 1024,
    STATE_FILES_PER_PROCESS = 10,
    STATE_RELAY_BYTES = 512 << 10,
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
    uint32_t postgres;       /* 1 unless it is off */
    uint32_t postgres_lists; /* 1 if it is on, and the library can follow lists */
    uint32_t sqlite;         /* 1 if it is on, and the library knows the format */
    uint32_t warm;           /* 1 if it is on, and the library can warm files */
    uint32_t scout;          /* 1 if it is on */
    uint32_t version;        /* of its library, as VERSION_NUMBER; 0 before 0.2.0 */
    uint32_t reserved[8];
    char unknown_name[48]; /* the first FOREREAD_ variable that is no setting */
    char include[280];
    char exclude[280];
};

struct state_scouts {
    _Atomic uint64_t sent;
    _Atomic uint64_t spent_ns;     /* by their backends; it is counted as hinting too */
    _Atomic uint64_t last_attempt; /* its obstacle in the lowest byte, below a mark of the server */
    _Atomic uint64_t debt_ends_ns; /* when time alone would repay what the last backend owed */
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
    _Atomic uint64_t trial;          /* see trial.h; 0 if there is none */
    uint64_t reserved_read_mostly[4];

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
    uint64_t reserved[100];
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
    _Atomic uint64_t faulted; /* 1 once a fault of the library's has switched it off */
    uint64_t reserved[5];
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
    uint8_t relay[STATE_RELAY_BYTES];
    struct state_process processes[STATE_PROCESSES];
    struct state_annex annex;
};

/* What the signature gives as the size, and all that a file must have. */
#define STATE_BASE_BYTES offsetof(struct state, annex)

#define STATE_KEY_MIXER UINT64_C(0x9e3779b97f4a7c15)

static inline uint64_t state_file_key(uint64_t device, uint64_t inode)
{
    return (device * STATE_KEY_MIXER + inode) << 1 | 1;
}

/* An owner is the claim's number in the high half, then this bit, then the pid. */
#define STATE_OWNER_ENDED (UINT64_C(1) << 31)

static inline int32_t state_owner_pid(uint64_t owner)
{
    return (int32_t)(owner & (STATE_OWNER_ENDED - 1));
}

_Static_assert((int)COUNTER_KINDS <= STATE_COUNTERS, "no room for a counter");
_Static_assert((int)PATTERN_KINDS <= STATE_KINDS, "no room for a pattern");
_Static_assert((int)REASON_KINDS <= STATE_KINDS, "no room for a reason");
_Static_assert(sizeof(struct device) == 256, "stored format");
_Static_assert(sizeof(struct state_settings) == 704, "stored format");
_Static_assert(sizeof(struct state_file) == 320, "stored format");
_Static_assert(sizeof(struct state_process) == 4096, "stored format");
_Static_assert(offsetof(struct state_header, commanded_mode) == 20, "stored format");
_Static_assert(offsetof(struct state_header, totals) == 128, "stored format");
_Static_assert(offsetof(struct state_header, scouts) == 1216, "stored format");
_Static_assert(offsetof(struct state_core, devices) == 2048, "stored format");
_Static_assert(offsetof(struct state, owners) == 16 << 10, "stored format");
_Static_assert(offsetof(struct state, relay) == 64 << 10, "stored format");
_Static_assert(offsetof(struct warm_state, regions) == 4096, "stored format");
_Static_assert(STATE_BASE_BYTES == 4784128, "stored format");
