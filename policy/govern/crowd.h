/* How many scans compete for a device. */
#pragma once

#include "include/device.h"
#include "include/read.h"

/* The part of a wait that the last waiter, if it works on the same scan, did not spend too. */
uint64_t crowd_own_part(struct last_wait *last, const struct read_event *read);

/* Takes a read of a scan, for which the reader waited. */
void crowd_add_wait(struct device *device, const struct read_event *read, uint64_t latency_ns);

/* At least 1. */
uint64_t crowd_size(const struct device *device, uint64_t latency_ns, uint64_t now_ns);

/* Where the scans' own reads fill the device, hints only lengthen everybody's queue. */
void crowd_note_saturation(struct device *device, uint64_t crowd, uint64_t now_ns);
bool crowd_saturates(const struct device *device, uint64_t crowd, uint64_t latency_ns,
                     uint64_t now_ns);
