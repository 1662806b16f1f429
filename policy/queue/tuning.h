/*
 * The numbers that the parts of the queue share, each with its unit and the reason for its value.
 */
#pragma once

#include "include/device.h"
#include "include/mechanism.h"

/* No latency is believed beyond this, whatever the shared state says. */
#define LONGEST_LATENCY_NS SECOND

/* A stream waits this long without hints before we risk a loss. That costs a fast device little. */
#define WATCH_NS (2 * SCHEDULER_NOISE_NS)

/* If the kernel is reading ahead on a fast device, it can lose its way for some milliseconds. */
#define WATCH_READAHEAD_NS (4 * WATCH_NS)

/*
 * The first reads of a stream find the processor and the device asleep, and take up to this more.
 */
#define WAKING_NS (100 * MICROSECOND)

/* A record of progress is halved beyond this, so that it describes the present. */
#define RECORD_BYTES (32 * MIB)

/* On a faster device a lookup waits for a processor more than for our queue, so none gives way. */
#define GIVE_WAY_LATENCY_NS (SCHEDULER_NOISE_NS / 4)

/* With no more than this in flight, a request has had no queue to speak of. */
#define LONE_REQUEST_BYTES (16 * KIB)

/* Readers this close in one file share their pages, so they are workers on one scan. */
#define SAME_SCAN_BYTES (4 * MIB)

/* FOREREAD_RATE may be spent this far ahead: enough for a window, too little to be noticed. */
#define RATE_BURST_NS (20 * MILLISECOND)

/* Time in which warming held up no miss can be saved up, as far as one short scan takes. */
#define WARMING_BURST_NS (10 * MILLISECOND)

/*
 * A thread that has not gone to the device for this long has finished one job, and begins another.
 */
#define JOB_PAUSE_NS (200 * MILLISECOND)

/*
 * Lookups that pause for this long have ended. A shorter pause may only mean that their sessions
 * were not watched, since on a busy machine the bursts of watching come nearly this far apart.
 */
#define LONGEST_LOOKUP_PAUSE_NS (2 * SECOND)

/* The device. */
enum {
    ROUND_TRIP_LATENCIES = 4, /* by then a request has arrived, with any queue that we allow */
    LIFETIME_LATENCIES = 512, /* for each round that showed a limit; a new trial then costs 2% */
    FIRST_READ_LATENCIES = 3, /* at most, for a file's first read: two of extents, and the data */
    STRAY_TIMES = 2,          /* a read this much quicker than most had its page on the way */
};

/* The plan. */
enum {
    LINK_OPTIMISM_TIMES = 8,     /* gaps are tried if they take up to this multiple of the bytes */
    CLEAR_GAIN_PERCENT = 75,     /* of the present cost, to start something that may lose */
    SLIGHT_GAIN_PERCENT = 88,    /* to go on with it, or to prefer gaps to exact blocks */
    FRUGAL_DENSITY_PERCENT = 75, /* from here up, exact hints ask for little but what is read */
    DENSE_GAP_EXTENTS = 6,       /* the kernel's readahead survives gaps of up to about this */
    LONG_STREAM_LATENCIES = 64,  /* of waiting; a failed trial then adds under a tenth */
    WAITS_TO_JUDGE = 2,          /* one may be chance, and a mere trend needs twice as many */
    STEPS_TO_JUDGE = 32,     /* hinted reads that wait or give hints; by then the window is open */
    REST_WAITS = 16,         /* time enough for the kernel's readahead to reach its full size */
    MOST_REST_DOUBLINGS = 8, /* so that a stream that has changed is tried again in the end */
    DOUBTFUL_READS_TO_CHECK = 8 * REST_WAITS, /* so that the check is a small part of the scan */
    CHECK_DOUBLINGS = 3,                      /* of that number, after each check */
    LINK_DOUBT_TIMES = 4, /* advice must hold on a link this much slower than is hoped */
};

/* The window. */
enum {
    WINDOW_GAIN_TIMES = 2, /* while the device is not full */
    GROWTH_PERCENT = 125,  /* a smaller rise from round to round may be noise */
    FADE_ROUNDS = 8,       /* of the throughput, so that one stall does not drain the queue */
    LEAST_REQUESTS = 2,    /* one is in transfer and one being made, however large they are */
    ROUND_REQUESTS = 4,    /* at least, for a mean worth having */
    ROUNDS_TO_EMPTY = 2,   /* without a queue, until a device is not full; one may be chance */
    ROUNDS_PER_PROBE = 32, /* a probe doubles the queue, so this adds 3% to it */
    ROUNDS_PER_TRIM = 3,   /* a new size of request takes two to show its effect */
    ROUNDS_TO_JUDGE = 8,   /* a size of request; by then the window is open */
    REFILL_PERCENT = 75,   /* of a window that is twice what is needed, so half its reserve stays */
    IDLE_TARGET_AGES = 16, /* with no request, until a window starts afresh; a scout takes less */
    MOST_TURNS = 8,        /* streams of one thread that divide the window among them */
    FIRST_SCOUTED_DEPTH = 8, /* requests: what a default cloud volume takes in two latencies */
    WARMING_REST_TIMES = 2,  /* the time that passes for each unit by which a miss was held up */
};

/* Trust. */
enum {
    MOST_CAUTION_PROOFS = 32, /* a stream this long is followed whatever came before */
    CHANCE_PROOFS = 4,        /* any reads show this many of some habit, so they count only once */
    RANDOM_PROOFS = 16,       /* more, where the host has said that its reads follow no pattern */
    CAUTION_STEPS = 16,       /* to a proof; holding a stream back lowers caution by one step */
    MISSES_TO_REPLAN = 6,   /* a few strays are usual; this many mean that the sequence has moved */
    EVICTIONS_TO_HALVE = 4, /* reclaim takes a few pages from any cache */
    FIRST_FINDS = 16,       /* enough to pay for a scout */
    UNPROVEN_FINDS = 64,    /* for four levels, before the first row has used any */
};

/*
 * A stream's guesses may waste this share of what it uses. Good guesses waste far less, so the
 * bound only stops those that have gone wrong. The credit that it can save up is some windows'
 * worth, so that a good past does not pay for a long run of bad guesses.
 */
enum { GUESS_WASTE_PERCENT = 25, GUESS_CREDIT_BYTES = 1 << 20 };

/* Bytes ahead for each byte proven, and so the most that a sudden end can waste. */
enum {
    TRUST_OPEN_LIST_TIMES = 1,     /* a LIMIT is as likely to fall in the next stretch as not */
    TRUST_HABIT_TIMES = 4,         /* loops run long, and caution learns of those that do not */
    TRUST_GATHERED_LIST_TIMES = 4, /* the reader has already paid for the whole list */
};

enum {
    UNSEEN_GROWTH_TIMES = 4,       /* two more doublings of a readahead that hints took over from */
    OVERLAP_REMEMBERS_WAITS = 4,   /* about as many as a new stream has before its hints begin */
    MOST_EXTENTS_PER_READ = 512,   /* that one read looks at, in some tens of microseconds */
    FRUITLESS_SEARCH_EXTENTS = 32, /* what a search that found nothing counts for */
};

static inline bool clearly_exceeds(uint64_t value, uint64_t other)
{
    return value >= percent_of(other, GROWTH_PERCENT);
}
