#include "policy/warm/warm.h"

#include "include/mechanism.h"
#include "policy/warm/pace.h"
#include "policy/warm/region.h"

/* A look at memory takes some 0.1 ms. Memory that is full mostly stays so. */
#define ROOM_LASTS_NS (100 * MILLISECOND)
#define NO_ROOM_LASTS_NS SECOND
/* A few refaults come by chance. Above this rate, somebody needed the pages that were evicted. */
#define REFAULTED_BYTES_PER_SECOND (128 * KIB)

enum {
    LEAST_MISSES = 32,  /* opening a file and looking something up in it takes fewer */
    GAIN_TIMES = 4,     /* waiting so far over the cost: if the reads end now, a quarter is lost */
    LOSS_DOUBLINGS = 2, /* of the misses needed: a second loss then leaves the region alone */
    MOST_PIECES_PER_MISS = 8, /* about a millisecond */
    SHARE_REMEMBERS_READS = 128,
};

struct warming {
    const struct context *context;
    const struct read_event *read;
    struct warm_state *state;
    struct warm_pace *pace;
    struct file_region *region;
    bool missed; /* it waited for the device, and nothing foretold it */
};

/* A short last region could look hot by chance, so it counts in full until its neighbour is. */
static uint64_t bytes_to_judge(const struct warming *warming)
{
    const uint64_t full_bytes = region_judged_bytes(warming->region);
    if (region_bytes(warming->region) == full_bytes || warming->read->offset < REGION_BYTES_EACH)
        return full_bytes;
    struct read_event below = *warming->read;
    below.offset -= REGION_BYTES_EACH;
    const struct file_region *neighbour =
        region_find(warming->state, &below, warming->context->observing);
    return neighbour && region_taken_bytes(neighbour) ? region_bytes(warming->region) : full_bytes;
}

static enum reason weigh_evidence(const struct warming *warming)
{
    const struct context *context = warming->context;
    const struct read_event *read = warming->read;
    const uint64_t misses = PEEK(warming->region->misses), overread = context->limits->overread;
    const uint64_t missed_bytes = (uint64_t)PEEK(warming->region->missed_pages) * PAGE_BYTES;
    const uint64_t losses =
        mechanism_is_on(MECHANISM_WARM_LOSSES) ? PEEK(warming->region->losses) : 0;
    /* The host's word that it wants nothing read ahead weighs as much as a loss. */
    const uint64_t bytes = bytes_to_judge(warming)
                           << least(LOSS_DOUBLINGS * (losses + read->said_random), 32);
    if (overread == 1)
        return REASON_TOO_THIN;
    /* Where the kernel counts no input, reads that bypass the cache look like evicted ones. */
    if (misses < LEAST_MISSES || scale(missed_bytes, overread, 1) < bytes)
        return !losses ? REASON_UNPROVEN : read->unaccounted ? REASON_NO_GAIN : REASON_MEMORY;
    const uint64_t link = context->estimate.per_second[LIMIT_BYTES];
    const uint64_t fetch_ns =
        scale(bytes, SECOND,
              least(link ? link : UINT64_MAX,
                    FASTEST_LINK_BYTES_PER_SECOND / most(read->threads_per_processor, 1)));
    return scale(misses, context->estimate.latency_ns, GAIN_TIMES) < fetch_ns ? REASON_NO_GAIN
                                                                              : REASON_NONE;
}

/*
 * Whether somebody has lately had to read evicted pages again. That is remembered for minutes: the
 * refaults stop once the victim has its pages back, and warming would then take them once more.
 */
static bool cache_is_missed(const struct refault_watch *watch, uint64_t now_ns)
{
    const uint64_t missed_ns = PEEK(watch->missed_ns);
    return missed_ns && distance(now_ns, missed_ns) < REGION_HALF_LIFE_SECONDS * SECOND;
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
static uint64_t find_room(const struct warming *warming, uint64_t held_bytes)
{
    const struct platform *platform = warming->context->platform;
    struct refault_watch *watch = &warming->state->refaults;
    const uint64_t now_ns = warming->read->now_ns;
    const bool was_missed = cache_is_missed(watch, now_ns);
    const struct memory_room room = platform->free_memory(platform, warming->read->file.fd,
                                                          was_missed ? UINT64_MAX : held_bytes);
    watch_refaults(watch, room.refaulted_bytes, now_ns);
    return was_missed || !cache_is_missed(watch, now_ns) ? room.bytes : 0;
}

static bool fits(const struct warming *warming, struct room *room)
{
    const uint64_t now_ns = warming->read->now_ns, age_ns = distance(now_ns, room->seen_ns);
    if (room->enough ? age_ns < ROOM_LASTS_NS && region_taken_bytes(warming->region) > 0
                     : age_ns < NO_ROOM_LASTS_NS)
        return room->enough;
    const struct demand demand =
        mechanism_is_on(MECHANISM_WARM_DEMAND)
            ? region_demand(warming->state, warming->region, now_ns)
            : (struct demand){.wanted_bytes = region_bytes(warming->region)};
    const uint64_t free_bytes = find_room(warming, demand.held_bytes);
    room->seen_ns = now_ns;
    room->enough = free_bytes > 0 && free_bytes >= demand.wanted_bytes;
    return room->enough;
}

/* Sets the bytes asked for. False if there is no telling which those should be. */
static bool fetch_piece(const struct context *context, struct extent piece, uint64_t *bytes)
{
    const struct file *file = &context->read->file;
    struct outcome *outcome = context->outcome;
    *bytes = 0;
    for (struct extent run = piece; outcome->hint_count < MAX_HINTS_PER_READ && run.from < piece.to;
         run = (struct extent){run.to, piece.to}) {
        const enum absence absence =
            context->platform->find_absent(context->platform, file->fd, &run.from, &run.to);
        if (absence != ABSENCE_FOUND)
            return absence == ABSENCE_NONE || *bytes > 0;
        outcome->hints[outcome->hint_count++] =
            (struct hint){file->fd, (uint32_t)(run.to - run.from), file->device, run.from};
        *bytes += run.to - run.from;
    }
    return true;
}

static enum reason fetch(const struct warming *warming)
{
    const struct context *context = warming->context;
    const uint64_t now_ns = warming->read->now_ns;
    const uint64_t most_pieces =
        clamp(least(context->limits->window / PIECE_BYTES, context->limits->depth), 1,
              MOST_PIECES_PER_MISS);
    enum reason reason = REASON_CROWDED;
    for (uint64_t i = 0; i < most_pieces && context->outcome->hint_count < MAX_HINTS_PER_READ &&
                         pace_allows(warming->pace, context->estimate.latency_ns, now_ns);
         i++) {
        if (!context_spend_rate(context, PIECE_BYTES))
            return i ? REASON_NONE : REASON_RATE;
        reason = REASON_NONE;
        struct extent piece;
        uint64_t bytes;
        if (!region_take(warming->region, warming->read, &piece))
            break;
        if (!fetch_piece(context, piece, &bytes)) {
            region_put_back(warming->region, piece);
            return REASON_NO_ROOM;
        }
        region_note_fetched(warming->region, piece, bytes);
        POKE(warming->state->begun, 1);
        context->outcome->tally.counts[COUNT_USED_BYTES] +=
            scale(bytes, region_read_share(warming->region), CERTAIN);
        pace_spend(warming->pace, bytes, now_ns);
        POKE(context->device->last_hint_ns, now_ns);
    }
    return reason;
}

static enum reason imagine_fetching(const struct warming *warming)
{
    struct extent piece;
    if (region_take(warming->region, warming->read, &piece)) {
        region_note_fetched(warming->region, piece, piece.to - piece.from);
        warming->context->outcome->tally.counts[COUNT_EXTRA_BYTES] +=
            scale(piece.to - piece.from, CERTAIN - region_read_share(warming->region), CERTAIN);
    }
    return REASON_MODE;
}

static void take_miss(const struct warming *warming, struct room *room)
{
    const struct context *context = warming->context;
    region_count_miss(warming->region, warming->read);
    /* One read's hints have one pattern to their name. */
    if (context->outcome->hint_count > 0)
        return;
    enum reason reason = weigh_evidence(warming);
    if (reason == REASON_NONE)
        reason = !fits(warming, room) ? REASON_NO_ROOM
                 : context->observing ? imagine_fetching(warming)
                                      : fetch(warming);
    /* Until the misses have shown a hot region, they are reads with no pattern. */
    const bool unproven = reason == REASON_UNPROVEN || reason == REASON_TOO_THIN;
    /* Where a file cannot be warmed, the operator had better hear that a scout could help. */
    const bool for_scouts = context->outcome->tally.reason == REASON_ROW_BY_ROW &&
                            (reason == REASON_NO_ROOM || reason == REASON_MEMORY);
    if (!unproven && !for_scouts) {
        context->outcome->tally.pattern = PATTERN_WARM;
        context->outcome->tally.reason = reason;
    }
    POKE(warming->region->reason, (uint8_t)reason);
}

/* Negative if the latest piece was taken after the read had begun. */
static int32_t ms_since_taking(const struct warming *warming)
{
    const uint64_t began_ns = warming->read->now_ns - warming->read->duration_ns;
    return (int32_t)((uint32_t)(began_ns / MILLISECOND) - PEEK(warming->region->taken_at_ms));
}

/* The page was evicted, or the file system pays hints no heed. */
static bool shows_a_loss(const struct warming *warming)
{
    const struct read_event *read = warming->read;
    return warming->missed && !warming->context->observing &&
           ((read->fetched_bytes > 0 && !read->unaccounted) ||
            ms_since_taking(warming) > (int64_t)(read->duration_ns / MILLISECOND) + 1);
}

/*
 * Only the first read of a page gains by its having been fetched. Reads are taken to be first ones
 * as often as they missed before, and ever less often as the unused pages dwindle.
 */
static void credit_use(const struct warming *warming)
{
    const struct read_event *read = warming->read;
    const bool observing = warming->context->observing;
    struct file_region *region = warming->region;
    struct tally *tally = &warming->context->outcome->tally;
    const uint64_t unused = PEEK(region->unused_bytes), taken = region_taken_bytes(region);
    uint64_t bytes = scale(page_ceiling(read->length), most(read->sampled_reads, 1), 1);
    if (!warming->missed || observing)
        bytes = scale(scale(bytes, UINT16_MAX - PEEK(region->hit_share), UINT16_MAX), unused,
                      scale(taken, CERTAIN - region_read_share(region), CERTAIN));
    bytes = least(bytes, unused);
    POKE(region->unused_bytes, (uint32_t)(unused - bytes));

    const uint64_t waited_ns = warming->missed ? read->duration_ns : 0;
    tally->pattern = PATTERN_WARM;
    tally->reason = observing ? REASON_MODE : REASON_NONE;
    if (observing) {
        /* The page would have been cached, so no scan would have fetched anything for it. */
        tally->counts[COUNT_EXTRA_BYTES] = -bytes;
        tally->counts[COUNT_SAVABLE_NS] =
            most(tally->counts[COUNT_SAVABLE_NS], ms_since_taking(warming) >= 0 ? waited_ns : 0);
        return;
    }
    const uint64_t bytes_per_wait =
        most(page_ceiling(read->length), read->in_order ? USUAL_READAHEAD_BYTES : 0);
    tally->counts[COUNT_USED_BYTES] += bytes;
    tally->counts[COUNT_SAVED_NS] +=
        wait_by_chance(scale(warming->context->lone_wait_ns, bytes, bytes_per_wait),
                       excess(CERTAIN, scale(unused - bytes, CERTAIN, taken))) -
        waited_ns;
}

static void learn_hit_share(const struct warming *warming)
{
    const uint64_t share = PEEK(warming->region->hit_share);
    const uint64_t reads = most(warming->read->sampled_reads, 1);
    POKE(warming->region->hit_share,
         (uint16_t)((share * SHARE_REMEMBERS_READS + (warming->missed ? 0 : reads * UINT16_MAX)) /
                    (SHARE_REMEMBERS_READS + reads)));
}

void warm_read(const struct context *context, struct warm_state *state, struct room *room)
{
    const struct read_event *read = context->read;
    const uint64_t latency_ns = context->estimate.latency_ns;
    const bool foretold = context->outcome->foreseen || context->outcome->explained;
    if ((foretold && !context->observing) || read->offset >= LARGEST_FILE_BYTES)
        return;
    struct warming warming = {
        context,
        read,
        state,
        &AT(state->paces, INDEX_OF(context->device, *context->devices)),
        region_find(state, read, context->observing),
        read->waited && !read->host_hints && !foretold && read->duration_ns > latency_ns / 2,
    };
    const bool taken = warming.region && region_has_taken(warming.region, read->offset);
    if (taken && !shows_a_loss(&warming)) {
        credit_use(&warming);
        return;
    }
    if (warming.missed && pace_learn(warming.pace, context->device, read, latency_ns))
        context->outcome->tally.counts[COUNT_SAVED_NS] -= read->duration_ns - latency_ns;
    if (taken) {
        region_count_loss(warming.region);
        return;
    }
    if (warming.region && !foretold)
        learn_hit_share(&warming);
    if (warming.missed &&
        (warming.region || (warming.region = region_add(state, read, context->observing))))
        take_miss(&warming, room);
}
