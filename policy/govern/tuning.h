/* Every number of the governor, with its unit and its reason. governor.h states the model. */
#pragma once

#include "include/device.h"
#include "include/hint.h"

/* No latency is believed beyond this, whatever the shared state says. */
#define LONGEST_LATENCY_NS SECOND
/* Unhinted waiting to see before risking a loss: on a fast device, a long look costs little. */
#define WATCH_NS (2 * SCHEDULER_NOISE_NS)
/* Likewise if the kernel is reading ahead on one: it can lose its way for some milliseconds. */
#define WATCH_READAHEAD_NS (4 * WATCH_NS)
/* The first reads of a scan find the processor and the device asleep, and take up to this more. */
#define WAKING_NS (100 * MICROSECOND)
/* Of processor time, to give a hint for one block and then to copy that. */
#define HINTED_READ_NS (15 * MICROSECOND)
/* A record of progress is halved beyond this, so that it describes the present. */
#define RECORD_BYTES (32 * MIB)
/* With no more than this in flight, a request has had no queue to speak of. */
#define LONE_REQUEST_BYTES (16 * KIB)
/* Readers this close in one file share their pages: they are workers on one scan. */
#define SAME_SCAN_BYTES (4 * MIB)
/* A find costs about 0.1 ms, and a scout 5 ms, so on a quicker device they would hardly gain. */
#define SCOUTED_LATENCY_NS (300 * MICROSECOND)
/* The backend may hold a lock for all of a scout's life. */
#define SCOUT_LIFETIME_NS (30 * MILLISECOND)

enum {
    /* Device. */
    ROUND_TRIP_LATENCIES = 4, /* by then a request has arrived, with any queue that we allow */
    LIFETIME_LATENCIES = 512, /* for each round that showed a limit: a new trial then costs 2% */

    /* Tactic and back-off. */
    LINK_OPTIMISM_TIMES = 8,     /* gaps are tried if they take up to this multiple of the bytes */
    CLEAR_GAIN_PERCENT = 75,     /* of the present cost, to start something that may lose */
    SLIGHT_GAIN_PERCENT = 88,    /* to go on with it, or to prefer gaps to exact blocks */
    FRUGAL_DENSITY_PERCENT = 75, /* from here up, exact hints ask for little but what is read */
    DENSE_GAP_EXTENTS = 6,       /* the kernel's readahead survives gaps of up to about this */
    LONG_SCAN_LATENCIES = 64,    /* of waiting: a failed trial then adds under a tenth */
    WAITS_TO_JUDGE = 2,          /* one may be chance; a mere trend needs twice as many */
    STEPS_TO_JUDGE = 32,     /* hinted reads that wait or give hints: by then the window is open */
    REST_WAITS = 16,         /* time enough for the kernel's readahead to reach its full size */
    MOST_REST_DOUBLINGS = 8, /* so that a scan that has changed is tried again in the end */

    /* Window. */
    WINDOW_GAIN_TIMES = 2, /* while the device is not full */
    GROWTH_PERCENT = 125,  /* a smaller rise from round to round may be noise */
    FADE_ROUNDS = 8,       /* one stall must not drain the queue */
    LEAST_REQUESTS = 2,    /* one is in transfer and one being made, however large they are */
    ROUND_REQUESTS = 4,    /* at least, for a mean worth having */
    ROUNDS_TO_EMPTY = 2,   /* without a queue, for a full device: one may be chance */
    ROUNDS_PER_PROBE = 32, /* a probe doubles the queue, so this adds 3% to it */
    ROUNDS_PER_TRIM = 3,   /* a new size of request takes two to show its effect */
    ROUNDS_TO_JUDGE = 8,   /* a size of request: by then the window is open */
    REFILL_PERCENT = 75,   /* of a window that is twice what is needed, so half the reserve stays */

    /* Trust. */
    MOST_CAUTION_PROOFS = 32, /* a scan this long is followed whatever came before */
    CHANCE_PROOFS = 4,        /* any reads show this many of some habit, so they count only once */
    RANDOM_PROOFS = 16,       /* more, where the host has said that its reads follow no pattern */
    CAUTION_STEPS = 16,       /* to a proof: holding a scan back lowers caution by one of these */
    MISSES_TO_REPLAN = 6, /* a few strays are usual; this many mean that the sequence has moved */

    /* Scouts. */
    WAITS_BEFORE_SCOUTING = 8,    /* a lookup of one row has fewer, even in a cold index */
    FIRST_FINDS = 16,             /* enough to pay for a scout */
    UNPROVEN_FINDS = 64,          /* for four levels, before the first row has used any */
    SCOUT_PATIENCE_LATENCIES = 2, /* it may wait for a hinted block, and then work as long */
    FIRST_SCOUTED_DEPTH = 8,      /* requests: what a default cloud volume takes in two latencies */
    DEPTH_PARTS = 256,            /* of a request, in which the depth is kept */
    DEPTH_FADE_ARRIVALS = 16,     /* about a round, so that one stall does not drain the queue */
    LONGEST_SCOUT_REST_WAITS = 1024, /* a scout that finds nothing then adds under 1% */

    /* Estimates for the operator. */
    LINK_DOUBT_TIMES = 4, /* advice must hold on a link this much slower than is hoped */
    LOWEST_USUAL_REQUESTS_PER_SECOND = 3000, /* that of a default cloud volume */
    UNSEEN_GROWTH_TIMES = 4,     /* two more doublings of a readahead that hints took over from */
    FIRST_READ_LATENCIES = 3,    /* at most: two levels of extents, and the data */
    STRAY_TIMES = 2,             /* as quick as most reads of a device: its page was on the way */
    OVERLAP_REMEMBERS_WAITS = 4, /* about as many as a new scan has before its hints begin */

    /* Work in one hook. */
    MOST_EXTENTS_PER_READ = 512,   /* some tens of microseconds */
    FRUITLESS_SEARCH_EXTENTS = 32, /* what a search that found nothing counts for */
};

/* Bytes ahead for each byte proven, and so the most that a sudden end can waste. */
enum {
    TRUST_OPEN_LIST_TIMES = 1,     /* a LIMIT is as likely to fall in the next stretch as not */
    TRUST_HABIT_TIMES = 4,         /* loops run long, and caution learns of those that do not */
    TRUST_GATHERED_LIST_TIMES = 4, /* the reader has already paid for the whole list */
};

static inline uint64_t lifetime_ns(uint64_t latency_ns)
{
    return least(LIFETIME_LATENCIES * most(latency_ns, SCHEDULER_NOISE_NS), LONGEST_LIFETIME_NS);
}

static inline bool clearly_exceeds(uint64_t value, uint64_t other)
{
    return value >= percent_of(other, GROWTH_PERCENT);
}
