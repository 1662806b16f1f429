/*
 * What the queue does beyond its bare model. The simulator can switch each of these off, and
 * tests/unit/mechanisms_test.c holds a run that fails without it. In a library they are all on.
 */
#pragma once

#include <stdbool.h>

enum mechanism {
    MECHANISM_LATENCY_CORRECTION, /* waits that contradict the latency count as samples of it */
    MECHANISM_LIMITS_LAPSE,       /* a limit is believed only for a time */
    MECHANISM_BACKOFF,            /* hints stop where they would lose, or are seen to */
    MECHANISM_SHARED_WINDOW, /* the requests of all streams and sessions count against one window */
    MECHANISM_GIVE_WAY,      /* streams keep a shorter queue while other sessions' lookups miss */
    MECHANISM_AWAIT_READAHEAD, /* the kernel's own readahead is given time to show what it does */
    MECHANISM_TOLERANCE,       /* an age at which depth still bought speed is no queue */
    MECHANISM_TRIM,            /* on a full device, requests shrink while that costs nothing */
    MECHANISM_PROBE,           /* a full device is tried deeper now and then */
    MECHANISM_BATCH,           /* a reader that sets the pace makes its requests in runs */
    MECHANISM_MEMORY_CEILING,  /* evictions halve a stream's distance */
    MECHANISM_CAUTION,         /* scans that ended early raise the proof needed */
    MECHANISM_PRECEDENT,       /* a scan is trusted as far as those like it went */
    MECHANISM_REPLAN,          /* waits behind the cursor send it back to the reader */
    MECHANISM_WARM_REST,       /* warming rests when it holds misses up */
    MECHANISM_WARM_RIVALS,     /* a region is warmed only if those like it would fit too */
    MECHANISM_WARM_LOSSES,     /* one that was warmed in vain needs more misses */
    MECHANISM_KINDS
};

#ifdef FOREREAD_SIMULATION
bool mechanism_is_on(enum mechanism mechanism);
#else
#define mechanism_is_on(mechanism) true
#endif
