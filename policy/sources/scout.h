/* The source for the blocks that a scout has found. scout.c says when one is sent. */
#pragma once

#include "include/source.h"

/* What one backend keeps about its present statement. It starts as zeros. */
struct scouting {
    uint64_t statement;
    uint64_t device;
    uint64_t misses;    /* that nothing foretold, since the statement began or a scout last went */
    uint64_t waited_ns; /* in those misses */
    uint64_t requested; /* of the finds of all the statement's scouts */
    uint64_t used;
    uint64_t ns_per_find; /* that the last scout cost its backend */
    uint64_t surplus_ns;  /* of what the last few have found over what they have cost */
    bool had_more;        /* and the last was stopped while it was still finding */

    /* The finds of the last scout. Those before `next` have been named to the queue. */
    uint32_t found;
    uint32_t next;
    uint32_t scattered; /* of them; the kernel reads ahead by itself for the others */
    struct find {
        int32_t fd;
        uint32_t part;
        uint64_t file; /* its id, since the fd may be closed and its number used again */
        uint64_t offset;
    } finds[MOST_FINDS];
};

/* What has become of one of the backend's reads. */
struct scouted_read {
    const struct read_event *read;
    uint64_t used_blocks; /* of a scout's finds */
    bool missed;          /* it waited for a lone block that nothing had foretold */
    uint64_t lone_wait_ns;
};

enum scout_need {
    SCOUT_NOT_NEEDED,
    SCOUT_WOULD_HELP, /* the statement waits for block after block, but one has just gone */
    SCOUT_IS_DUE,
};

/* Returns whether the read is the first of a new statement, for which it starts afresh. */
bool scout_note_statement(struct scouting *scouting, uint64_t statement);
enum scout_need scout_note_read(struct scouting *scouting, struct scouted_read read);

/* A scout's first find takes the place of all earlier ones. */
void scout_add_find(struct scouting *scouting, struct find find, bool first);

/* Takes the end of a scout, or of an attempt to send one. */
void scout_note_end(struct scouting *scouting, uint64_t spent_ns, uint64_t latency_ns,
                    bool had_more);

/* What the budget is charged for the device's time for a find, until that is used. */
uint64_t scout_find_price_ns(uint64_t latency_ns);

/* The orders for a scout that may name this many blocks. */
struct scout_orders scout_orders(const struct scouting *scouting, uint32_t finds,
                                 uint64_t latency_ns);
