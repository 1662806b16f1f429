#include "shim/relay.h"

#include "policy/lease.h"
#include "policy/predict/offsets/stream_set.h"
#include "shim/region.h"
#include "shim/state/state.h"

enum { OWN_SETS = 8, RELAY_SETS = 3, RELAY_READS_PER_PROCESS = 32 };

struct leased_set {
    struct lease lease;
    struct stream_set set;
};

struct relay {
    _Atomic uint64_t cold_at_ns;
    struct leased_set sets[RELAY_SETS];
};

_Static_assert(sizeof(struct relay) <= STATE_RELAY_BYTES, "the relay must fit its place");

_Atomic uint32_t streams_relay_budget;
static struct region own_sets;
/* A thread that finds its set overfull moves on to the next. */
static PER_THREAD uint32_t set_shift;

void streams_start(void)
{
    POKE(streams_relay_budget, state_relay() ? RELAY_READS_PER_PROCESS : 0);
}

/* A server's children each run scans of their own, which the relay would mix up. */
void streams_forked(void)
{
    POKE(streams_relay_budget, 0);
    region_wipe(&own_sets, OWN_SETS * sizeof(struct leased_set));
}

static bool read_in(struct leased_set *leased, const struct governor *governor,
                    const struct read_event *event, struct outcome *outcome)
{
    /* A set is safe with any contents, so any address of this thread's will do as a name. */
    if (lease_take(&leased->lease, &set_shift) == LEASE_REFUSED) {
        lease_contest(&leased->lease, event->now_ns);
        return true;
    }
    const bool had_room = stream_set_read(&leased->set, governor, event, outcome);
    lease_return(&leased->lease);
    return had_room;
}

bool streams_try_relay(bool waited, uint64_t now_ns)
{
    const struct relay *relay = state_relay();
    POKE(streams_relay_budget, (uint32_t)excess(PEEK(streams_relay_budget), 1));
    return waited || distance(now_ns, PEEK(relay->cold_at_ns)) < SECOND;
}

void streams_relay(const struct governor *governor, const struct read_event *event,
                   struct outcome *outcome)
{
    struct relay *relay = state_relay();
    /* To the device's census, the whole relay is one reader, and one already counted. */
    struct governor as_relay = *governor;
    struct reader reader = {.counted_in_census = PEEK(governor->device->census_started_ns)};
    as_relay.reader = &reader;
    read_in(&relay->sets[event->file % RELAY_SETS], &as_relay, event, outcome);
    if (event->waited || outcome->foreseen)
        POKE(relay->cold_at_ns, event->now_ns);
}

void streams_read(const struct governor *governor, const struct read_event *event,
                  struct outcome *outcome)
{
    struct leased_set *sets = region_get(&own_sets, OWN_SETS * sizeof *sets);
    if (sets && !read_in(&sets[(event->file + set_shift) % OWN_SETS], governor, event, outcome))
        set_shift++;
}
