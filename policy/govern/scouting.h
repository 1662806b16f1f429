/*
 * When a scout is sent, and what becomes of its finds.
 *
 * A scout names blocks in the order in which the backend will want them, but it sees only one level
 * farther than has been fetched: the leaves for the next rows and then, as a second scout, the rows
 * that those name. So the finds of two scouts make no sequence, and a read is looked for among all.
 *
 *     when      at a wait that nothing foretold, on a slow device, once the statement has had 8.
 *               After a scout that paid, at the next such wait; otherwise after twice as many
 *     how many  16, and as many more as the statement has used, within the limits
 *     how fast  as many at once as arrive within a latency and a quarter; in company, an eighth
 */
#pragma once

#include "include/context.h"

enum { FINDS_KEPT = 4 * MOST_FINDS };

struct scouted_block {
    struct hint hint;
    uint64_t issued_ns;
    bool follows_another; /* so the kernel might have read it ahead by itself */
    uint16_t in_flight;   /* once it was hinted, itself included; 0 if there was nothing to fetch */
};

/* Of one backend. It starts as zeros. */
struct scouting {
    struct statement {
        uint64_t number;
        uint64_t waits;  /* that nothing foretold */
        uint64_t due_at; /* the count of those at which the next scout may go */
        uint64_t rest;   /* likewise, from the last to that one */
        uint64_t hinted;
        uint64_t used;
        bool has_more; /* its last scout was stopped while it was still finding */
    } statement;
    uint64_t latency_ns;
    uint64_t
        own_samples; /* what the device's count of lone reads would be, with nobody else there */
    bool in_company;
    uint64_t promising; /* of the finds of the present scout */
    uint64_t depth;     /* in parts of a request */

    /* A ring: arrived <= hinted <= found. */
    uint64_t arrived;
    uint64_t hinted;
    uint64_t found;
    uint64_t hashes[FINDS_KEPT]; /* 0 once the block has been read */
    struct scouted_block blocks[FINDS_KEPT];
};

/* Takes a read of the backend's once the predictors have had it. It may give orders. */
void scouting_note_read(const struct context *context, struct scouting *scouting, bool allowed);

bool scouting_has_hinted(const struct scouting *scouting, uint64_t file, uint64_t offset);

/* A scout's first find takes the place of all that have yet to be hinted. */
void scouting_add_find(struct scouting *scouting, const struct file *file, uint64_t offset,
                       bool first);

/* What must arrive before the next find can be hinted, or NULL. */
const struct scouted_block *scouting_awaited(const struct scouting *scouting,
                                             const struct limits *limits);
void scouting_note_arrival(struct scouting *scouting, uint64_t now_ns, bool waited);

/* Hints the next find, if there is room for it. */
void scouting_fill(const struct context *context, struct scouting *scouting);

/* Says that the latest hint had nothing to fetch. */
void scouting_note_idle_hint(struct scouting *scouting);

/* Takes the end of a scout, or of an attempt to send one. Returns whether it will pay. */
bool scouting_note_end(struct scouting *scouting, uint64_t spent_ns, bool had_more);
