/* Learns a device from the host's own reads, for all processes that share the state. */
#pragma once

#include "include/device.h"
#include "include/read.h"

/* The best present guess. No field but `patience_ns` is 0. */
struct device_estimate {
    uint64_t latency_ns;
    uint64_t bytes_per_second;
    uint64_t requests_per_second;
    uint64_t patience_ns;
};

struct device_estimate device_estimate(const struct device *device, uint64_t now_ns);

/* Takes the time that one small request took. */
void device_learn_latency(struct device *device, uint64_t latency_ns);

/* Whether the read may have queued behind hints, of any process that shares the state. */
bool device_had_hints_queued(const struct device *device, const struct read_event *event);

/* Takes an unhinted read as a sample of the latency, if nothing can have distorted it. */
void device_learn_from_read(struct device *device, const struct read_event *event, bool starts_run);

/* Takes a wait that is no clean sample, yet corrects a latency that is far too low to explain it.
 */
void device_learn_from_long_wait(struct device *device, uint64_t wait_ns);

enum bottleneck { BOTTLENECK_NONE, BOTTLENECK_EXACT, BOTTLENECK_THROUGH };

/* Takes the combined throughput of a round. With no bottleneck, it is only a lower bound. */
void device_learn_throughput(struct device *device, uint64_t bytes_per_second,
                             uint64_t request_bytes, enum bottleneck bottleneck, uint64_t now_ns);

void device_learn_patience(struct device *device, uint64_t patience_ns, uint64_t now_ns);

/* Counts the reader among those who scan the device, and returns how many do. */
uint64_t device_census(struct device *device, struct reader *reader,
                       const struct read_event *event);

uint64_t device_scans(const struct device *device);

/* Says that a hint was just given, or just arrived: others may be queued. */
void device_note_hint(struct device *device, uint64_t now_ns);
void device_note_delivery(struct device *device, uint64_t bytes, uint64_t requests);
uint64_t device_bytes_delivered(const struct device *device);
