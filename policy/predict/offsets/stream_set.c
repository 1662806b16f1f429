#include "policy/predict/offsets/stream_set.h"

/* Farther than this, a read belongs with a stream only if it shows a constant step. */
#define FARTHEST_LEAP (16 * MIB)
#define LIVE_NS (100 * MILLISECOND)

enum {
    NONE = SET_STREAMS,
    YOUNG_RUNS = 4,
    YOUNG_READS = 16,
    /* How many reads longer a stream that is being fetched for keeps its place. */
    HINTED_GRACE = 64,
};

static bool holds(const struct stream_set *set, uint32_t slot, uint64_t file)
{
    return set->uses[slot].tick != 0 && set->streams[slot].file == file;
}

static void add_read(struct stream_set *set, uint32_t slot, uint64_t offset, uint64_t end)
{
    const struct history history = stream_set_history(set, slot);
    stream_add(&history, offset, end);
}

static uint32_t nearest(const struct stream_set *set, const struct read_event *event)
{
    uint32_t best = NONE;
    uint64_t best_gap = STREAM_UNREACHABLE;
    for (uint32_t slot = 0; slot < SET_STREAMS; slot++) {
        if (!holds(set, slot, event->file.id))
            continue;
        const struct stream *stream = &AT(set->streams, slot);
        const bool young = stream->run_count < YOUNG_RUNS && stream->reads < YOUNG_READS;
        const uint64_t gap = stream_gap(stream, event->offset, event->offset + event->length);
        if (gap > most(stream_reach(stream), young ? FARTHEST_LEAP : 0))
            continue;
        /* A stray read must not lure a stream's next one away by lying a little closer. */
        const uint64_t weight = stream->reads > 2 ? gap : 4 * gap + 1;
        if (weight < best_gap ||
            (weight == best_gap && best != NONE && set->uses[slot].tick > set->uses[best].tick)) {
            best = slot;
            best_gap = weight;
        }
    }
    return best;
}

static bool is_lone(const struct stream_set *set, uint32_t slot, uint64_t file)
{
    return holds(set, slot, file) && set->streams[slot].reads == 1;
}

/*
 * One far read may be a detour, so it starts a stream of its own. If the reader goes on from
 * there instead of coming back, it was a leap, and the old stream follows.
 */
static uint32_t follow_leap(struct stream_set *set, uint32_t lone, const struct read_event *event)
{
    const struct stream *landing = &AT(set->streams, lone);
    for (uint32_t slot = 0; slot < SET_STREAMS; slot++) {
        const struct stream *stream = &AT(set->streams, slot);
        if (holds(set, slot, event->file.id) && set->uses[slot].tick + 1 == set->uses[lone].tick &&
            stream->reads > 1 &&
            stream_gap(stream, landing->offset, landing->end) <= 4 * FARTHEST_LEAP &&
            (stream->direction < 0 || event->offset > landing->offset)) {
            add_read(set, slot, landing->offset, landing->end);
            set->uses[lone].tick = 0;
            return slot;
        }
    }
    return lone;
}

static uint32_t least_wanted(const struct stream_set *set, const struct question *question)
{
    uint32_t victim = 0;
    uint64_t victim_worth = UINT64_MAX;
    for (uint32_t slot = 0; slot < SET_STREAMS; slot++) {
        if (set->uses[slot].tick == 0)
            return slot;
        const bool hinted =
            set->streams[slot].reads > YOUNG_READS && progress_of(question, slot)->fetching;
        const uint64_t worth = set->uses[slot].tick + (hinted ? HINTED_GRACE : 0);
        if (worth < victim_worth) {
            victim = slot;
            victim_worth = worth;
        }
    }
    return victim;
}

/*
 * Starts a stream in `slot`, with two lone reads before this one if the three make one constant
 * step, however long. Those keep their own streams too: they may be the starts of parallel scans.
 */
static void start_stream(struct stream_set *set, uint32_t slot, const struct read_event *event)
{
    struct stream *stream = &AT(set->streams, slot);
    const uint64_t end = event->offset + event->length;
    set->uses[slot].tick = 0;
    for (uint32_t second = 0; second < SET_STREAMS; second++) {
        if (!is_lone(set, second, event->file.id))
            continue;
        const struct stream *middle = &AT(set->streams, second);
        const uint64_t expected = 2 * middle->offset - event->offset;
        for (uint32_t first = 0; first < SET_STREAMS; first++) {
            const struct stream *earliest = &AT(set->streams, first);
            if (distance(earliest->offset, expected) <= PAGE_BYTES &&
                is_lone(set, first, event->file.id) &&
                set->uses[first].tick < set->uses[second].tick) {
                stream_start(stream, event->file.id, earliest->offset, earliest->end);
                add_read(set, slot, middle->offset, middle->end);
                add_read(set, slot, event->offset, end);
                return;
            }
        }
    }
    stream_start(stream, event->file.id, event->offset, end);
}

struct stream_match stream_set_add(struct stream_set *set, const struct question *question)
{
    const struct read_event *event = question->read;
    uint32_t slot = nearest(set, event);
    if (slot != NONE && set->streams[slot].reads == 1)
        slot = follow_leap(set, slot, event);

    bool overfull = false;
    if (slot == NONE) {
        slot = least_wanted(set, question);
        struct stream_use *use = &AT(set->uses, slot);
        overfull = use->tick != 0 && use->reader != question->reader &&
                   distance(event->now_ns, use->at_ns) <= LIVE_NS;
        start_stream(set, slot, event);
        use->first_tick = set->tick + 1;
    } else {
        add_read(set, slot, event->offset, event->offset + event->length);
    }
    set->uses[slot].tick = ++set->tick;
    set->uses[slot].at_ns = event->now_ns;
    set->uses[slot].reader = question->reader;
    return (struct stream_match){slot, overfull};
}
