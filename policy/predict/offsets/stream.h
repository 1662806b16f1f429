/* The history of reads that move one way through one file. It is safe with any contents. */
#pragma once

#include "include/predictor.h"

enum { STREAM_RUNS = CAPACITY(64, 16), SET_STREAMS = MAX_SCANS };

/* Reads with less than a page between them. */
struct run {
    uint64_t entry; /* the offset of its first read */
    uint64_t start;
    uint64_t end;
};

struct stream {
    uint64_t file;
    int32_t direction; /* 1, -1, or 0 until the second read */
    uint64_t reads;
    uint64_t offset; /* of the last read */
    uint64_t end;

    uint64_t used_bytes; /* of late, in whole pages */
    uint64_t span_bytes; /* passed in the same time */
    uint64_t widest_gap; /* of late */

    /* A stretch lasts until a leap. The one before hints at how long this one will last. */
    uint64_t stretch_reads;
    uint64_t stretch_bytes;
    uint64_t previous_stretch_bytes;

    uint64_t run_count;
    struct run present;
};

/*
 * The runs that have ended, of all the streams of a set. Random reads make many streams of few
 * runs each, so the table goes by the number of the run first: they then touch only its start.
 */
struct past_runs {
    struct run each[STREAM_RUNS][SET_STREAMS];
};

/* A stream, together with its place in such a table. */
struct history {
    struct stream *stream;
    struct past_runs *past;
    uint32_t slot;
};

void stream_start(struct stream *stream, uint64_t file, uint64_t offset, uint64_t end);

#define STREAM_UNREACHABLE UINT64_MAX

/* How far the stream would move to take this read; STREAM_UNREACHABLE if against its direction. */
uint64_t stream_gap(const struct stream *stream, uint64_t offset, uint64_t end);

/* The widest gap that is in keeping with the stream so far. A wider one is a leap. */
uint64_t stream_reach(const struct stream *stream);

void stream_add(const struct history *history, uint64_t offset, uint64_t end);

/* The run `age` runs before the present one. */
static inline const struct run *history_run(const struct history *history, uint64_t age)
{
    const uint64_t number = history->stream->run_count - 1 - age;
    return age == 0 ? &history->stream->present
                    : &AT(AT(history->past->each, number % STREAM_RUNS), history->slot);
}

/* The position of an offset. Going down, positions count from the top of the largest possible file.
 */
static inline uint64_t stream_position(const struct stream *stream, uint64_t offset)
{
    return stream->direction < 0 ? (UINT64_C(1) << 63) - offset : offset;
}

static inline struct extent stream_extent(const struct stream *stream, uint64_t start, uint64_t end)
{
    const bool down = stream->direction < 0;
    return (struct extent){stream_position(stream, down ? end : start),
                           stream_position(stream, down ? start : end)};
}

/* Fills in what all predictions from offsets have in common. */
void stream_describe(const struct stream *stream, const struct read_event *event,
                     struct prediction *prediction);
