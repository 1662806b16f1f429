/* The policy's only entry: an event goes in, and hints come out. engine.c follows one through. */
#pragma once

#include "policy/queue/queue.h"
#include "policy/sources/scout.h"
#include "policy/sources/warm.h"

/* What the policy works with in one process. */
struct engine {
    const struct settings *settings;
    const struct platform *platform;

    /* The rest is shared with other processes, and so may hold anything. */
    struct device (*devices)[STATE_DEVICES];
    struct traffic (*traffic)[STATE_DEVICES];
    _Atomic uint64_t *rate_clock;
    struct buffer relay;     /* empty if there is none */
    struct warm_state *warm; /* may be NULL while FOREREAD_WARM is off */
};

/* Whether a thread's streams are worth following. engine.c describes it under "Dormancy". */
struct dormancy {
    uint64_t statement;
    uint64_t statement_misses;
    uint64_t fruitless_misses; /* those that no hits have made up for */
    uint64_t doublings;
};

/* A thread, as far as the policy needs to know it. It starts as zeros, but for `id`. */
struct reader {
    uint64_t id;               /* never 0, and unlike that of any other thread in any process */
    uint32_t copy_shift;       /* which copy of a source's state it uses for a file */
    bool has_been_cold;        /* the engine has been shown a read of it that waited */
    void *volatile held_queue; /* the private leases that it holds at this moment */
    void *volatile held_source;
    struct dormancy dormancy;
    struct thread_record record;
    struct memory_look memory;
    struct scouting *scouting; /* NULL but in the first thread of a host that could have scouts */
};

enum event_kind {
    EVENT_READ,        /* the host has made a read, or a worker has made one for it */
    EVENT_WORKER_WAIT, /* the host has waited for a worker, and asks which reads those were */
    EVENT_FIND,        /* the reader's scout has found a block */
    EVENT_SCOUT_POLL,  /* time has passed, so there may be room for more finds */
    EVENT_ARRIVAL,     /* the request that the last outcome awaited has arrived */
    EVENT_SCOUT_END,   /* a scout has ended, or could not be sent */
    EVENT_ABANDON,     /* an earlier event was cut off, and will never return */
};

struct event {
    enum event_kind kind;
    uint64_t now_ns;
    bool observing;    /* so nothing may be fetched */
    bool scout_is_out; /* and the backend is attending to its finds */
    union {
        const struct read_event *read;
        struct {
            uint64_t queue;   /* the address of the host's queue of reads */
            bool is_cold;     /* the thread is known to be waiting for a device */
            bool *was_looked; /* is set unless no worker has lately waited for a device either */
            struct delegated_reads *reads; /* is filled in; each is to be shown as an EVENT_READ */
        } worker_wait;
        struct {
            struct find block;
            bool is_first;
        } find;
        uint64_t arrival_wait_ns;
        struct {
            uint64_t spent_ns;
            bool had_more; /* it was stopped at the most finds that it was allowed */
        } scout_end;
    };
};

void engine_handle(const struct engine *engine, struct reader *reader, const struct event *event,
                   struct outcome *outcome);

/* ------------------------------------------------------------
 * The two questions below change nothing.
 */

/* Whether some source wants a read that starts with this data, even one from the cache. */
bool engine_recognises(const struct settings *settings, struct bytes data);

/* Whether a block has been requested and not yet read, so that a scout had better wait for it. */
bool engine_has_requested(const struct engine *engine, uint64_t file, uint64_t offset);
