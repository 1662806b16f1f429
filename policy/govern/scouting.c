#include "policy/govern/scouting.h"

#include "policy/govern/device_model.h"
#include "policy/govern/tuning.h"

/* A hash's lowest bit says that the hint fetched something. */
enum { FETCHED = 1 };

static uint64_t hash_of(uint64_t file, uint64_t offset)
{
    return (file + offset / SCOUTED_BLOCK_BYTES) << 2 | 2 | FETCHED;
}

/* SCOUTED_BLOCKS_KEPT if it is not there. */
static uint32_t place_of(const struct scouting *scouting, uint64_t file, uint64_t offset)
{
    const uint64_t hash = hash_of(file, offset);
    FOR_EACH (unread, scouting->unread)
        if ((*unread | FETCHED) == hash)
            return INDEX_OF(unread, scouting->unread);
    return SCOUTED_BLOCKS_KEPT;
}

bool scouting_has_hinted(const struct scouting *scouting, uint64_t file, uint64_t offset)
{
    return scouting->hinted > 0 && place_of(scouting, file, offset) < SCOUTED_BLOCKS_KEPT;
}

/* Returns how many of the read's blocks had been hinted. */
static uint64_t strike_off(struct scouting *scouting, const struct read_event *read, bool *fetched)
{
    uint64_t blocks = 0;
    for (uint64_t at = 0; scouting->hinted > 0 && at < least(read->length, USUAL_READAHEAD_BYTES);
         at += SCOUTED_BLOCK_BYTES) {
        const uint32_t place = place_of(scouting, read->file.id, read->offset + at);
        if (place < SCOUTED_BLOCKS_KEPT) {
            *fetched |= scouting->unread[place] & FETCHED;
            scouting->unread[place] = 0;
            blocks++;
        }
    }
    return blocks;
}

static void credit(const struct context *context, struct scouting *scouting)
{
    const struct read_event *read = context->read;
    struct outcome *outcome = context->outcome;
    uint64_t *const counts = outcome->tally.counts;
    bool fetched = false;
    const uint64_t blocks = strike_off(scouting, read, &fetched);
    if (blocks == 0)
        return;
    if (read->fetched_bytes > 0 && !read->unaccounted && device_read_is_lone(read) &&
        read->duration_ns > context->estimate.latency_ns / 2) {
        counts[COUNT_EVICTED_BYTES] += blocks * SCOUTED_BLOCK_BYTES;
        return;
    }
    scouting->statement.used += blocks;
    counts[COUNT_USED_BYTES] += blocks * SCOUTED_BLOCK_BYTES;
    outcome->scan_is_live = true;
    if (outcome->foreseen || !fetched)
        return;
    counts[COUNT_SAVED_NS] +=
        context->lone_wait_ns -
        (read->waited ? read->duration_ns : least(read->duration_ns, context->lone_wait_ns));
    outcome->foreseen = outcome->scouted = true;
    if (outcome->hint_count == 0) {
        outcome->tally.pattern = PATTERN_SCOUT;
        outcome->tally.reason = REASON_NONE;
    }
}

static uint64_t depth_of(const struct scouting *scouting)
{
    return scouting->depth ? (scouting->depth + DEPTH_PARTS - 1) / DEPTH_PARTS : FIRST_SCOUTED_DEPTH;
}

static struct scout_orders orders_for(const struct context *context,
                                      const struct scouting *scouting)
{
    const struct statement *statement = &scouting->statement;
    const uint64_t latency_ns = context->estimate.latency_ns;
    const uint64_t lifetime_ns =
        clamp(SCOUT_LIFE_LATENCIES * latency_ns, SHORTEST_SCOUT_LIFE_NS, LONGEST_SCOUT_LIFE_NS);
    const uint64_t trusted =
        least(FIRST_FINDS + statement->used,
              excess(UNPROVEN_FINDS + 2 * statement->used, statement->hinted));
    const uint64_t allowed =
        least(context->limits->depth, context->limits->window / SCOUTED_BLOCK_BYTES);
    const uint64_t fetchable = scale(depth_of(scouting), lifetime_ns, latency_ns);
    return (struct scout_orders){
        (uint32_t)least(least(trusted, allowed), least(fetchable, MOST_FINDS)), lifetime_ns,
        SCOUT_PATIENCE_LATENCIES * most(latency_ns, SCHEDULER_NOISE_NS)};
}

void scouting_note_read(const struct context *context, struct scouting *scouting, bool allowed)
{
    const struct read_event *read = context->read;
    struct outcome *outcome = context->outcome;
    struct statement *statement = &scouting->statement;
    if (read->statement && read->statement != statement->number)
        *statement = (struct statement){.number = read->statement};
    credit(context, scouting);
    if (!read->statement || !read->waited || !device_read_is_lone(read) || outcome->foreseen ||
        outcome->explained)
        return;
    statement->waits++;
    if (statement->balance_ns < 0)
        statement->balance_ns +=
            (int64_t)(context->lone_wait_ns / RISKED_PARTS);
    if (statement->waits < WAITS_BEFORE_SCOUTING || context->lone_wait_ns < SCOUTED_LATENCY_NS)
        return;
    if (outcome->hint_count == 0) {
        outcome->tally.pattern = PATTERN_NONE;
        outcome->tally.reason = REASON_ROW_BY_ROW;
    }
    if (allowed && !context->observing && statement->balance_ns >= 0)
        outcome->orders = orders_for(context, scouting);
}

const struct scouted_request *scouting_awaited(const struct scouting *scouting)
{
    return scouting->requested - scouting->arrived >= depth_of(scouting)
               ? &AT(scouting->requests, scouting->arrived)
               : NULL;
}

/* By Little's law, the depth at which the request would have been just in time. */
void scouting_note_arrival(struct scouting *scouting, uint64_t now_ns, bool waited)
{
    const struct scouted_request *request = &AT(scouting->requests, scouting->arrived++);
    const uint64_t depth = scouting->depth ? scouting->depth : FIRST_SCOUTED_DEPTH * DEPTH_PARTS;
    const uint64_t fitting = scale((uint64_t)request->in_flight * DEPTH_PARTS,
                                   percent_of(request->latency_ns, 100 + QUEUE_PERCENT),
                                   most(excess(now_ns, request->issued_ns), request->latency_ns));
    /* One that was not waited for may have come long ago. */
    if (waited || fitting > depth)
        scouting->depth = clamp(depth + fitting / FADE_ROUNDS - depth / FADE_ROUNDS, DEPTH_PARTS,
                                (uint64_t)MOST_FINDS * DEPTH_PARTS);
}

void scouting_take_find(const struct context *context, struct scouting *scouting)
{
    const struct read_event *find = context->read;
    struct outcome *outcome = context->outcome;
    outcome->tally.pattern = PATTERN_SCOUT;
    if (scouting->requested == MOST_FINDS || find->offset + find->length > find->file.bytes ||
        scouting_has_hinted(scouting, find->file.id, find->offset))
        return;
    if (!context_spend_rate(context, find->length)) {
        outcome->tally.reason = REASON_RATE;
        return;
    }
    outcome->hints[outcome->hint_count++] =
        (struct hint){find->file.fd, (uint32_t)find->length, find->file.device, find->offset};
    const uint32_t in_flight = scouting->requested - scouting->arrived + 1;
    scouting->requests[scouting->requested++] =
        (struct scouted_request){find->file.fd, find->offset, find->now_ns,
                                 (uint32_t)context->estimate.latency_ns, in_flight};
    scouting->unread[scouting->hinted++ % SCOUTED_BLOCKS_KEPT] =
        hash_of(find->file.id, find->offset);
    scouting->statement.hinted++;
    scouting->statement.balance_ns += (int64_t)context->estimate.latency_ns;
    /* Scans then see that they have company. */
    ADD(context->device->bytes_delivered, find->length);
    POKE(context->device->last_hint_ns, find->now_ns);
}

void scouting_note_idle_hint(struct scouting *scouting)
{
    scouting->unread[(scouting->hinted - 1) % SCOUTED_BLOCKS_KEPT] &= ~(uint64_t)FETCHED;
    scouting->statement.balance_ns -= AT(scouting->requests, --scouting->requested).latency_ns;
}

void scouting_note_end(struct scouting *scouting, uint64_t spent_ns)
{
    int64_t *const balance_ns = &scouting->statement.balance_ns;
    *balance_ns -= (int64_t)spent_ns;
    if (*balance_ns > (int64_t)SHORTEST_SCOUT_LIFE_NS)
        *balance_ns = SHORTEST_SCOUT_LIFE_NS;
    scouting->requested = scouting->arrived = 0;
}
