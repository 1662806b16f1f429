/*
 * What all sessions share about one device: what it is like, and what they have in flight on it.
 *
 * Many processes update these records without a lock, and any of them may die or write nonsense, so
 * each field stands alone. `struct device` is part of the stored format, in which the unused fields
 * may hold anything.
 */
#pragma once

#include "include/arithmetic.h"

/* What any device is taken to lie between, until its bandwidth has been measured. */
#define SLOWEST_LINK_BYTES_PER_SECOND (100 * MIB)  /* a spindle, or the smallest cloud volume */
#define FASTEST_LINK_BYTES_PER_SECOND (1024 * MIB) /* about what one thread can hint and copy */

/* Shorter times tell more of the scheduler than of the device. A queue this short is harmless. */
#define SCHEDULER_NOISE_NS MILLISECOND
/* A limit that is too low stops the very reading that would correct it, so none lasts longer. */
#define LONGEST_LIFETIME_NS (20 * SECOND)

enum {
    STATE_DEVICES = CAPACITY(56, 2),
    LATENCY_SAMPLES = 7,
    STALL_LATENCIES = 8, /* a longer wait is a stall, or shows that the latency is wrong */
    QUEUE_PERCENT = 25,  /* of the latency: what we may add to other processes' reads */
};

/* A throughput at which the device was seen to be full. */
struct device_limit {
    _Atomic uint64_t per_second; /* 0 until measured */
    _Atomic uint64_t at_ns;
    uint64_t unused;
};

struct last_wait {
    _Atomic uint64_t place;
    _Atomic uint64_t ended_ns;
};

enum limit_kind { LIMIT_BYTES, LIMIT_REQUESTS, LIMIT_KINDS };

struct device {
    _Atomic uint64_t id; /* st_dev + 1, or 0 while the slot is free */
    _Atomic uint64_t last_seen_ns;

    _Atomic uint64_t latency_ns; /* of a lone small read; 0 until measured */
    _Atomic uint64_t latency_samples[LATENCY_SAMPLES];
    _Atomic uint64_t samples_taken;
    struct device_limit limits[LIMIT_KINDS];

    uint64_t unused_1;
    _Atomic uint64_t last_worker_wait_ns; /* for a read that was delegated to it */
    _Atomic uint64_t last_hint_ns;

    /* Scans are counted afresh in each period, so one that is killed drops out by itself. */
    _Atomic uint64_t census_started_ns;
    uint64_t unused_2;
    _Atomic uint64_t scans_before;
    uint64_t unused_3[2];
    _Atomic uint64_t census_wait_ns; /* of all scans in this period */
    struct last_wait last_wait;

    _Atomic uint64_t limit_lifetimes_ns[LIMIT_KINDS];
    uint64_t unused_4[2];
};

/* The sums of one round of a window. policy/queue/window.c explains rounds and windows. */
struct round {
    _Atomic uint64_t started_ns;
    _Atomic uint64_t request_bytes;
    _Atomic uint64_t queue_bytes;
    _Atomic uint64_t age_ns;
    _Atomic uint64_t idle_ns;
    _Atomic uint64_t waited_ns;
    _Atomic uint32_t samples;
    _Atomic uint8_t doubtful; /* some request's pages may have been asked for earlier */
};

/* How much may be in flight beside lookups, and the search for that. Zeros begin a search. */
struct knee {
    _Atomic uint32_t allowed_bytes;
    _Atomic uint32_t rounds_to_rest;  /* until the next search; 0 during one */
    _Atomic uint32_t last_age_ns;     /* of the last step that met no queue */
    _Atomic uint32_t last_bytes;      /* the depth of that step */
    _Atomic uint32_t unqueued_age_ns; /* the lesser of the last two such steps */
    _Atomic uint32_t found_bytes;     /* the knee by the last step, or 0 if that met no queue */
    _Atomic uint32_t step_bytes;      /* the depths of this step's rounds, added up */
    _Atomic uint32_t step_age_ns;     /* and their ages */
    _Atomic uint8_t step_rounds;
    _Atomic uint8_t was_heeded; /* by some request of this round */
};

/* One side of a device's window: that for single blocks, or that for large requests. */
struct window {
    _Atomic uint32_t submitted_bytes; /* these two totals wrap around */
    _Atomic uint32_t arrived_bytes;
    _Atomic uint64_t submitted_ns; /* of the newest request */
    _Atomic uint64_t arrived_ns;   /* when what is in flight was last known */
    _Atomic uint64_t bytes;        /* that may be in flight */
    _Atomic uint64_t request_bytes;
    _Atomic uint64_t bytes_per_second; /* the best of recent rounds, fading */
    _Atomic uint64_t opened_ns;
    _Atomic uint32_t rounds;
    _Atomic uint8_t opening; /* no round has yet met a queue */
    _Atomic uint8_t widened; /* at the end of the last round */
    _Atomic uint8_t slack;   /* the readers, and not the device, set the pace of the last round */
    _Atomic uint8_t full;    /* rounds for which the device still counts as full */
    struct round round;

    _Atomic uint64_t last_queue_bytes; /* these two are the means of the round before */
    _Atomic uint64_t last_request_bytes;
    _Atomic uint64_t full_bytes_per_second; /* the best at which the device was lately full */
    _Atomic uint64_t tolerated_age_ns;
    _Atomic uint64_t untrimmed_bytes_per_second; /* before the last trim; 0 once that is judged */
    _Atomic uint32_t rounds_to_trim;
    struct knee knee;
};

/*
 * What all sessions have in flight on one device, and how far they trust each source there. It lies
 * in scratch memory and is no part of the stored format. It is safe with any contents.
 */
struct traffic {
    _Alignas(64) _Atomic uint64_t tag; /* tells which device it belongs to */
    _Atomic uint64_t warming_rests_until_ns;
    _Atomic uint64_t lookup_missed_ns;       /* when a read last missed that nothing fetches for */
    _Atomic uint64_t lookup_session;         /* and who made it */
    _Atomic uint64_t other_lookup_missed_ns; /* the same, for the last of another session */
    _Atomic uint64_t lookups_began_ns;       /* when the present spell of lookups began */
    _Atomic uint32_t cautions[8];
    struct window sides[LIMIT_KINDS];
};

/* What the record says at one moment. */
struct device_estimate {
    uint64_t latency_ns;              /* never 0 */
    uint64_t per_second[LIMIT_KINDS]; /* 0 where no limit is known */
};

static inline uint64_t allowed_queue_ns(uint64_t latency_ns)
{
    return most(percent_of(latency_ns, QUEUE_PERCENT), SCHEDULER_NOISE_NS);
}

/*
 * The chance that a scattered read must wait, if this share of its file has been read before. The
 * kernel reads ahead for any miss that has two cached pages below it. Both are out of CERTAIN.
 */
static inline uint64_t chance_of_missing(uint64_t cached_share)
{
    return CERTAIN - scale(least(cached_share, CERTAIN), least(cached_share, CERTAIN), CERTAIN);
}
