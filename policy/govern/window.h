/* The part of the governor that decides how many bytes one scan keeps in flight. */
#pragma once

#include "policy/govern/device_model.h"
#include "policy/govern/ledger.h"

struct pace {
    uint64_t window;
    uint64_t batch;     /* room to wait for, since hints cost less several at a time */
    uint64_t since_ns;  /* requests made before this were another tactic's */
    uint64_t best_rate; /* of recent rounds, fading */
    uint64_t ceiling;   /* set by evictions; 0 for none */

    /* The round in progress. It ends when a request made during it has arrived. */
    uint64_t started_ns;
    uint64_t waited_ns_at_start;
    uint64_t delivered_at_start;
    uint64_t requests;
    uint64_t bytes;
    uint64_t queue_bytes;
    uint64_t age_ns;
    uint64_t evictions;

    /* The last round that the device held back, to judge what another depth brings. */
    uint64_t last_queue_bytes;
    uint64_t last_age_ns;
    uint64_t last_request_bytes;
    uint64_t rounds_since_probe;
};

/* The surroundings of one read. */
struct pace_view {
    struct device *device;
    const struct device_estimate *estimate;
    uint64_t waited_ns; /* by the reader, for hinted pages */
    uint64_t scans;
    bool reading_through;
    uint64_t now_ns;
};

/* The longest that a request should take, with the queue in front of it. */
uint64_t pace_target_ns(const struct device_estimate *estimate);

void pace_start(struct pace *pace, const struct pace_view *view, uint64_t bytes_per_second,
                uint64_t request_bytes);

/* Takes what a read found, and when the newest of it was asked for. True if a round ended. */
bool pace_advance(struct pace *pace, const struct pace_view *view, const struct arrival *arrival,
                  uint64_t issued_ns);
