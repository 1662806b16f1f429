/* Sorts reads into streams, and has each predicted and governed. It is safe with any contents. */
#pragma once

#include "policy/govern/governor.h"
#include "policy/predict/offsets/stream.h"

enum { SET_STREAMS = 16 };

struct stream_use {
    uint64_t tick; /* of the last read; 0 if the slot is free */
    uint64_t at_ns;
    uint64_t reader;
};

struct stream_set {
    uint64_t tick;
    struct caution caution;
    struct stream_use uses[SET_STREAMS];
    struct stream streams[SET_STREAMS];
    struct course courses[SET_STREAMS];
};

/*
 * Returns false if the read pushed out another reader's live stream: the set is overfull. A read
 * that an index has `claimed` only adds to its stream's history.
 */
bool stream_set_read(struct stream_set *set, const struct governor *governor,
                     const struct read_event *event, struct outcome *outcome);
