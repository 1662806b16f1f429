/*
 * Finds how many single blocks may be in flight while other sessions' lookups wait for the device.
 *
 * A lookup waits behind all that is in flight. Chance alone makes queues on a device that is nearly
 * full, and the slowest lookups are those that meet them. So scans stay well short of the knee,
 * which is the depth at which requests begin to queue (see window.c).
 *
 * From below the knee, nothing shows where it is. So it is searched for now and then, briefly:
 *
 *     in flight |          ___                               ___
 *               | . . . ._| . | . . . . . . . . . . . . . ._| . | . . .  knee
 *               |      _|     |________________________   _|     |______
 *               |   __|                                |_|
 *               +--- search --+--------- rest ---------+-search-+------ time
 *
 * Each step of a search goes deeper, until requests take clearly longer than in the steps before.
 * Their ages are compared only with each other, and never with the device's latency. Where that is
 * uneven, a reader mostly waits for the slowest requests, so ages lie far above it with no queue.
 */
#include "policy/queue/queue.h"
#include "policy/queue/tuning.h"

enum {
    ROUNDS_PER_STEP = 3,   /* one round has too few requests for a mean that can be compared */
    STEP_PERCENT = 150,    /* of the last depth: enough to stand out from noise */
    LOAD_PERCENT = 75,     /* of the knee; beyond that, queues grow steeply */
    RESTING_ROUNDS = 8192, /* so that searches delay well under one lookup in a hundred */
};

static uint32_t narrowed(uint64_t value)
{
    return (uint32_t)least(value, UINT32_MAX);
}

static void allow(struct knee *knee, uint64_t bytes)
{
    POKE(knee->allowed_bytes, narrowed(bytes));
}

uint64_t knee_allowed_bytes(const struct knee *knee)
{
    return most(PEEK(knee->allowed_bytes), LEAST_REQUESTS * SCOUTED_BLOCK_BYTES);
}

uint64_t knee_bytes_per_second(const struct knee *knee)
{
    const uint64_t knee_bytes = scale(knee_allowed_bytes(knee), 100, LOAD_PERCENT);
    return PEEK(knee->rounds_to_rest) ? scale(knee_bytes, SECOND, PEEK(knee->unqueued_age_ns)) : 0;
}

uint64_t knee_heed(struct knee *knee, uint64_t bytes_per_second)
{
    if (!PEEK(knee->was_heeded))
        POKE(knee->was_heeded, true);
    if (PEEK(knee->rounds_to_rest) == 0 || bytes_per_second == 0)
        return knee_allowed_bytes(knee);
    /* Our throughput falls if the device slows down during a rest, or lookups take more of it. */
    const uint64_t age_ns = percent_of(PEEK(knee->unqueued_age_ns), 100 + QUEUE_PERCENT / 2);
    return least(knee_allowed_bytes(knee),
                 scale(bytes_per_second, age_ns, SECOND) + SCOUTED_BLOCK_BYTES);
}

/* A search begins well below the last knee, so that its first ages hold no queue of our own. */
static void rest_for_a_round(struct knee *knee)
{
    const uint64_t rounds = excess(least(PEEK(knee->rounds_to_rest), RESTING_ROUNDS), 1);
    POKE(knee->rounds_to_rest, (uint32_t)rounds);
    if (rounds > 0)
        return;
    allow(knee, knee_allowed_bytes(knee) / 2);
    POKE(knee->last_age_ns, 0);
}

/* Where latency is uneven, ages creep up with depth. So the last two depths set the standard. */
static void go_deeper(struct knee *knee, uint64_t queue_bytes, uint64_t age_ns)
{
    const uint64_t last_ns = PEEK(knee->last_age_ns) ? PEEK(knee->last_age_ns) : age_ns;
    const bool is_new_depth =
        PEEK(knee->last_age_ns) == 0 || clearly_exceeds(queue_bytes, PEEK(knee->last_bytes));
    const uint64_t standard_ns = is_new_depth ? last_ns : PEEK(knee->unqueued_age_ns);
    POKE(knee->unqueued_age_ns, narrowed(least(standard_ns, age_ns)));
    POKE(knee->last_age_ns, narrowed(is_new_depth ? age_ns : least(last_ns, age_ns)));
    if (is_new_depth)
        POKE(knee->last_bytes, narrowed(queue_bytes));
    allow(knee, most(percent_of(queue_bytes, STEP_PERCENT) + SCOUTED_BLOCK_BYTES,
                     knee_allowed_bytes(knee)));
}

static void end_step(struct knee *knee, uint64_t queue_bytes, uint64_t age_ns)
{
    const uint64_t unqueued_ns = PEEK(knee->unqueued_age_ns);
    const uint64_t found_before = atomic_exchange(&knee->found_bytes, 0);
    if (PEEK(knee->last_age_ns) == 0 || !clearly_exceeds(age_ns, unqueued_ns)) {
        go_deeper(knee, queue_bytes, age_ns);
        return;
    }
    /* By Little's law, this much would be in flight at the same throughput if nothing queued. */
    const uint64_t found = scale(queue_bytes, unqueued_ns, age_ns);
    if (found_before == 0) {
        /* The queue may have been a stall, so the same depth is tried once more. */
        POKE(knee->found_bytes, narrowed(found));
        return;
    }
    allow(knee, percent_of(most(found, found_before), LOAD_PERCENT));
    POKE(knee->rounds_to_rest, RESTING_ROUNDS);
}

static void search_for_a_round(struct knee *knee, uint64_t queue_bytes, uint64_t age_ns)
{
    const uint64_t rounds = PEEK(knee->step_rounds) + 1U;
    const uint64_t step_bytes = PEEK(knee->step_bytes) + queue_bytes;
    const uint64_t step_age_ns = PEEK(knee->step_age_ns) + age_ns;
    const bool goes_on = rounds < ROUNDS_PER_STEP;
    POKE(knee->step_rounds, goes_on ? (uint8_t)rounds : 0);
    POKE(knee->step_bytes, goes_on ? narrowed(step_bytes) : 0);
    POKE(knee->step_age_ns, goes_on ? narrowed(step_age_ns) : 0);
    if (!goes_on)
        end_step(knee, step_bytes / rounds, step_age_ns / rounds);
}

bool knee_take_round(struct knee *knee, uint64_t queue_bytes, uint64_t age_ns)
{
    if (!atomic_exchange(&knee->was_heeded, false))
        return false;
    if (PEEK(knee->rounds_to_rest))
        rest_for_a_round(knee);
    else
        search_for_a_round(knee, queue_bytes, age_ns);
    return true;
}
