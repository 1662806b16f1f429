/*
 * When a scout is sent, and what becomes of its finds.
 *
 * A scout names blocks in the order in which the backend will want them, but it sees only one level
 * farther than has been fetched: the leaves for the next rows, and then, as a second scout, the
 * rows that those name. So its finds are no sequence, and are remembered as a set.
 *
 *     when      a statement has had 8 waits that nothing foretold, on a slow device. After a scout
 *               that paid, the next such wait. After one that did not, twice as many each time
 *     how many  16, and as many more as the statement has used, within the limits
 *     how fast  as many at once as arrive within a latency and a quarter
 */
#pragma once

#include "include/context.h"

enum { SCOUTED_BLOCKS_KEPT = CAPACITY(512, 8) };

struct scouted_request {
    int32_t fd;
    uint64_t offset;
    uint64_t issued_ns;
    uint32_t latency_ns;
    uint32_t in_flight; /* once it was made, itself included */
};

/* Of one backend. It starts as zeros. */
struct scouting {
    struct statement {
        uint64_t number;
        uint64_t waits; /* that nothing foretold */
        int64_t balance_ns; /* what its scouts have promised, less what they have cost */
        uint64_t hinted;
        uint64_t used;
    } statement;

    uint64_t depth; /* in parts of a request */
    uint32_t requested; /* for the present scout */
    uint32_t arrived;
    struct scouted_request requests[MOST_FINDS];

    uint64_t hinted;                      /* in all */
    uint64_t unread[SCOUTED_BLOCKS_KEPT]; /* a hash of each, or 0 */
};

/* Takes a read of the backend's once the predictors have had it. It may give orders for a scout. */
void scouting_note_read(const struct context *context, struct scouting *scouting, bool allowed);

bool scouting_has_hinted(const struct scouting *scouting, uint64_t file, uint64_t offset);

/* The request that must have arrived before another is made, or NULL. */
const struct scouted_request *scouting_awaited(const struct scouting *scouting);
void scouting_note_arrival(struct scouting *scouting, uint64_t now_ns, bool waited);

/* Takes a find, as the read that it will be. It may give a hint, or REASON_RATE. */
void scouting_take_find(const struct context *context, struct scouting *scouting);

/* Says that the latest hint had nothing to fetch. */
void scouting_note_idle_hint(struct scouting *scouting);

/* Takes the end of a scout, or of an attempt to send one. */
void scouting_note_end(struct scouting *scouting, uint64_t spent_ns);
