/* How many scans compete for a device. */
#pragma once

#include "include/device.h"
#include "include/read.h"

/* Takes a read of a scan, for which the reader waited. */
void crowd_add_wait(struct device *device, const struct read_event *read, uint64_t latency_ns);

/* At least 1. */
uint64_t crowd_size(const struct device *device, uint64_t latency_ns, uint64_t now_ns);

/* Where the scans' own reads fill the device, hints only lengthen everybody's queue. */
void crowd_note_saturation(struct device *device, uint64_t crowd, uint64_t now_ns);
bool crowd_saturates(const struct device *device, uint64_t crowd, uint64_t latency_ns,
                     uint64_t now_ns);
