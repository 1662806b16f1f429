/*
 * The source for statements whose next block depends on running the program.
 *
 * In a nested loop, each row of one table leads through an index to a row of another. No list in
 * memory and no pattern of offsets names those blocks. So the backend sends a scout: a confined
 * copy of itself that runs ahead on empty pages, and reports each block that it would have waited
 * for. shim/scout/ has the scout as a process. This file says when one is due, and keeps its finds.
 *
 * A scout sees one level farther than has been fetched. The first finds the index leaves for the
 * next rows. The second can read those leaves, and finds the rows that they name:
 *
 *     backend   -- misses --+-- requests finds --+-- reads on, misses a row --+-- requests finds --
 *     scout                 +- leaf? leaf? leaf? +                            +- row? row? leaf? --
 *
 * A scout is due once a statement has missed a few times. After a fruitful scout, the next is due
 * at the very next miss, or when the backend comes to the last find. Whether a scout that is due
 * may go is for the budget to say, and the queue decides how many of its finds are fetched at a
 * time.
 */
#include "policy/sources/scout.h"

#include "include/device.h"

/*
 * A find costs about 0.1 ms and a scout 3 to 5 ms, so on a quicker device they would hardly gain.
 */
#define LEAST_LATENCY_NS (300 * MICROSECOND)

/* The backend may hold a lock for all of a scout's life. */
#define LIFETIME_NS (30 * MILLISECOND)

enum {
    MISSES_BEFORE_SCOUTING = 8,      /* a lookup of one row has fewer, even in a cold index */
    FINDS_OF_A_SHORT_STATEMENT = 16, /* as one that a LIMIT stops has */
    PATIENCE_LATENCIES = 2, /* a scout may wait for a hinted block, and then work as long */
    FIND_PRICE_PARTS = 4,   /* of a latency: about what one request keeps a small device busy */
};

/*
 * Whether the statement's scouts have found enough to pay for themselves, if their finds are used.
 */
static bool were_fruitful(const struct scouting *scouting)
{
    return scouting->surplus_ns > 0;
}

uint64_t scout_find_price_ns(uint64_t latency_ns)
{
    return latency_ns / FIND_PRICE_PARTS;
}

static uint64_t worth_of_finds_ns(uint64_t finds, uint64_t latency_ns)
{
    return finds * (latency_ns - scout_find_price_ns(latency_ns));
}

bool scout_note_statement(struct scouting *scouting, uint64_t statement)
{
    if (statement == 0 || statement == scouting->statement)
        return false;
    fill_bytes(buffer_part(BUFFER_OF(*scouting), 0, offsetof(struct scouting, finds)), 0);
    scouting->statement = statement;
    return true;
}

/*
 * If the backend has to wait for a find after all of them have been requested, the device is the
 * limit. The next scout can then start at once, since the backend would only wait meanwhile.
 */
static bool finds_run_out(const struct scouting *scouting, const struct read_event *read)
{
    if (scouting->found == 0 || scouting->next < scouting->found)
        return false;
    const struct find *last = &AT(scouting->finds, scouting->found - 1);
    return read->waited ||
           (last->fd == read->file.fd && last->offset - read->offset < read->length);
}

enum scout_need scout_note_read(struct scouting *scouting, struct scouted_read taken)
{
    const struct read_event *read = taken.read;
    scouting->used += taken.used_blocks;
    if (read->statement == 0)
        return SCOUT_NOT_NEEDED;
    if (taken.used_blocks > 0)
        return scouting->had_more && finds_run_out(scouting, read) ? SCOUT_IS_DUE
                                                                   : SCOUT_NOT_NEEDED;
    if (!taken.missed)
        return SCOUT_NOT_NEEDED;

    scouting->misses++;
    scouting->waited_ns += read->duration_ns;
    scouting->device = read->file.device;
    if (taken.lone_wait_ns < LEAST_LATENCY_NS)
        return SCOUT_NOT_NEEDED;
    if (were_fruitful(scouting) || scouting->misses >= MISSES_BEFORE_SCOUTING)
        return SCOUT_IS_DUE;
    return scouting->requested > 0 ? SCOUT_WOULD_HELP : SCOUT_NOT_NEEDED;
}

void scout_add_find(struct scouting *scouting, struct find find, bool first)
{
    if (first)
        scouting->found = scouting->next = scouting->scattered = 0;
    if (scouting->found == MOST_FINDS)
        return;
    /* It takes two adjacent reads to start the kernel's readahead, and both of them wait. */
    const struct find *earlier = &AT(scouting->finds, excess(scouting->found, 2));
    scouting->scattered += scouting->found < 2 || earlier->fd != find.fd ||
                           earlier->offset + UINT64_C(2) * SCOUTED_BLOCK_BYTES != find.offset;
    AT(scouting->finds, scouting->found++) = find;
}

void scout_note_end(struct scouting *scouting, uint64_t spent_ns, uint64_t latency_ns,
                    bool had_more)
{
    const uint64_t worth_ns = worth_of_finds_ns(scouting->scattered, latency_ns);
    scouting->ns_per_find = quotient(spent_ns, scouting->scattered);
    /* Where there are several levels, one scout may find little and the next much. */
    const uint64_t surplus_ns = scouting->scattered > 0 ? scouting->surplus_ns / 2 : 0;
    scouting->surplus_ns = excess(surplus_ns + worth_ns, spent_ns);
    scouting->had_more = were_fruitful(scouting) && had_more;
    scouting->misses = scouting->waited_ns = scouting->scattered = 0;
}

/*
 * Where there are several levels, the backend uses one scout's finds only as fast as the next scout
 * names the level below them. So that one must go before the first has been paid for. A statement
 * that has got past its first rows is trusted to use as many more finds as it has used since.
 */
static uint64_t expected_saving_ns(const struct scouting *scouting, uint64_t latency_ns)
{
    const uint64_t unused =
        excess(scouting->requested + scouting->found, scouting->used + scouting->next);
    return worth_of_finds_ns(least(unused, excess(scouting->used, FINDS_OF_A_SHORT_STATEMENT)),
                             latency_ns);
}

struct scout_orders scout_orders(const struct scouting *scouting, uint32_t finds,
                                 uint64_t latency_ns)
{
    return (struct scout_orders){
        .finds = finds,
        .follows_up = were_fruitful(scouting),
        .waited_ns = scouting->waited_ns,
        .expected_ns = expected_saving_ns(scouting, latency_ns),
        .find_price_ns = scout_find_price_ns(latency_ns),
        .lifetime_ns = LIFETIME_NS,
        .patience_ns = PATIENCE_LATENCIES * most(latency_ns, SCHEDULER_NOISE_NS),
    };
}
