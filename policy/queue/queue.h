/*
 * The queue decides what is fetched and when. Sources only name blocks; queue.c has the model.
 *
 * This header has what the parts of the queue share, and what each of them offers to the engine:
 *
 *     device.c     what a device is like: its latency, its limits, and how many streams wait for it
 *     queue.c      the requests that have been made and not yet read, and the lookup of a read
 *     window.c     how many bytes all sessions together may have in flight on a device
 *     knee.c       how many of them may be single blocks while lookups wait for that device
 *     plan.c       whether hints pay for a stream, and whether to fetch its gaps too
 *     stream.c     how far ahead of its reader a stream is fetched
 *     accounts.c   what the operator is told: bytes used, and time saved
 */
#pragma once

#include "include/regions.h"
#include "include/source.h"

/* A device as one event finds it. Both records are shared with other processes. */
struct device_state {
    struct device *record;
    struct traffic *traffic;
    struct device_estimate estimate;
};

/* Where a request stood on each side of its device's window, at the moment when it was made. */
struct stamp {
    uint32_t submitted_bytes[LIMIT_KINDS]; /* the running totals, with the request itself */
    uint32_t stale_ns;                     /* for which no large request had been known to arrive */
    uint32_t queue_bytes[LIMIT_KINDS];     /* what was in flight, with the request itself */
};

/* Whom a request was made for. Each stream has its own number, from OWNER_FIRST_STREAM on. */
enum { OWNER_SCOUT = 1, OWNER_WARMING, OWNER_FIRST_STREAM };

/* What the pages of a request are to its stream. */
enum role {
    ROLE_SEQUENCE,
    ROLE_INDIRECT, /* they name more of the sequence */
    ROLE_OFFERED,  /* they will be read, at some time that is not known */
    ROLE_GUESS,    /* they may be read */
};

/* One hint, from the moment when it is given until its pages have been read or passed. */
struct request {
    uint64_t file;
    uint64_t offset;
    uint64_t position; /* in its stream's sequence; once the reader is beyond, it is dropped */
    uint64_t issued_ns;
    struct stamp stamp;
    uint32_t bytes; /* 0 once it has been dropped */
    int32_t fd;
    uint16_t owner;
    uint16_t read_from; /* the pages of it between these two have been read */
    uint16_t read_to;
    uint8_t side;
    uint8_t role;
    uint8_t may_be_older; /* the kernel or the host may have asked for its pages before we did */
};

enum { QUEUE_CAPACITY = CAPACITY(1024, 16), MOST_STREAM_REQUESTS = CAPACITY(256, 8) };

/* The requests, oldest first. It may lie in shared memory, so it is safe with any contents. */
struct queue {
    uint32_t first;
    uint32_t end;
    uint32_t dropped; /* of those in between */
    struct request requests[QUEUE_CAPACITY];
};

enum verdict {
    VERDICT_MISS, /* no request covers the read */
    VERDICT_HIT,  /* a request covers it, and its pages were there in time */
    VERDICT_LATE, /* a request covers it, but it had to wait all the same */
};

/* What the queue knows about one read. */
struct lookup {
    enum verdict verdict;
    bool evicted;    /* it was late because its pages had come and gone again */
    bool bypassed;   /* it waited as if it had no hint, so its file system may bypass the cache */
    bool was_behind; /* any wait of it was for large requests that were made for others */
    enum role role;
    uint16_t owner;
    uint64_t issued_ns;
    uint64_t used_bytes; /* in pages that no earlier read has touched */
    uint64_t delay_ns;   /* that a miss spent behind our requests */
};

/* What the kernel would have read ahead in one piece, had there been no hints. */
struct readahead_run {
    uint64_t last_end; /* of the last read in it */
    uint64_t from;
    uint64_t to;
    uint32_t window_bytes; /* the last of the run, or 0 */
    uint32_t folio_bytes;
};

/* The state of the model in accounts.c. It is safe with any contents. */
struct readahead_model {
    uint64_t last_ns;
    uint64_t work_ns; /* that the reader has done between reads, since it last waited */
    struct readahead_run latest;
    struct readahead_run other;
};

enum { LONE_WAITS_KEPT = 5 };

/* What the queue remembers of a thread, whichever streams it reads for. It starts as zeros. */
struct thread_record {
    /* Its last few reads that had no hint and fetched only their own pages. */
    uint64_t lone_device;
    uint64_t lone_count;
    uint64_t quickest_lone_ns;
    uint32_t lone_ns[LONE_WAITS_KEPT];

    /* Its recent waits, and the part of them that no other worker on its scan spent too. */
    uint64_t recent_ns;
    uint64_t own_ns;

    uint32_t hits[SOURCES]; /* on the requests of each source's streams, in time or late */

    uint64_t statement;         /* the last that was known */
    uint32_t helped_statements; /* from that one on, whose misses are not taken for lookups */

    uint64_t job_began_ns;            /* when it first went to the device again, after a pause */
    uint64_t job_seen_ns;             /* when it last did, with or without a hint */
    struct readahead_model readahead; /* for its hits that lie in no stream's sequence */
};

/* What a request is for. It is cut off at the end of its file. */
struct order {
    const struct device_state *device;
    const struct open_file *file;
    uint64_t offset;
    uint64_t length;
    enum limit_kind side;
    uint16_t owner;
    enum pattern pattern;
    uint64_t position;
    enum role role;
    bool may_be_older;
};

enum submission {
    SUBMISSION_MADE,
    SUBMISSION_NEEDLESS, /* the pages lie past the file's end, or warming fetches them */
    SUBMISSION_DEFERRED, /* there is no room for it yet, in the window or among the event's hints */
    SUBMISSION_OVER_RATE,
};

/*
 * All that the parts of the queue are given to deal with one event, and what they note on the way.
 */
struct step {
    const struct limits *limits;
    const struct platform *platform;
    struct device (*devices)[STATE_DEVICES];
    struct traffic (*traffic)[STATE_DEVICES];
    _Atomic uint64_t *rate_clock;
    /*
     * Offers an order for single blocks to warming, which may fetch their whole piece instead.
     * Returns false if it has no interest in them. It is NULL if warming is off.
     */
    bool (*offer_to_warming)(const struct step *self, const struct order *order,
                             enum submission *result);
    struct thread_record *thread;
    struct queue *queue;
    uint64_t session; /* tells its process from all others; 0 for those of the relay */
    struct outcome *outcome;
    bool observing; /* so nothing is fetched */
    uint64_t now_ns;

    /* The rest is for an event that is a read. */
    const struct read_event *read;
    struct device_state device;
    uint64_t lone_wait_ns; /* what a read of one block waits at least, if it has no hint */
    struct lookup lookup;
    bool in_a_stream;       /* that could be fetched for */
    bool explained;         /* by such a stream, on more evidence than chance gives */
    bool in_a_dense_stream; /* which passes through the file once, and can fetch its own gaps */

    /* These are set by the stream in whose sequence the read lies, unless another fetched it. */
    bool is_priced;
    bool follows_hints; /* that stream goes through the file in order, and has had hints */
    uint64_t unhinted_wait_ns;
};

/* ---- device.c ---- */

/* Finds the records of a device. If all are taken, the one that was unused for longest goes. */
struct device_state device_find(const struct step *step, uint64_t number);
struct device_estimate device_estimate(const struct device *device, uint64_t now_ns);

/* Finds the device of the step's read, learns from the read, and sets `lone_wait_ns`. */
void device_measure(struct step *step);

/* Whether the read fetched only its own few pages, and so took one latency. */
bool device_read_is_lone(const struct read_event *read);

/* Takes a read that fetched something itself. */
void device_learn_from_read(struct device *device, const struct read_event *read);

/* Takes the age of a request that had no queue in front of it, and that the reader waited for. */
void device_learn_from_lone_request(struct device *device, uint64_t age_ns);

/* Takes the bounds that a whole round puts on the latency. */
void device_bound_latency(struct device *device, uint64_t least_ns, uint64_t most_ns);

/* Takes a throughput. Unless the device was `full`, that can only raise a known limit. */
void device_learn_limit(struct device *device, enum limit_kind kind, uint64_t per_second, bool full,
                        uint64_t now_ns);

/* Counts a stream's wait. Returns the part that no other worker on its scan spent too. */
uint64_t device_count_wait(const struct device_state *device, const struct read_event *read);

/* The mean number of streams that wait for the device at once. It is at least 1. */
uint64_t device_crowd(const struct device_state *device, uint64_t now_ns);

/* ---- queue.c ---- */

/* Looks the step's read up, and tells the window what has arrived. It sets `step->lookup`. */
void queue_look_up(struct step *step);

/* Makes a request. This is the only way in which a hint is ever given. */
enum submission queue_submit(const struct step *step, struct order *order);

/* What has been requested for a stream, and lies ahead of its reader. */
struct backlog {
    uint64_t requests;         /* that the reader has not come to */
    uint64_t bytes;            /* of those */
    uint64_t begun_bytes;      /* left of the one that it is in */
    uint64_t offered_requests; /* taken from offers, which the figures above leave out */
    uint64_t offered_bytes;
};

/* Drops the owner's requests that its reader has left behind, and sums up the others. */
struct backlog queue_advance(struct queue *queue, uint16_t owner, struct extent reader);
void queue_drop_all(struct queue *queue, uint16_t owner);
bool queue_holds(const struct queue *queue, uint64_t file, uint64_t offset);

/* The oldest request of the scout's or of warming's that may still be at the device, or NULL. */
const struct request *queue_oldest_in_flight(const struct step *step,
                                             const struct device_state *device, uint64_t *count);

/*
 * Takes the news that this oldest request has arrived, after the thread has waited so long for it.
 */
void queue_note_arrival_of_oldest(const struct step *step, const struct device_state *device,
                                  uint64_t wait_ns);

/* ---- window.c ---- */

/*
 * Readies one side of the window for a source that begins to fetch, unless others are using it.
 * The throughput is a limit if `measured`, or else what the reader is known to get already.
 */
void window_open(const struct device_state *device, enum limit_kind side, uint64_t bytes_per_second,
                 bool measured, uint64_t now_ns);

struct stamp window_note_request(const struct device_state *device, enum limit_kind side,
                                 uint64_t bytes, uint64_t now_ns);

/*
 * Takes a request that is known to have arrived, since somebody has read from it after this wait.
 */
void window_note_arrival(const struct device_state *device, const struct request *request,
                         uint64_t wait_ns, uint64_t now_ns);

/* Takes a read that went to the device itself. Returns how long our requests held it up. */
uint64_t window_note_miss(const struct device_state *device, const struct read_event *read);

bool window_has_arrived(const struct device_state *device, const struct request *request);

/* The longest that a request should take, with the queue in front of it. */
uint64_t window_target_ns(const struct device_state *device, enum limit_kind side);

enum pace {
    PACE_USUAL,       /* the whole window, which has a reserve for the time between two reads */
    PACE_ATTENDED,    /* no reserve, since the thread makes a new request as each one arrives */
    PACE_CONSIDERATE, /* less than the device can take, so that lookups find no queue */
};

/* What a source would like to add to one side of the window. */
struct admission {
    enum limit_kind side;
    uint64_t bytes;
    uint64_t own_requests; /* that the source has there already */
    uint64_t extra_bytes;  /* by which it may exceed the window */
    enum pace pace;
    uint32_t burst; /* requests that its thread has made at this very moment */
};

/* Whether the request may be made now. This one rule paces all sources. */
bool window_admits(const struct device_state *device, struct admission admission);

uint64_t window_in_flight(const struct device_state *device, enum limit_kind side);

/* Takes a miss that neither a stream nor a scout works for. */
void window_note_lookup(const struct device_state *device, uint64_t session, uint64_t now_ns);

/* Whether another session has lately had such a miss, since the step's thread began its job. */
bool window_has_lookups(const struct step *step, const struct device_state *device);

/* Whether warming has lately held up misses for as long as it may. */
bool window_rests_from_warming(const struct device_state *device, uint64_t now_ns);

/* ---- knee.c ---- */

/* What may be in flight now, given the window's throughput. The round then counts as given way. */
uint64_t knee_heed(struct knee *knee, uint64_t bytes_per_second);

/* Takes the means of a round that has ended. Returns false, and ignores it, if nobody gave way. */
bool knee_take_round(struct knee *knee, uint64_t queue_bytes, uint64_t age_ns);

/* The most that knee_heed() gives until the next round ends. */
uint64_t knee_allowed_bytes(const struct knee *knee);

/* The device's throughput at the knee, or 0 during a search. */
uint64_t knee_bytes_per_second(const struct knee *knee);

/* ---- plan.c ---- */

enum tactic {
    TACTIC_NOTHING,
    TACTIC_EXACT,   /* fetch just the blocks that the source names */
    TACTIC_THROUGH, /* fetch the gaps between them too, in large requests */
};

struct plan {
    enum tactic tactic;
    uint64_t cost;             /* of the device's time, in nanoseconds for each MiB that is used */
    uint64_t bytes_per_second; /* that the device can fetch in this way */
    uint64_t widest_gap;       /* that is read through */
    uint64_t spread;           /* bytes fetched for CERTAIN bytes of extents */
    bool measured;             /* it rests on a limit that was seen, and not on hope */
    bool frugal;               /* it asks the device for no more than the reader would */
    bool foretold;             /* it rests on more than a trend, or the host is hinting anyway */
    bool kernel_may_help;      /* the reads are of a kind that start the kernel's own readahead */
};

/* Time spent in reads, and the bytes that the reader got for it. */
struct progress_record {
    uint64_t ns;
    uint64_t bytes;
};

/* How a stream has fared with hints and without them. */
struct backoff {
    struct progress_record plain;
    struct progress_record hinted; /* with the time of the hints */
    uint64_t plain_wait_ns;        /* the only part of `plain` that hints can save */
    uint64_t waited_ns;            /* with hints or without */
    uint64_t readahead_bytes;      /* the most that the kernel has fetched at once by itself */
    uint32_t plain_waits;
    uint32_t hinted_steps; /* reads that waited or gave hints, since the record was judged */
    uint32_t waits_to_rest;
    uint32_t doubtful_reads; /* hinted ones in a row that may not have gone through the cache */
    uint16_t rests;
    uint8_t rest_reason;
    uint8_t checks; /* rests that doubtful reads have led to */
};

/* The cheaper way to fetch a sequence that the limits allow. Its tactic may be TACTIC_NOTHING. */
struct plan plan_choose(const struct step *step, const struct prediction *prediction,
                        const struct device_estimate *device, const struct backoff *backoff,
                        enum tactic in_force);

/* Takes a read of the stream. `plan` is NULL if the read was made without the help of hints. */
void backoff_add_read(struct backoff *backoff, const struct step *step, const struct plan *plan,
                      uint64_t latency_ns);

/* What the stream waits without hints, in the unit of a plan's cost. */
uint64_t backoff_plain_cost(const struct backoff *backoff);

/* Whether to follow the plan, when `crowd` streams share the device. REASON_NONE says yes. */
enum reason backoff_rule(struct backoff *backoff, const struct read_event *read,
                         const struct plan *plan, uint64_t crowd, uint64_t latency_ns,
                         enum tactic in_force);

/* ---- stream.c ---- */

/* What the queue keeps for one stream. It has no pointer or bool, and is safe with any contents. */
struct stream {
    uint64_t generation;
    uint64_t sequence;
    uint64_t reached_bytes;  /* of its requests, that the reader came to */
    uint64_t bypassed_bytes; /* of those, that the reader waited for as if there had been none */
    uint64_t next_leaf_end;  /* of the next leaf that was requested last; 0 for none */
    uint64_t closed_parts;   /* a bit for each, modulo 64, that the cursor has had to pass over */
    uint64_t ceiling_bytes;  /* on its distance, which evictions set; 0 for none */
    uint64_t ceiling_ns;     /* when that was last lowered */
    uint64_t guess_credit_bytes; /* that it may yet spend on guesses */
    uint32_t last_hit;           /* its thread's count of hits for its source, as of its own last */
    uint8_t turns;               /* the fewer of its last two gaps in that count; 0 before any */
    uint8_t last_gap;
    uint8_t misses; /* reads in a row that waited for a page that was not hinted */
    uint8_t evictions;
    uint8_t tactic;
    uint8_t side;
    uint8_t held_by_caution;
    struct backlog backlog;
    struct backoff backoff;
    struct readahead_model readahead;
    struct coverage { /* the bytes that it has read of one file, and the stretch that they lie in */
        uint64_t file;
        uint64_t bytes;
        struct extent stretch;
    } coverage;
    uint64_t unclaimed_ns; /* of the most that its hints can be said to have saved */
};

/* One of a source's streams, and the numbers by which the queue knows both. */
struct stream_ref {
    struct stream *stream;
    struct progress *progress;
    uint32_t source;
    uint16_t owner;
};

/*
 * Takes a source's answer about the step's read, and fetches ahead if that pays. Returns whether
 * the stream is being fetched for, so that later sources need not bother with the read.
 */
bool stream_follow(struct step *step, struct stream_ref ref, const struct answer *answer);

/* How many more blocks a scout may name, given what has become of its statement's earlier ones. */
uint32_t trust_finds(const struct limits *limits, uint64_t requested, uint64_t used);

/* ---- accounts.c ---- */

/* Works out what the read would have waited with no hints. The caller holds the stream's lease. */
void accounts_price_read(struct step *step, struct stream *stream, bool in_file_order);

/* Counts what a read used and was spared. It comes after the streams have had the read. */
void accounts_settle(struct step *step);

/* Counts the reads of warmed pages that the step's read stands for. `waits` is out of CERTAIN. */
void accounts_settle_warmed(const struct step *step, uint64_t used_bytes, uint64_t waits);
