#include "policy/govern/scouting.h"

#include "policy/govern/device_model.h"
#include "policy/govern/tuning.h"

#define NOT_HINTED UINT64_MAX

static uint64_t hash_of(uint64_t file, uint64_t offset)
{
    return (file + offset / SCOUTED_BLOCK_BYTES) << 1 | 1;
}

/* Its number in the ring. The newest are the likeliest. */
static uint64_t number_of(const struct scouting *scouting, uint64_t file, uint64_t offset)
{
    const uint64_t hash = hash_of(file, offset);
    for (uint64_t number = scouting->hinted; number-- > excess(scouting->found, FINDS_KEPT);)
        if (scouting->hashes[number % FINDS_KEPT] == hash)
            return number;
    return NOT_HINTED;
}

bool scouting_has_hinted(const struct scouting *scouting, uint64_t file, uint64_t offset)
{
    return number_of(scouting, file, offset) != NOT_HINTED;
}

void scouting_add_find(struct scouting *scouting, const struct file *file, uint64_t offset,
                       bool first)
{
    if (first)
        scouting->found = scouting->hinted;
    if (offset + SCOUTED_BLOCK_BYTES > file->bytes ||
        scouting->found - scouting->arrived >= FINDS_KEPT)
        return;
    const bool follows = scouting->hashes[(scouting->found - 1) % FINDS_KEPT] ==
                         hash_of(file->id, offset - SCOUTED_BLOCK_BYTES);
    scouting->promising += !follows;
    const uint64_t place = scouting->found++ % FINDS_KEPT;
    scouting->hashes[place] = hash_of(file->id, offset);
    scouting->blocks[place] = (struct scouted_block){
        .hint = {file->fd, SCOUTED_BLOCK_BYTES, file->device, offset}, .follows_another = follows};
}

static uint64_t target_age_ns(const struct scouting *scouting)
{
    return percent_of(scouting->latency_ns,
                      100 + (scouting->in_company ? QUEUE_PERCENT / 2 : QUEUE_PERCENT));
}

/* By Little's law, the depth at which this request would have been just in time. */
static void learn_depth(struct scouting *scouting, const struct scouted_block *block,
                        uint64_t now_ns, bool waited)
{
    const uint64_t fitting =
        scale((uint64_t)block->in_flight * DEPTH_PARTS, target_age_ns(scouting),
              most(excess(now_ns, block->issued_ns), scouting->latency_ns));
    /* One that was not waited for may have come long ago. */
    if (block->in_flight > 0 && (waited || fitting > scouting->depth))
        scouting->depth += fitting / DEPTH_FADE_ARRIVALS - scouting->depth / DEPTH_FADE_ARRIVALS;
}

static bool is_full(const struct scouting *scouting, const struct limits *limits)
{
    return scouting->hinted - scouting->arrived >=
           clamp((scouting->depth + DEPTH_PARTS - 1) / DEPTH_PARTS, LEAST_REQUESTS, limits->depth);
}

const struct scouted_block *scouting_awaited(const struct scouting *scouting,
                                             const struct limits *limits)
{
    return scouting->hinted < scouting->found && is_full(scouting, limits)
               ? &AT(scouting->blocks, scouting->arrived % FINDS_KEPT)
               : NULL;
}

void scouting_note_arrival(struct scouting *scouting, uint64_t now_ns, bool waited)
{
    learn_depth(scouting, &AT(scouting->blocks, scouting->arrived++ % FINDS_KEPT), now_ns, waited);
}

void scouting_fill(const struct context *context, struct scouting *scouting)
{
    struct outcome *outcome = context->outcome;
    const uint64_t now_ns = context->read->now_ns;
    if (scouting->hinted == scouting->found || is_full(scouting, context->limits))
        return;
    if (!context_spend_rate(context, SCOUTED_BLOCK_BYTES)) {
        outcome->tally.reason = REASON_RATE;
        return;
    }
    struct scouted_block *block = &AT(scouting->blocks, scouting->hinted % FINDS_KEPT);
    outcome->tally.pattern = PATTERN_SCOUT;
    outcome->hints[outcome->hint_count++] = block->hint;
    block->issued_ns = now_ns;
    block->in_flight = (uint16_t)(++scouting->hinted - scouting->arrived);
    scouting->statement.hinted++;
    /* Scans then see that they have company. */
    struct device *device = device_find(context->devices, block->hint.device, now_ns);
    ADD(device->bytes_delivered, SCOUTED_BLOCK_BYTES);
    POKE(device->last_hint_ns, now_ns);
}

void scouting_note_idle_hint(struct scouting *scouting)
{
    scouting->blocks[(scouting->hinted - 1) % FINDS_KEPT].in_flight = 0;
    scouting->promising = excess(scouting->promising, 1);
}

static void credit(const struct context *context, struct scouting *scouting, uint64_t number)
{
    const struct read_event *read = context->read;
    const struct scouted_block *block = &AT(scouting->blocks, number % FINDS_KEPT);
    struct outcome *outcome = context->outcome;
    scouting->hashes[number % FINDS_KEPT] = 0;
    const bool was_awaited = number >= scouting->arrived && read->waited;
    scouting->arrived = most(scouting->arrived, number + 1);
    if (read->waited && device_read_is_lone(read) &&
        excess(read->now_ns - read->duration_ns, block->issued_ns) > target_age_ns(scouting) &&
        read->duration_ns > scouting->latency_ns / 2) {
        outcome->tally.counts[COUNT_EVICTED_BYTES] += read->unaccounted ? 0 : SCOUTED_BLOCK_BYTES;
        return;
    }
    if (was_awaited)
        learn_depth(scouting, block, read->now_ns, true);
    scouting->statement.used++;
    outcome->tally.counts[COUNT_USED_BYTES] += SCOUTED_BLOCK_BYTES;
    outcome->scan_is_live = true;
    if (outcome->foreseen || block->in_flight == 0)
        return;
    const uint64_t plain_ns = context->lone_wait_ns;
    if (!block->follows_another)
        outcome->tally.counts[COUNT_SAVED_NS] +=
            plain_ns - (read->waited ? read->duration_ns : least(read->duration_ns, plain_ns));
    outcome->foreseen = true;
    if (outcome->hint_count == 0) {
        outcome->tally.pattern = PATTERN_SCOUT;
        outcome->tally.reason = REASON_NONE;
    }
}

static struct scout_orders orders_for(const struct context *context, struct scouting *scouting)
{
    const struct statement *statement = &scouting->statement;
    scouting->latency_ns = context->estimate.latency_ns;
    const uint64_t samples = PEEK(context->device->samples_taken);
    scouting->in_company = samples > scouting->own_samples;
    scouting->own_samples = samples;
    if (scouting->depth == 0)
        scouting->depth = (uint64_t)FIRST_SCOUTED_DEPTH * DEPTH_PARTS;
    const uint64_t trusted = least(FIRST_FINDS + statement->used,
                                   excess(UNPROVEN_FINDS + 2 * statement->used, statement->hinted));
    const uint64_t allowed =
        least(2 * context->limits->depth, context->limits->window / SCOUTED_BLOCK_BYTES);
    return (struct scout_orders){.finds = (uint32_t)least(least(trusted, allowed), MOST_FINDS),
                                 .lifetime_ns = SCOUT_LIFETIME_NS,
                                 .patience_ns = SCOUT_PATIENCE_LATENCIES *
                                                most(scouting->latency_ns, SCHEDULER_NOISE_NS)};
}

/* While a full disk holds the backend back, the next scout can start in the time of the last few.
 */
static bool finds_run_out(const struct scouting *scouting, uint64_t number, bool waited)
{
    return number + 1 == scouting->found ||
           (waited && scouting->found == scouting->hinted && number >= scouting->arrived);
}

/* Returns whether a scout is due. */
static bool take_use(const struct context *context, struct scouting *scouting)
{
    const struct read_event *read = context->read;
    bool at_end = false;
    for (uint64_t at = 0; at < least(read->length, USUAL_READAHEAD_BYTES);
         at += SCOUTED_BLOCK_BYTES) {
        const uint64_t number = number_of(scouting, read->file.id, read->offset + at);
        if (number == NOT_HINTED)
            continue;
        at_end |= finds_run_out(scouting, number, read->waited);
        credit(context, scouting, number);
    }
    return at_end && scouting->statement.has_more;
}

/* Likewise. */
static bool take_miss(const struct context *context, struct statement *statement)
{
    const struct read_event *read = context->read;
    struct outcome *outcome = context->outcome;
    if (!read->waited || !device_read_is_lone(read) || outcome->foreseen ||
        ++statement->waits < WAITS_BEFORE_SCOUTING || context->lone_wait_ns < SCOUTED_LATENCY_NS)
        return false;
    outcome->tally.pattern = PATTERN_NONE;
    outcome->tally.reason = REASON_ROW_BY_ROW;
    return statement->waits >= statement->due_at;
}

void scouting_note_read(const struct context *context, struct scouting *scouting, bool allowed)
{
    const uint64_t number = context->read->statement;
    struct statement *statement = &scouting->statement;
    scouting->own_samples += context->read->waited;
    const bool is_new = number && number != statement->number;
    if (is_new)
        *statement = (struct statement){
            .number = number, .due_at = WAITS_BEFORE_SCOUTING, .rest = WAITS_BEFORE_SCOUTING};
    if (is_new || context->observing)
        scouting->arrived = scouting->found = scouting->hinted;
    struct outcome *outcome = context->outcome;
    const bool left_to_a_scan = outcome->foreseen || outcome->explained || outcome->hint_count > 0;
    const bool at_end = statement->hinted > 0 && take_use(context, scouting);
    if (!number)
        return;
    if (!left_to_a_scan && (take_miss(context, statement) || at_end) && allowed &&
        !context->observing)
        outcome->orders = orders_for(context, scouting);
    outcome->orders.has_finds = scouting->found > scouting->hinted;
}

bool scouting_note_end(struct scouting *scouting, uint64_t spent_ns, bool had_more)
{
    struct statement *statement = &scouting->statement;
    const bool paid =
        spent_ns < percent_of(scouting->promising * scouting->latency_ns, CLEAR_GAIN_PERCENT);
    statement->rest = paid ? 1 : least(2 * statement->rest, LONGEST_SCOUT_REST_WAITS);
    statement->due_at = statement->waits + statement->rest;
    statement->has_more = paid && had_more;
    scouting->promising = 0;
    return paid;
}
