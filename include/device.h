/*
 * What is learnt about one device. Many processes update it without a lock, and any of them may
 * die or write nonsense, so each field stands alone and is read through
 * policy/govern/device_model.h.
 */
#pragma once

#include <stdint.h>

enum { LATENCY_SAMPLES = 7 };

/* A throughput that was measured, and when. It lapses with age, or when the latency changes. */
struct learnt_rate {
    _Atomic uint64_t per_second; /* 0 until measured */
    _Atomic uint64_t at_ns;
    _Atomic uint64_t at_latency_ns;
};

struct device {
    _Atomic uint64_t id; /* st_dev + 1, or 0 while the slot is free */
    _Atomic uint64_t last_seen_ns;

    _Atomic uint64_t latency_ns; /* of a lone small read; 0 until measured */
    _Atomic uint64_t latency_samples[LATENCY_SAMPLES];
    _Atomic uint64_t samples_taken;
    struct learnt_rate bytes;
    struct learnt_rate requests;

    /* The combined progress of all who share the state. */
    _Atomic uint64_t bytes_delivered;
    _Atomic uint64_t requests_delivered;
    _Atomic uint64_t last_hint_ns;

    /* Scans are counted afresh in each period, so one that is killed drops out by itself. */
    _Atomic uint64_t census_started_ns;
    _Atomic uint64_t scans_now;
    _Atomic uint64_t scans_before;

    /* How long a request may take, where uneven latency was seen to need a deeper queue. */
    _Atomic uint64_t patience_ns;
    _Atomic uint64_t patience_at_ns;

    _Atomic uint64_t reserved[7];
};
