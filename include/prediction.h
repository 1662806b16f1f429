/*
 * What a predictor offers the governor.
 *
 * A prediction is a route: the bytes that the reader will pass, in the order in which it will
 * pass them. A place on the route is a rank. Ranks only grow, whether the reader goes up a file,
 * down it, or all over it in the order of an index, so the governor needs no idea of direction.
 *
 *     rank     0        8K       16K      24K      32K      40K
 *              |--read--|  gap   |-extent-|  gap   |-extent-|
 */
#pragma once

#include "include/read.h"

enum { CERTAIN = 1024, MAX_LANES = 8 };

struct extent {
    uint64_t from;
    uint64_t to;
};

/* Up to MAX_LANES extents that recur with one period. Lane 0 is the one being read. */
struct rhythm {
    uint64_t base;
    uint64_t period_256ths;
    uint64_t drift_256ths; /* by how much each further period may be off */
    uint64_t grain;        /* every run so far began and ended at a multiple of this */
    uint32_t lanes;
    int64_t from[MAX_LANES]; /* relative to base */
    int64_t to[MAX_LANES];
};

struct prediction {
    enum pattern pattern;
    uint64_t route;       /* ranks can be compared only while this stays the same */
    struct extent reader; /* the read just made */

    uint64_t proofs;       /* how often the pattern has been right */
    uint64_t proven_bytes; /* the extents that those proofs stand for */

    uint64_t extent_bytes; /* typical; 0 where one unbroken range is offered */
    uint64_t gap_bytes;    /* typical, between extents */
    uint64_t density;      /* the share of an extent that will be read, out of CERTAIN */
    bool in_file_order;    /* what is near in rank is near in the file, so extents can be merged */
    bool ascending;

    /*
     * The first extent that ends beyond `rank`, or false where the known route ends. An empty
     * extent says only that there is nothing to fetch before it.
     */
    bool (*next)(const struct prediction *self, uint64_t rank, struct extent *extent);
    /* Where part of the route lies. The hint may be shorter than asked: 0 long beyond the file. */
    struct hint (*locate)(const struct prediction *self, struct extent extent);

    /* For the use of those two. */
    const struct read_event *event;
    const void *source;
    struct rhythm rhythm;
};
