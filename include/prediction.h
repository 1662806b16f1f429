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
#include "include/tally.h"

enum { CERTAIN = 1024, PREDICTION_NOTE_WORDS = 24, GUIDE_LEVELS = 8 };

struct extent {
    uint64_t from;
    uint64_t to;
};

/* Bytes in the given part of the series to which `fd` belongs. */
struct place {
    int32_t fd;
    uint32_t part;
    uint64_t offset;
    uint64_t length;
};

/* A page that names more of the route, or other guides. Those of one level are numbered. */
struct guide {
    struct place place;
    uint64_t number;
    uint32_t height;      /* fetches that must follow one another, from it down to the route */
    uint64_t lead_bytes;  /* of route, from the reader to where it is needed */
    uint64_t queue_bytes; /* of the guides before it at its level, which have yet to be seen */
};

enum read_role { READ_ON_ROUTE, READ_OF_GUIDE, READ_OF_HINTED_GUIDE };

/* What a prediction rests on. How far that lets it be followed is the governor's business. */
enum basis {
    BASIS_OPEN_LIST,     /* a list that the reader takes item by item, and may leave at any */
    BASIS_HABIT,         /* what the reader has been doing */
    BASIS_GATHERED_LIST, /* a list that the reader has gathered whole before starting on it */
    BASIS_KINDS
};

struct evidence {
    enum basis basis;
    uint64_t proofs;       /* how often the prediction has been right */
    uint64_t proven_bytes; /* the extents that those proofs stand for */
};

/* How much farther than this one earlier scans of its kind have gone. All 0 if there were none. */
struct precedent {
    uint64_t shortest_bytes;
    uint64_t longest_bytes;
    bool ends_there; /* some were left unfinished, and none went beyond the longest */
};

struct prediction {
    enum pattern pattern;
    struct evidence evidence;
    struct precedent precedent;
    bool from_host_memory;
    uint64_t route;       /* ranks can be compared only while this stays the same */
    uint64_t device;      /* that the route lies on */
    struct extent reader; /* the latest read on the route */
    enum read_role role;  /* of the present read */

    uint64_t extent_bytes; /* typical; 0 where one unbroken range is offered */
    uint64_t gap_bytes;    /* typical, between extents */
    uint64_t density;      /* the share of an extent that will be read, out of CERTAIN */
    bool in_file_order;    /* what is near in rank is near in the file, so extents can be merged */
    bool ascending;        /* for the most part */

    /* What the reader must read at `sequel_rank` to learn its way on. Its length is 0 if none. */
    struct place sequel;
    uint64_t sequel_rank;

    /*
     * The first extent that ends beyond `rank`, or false where the known route ends. An empty
     * extent says only that there is nothing to fetch before it.
     */
    bool (*next)(const struct prediction *self, uint64_t rank, struct extent *extent);
    /* Where part of the route lies. It may be shorter than asked: 0 long where the route ends. */
    struct place (*locate)(const struct prediction *self, struct extent extent);
    /* The first guide of a level from that number on. NULL if the route has none. */
    bool (*guide)(const struct prediction *self, uint32_t level, uint64_t from,
                  struct guide *guide);

    /* For the use of those three. */
    const void *source;
    uint64_t notes[PREDICTION_NOTE_WORDS];
};
