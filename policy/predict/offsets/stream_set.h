/* Sorts reads into streams. It is safe with any contents. */
#pragma once

#include "policy/predict/offsets/stream.h"

struct stream_use {
    uint64_t tick; /* of the last read; 0 if the slot is free */
    uint64_t first_tick;
    uint64_t at_ns;
    uint64_t reader;
};

struct stream_set {
    uint64_t tick;
    struct stream_use uses[SET_STREAMS];
    struct stream streams[SET_STREAMS];
    struct past_runs past;
};

static inline struct history stream_set_history(struct stream_set *set, uint32_t slot)
{
    return (struct history){&AT(set->streams, slot), &set->past, slot};
}

struct stream_match {
    uint32_t slot;
    bool overfull; /* the read pushed out another reader's live stream */
};

/* Adds the read to the stream that it continues, or starts one with it. */
struct stream_match stream_set_add(struct stream_set *set, const struct question *question);
