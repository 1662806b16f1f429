/*
 * Warming: the source that names the rest of a region, once its single blocks have cost enough.
 *
 * A join or a stream of lookups can come to read most of a table, 8 KiB at a time. Even if every
 * block is hinted in time, that runs into the device's limit on requests, while the same device
 * could deliver the whole table in a few large ones. Nobody knows in advance how long such work
 * will go on. This is the old question of renting or buying, and it has the old answer: add up the
 * rent, and buy once that is comparable to the price.
 *
 * Files are cut into regions of 32 MiB. Each read that went to the device adds to its region's
 * demand, whichever session made it and whoever fetched its block. A region is then named, a few
 * pieces at each further such read, for as long as all of these hold:
 *
 *     the bound   what is fetched of it stays within FOREREAD_OVERREAD times what has been read
 *     the price   its reads have waited long enough, beside the time that fetching the rest takes
 *     memory      it fits in free memory and idle cache, with all regions of a like demand
 *
 * Work that ends just after warming has begun has paid for nothing. If its reads were misses, it
 * takes about a quarter longer. If they were hinted, it loses part of what the hints had gained.
 *
 * If a region is warmed and soon evicted, it needs four times the demand before it is warmed again.
 */
#include "policy/sources/warm.h"

#include "include/mechanism.h"

/* A look at memory takes some 0.1 ms. Memory that is full mostly stays so. */
#define ROOM_LASTS_NS (100 * MILLISECOND)
#define NO_ROOM_LASTS_NS SECOND

/* A few refaults come by chance. Above this rate, somebody needed the pages that were evicted. */
#define REFAULTED_BYTES_PER_SECOND (128 * KIB)

/* On a device that answers sooner, a piece costs the reader more processor time than waiting. */
#define FAST_DEVICE_NS (250 * MICROSECOND)

/* A job's length is judged in the device's latencies, of which none counts for less than this. */
#define LEAST_JOB_UNIT_NS MILLISECOND

/* Warmed pages are taken to be cached for this long. After that, their blocks get hints again. */
#define PAGES_STAY_NS (10 * SECOND)

#define HALF_LIFE_NS (REGION_HALF_LIFE_SECONDS * SECOND)

/* A record counts pages in 32 bits. Only a device, whose size is not known, is taken for larger. */
#define LARGEST_FILE_BYTES ((uint64_t)UINT32_MAX * PAGE_BYTES)
_Static_assert(LARGEST_FILE_BYTES / REGION_BYTES_EACH >> REGION_NUMBER_BITS == 0, "a number fits");

enum {
    BRIEF_JOB_LATENCIES = 250, /* hinted work that ends sooner gains too little for the reading */
    LONG_JOB_LATENCIES = 1000, /* such work is likely to go on, so it may begin at half the bound */
    LEAST_MISSES = 32,         /* opening a file and looking something up in it takes fewer */
    PRICE_PARTS = 4,           /* so that work which ends at the worst moment loses one of these */
    MISSES_OF_A_LOSS = 32,     /* reclaim takes a few pages from any cache */
    LOSS_DOUBLINGS = 2, /* of the demand needed; a second loss then leaves the region alone */
    RIVAL_TIMES = 4,    /* regions that are read alike differ by less than this in their demand */
    SHARE_REMEMBERS_READS = 128,
};

/* ---- The records of the regions ---- */

/* Demand halves every ten minutes, so that a trickle of reads never adds up. */
static void fade(struct file_region *region, uint64_t now_ns)
{
    const uint64_t half_lives = region_half_lives(region, now_ns);
    if (half_lives == 0)
        return;
    POKE(region->faded_at_seconds, (uint32_t)(now_ns / SECOND));
    POKE(region->misses, (uint16_t)((uint64_t)PEEK(region->misses) >> half_lives));
    POKE(region->demanded_pages, (uint32_t)((uint64_t)PEEK(region->demanded_pages) >> half_lives));
    POKE(region->losses, (uint8_t)excess(PEEK(region->losses), half_lives));
}

static void start_afresh(struct file_region *region)
{
    POKE(region->misses, 0);
    POKE(region->demanded_pages, 0);
    POKE(region->unused_bytes, 0);
    POKE(region->misses_in_taken, 0);
    atomic_fetch_and(&region->number_and_unfetched, (1U << REGION_NUMBER_BITS) - 1);
    FOR_EACH (word, region->taken)
        POKE(*word, 0);
}

static uint64_t demanded_bytes(const struct file_region *region, uint64_t now_ns)
{
    return ((uint64_t)PEEK(region->demanded_pages) >> region_half_lives(region, now_ns)) *
           PAGE_BYTES;
}

/* The record that is worth least gives way to a new one. A loss is worth remembering too. */
static uint64_t worth_of(const struct file_region *region, uint64_t now_ns)
{
    if (PEEK(region->key) == 0)
        return 0;
    return 1 + (((uint64_t)PEEK(region->demanded_pages) +
                 (uint64_t)PEEK(region->losses) * REGION_PIECES) >>
                region_half_lives(region, now_ns));
}

/* Makes a record for the read's region. Returns NULL if another process got in first. */
static struct file_region *add_region(struct warm_state *state, const struct read_event *read)
{
    const uint64_t key = region_key(read->file.id, read->offset);
    struct file_region *weakest = region_way(state, key, 0);
    for (uint32_t way = 1; way < REGION_WAYS; way++)
        if (worth_of(region_way(state, key, way), read->now_ns) < worth_of(weakest, read->now_ns))
            weakest = region_way(state, key, way);

    uint64_t before = PEEK(weakest->key);
    if (before == key || !atomic_compare_exchange_strong(&weakest->key, &before, key))
        return NULL;
    start_afresh(weakest);
    POKE(weakest->file, read->file.id);
    POKE(weakest->number_and_unfetched, (uint32_t)(read->offset / REGION_BYTES_EACH));
    POKE(weakest->faded_at_seconds, (uint32_t)(read->now_ns / SECOND));
    POKE(weakest->losses, 0);
    POKE(weakest->hit_share, 0);
    POKE(weakest->observed, false);
    POKE(weakest->reason, REASON_UNPROVEN);
    return weakest;
}

/*
 * The rent is counted in misses, of one latency each. A hinted read mostly waits for a fraction of
 * that, and counts as a whole miss with just that chance. The last digits of the time are the dice.
 */
static uint32_t misses_of(const struct demand *demand)
{
    const struct read_event *read = demand->read;
    const uint64_t dice = read->now_ns * GOLDEN_RATIO >> 32;
    if (demand->missed)
        return 1 + read->unseen_waits;
    const uint64_t cost_ns = (read->waited ? read->duration_ns : 0) + demand->finding_ns;
    return scale(demand->device.latency_ns, dice, UINT32_MAX) < cost_ns;
}

static void count_demand(const struct demand *demand, struct file_region *region)
{
    const struct read_event *read = demand->read;
    const uint64_t pages = least(page_ceiling(read->length), REGION_BYTES_EACH) / PAGE_BYTES;
    if (PEEK(region->misses) < INT16_MAX)
        ADD(region->misses, (uint16_t)misses_of(demand));
    ADD(region->demanded_pages, (uint32_t)pages * (1 + read->unseen_waits));
    POKE(region->file_pages,
         (uint32_t)(page_ceiling(least(read->file.bytes, LARGEST_FILE_BYTES)) / PAGE_BYTES));
}

/* ---- Is the region worth fetching? ---- */

/* A region's demand is held against its full size, unless the whole file is smaller. */
static uint64_t full_bytes_of(const struct file_region *region)
{
    return clamp((uint64_t)PEEK(region->file_pages) * PAGE_BYTES, PAGE_BYTES, REGION_BYTES_EACH);
}

/* A short last region could look hot by chance, so it counts in full until its neighbour is. */
static uint64_t bytes_to_judge(const struct demand *demand, const struct file_region *region)
{
    const struct read_event *read = demand->read;
    if (region_bytes(region) == full_bytes_of(region) || read->offset < REGION_BYTES_EACH)
        return full_bytes_of(region);
    const struct file_region *neighbour =
        region_find(demand->state, read->file.id, read->offset - REGION_BYTES_EACH);
    return neighbour && region_taken_bytes(neighbour) ? region_bytes(region)
                                                      : full_bytes_of(region);
}

/*
 * Whether the region's reads have cost enough for the rest of it to be fetched. A reader that
 * misses must have waited for as long as that takes. Giving the hints takes the reader's own
 * processor time, and nothing can go on beside that, so it must also have waited several times as
 * long as this.
 *
 * A reader whose blocks are hinted may begin sooner, once the hints have saved it as much as it
 * can lose. That is about half of the price, since it gains from the first piece on.
 */
static bool has_paid_enough(const struct demand *demand, const struct file_region *region,
                            uint64_t rest_bytes)
{
    const struct read_event *read = demand->read;
    const uint64_t latency_ns = demand->device.latency_ns,
                   link = demand->device.per_second[LIMIT_BYTES];
    const uint64_t hinting_ns = scale(rest_bytes, most(read->threads_per_processor, 1) * SECOND,
                                      FASTEST_LINK_BYTES_PER_SECOND);
    const uint64_t price_ns = most(link ? scale(rest_bytes, SECOND, link) : 0, hinting_ns);
    const uint64_t rent_ns = PEEK(region->misses) * latency_ns;
    if (rent_ns >= most(price_ns, scale(hinting_ns, PRICE_PARTS, 1)))
        return true;
    const uint64_t unhinted_ns =
        scale(demanded_bytes(region, read->now_ns), latency_ns, page_ceiling(read->length));
    return latency_ns >= FAST_DEVICE_NS && rent_ns >= price_ns / PRICE_PARTS &&
           excess(unhinted_ns, rent_ns) >= price_ns / 2;
}

/* What has been read of the region: block by block, or after warming had fetched it. */
static uint64_t used_bytes(const struct file_region *region, uint64_t now_ns)
{
    const uint64_t demanded = demanded_bytes(region, now_ns),
                   fetched = region_fetched_bytes(region);
    const uint64_t counted_twice = scale(demanded, fetched, region_bytes(region));
    return demanded + excess(fetched, PEEK(region->unused_bytes) + counted_twice);
}

/* Work that has gone on for long is likely to go on for as long again, so more is risked on it. */
enum job_length { JOB_BRIEF, JOB_ORDINARY, JOB_LONG };

static enum job_length job_length_of(const struct demand *demand)
{
    const uint64_t latencies = demand->job_ns / most(demand->device.latency_ns, LEAST_JOB_UNIT_NS);
    return latencies < BRIEF_JOB_LATENCIES  ? JOB_BRIEF
           : latencies < LONG_JOB_LATENCIES ? JOB_ORDINARY
                                            : JOB_LONG;
}

/*
 * The bytes that speak for fetching the region. A brief job whose blocks are hinted is quick as it
 * is, so in a brief job only the reads that have waited count, and only at a miss.
 */
static uint64_t evidence_bytes(const struct demand *demand, const struct file_region *region)
{
    const uint64_t misses = PEEK(region->misses), used = used_bytes(region, demand->read->now_ns);
    const bool is_brief = job_length_of(demand) == JOB_BRIEF;
    if (demand->missed ? misses < LEAST_MISSES : is_brief)
        return 0;
    return is_brief && region_taken_bytes(region) == 0
               ? least(used, scale(misses, page_ceiling(demand->read->length), 1))
               : used;
}

/*
 * The bytes that FOREREAD_OVERREAD must allow before a piece is fetched. That is the whole region,
 * but a long job may begin with half of it, and gets the rest as it reads more.
 */
static uint64_t committed_bytes(const struct demand *demand, uint64_t bytes, uint64_t taken_bytes)
{
    const uint64_t soon_taken_bytes = taken_bytes + MOST_PIECES_PER_READ * PIECE_BYTES;
    return job_length_of(demand) == JOB_LONG ? clamp(soon_taken_bytes, bytes / 2, bytes) : bytes;
}

static enum reason weigh_demand(const struct demand *demand, const struct file_region *region)
{
    const struct read_event *read = demand->read;
    const uint64_t losses = mechanism_is_on(MECHANISM_WARM_LOSSES) ? PEEK(region->losses) : 0;
    /* The host's word that it wants nothing read ahead weighs as much as a loss. */
    const uint64_t doublings = least(LOSS_DOUBLINGS * (losses + read->said_random), 32);
    const uint64_t bytes = bytes_to_judge(demand, region), taken_bytes = region_taken_bytes(region);
    if (demand->overread == 1)
        return REASON_TOO_THIN;

    const uint64_t allowed_bytes = scale(evidence_bytes(demand, region), demand->overread, 1);
    /* Where the kernel counts no input, reads that bypass the cache look like evicted ones. */
    if (allowed_bytes < committed_bytes(demand, bytes, taken_bytes) << doublings)
        return !losses ? REASON_UNPROVEN : read->unaccounted ? REASON_NO_GAIN : REASON_MEMORY;

    const uint64_t rest_bytes = excess(bytes, taken_bytes) << doublings;
    return has_paid_enough(demand, region, rest_bytes) ? REASON_NONE : REASON_NO_GAIN;
}

/* ---- Does it fit in memory? ---- */

struct memory_need {
    uint64_t wanted_bytes; /* yet to be fetched, of all regions that are about as much in demand */
    uint64_t held_bytes;   /* fetched of those, or lately read in any: cached, and not idle */
};

static uint64_t density_of(const struct file_region *region, uint64_t now_ns)
{
    return scale(demanded_bytes(region, now_ns), REGION_BYTES_EACH, full_bytes_of(region));
}

static struct memory_need need_of_all(const struct warm_state *state, const struct file_region *own,
                                      uint64_t now_ns)
{
    const uint64_t least_density = density_of(own, now_ns) / RIVAL_TIMES;
    struct memory_need need = {0};
    FOR_EACH (region, state->regions) {
        if (!PEEK(region->key) || PEEK(region->observed))
            continue;
        const uint64_t taken_bytes = region_taken_bytes(region);
        need.held_bytes += least(demanded_bytes(region, now_ns), region_bytes(region));
        if (density_of(region, now_ns) >= least_density) {
            need.wanted_bytes += excess(region_bytes(region), taken_bytes);
            need.held_bytes += excess(taken_bytes, demanded_bytes(region, now_ns));
        }
    }
    return need;
}

/*
 * Whether somebody has lately had to read evicted pages again. That is remembered for minutes: the
 * refaults stop once the victim has its pages back, and warming would then take them once more.
 */
static bool cache_is_missed(const struct refault_watch *watch, uint64_t now_ns)
{
    const uint64_t missed_ns = PEEK(watch->missed_ns);
    return missed_ns && distance(now_ns, missed_ns) < HALF_LIFE_NS;
}

static void watch_refaults(struct refault_watch *watch, uint64_t refaulted_bytes, uint64_t now_ns)
{
    const uint64_t counted_ns = PEEK(watch->counted_ns), age_ns = distance(now_ns, counted_ns);
    if (counted_ns && excess(refaulted_bytes, PEEK(watch->refaulted_bytes)) >
                          scale(most(age_ns, SECOND), REFAULTED_BYTES_PER_SECOND, SECOND))
        POKE(watch->missed_ns, now_ns);
    if (!counted_ns || age_ns >= SECOND) {
        POKE(watch->refaulted_bytes, refaulted_bytes);
        POKE(watch->counted_ns, now_ns);
    }
}

/* Once evicted cache is being missed, all cache counts as in use, and only free memory is room. */
static uint64_t find_room(const struct demand *demand, uint64_t held_bytes)
{
    const struct platform *platform = demand->platform;
    struct refault_watch *watch = &demand->state->refaults;
    const uint64_t now_ns = demand->read->now_ns;
    const bool was_missed = cache_is_missed(watch, now_ns);
    const struct memory_room room = platform->free_memory(platform, demand->read->file.fd,
                                                          was_missed ? UINT64_MAX : held_bytes);
    watch_refaults(watch, room.refaulted_bytes, now_ns);
    return was_missed || !cache_is_missed(watch, now_ns) ? room.bytes : 0;
}

static bool fits(const struct demand *demand, const struct file_region *region)
{
    struct memory_look *look = demand->memory;
    const uint64_t now_ns = demand->read->now_ns, age_ns = distance(now_ns, look->seen_ns);
    if (look->enough ? age_ns < ROOM_LASTS_NS && region_taken_bytes(region) > 0
                     : age_ns < NO_ROOM_LASTS_NS)
        return look->enough;

    const struct memory_need need = mechanism_is_on(MECHANISM_WARM_RIVALS)
                                        ? need_of_all(demand->state, region, now_ns)
                                        : (struct memory_need){region_bytes(region), 0};
    const uint64_t free_bytes = find_room(demand, need.held_bytes);
    look->seen_ns = now_ns;
    look->enough = free_bytes > 0 && free_bytes >= need.wanted_bytes;
    return look->enough;
}

/* Whether a region that was being fetched at its last read is still to be. */
static bool goes_on(const struct demand *demand, const struct file_region *region)
{
    const uint8_t reason = PEEK(region->reason);
    return (reason == REASON_NONE || reason == REASON_CROWDED) &&
           region_taken_bytes(region) < region_bytes(region) &&
           weigh_demand(demand, region) == REASON_NONE && fits(demand, region);
}

/* ---- Reads of what has been warmed ---- */

/* Whether the read had to go to the device again: its page was evicted, or hints have no effect. */
static bool shows_a_loss(const struct demand *demand, const struct file_region *region)
{
    const struct read_event *read = demand->read;
    const uint64_t ago_ns = region_taken_ago_ns(region, read->now_ns);
    if (demand->hinted)
        return read->waited && ago_ns > SECOND;
    return demand->missed && ((read->fetched_bytes > 0 && !read->unaccounted) ||
                              ago_ns > 2 * (read->duration_ns + MILLISECOND));
}

/* A region that was warmed long ago, as for last night's report, has served its purpose. */
static void count_loss(struct file_region *region, uint64_t now_ns)
{
    if (ADD(region->misses_in_taken, 1) + 1 < MISSES_OF_A_LOSS)
        return;
    start_afresh(region);
    if (region_taken_ago_ns(region, now_ns) < HALF_LIFE_NS)
        POKE(region->losses, (uint8_t)least(PEEK(region->losses) + 1U, UINT8_MAX));
}

/* The share of the region's pages that its reads had brought into the cache before warming did. */
static uint64_t read_share(const struct file_region *region)
{
    const uint64_t bytes = (uint64_t)PEEK(region->demanded_pages) * PAGE_BYTES;
    return least(scale(bytes, CERTAIN, region_bytes(region)), CERTAIN / 2);
}

/*
 * Only the first read of a page gains by its having been warmed, and we do not see all reads. So
 * reads are taken to be first ones as often as they went to the device before, and ever less often
 * as the unused pages dwindle.
 */
static struct warm_answer estimate_use(const struct demand *demand, struct file_region *region)
{
    const struct read_event *read = demand->read;
    const uint64_t unused = PEEK(region->unused_bytes), taken = region_taken_bytes(region);
    uint64_t bytes = scale(page_ceiling(read->length), most(read->sampled_reads, 1), 1);
    if (!read->waited)
        bytes = scale(scale(bytes, UINT16_MAX - PEEK(region->hit_share), UINT16_MAX), unused,
                      scale(taken, CERTAIN - read_share(region), CERTAIN));
    bytes = least(bytes, unused);
    POKE(region->unused_bytes, (uint32_t)(unused - bytes));

    /* The kernel would have read ahead for reads in file order. */
    const uint64_t bytes_per_wait =
        most(page_ceiling(read->length), read->in_order ? USUAL_READAHEAD_BYTES : 0);
    const uint64_t cached = excess(CERTAIN, scale(unused - bytes, CERTAIN, taken));
    return (struct warm_answer){.was_warmed = true,
                                .used_bytes = bytes,
                                .spared_waits =
                                    scale(bytes, chance_of_missing(cached), bytes_per_wait)};
}

static void learn_hit_share(const struct demand *demand, struct file_region *region)
{
    const uint64_t reads = most(demand->read->sampled_reads, 1);
    const uint64_t hits = demand->missed || demand->hinted ? 0 : reads;
    const uint64_t before = (uint64_t)PEEK(region->hit_share) * SHARE_REMEMBERS_READS;
    POKE(region->hit_share,
         (uint16_t)((before + hits * UINT16_MAX) / (SHARE_REMEMBERS_READS + reads)));
}

struct warm_answer warm_note_read(const struct demand *demand)
{
    const struct read_event *read = demand->read;
    struct warm_answer answer = {0};
    if (read->offset >= LARGEST_FILE_BYTES)
        return answer;
    struct file_region *region = region_find(demand->state, read->file.id, read->offset);
    if (region)
        fade(region, read->now_ns);

    if (region && region_has_taken(region, read->offset)) {
        if (shows_a_loss(demand, region))
            count_loss(region, read->now_ns);
        else if (!demand->hinted && demand->counts)
            answer = estimate_use(demand, region);
        /* The reader has caught up with warming, so the device is about to fall idle. */
        if (answer.was_warmed && read->waited && goes_on(demand, region))
            answer.region = region;
        return answer;
    }
    if (!demand->counts)
        return answer;
    if (region)
        learn_hit_share(demand, region);
    if (!(demand->missed || demand->hinted) ||
        !(region || (region = add_region(demand->state, read))))
        return answer;

    count_demand(demand, region);
    answer.region = region;
    answer.reason = weigh_demand(demand, region);
    if (answer.reason == REASON_NONE && !fits(demand, region))
        answer.reason = REASON_NO_ROOM;
    return answer;
}

struct warm_answer warm_note_block(const struct demand *demand)
{
    const struct read_event *block = demand->read;
    struct file_region *region = region_find(demand->state, block->file.id, block->offset);
    const uint64_t last = block->offset + block->length - 1;
    if (!region || block->offset / PIECE_BYTES != last / PIECE_BYTES)
        return (struct warm_answer){0};
    if (region_has_taken(region, block->offset))
        return (struct warm_answer){.was_warmed =
                                        PEEK(region->misses_in_taken) == 0 &&
                                        region_taken_ago_ns(region, block->now_ns) < PAGES_STAY_NS};
    return (struct warm_answer){.region = goes_on(demand, region) ? region : NULL};
}

/* ---- Naming the pieces ---- */

/*
 * The nearest piece goes first, so that of a region with a small hot part, little else is fetched.
 */
bool warm_take_piece(const struct demand *demand, struct file_region *region, struct piece *piece)
{
    const struct read_event *read = demand->read;
    const uint64_t start = read->offset - read->offset % REGION_BYTES_EACH;
    const uint64_t bytes = region_bytes(region);
    for (uint32_t turn = 0; turn < 2 * REGION_PIECES; turn++) {
        const uint32_t away = (turn + 1) / 2;
        const uint32_t number = region_piece_at(read->offset) + (turn % 2 ? away : -away);
        const uint64_t from = number * PIECE_BYTES, bit = UINT64_C(1) << number % 64;
        if (from >= bytes || region_has_taken(region, from) ||
            (atomic_fetch_or(&AT(region->taken, number / 64), bit) & bit))
            continue;
        *piece = (struct piece){.whole = {start + from, start + least(from + PIECE_BYTES, bytes)},
                                .blocks.to = start + from};
        POKE(region->taken_at_ms, (uint32_t)(read->now_ns / MILLISECOND));
        return true;
    }
    return false;
}

bool warm_next_blocks(const struct demand *demand, struct piece *piece)
{
    struct extent *blocks = &piece->blocks;
    *blocks = (struct extent){blocks->to, piece->whole.to};
    const enum absence absence =
        blocks->from < blocks->to
            ? demand->platform->find_absent(demand->platform, demand->read->file.fd, &blocks->from,
                                            &blocks->to)
            : ABSENCE_NONE;
    piece->finished = absence == ABSENCE_NONE;
    return absence == ABSENCE_FOUND;
}

uint64_t warm_end_piece(const struct demand *demand, struct file_region *region,
                        const struct piece *piece)
{
    const uint64_t bytes = piece->requested_bytes;
    if (bytes == 0 && !piece->finished) {
        const uint32_t number = region_piece_at(piece->whole.from);
        atomic_fetch_and(&AT(region->taken, number / 64), ~(UINT64_C(1) << number % 64));
        return 0;
    }
    const uint64_t unfetched = excess(piece->whole.to - piece->whole.from, bytes);
    const uint64_t read_bytes = scale(bytes, read_share(region), CERTAIN);
    ADD(region->number_and_unfetched,
        (uint32_t)((unfetched + UNFETCHED_UNIT_BYTES - 1) / UNFETCHED_UNIT_BYTES)
            << REGION_NUMBER_BITS);
    ADD(region->unused_bytes, (uint32_t)(bytes - read_bytes));
    POKE(demand->state->begun, 1);
    return read_bytes;
}
