/* How many bytes one scan keeps in flight. */
#pragma once

#include "policy/govern/device_model.h"
#include "policy/govern/ledger.h"

/* A round ends when a request made during it has arrived. */
struct round {
    uint64_t started_ns;
    uint64_t waited_ns_at_start;
    uint64_t delivered_at_start;
    struct arrivals arrivals;
    uint64_t evictions;
};

struct window {
    uint64_t bytes;
    uint64_t request_bytes;              /* where the size of a request is ours to choose */
    uint64_t bytes_per_second;           /* the best of recent rounds, fading */
    uint64_t last_queue_bytes;           /* of the round before */
    uint64_t untrimmed_bytes_per_second; /* before requests were last halved; 0 once judged */
    uint64_t tolerated_age_ns;
    uint64_t ceiling_bytes; /* set by evictions; 0 for none */
    uint64_t opened_ns;     /* requests made before this were another tactic's */
    uint32_t rounds;
    uint32_t trim_at_round;
    uint32_t opening; /* no round has yet met a queue */
    uint32_t widened; /* at the end of the last round */
    uint32_t full;    /* the device was, in the last round */
    struct round round;
};

/* The surroundings of one read. */
struct window_view {
    struct device *device;
    uint64_t latency_ns;
    uint64_t waited_ns; /* by the reader, for hinted pages */
    bool waited;        /* in this read */
    bool reading_through;
    bool only_fetcher; /* where the host or the kernel fetches too, a request may predate its hint */
    uint64_t now_ns;
};

/* The longest that a request should take, with the queue in front of it. */
uint64_t window_target_ns(const struct window *window, uint64_t latency_ns);

/* Starts from a throughput: the scan's share of a limit if `measured`, or else what it gets now. */
void window_open(struct window *window, const struct window_view *view, uint64_t bytes_per_second,
                 bool measured);

/* Takes what a read came to, and when the newest of that was asked for. True if a round ended. */
bool window_advance(struct window *window, const struct window_view *view,
                    const struct arrivals *arrivals, uint64_t issued_ns);
