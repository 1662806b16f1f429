/*
 * What the governor does beyond its bare model. The simulator can switch each of these off, and
 * tests/unit/mechanisms_test.c holds a run that fails without it. In a library they are all on.
 */
#pragma once

#include <stdbool.h>

enum mechanism {
    MECHANISM_LATENCY_CORRECTION, /* waits that contradict the latency count as samples of it */
    MECHANISM_LIMITS_LAPSE,       /* a limit is believed only for a time */
    MECHANISM_CROWD,              /* waste is judged as if every scan on the device did the same */
    MECHANISM_COMPANY,            /* among other scans, the window has no gain and no reserve */
    MECHANISM_SATURATION,         /* no hints while the scans' own reads fill the device */
    MECHANISM_AWAIT_READAHEAD,    /* no hints while the kernel's own readahead is growing */
    MECHANISM_FOLLOW_KERNEL,      /* gaps that the kernel reads through are read through at first */
    MECHANISM_GIVE_UP,            /* hinting rests when it turns out slower */
    MECHANISM_OWN_RECORD,         /* a lone scan that is seen to gain is not stopped by a limit */
    MECHANISM_FUTILITY,           /* no hints where hinted reads wait as long as any other */
    MECHANISM_TOLERANCE,          /* an age at which depth still bought speed is no queue */
    MECHANISM_TRIM,               /* on a full device, requests shrink while that costs nothing */
    MECHANISM_PROBE,              /* a full device is tried deeper now and then */
    MECHANISM_BATCH,              /* a reader that sets the pace makes its requests in runs */
    MECHANISM_MEMORY_CEILING,     /* evictions halve the window */
    MECHANISM_CAUTION,            /* scans that ended early raise the proof needed */
    MECHANISM_PRECEDENT,          /* a scan is trusted as far as those like it went */
    MECHANISM_REPLAN,             /* waits behind the cursor send it back to the reader */
    MECHANISM_WARM_PACE,          /* warming slows down when misses take longer */
    MECHANISM_WARM_AFTER_SCANS,   /* and stops while a scan fills the device */
    MECHANISM_WARM_DEMAND,        /* a region is warmed only if its like would fit too */
    MECHANISM_WARM_LOSSES,        /* one that was warmed in vain needs more misses */
    MECHANISM_KINDS
};

#ifdef FOREREAD_SIMULATION
bool mechanism_is_on(enum mechanism mechanism);
#else
#define mechanism_is_on(mechanism) true
#endif
