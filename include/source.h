/*
 * The contract between the engine and a source.
 *
 * A source watches reads, sorts them into streams, and names the blocks that each stream will read
 * next. It never decides whether those are fetched, or how many at a time: policy/queue/ does that
 * for all sources alike.
 *
 * A source names blocks by describing a sequence: the bytes that the reader will pass, in the order
 * in which it will pass them. Positions in a sequence only grow, whether the reader goes up a file,
 * down it, or all over it in the order of an index. So the queue needs no idea of direction.
 *
 *     position   0        8K       16K      24K      32K      40K
 *                |--read--|  gap   |-extent-|  gap   |-extent-|
 *
 * In a tree, the sequence is known only as far as its indirect pages have been seen. Those are the
 * pages that hold the numbers of other pages, as a parent does of its leaves. A source names them
 * too, so that they are fetched ahead.
 *
 * A source may also know of blocks without knowing when they will be read, or even whether. It
 * puts those in an offer, from which the queue takes as many as there is room for.
 */
#pragma once

#include "include/arithmetic.h"
#include "include/outcome.h"
#include "include/platform.h"
#include "include/relaxed.h"
#include "include/settings.h"

enum { PREDICTION_NOTE_WORDS = 24, INDIRECT_LEVELS = 8 };

struct extent {
    uint64_t from;
    uint64_t to;
};

/* Bytes in the given part of the series of files to which `fd` belongs. */
struct place {
    int32_t fd;
    uint32_t part;
    uint64_t offset;
    uint64_t length;
};

/* A page that names more of the sequence, or other such pages. Those of one level are numbered. */
struct indirect_page {
    struct place place;
    uint64_t number;
    uint32_t height;      /* fetches that must follow one another, from it down to the sequence */
    uint64_t lead_bytes;  /* of the sequence, from the reader to where the page is needed */
    uint64_t queue_bytes; /* of the pages before it at its level, which have yet to be seen */
};

struct offered {
    struct place place;
    uint64_t position; /* once the reader is beyond this in its sequence, the place is given up */
    bool is_guess;     /* so it is fetched only if the device would otherwise be idle */
};

enum { MOST_OFFERED = MAX_HINTS_PER_READ };

/*
 * Places outside the sequence, the most urgent first. A source makes its offer anew at each read.
 */
struct offer {
    uint64_t first_number;
    uint32_t count;
    struct offered each[MOST_OFFERED];
};

/* What a prediction rests on. How far that lets it be followed is the queue's business. */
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

/* How much farther than this scan the earlier ones of its kind went. All 0 if there were none. */
struct precedent {
    uint64_t shortest_bytes;
    uint64_t longest_bytes;
    bool ends_there; /* some were left unfinished, and none went beyond the longest */
};

/* What a source knows of the way ahead of one stream. */
struct prediction {
    enum pattern pattern;
    struct evidence evidence;
    struct precedent precedent;
    bool from_host_memory;

    uint64_t sequence;     /* positions can be compared only while this stays the same */
    uint64_t device;       /* that the sequence lies on */
    struct extent reader;  /* the latest read in the sequence */
    bool read_is_indirect; /* the present read is of an indirect page, and so not in the sequence */

    uint64_t extent_bytes; /* typical; 0 for one unbroken range */
    uint64_t gap_bytes;    /* typical, between extents */
    uint64_t density;      /* the share of an extent that will be read, out of CERTAIN */
    bool in_file_order;    /* extents lie in the file as in the sequence, and so can be merged */
    bool ascending;        /* for the most part */

    /* The page that the reader needs at that position to learn its way on. It may be 0 long. */
    struct place next_leaf;
    uint64_t next_leaf_position;

    const struct offer *offer; /* NULL if the source makes none */

    /*
     * Gives the first extent that ends beyond `position`, or false where the known sequence ends.
     * An empty extent says only that there is nothing to fetch before it.
     */
    bool (*next)(const struct prediction *self, uint64_t position, struct extent *extent);
    /*
     * Says where an extent lies. The place may be shorter, and is 0 long where the sequence ends.
     */
    struct place (*locate)(const struct prediction *self, struct extent extent);
    /*
     * Gives the first indirect page of a level from that number on. It is NULL if there are none.
     */
    bool (*next_indirect)(const struct prediction *self, uint32_t level, uint64_t from,
                          struct indirect_page *page);

    /* These are for the use of those three functions. */
    const void *source;
    uint64_t notes[PREDICTION_NOTE_WORDS];
};

enum { MAX_STREAMS = 16, NO_STREAM = MAX_STREAMS, MOST_COPIES = 8 };

/* How far the queue has got with a stream. */
struct progress {
    uint64_t cursor;   /* the sequence has been dealt with up to this position */
    uint64_t fetching; /* it is no bool, because shared memory may hold any value here */
    uint64_t indirect_cursor[INDIRECT_LEVELS]; /* the same as `cursor`, for each level's pages */
    uint64_t offer_cursor;                     /* the number of places taken from all offers */
};

/*
 * Empties an offer, and returns how many places the queue took from it. Those can still be read
 * from the start of `each`, until new ones are added.
 */
static inline uint32_t offer_renew(struct offer *offer, const struct progress *progress)
{
    const uint64_t taken = least(progress->offer_cursor - offer->first_number, offer->count);
    offer->first_number = progress->offer_cursor;
    offer->count = 0;
    return (uint32_t)taken;
}

/* Returns false if the offer is full, or has that place already. */
static inline bool offer_add(struct offer *offer, struct offered offered)
{
    for (uint32_t i = 0; i < offer->count; i++)
        if (AT(offer->each, i).place.offset == offered.place.offset &&
            AT(offer->each, i).place.part == offered.place.part)
            return false;
    if (offer->count == MOST_OFFERED)
        return false;
    AT(offer->each, offer->count++) = offered;
    return true;
}

/* What a source is told about one read. */
struct question {
    const struct read_event *read;
    uint64_t reader;
    uint64_t latency_ns; /* of its device; 0 unless `predict` is asked */
    bool claimed;        /* by an earlier source, so the read is only history to this one */
    bool observing;      /* so nothing may be fetched, not even by asking for a copy */
    bool knows_host;     /* as its `knows_host` has said */
    const struct progress (*progress)[MAX_STREAMS]; /* of each of its streams */
    const struct platform *platform;
};

static inline const struct progress *progress_of(const struct question *question, uint32_t stream)
{
    return &AT(*question->progress, stream);
}

/* What a source makes of one read. It comes in as zeros, with NO_STREAM. */
struct answer {
    uint32_t stream;      /* to which the read belongs */
    uint64_t generation;  /* changes when that number passes to another stream */
    bool out_of_sequence; /* the read tells more of the sequence, and is no part of the stream */
    bool predicted;
    bool claims;     /* later sources would be misled by this read */
    bool takes_over; /* later sources would name the same blocks again, out of sequence */
    bool overfull;   /* the read pushed out a live stream of another thread */
    struct prediction prediction;
};

enum state_kind {
    STATE_TRUSTED,    /* private, and only ever changed by one call at a time */
    STATE_DISTRUSTED, /* private, and safe with any contents */
    STATE_RELAYED,    /* safe with any contents, and shared by short-lived processes */
};

/* A source that follows streams. Its state starts as zeros. Only `predict` is required. */
struct source {
    bool (*is_enabled)(const struct settings *settings);
    enum state_kind state_kind;
    size_t state_bytes;
    uint32_t copies; /* of the state, among which files and threads are spread; up to MOST_COPIES */
    void (*predict)(void *state, const struct question *question, struct answer *answer);

    /*
     * A source that looks at content gives a test that is cheap enough for every read. It has no
     * state until that test has been true.
     */
    bool (*recognises)(struct bytes data);
    /* Says whether the host is a program in which it wants cold reads whatever their content. */
    bool (*knows_host)(const struct settings *settings, const struct platform *platform);
    /* Takes a recognised read while the thread is not cold, at as little cost as can be. */
    void (*keep)(void *state, const struct question *question);
    /*
     * Decodes the host's queue at that address. A source that has this sees only delegated reads.
     */
    void (*find_delegated)(void *state, const struct platform *platform, uint64_t queue,
                           struct delegated_reads *reads);
    /* Makes trusted state sound again, after a call that was cut off. */
    void (*reset)(void *state);
};

/* policy/sources/table.c lists them. Each has the area of private memory that has its number. */
enum { SOURCES = 8 };
extern INTERNAL const struct source *const sources[SOURCES];
_Static_assert((int)SOURCES <= QUEUE_AREA, "each has an area");
