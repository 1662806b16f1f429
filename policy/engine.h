/* The policy's only entry: a read in, hints out. */
#pragma once

#include "include/delegation.h"
#include "policy/govern/scouting.h"
#include "policy/govern/thread_waits.h"
#include "policy/warm/warm.h"

/* What the policy works with in one process. */
struct engine {
    const struct settings *settings;
    const struct platform *platform;
    /* Shared with other processes, and so untrusted. */
    struct device (*devices)[STATE_DEVICES];
    _Atomic uint64_t *rate_clock;
    struct buffer relay;     /* empty if there is none */
    struct warm_state *warm; /* may be NULL while FOREREAD_WARM is off */
};

/* A thread, as far as the policy needs to know it. It starts as zeros, but for `id`. */
struct reader {
    uint64_t id;         /* never 0, and unlike that of any other thread in any process */
    uint32_t copy_shift; /* which copy of a predictor's state it uses for a file */
    void *volatile held; /* the private state that it is using */
    bool has_been_cold;  /* the engine has been shown a read of it that waited */
    struct thread_waits waits;
    struct room room;
    struct scouting *scouting; /* NULL but in the first thread of a host that could have scouts */
};

/* Asks the predictors, then the governor. If `observing`, it counts what hints would save. */
void engine_read(const struct engine *engine, struct reader *reader, const struct read_event *read,
                 bool observing, struct outcome *outcome);

/* Between two reads: at most one hint, for a block that the reader's scout has found. */
void engine_hint_find(const struct engine *engine, struct reader *reader, uint64_t now_ns,
                      struct outcome *outcome);

/* After a wait for a worker: the reads to pass to engine_read(). There may be none. */
void engine_find_delegated(const struct engine *engine, struct reader *reader, uint64_t queue,
                           uint64_t now_ns, struct delegated_reads *reads);

/* Whether any has lately waited for a device. A wait for one may be for a processor instead. */
bool engine_workers_wait(const struct engine *engine, uint64_t now_ns);

/* Whether some predictor wants a read that starts with this data, even one from the cache. */
bool engine_recognises(const struct settings *settings, struct bytes data);

/* Frees what the reader held in a call that will never return. It touches no shared state. */
void engine_abandon(struct reader *reader);
