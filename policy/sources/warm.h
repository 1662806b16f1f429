/* The source that names the rest of a region once it is in demand. warm.c has the reasoning. */
#pragma once

#include "include/regions.h"
#include "include/source.h"

/* Whether a thread last found memory to have room for what is being warmed. */
struct memory_look {
    uint64_t seen_ns;
    bool enough;
};

/* One read, or a sample of the cached ones, with all that is needed to judge it. */
struct demand {
    struct warm_state *state;
    struct memory_look *memory;
    const struct platform *platform;
    const struct read_event *read;
    struct device_estimate device;
    uint64_t overread;

    bool missed;         /* it went to the device itself, and waited for most of a latency */
    bool hinted;         /* we or the host had asked for just its blocks */
    bool counts;         /* towards its region's demand, which a dense scan's reads do not */
    uint64_t finding_ns; /* that it took a scout to find its block, if one did */
    uint64_t job_ns;     /* for which its thread has been going to the device without a pause */
};

struct warm_answer {
    /* For a read of a warmed piece: what warming has spared it, and those that it stands for. */
    bool was_warmed;
    uint64_t used_bytes;
    uint64_t spared_waits; /* out of CERTAIN */

    /*
     * For a read that adds to the demand: its region, which is to be fetched if there is no reason.
     */
    struct file_region *region;
    enum reason reason;
};

struct warm_answer warm_note_read(const struct demand *demand);

/*
 * Takes blocks that another source has named, as a read that is still to come. It says that they
 * have just been warmed, or gives their region if that is being fetched.
 */
struct warm_answer warm_note_block(const struct demand *demand);

enum { MOST_PIECES_PER_READ = 8 }; /* they take about a millisecond to hint */

/* A piece of a region, while its blocks are being named. */
struct piece {
    struct extent whole;
    struct extent blocks; /* that were named last */
    uint64_t requested_bytes;
    bool finished; /* all of it that is absent has been named */
};

/*
 * Takes the piece nearest to the read, which no other session will then get. False if none is left.
 */
bool warm_take_piece(const struct demand *demand, struct file_region *region, struct piece *piece);

/* Names the piece's next run of blocks that are neither cached nor a hole. */
bool warm_next_blocks(const struct demand *demand, struct piece *piece);

/* Records what became of the piece. Returns how many of its bytes had been read before. */
uint64_t warm_end_piece(const struct demand *demand, struct file_region *region,
                        const struct piece *piece);
