/*
 * The source that goes by the offsets of reads alone, and so works for any file of any program.
 *
 * It sorts reads into streams that each move one way through one file. It then looks for a period
 * in a stream's history, as in a strided scan, and names exactly the blocks that the period leads
 * to. Failing that, it names the whole range ahead, together with the share of it that is being
 * read.
 *
 * Its state may lie in the shared state file, where anybody can overwrite it, so all of this must
 * be safe with any contents.
 */

#include "include/source.h"

/* ------------------------------------------------------------
 * The history of reads that move one way through one file. It is safe with any contents.
 */

enum { STREAM_RUNS = CAPACITY(64, 16), SET_STREAMS = MAX_STREAMS };

/* Reads with less than a page between them. */
struct run {
    uint64_t entry; /* the offset of its first read */
    uint64_t start;
    uint64_t end;
};

struct stream {
    uint64_t file;
    int32_t direction; /* 1, -1, or 0 until the second read */
    uint64_t reads;
    uint64_t offset; /* of the last read */
    uint64_t end;

    uint64_t used_bytes; /* of late, in whole pages */
    uint64_t span_bytes; /* passed in the same time */
    uint64_t widest_gap; /* of late */

    /* A stretch lasts until a leap. The one before hints at how long this one will last. */
    uint64_t stretch_reads;
    uint64_t stretch_bytes;
    uint64_t previous_stretch_bytes;

    uint64_t run_count;
    struct run present;
};

/*
 * The runs that have ended, of all the streams of a set. Random reads make many streams of few
 * runs each, so the table goes by the number of the run first: they then touch only its start.
 */
struct past_runs {
    struct run each[STREAM_RUNS][SET_STREAMS];
};

/* A stream, together with its place in such a table. */
struct history {
    struct stream *stream;
    struct past_runs *past;
    uint32_t slot;
};

#define STREAM_UNREACHABLE UINT64_MAX

/* The run `age` runs before the present one. */
static inline const struct run *history_run(const struct history *history, uint64_t age)
{
    const uint64_t number = history->stream->run_count - 1 - age;
    return age == 0 ? &history->stream->present
                    : &AT(AT(history->past->each, number % STREAM_RUNS), history->slot);
}

/*
 * The position of an offset. Going down, positions count from the top of the largest possible file.
 */
static inline uint64_t stream_position(const struct stream *stream, uint64_t offset)
{
    return stream->direction < 0 ? (UINT64_C(1) << 63) - offset : offset;
}

static inline struct extent stream_extent(const struct stream *stream, uint64_t start, uint64_t end)
{
    const bool down = stream->direction < 0;
    return (struct extent){stream_position(stream, down ? end : start),
                           stream_position(stream, down ? start : end)};
}

/* A gap narrower than a usual readahead is never a leap. */
#define LEAST_REACH USUAL_READAHEAD_BYTES
/* Density is averaged over about this much of what the reader used. */
#define USED_BYTES_REMEMBERED MIB

enum { REACH_IN_GAPS = 4 };

static void stream_start(struct stream *stream, uint64_t file, uint64_t offset, uint64_t end)
{
    stream->file = file;
    stream->direction = 0;
    stream->reads = 1;
    stream->offset = offset;
    stream->end = end;
    stream->used_bytes = stream->span_bytes = stream->widest_gap = 0;
    stream->stretch_reads = stream->stretch_bytes = stream->previous_stretch_bytes = 0;
    stream->run_count = 1;
    stream->present = (struct run){offset, offset, end};
}

/* Reads that go up a file for longer than this are a scan, and no band of a descending stream. */
#define LONGEST_BAND MIB

/* A band is read upward even when the bands follow one another downward. */
static bool continues_band(const struct stream *stream, uint64_t offset)
{
    const struct run *run = &stream->present;
    return stream->end == run->end && offset >= stream->offset && offset < run->end + PAGE_BYTES;
}

/*
 * A band that goes on and on is a scan up the file, whose first read fell to a descending stream.
 */
static bool outgrows_band(const struct stream *stream, uint64_t offset)
{
    return stream->direction < 0 && continues_band(stream, offset) &&
           excess(offset, stream->present.entry) > LONGEST_BAND;
}

/* How far the stream would move to take this read; STREAM_UNREACHABLE if against its direction. */
static uint64_t stream_gap(const struct stream *stream, uint64_t offset, uint64_t end)
{
    const struct run *run = &stream->present;
    if (continues_band(stream, offset))
        return 0;
    if (offset >= stream->offset)
        return stream->direction >= 0 ? excess(offset, run->end) : STREAM_UNREACHABLE;
    if (stream->direction < 0 && offset <= run->start)
        return excess(run->start, end);
    /* A stream that is still one run may yet turn out to be the first band on the way down. */
    const bool may_turn = stream->run_count == 1 && end <= run->start + PAGE_BYTES &&
                          run->end - run->start <= most(LONGEST_BAND, end - offset);
    return may_turn && offset < run->start ? excess(run->start, end) : STREAM_UNREACHABLE;
}

/* The widest gap that is in keeping with the stream so far. A wider one is a leap. */
static uint64_t stream_reach(const struct stream *stream)
{
    return most(LEAST_REACH, scale(stream->widest_gap, REACH_IN_GAPS, 1));
}

static void measure_progress(struct stream *stream, uint64_t offset, uint64_t end, uint64_t gap)
{
    const struct run *run = &stream->present;
    const bool up = offset >= stream->offset;
    const uint64_t span = up ? excess(page_ceiling(end), page_ceiling(run->end))
                             : excess(page_floor(run->start), page_floor(offset));
    const uint64_t used = least(span, page_ceiling(end) - page_floor(offset));
    const uint64_t reach = stream_reach(stream);

    stream->used_bytes += used;
    if (gap > reach && stream->stretch_reads > REACH_IN_GAPS) {
        stream->span_bytes += used + reach;
        stream->previous_stretch_bytes = stream->stretch_bytes;
        stream->stretch_reads = stream->stretch_bytes = 0;
        stream->widest_gap = reach / 2;
    } else {
        stream->span_bytes += span;
        stream->stretch_reads++;
        stream->stretch_bytes += span;
        if (gap >= PAGE_BYTES)
            stream->widest_gap = most(gap, stream->widest_gap - stream->widest_gap / STREAM_RUNS);
    }
    if (stream->used_bytes > most(USED_BYTES_REMEMBERED, 16 * used)) {
        stream->used_bytes /= 2;
        stream->span_bytes /= 2;
    }
}

static void stream_add(const struct history *history, uint64_t offset, uint64_t end)
{
    struct stream *stream = history->stream;
    struct run *run = &stream->present;
    const uint64_t gap =
        offset >= stream->offset ? excess(offset, run->end) : excess(run->start, end);
    measure_progress(stream, offset, end, gap);
    if (stream->run_count == 1 && offset != stream->offset)
        stream->direction = offset > stream->offset ? 1 : -1;

    if (gap < PAGE_BYTES) {
        run->start = least(run->start, offset);
        run->end = most(run->end, end);
    } else {
        AT(AT(history->past->each, (stream->run_count - 1) % STREAM_RUNS), history->slot) = *run;
        *run = (struct run){offset, offset, end};
        stream->run_count++;
    }
    stream->reads++;
    stream->offset = offset;
    stream->end = end;
}

static struct place locate(const struct prediction *self, struct extent extent)
{
    const struct file *file = self->source;
    const uint64_t start = self->ascending ? extent.from : excess(UINT64_C(1) << 63, extent.to);
    const uint64_t end = self->ascending ? extent.to : excess(UINT64_C(1) << 63, extent.from);
    return (struct place){file->fd, file->part, start, excess(end, start)};
}

/* Fills in what all predictions from offsets have in common. */
static void stream_describe(const struct stream *stream, const struct read_event *event,
                            struct prediction *prediction)
{
    prediction->ascending = stream->direction >= 0;
    prediction->in_file_order = true;
    prediction->sequence = prediction->ascending ? 1 : 2;
    prediction->reader = stream_extent(stream, event->offset, event->offset + event->length);
    prediction->locate = locate;
    prediction->device = event->file.device;
    prediction->source = &event->file;
}

/* ------------------------------------------------------------
 * Sorts reads into streams. It is safe with any contents.
 */

struct stream_use {
    uint64_t tick; /* of the last read; 0 if the slot is free */
    uint64_t first_tick;
    uint64_t at_ns;
    uint64_t reader;
};

struct stream_set {
    uint64_t tick;
    struct stream_use uses[SET_STREAMS];
    struct stream streams[SET_STREAMS];
    struct past_runs past;
};

static inline struct history stream_set_history(struct stream_set *set, uint32_t slot)
{
    return (struct history){&AT(set->streams, slot), &set->past, slot};
}

struct stream_match {
    uint32_t slot;
    bool overfull; /* the read pushed out another reader's live stream */
};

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

/* Adds the read to the stream that it continues, or starts one with it. */
static struct stream_match stream_set_add(struct stream_set *set, const struct question *question)
{
    const struct read_event *event = question->read;
    uint32_t slot = nearest(set, event);
    if (slot != NONE && set->streams[slot].reads == 1)
        slot = follow_leap(set, slot, event);

    const bool is_new = slot == NONE || outgrows_band(&AT(set->streams, slot), event->offset);
    bool overfull = false;
    if (slot == NONE) {
        slot = least_wanted(set, question);
        const struct stream_use *use = &AT(set->uses, slot);
        overfull = use->tick != 0 && use->reader != question->reader &&
                   distance(event->now_ns, use->at_ns) <= LIVE_NS;
    }
    if (is_new) {
        start_stream(set, slot, event);
        set->uses[slot].first_tick = set->tick + 1;
    } else {
        add_read(set, slot, event->offset, event->offset + event->length);
    }
    set->uses[slot].tick = ++set->tick;
    set->uses[slot].at_ns = event->now_ns;
    set->uses[slot].reader = question->reader;
    return (struct stream_match){slot, overfull};
}

/* ------------------------------------------------------------
 * Runs that recur with one period.
 */

/*
 * Runs that recur with one period, which need not be a whole number of blocks.
 *
 *     stride   #....#....#....#....      one lane
 *     holes    #....#.........#....      one lane, some periods skipped
 *     bands    ###..####.###..####.      one lane, edges give or take a block
 *     lanes    #.#......#.#......#.      several runs in each period
 *
 * Each run is laid over the newest by taking away whole periods. What they cover together, in
 * each lane, is what the next periods are expected to hold.
 */

enum {
    ONE = 256, /* periods are kept in 256ths of a byte */
    MAX_LANES = CAPACITY(8, 3),
    LONGEST_HOLE = 8,
    LONG_PERIOD_BLOCKS = 16,
    CONVINCING_STEPS = 12,
    STEPS_TO_FIND_PERIOD = 8,
    LEAST_DENSITY = CERTAIN * 3 / 8,
    GOOD_DENSITY = CERTAIN * 7 / 8,
};

/* Keeps every product below within 64 bits. */
#define LONGEST_STEP (UINT64_C(1) << 42)

/* Up to MAX_LANES extents that recur with one period. Lane 0 is the one being read. */
struct __attribute__((may_alias)) rhythm {
    uint64_t base;
    uint64_t period_256ths;
    uint64_t drift_256ths; /* by how much each further period may be off */
    uint64_t grain;        /* every run so far began and ended at a multiple of this */
    uint32_t lanes;
    int64_t from[MAX_LANES]; /* relative to base */
    int64_t to[MAX_LANES];
};

_Static_assert(sizeof(struct rhythm) <= PREDICTION_NOTE_WORDS * sizeof(uint64_t),
               "it is kept in a prediction's notes");

struct fit {
    uint32_t lanes;
    uint64_t steps;   /* between a run and the one a lane count before it, newest first */
    uint64_t periods; /* in those steps together */
    uint64_t bytes;
    uint64_t jitter;
    uint8_t periods_in_step[STREAM_RUNS];
};

static uint64_t runs_known(const struct history *history)
{
    return least(history->stream->run_count, STREAM_RUNS);
}

static uint64_t block_of(const struct history *history)
{
    return most(history->stream->end - history->stream->offset, PAGE_BYTES);
}

static uint64_t entry_position(const struct history *history, uint64_t age)
{
    return stream_position(history->stream, history_run(history, age)->entry);
}

static uint64_t step_at(const struct history *history, uint64_t age, uint32_t lanes)
{
    return entry_position(history, age) - entry_position(history, age + lanes);
}

/* Goes back through the history for as long as each step is a whole number of periods. */
static void fit_period(const struct history *history, uint32_t lanes, uint64_t period,
                       struct fit *fit)
{
    const uint64_t block = block_of(history);
    /* With a short period, any slack would let anything fit. */
    const uint64_t slack = period / LONG_PERIOD_BLOCKS >= block ? 2 * block : 0;
    const uint64_t known = runs_known(history);
    fit->lanes = lanes;
    fit->steps = fit->periods = fit->bytes = fit->jitter = 0;
    for (; fit->steps + lanes < known; fit->steps++) {
        const uint64_t step = step_at(history, fit->steps, lanes);
        uint64_t periods = 1;
        if (step > LONGEST_STEP)
            break;
        if (step != period) {
            periods = lanes > 1 ? 1 : quotient(step + period / 2, period);
            const uint64_t error = distance(step, periods * period);
            if (periods == 0 || periods > LONGEST_HOLE || error > slack)
                break;
            fit->jitter = most(fit->jitter, error);
        }
        fit->periods_in_step[fit->steps % STREAM_RUNS] = (uint8_t)periods;
        fit->periods += periods;
        fit->bytes += step;
        if (fit->jitter)
            period = fit->bytes / fit->periods;
    }
}

/* A few equal steps in a long irregular history are chance, and acting on them costs dearly. */
static bool convincing(const struct history *history, const struct fit *fit)
{
    const bool flawless = fit->jitter == 0 && fit->periods == fit->steps;
    const uint64_t fewest = (flawless ? 2 : 3) * (uint64_t)fit->lanes - (fit->lanes > 1);
    const uint64_t explained = fit->steps + fit->lanes;
    const bool long_steps =
        quotient(fit->bytes, fit->steps) / LONG_PERIOD_BLOCKS >= block_of(history);
    return fit->steps >= fewest &&
           (fit->steps >= CONVINCING_STEPS ||
            (flawless && long_steps && fit->lanes == 1 && fit->steps > fewest) ||
            3 * explained >= 2 * runs_known(history));
}

struct overlay {
    uint64_t read_bytes; /* in the runs that are over */
    uint64_t longest_run;
    uint64_t periods;
};

static struct overlay overlay_runs(const struct history *history, const struct fit *fit,
                                   struct rhythm *rhythm)
{
    struct overlay overlay = {0};
    uint64_t edges = MIB;
    uint32_t lane = 0;
    for (uint64_t age = 0; age < fit->steps + fit->lanes; age++) {
        const struct run *run = history_run(history, age);
        const struct extent extent = stream_extent(history->stream, run->start, run->end);
        const uint64_t shift = overlay.periods * rhythm->period_256ths / ONE - rhythm->base;
        const int64_t from = (int64_t)(extent.from + shift), to = (int64_t)(extent.to + shift);
        if (overlay.periods == 0 || from < rhythm->from[lane])
            rhythm->from[lane] = from;
        if (overlay.periods == 0 || to > rhythm->to[lane])
            rhythm->to[lane] = to;
        edges |= run->start | run->end;
        if (age > 0) {
            overlay.read_bytes += run->end - run->start;
            overlay.longest_run = most(overlay.longest_run, run->end - run->start);
        }
        if (++lane == fit->lanes) {
            lane = 0;
            overlay.periods += age < fit->steps ? fit->periods_in_step[age % STREAM_RUNS] : 1;
        }
    }
    rhythm->grain = edges & -edges;
    return overlay;
}

static struct extent extent_in(const struct rhythm *rhythm, uint64_t period, uint32_t lane)
{
    const uint64_t base = rhythm->base + period * rhythm->period_256ths / ONE;
    const uint64_t doubt = period * rhythm->drift_256ths / ONE;
    const uint64_t from = base + (uint64_t)rhythm->from[lane] - doubt;
    const uint64_t to = base + (uint64_t)rhythm->to[lane] + doubt;
    /* Runs begin and end on the grain, so most of a grain must be covered to be fetched. */
    const uint64_t lenience = rhythm->grain * 3 / 8, mask = ~(rhythm->grain - 1);
    return (struct extent){page_floor((from + rhythm->grain - 1 - lenience) & mask),
                           page_ceiling((to + lenience) & mask)};
}

static bool next(const struct prediction *self, uint64_t position, struct extent *extent)
{
    const struct rhythm *rhythm = (const struct rhythm *)self->notes;
    const uint64_t passed = scale(excess(position, rhythm->base), ONE, rhythm->period_256ths);
    for (uint64_t later = 0; later < 3; later++)
        for (uint32_t lane = rhythm->lanes; lane-- > 0;) {
            *extent = extent_in(rhythm, passed + later, lane);
            if (extent->to > position && extent->to > extent->from)
                return true;
        }
    return false;
}

static bool describe(const struct history *history, const struct fit *fit,
                     struct prediction *prediction)
{
    if (!convincing(history, fit))
        return false;
    struct rhythm *rhythm = (struct rhythm *)prediction->notes;
    rhythm->lanes = fit->lanes;
    rhythm->base = entry_position(history, 0);
    rhythm->period_256ths = scale(fit->bytes, ONE, fit->periods);
    /* A short history may not yet have shown all the jitter that there is. */
    const uint64_t share = fit->steps < STREAM_RUNS / 2 ? ONE * 5 / 4 : ONE / 2;
    rhythm->drift_256ths = scale(fit->jitter, share * fit->lanes, fit->periods);
    const struct overlay overlay = overlay_runs(history, fit, rhythm);

    uint64_t width = 0;
    for (uint32_t lane = 0; lane < fit->lanes; lane++)
        width += (uint64_t)rhythm->to[lane] - (uint64_t)rhythm->from[lane];
    const uint64_t period = rhythm->period_256ths / ONE;
    const struct run *present = history_run(history, 0);
    /* With gaps this slight the reading is as good as sequential, to the kernel as well. */
    if (width >= period - period / 8 || present->end - present->start > 2 * overlay.longest_run)
        return false;

    /* Every byte of a page comes with it, so slack within a page is no waste. */
    const uint64_t closed_runs = fit->steps + fit->lanes - 1;
    const uint64_t extent_bytes = page_ceiling(width / fit->lanes);
    const uint64_t run_bytes = page_ceiling(quotient(overlay.read_bytes, closed_runs));
    prediction->density =
        least(scale(scale(run_bytes, CERTAIN, extent_bytes), fit->steps, fit->periods), CERTAIN);
    prediction->extent_bytes = most(extent_bytes, PAGE_BYTES);
    prediction->gap_bytes = excess(period / fit->lanes, extent_bytes);
    const bool whole_history = fit->steps + fit->lanes == runs_known(history);
    const uint64_t proofs =
        whole_history ? history->stream->run_count - fit->lanes - 1 : fit->steps - 1;
    prediction->evidence =
        (struct evidence){BASIS_HABIT, proofs, scale(proofs, prediction->extent_bytes, 1)};
    return prediction->density >= LEAST_DENSITY;
}

static bool fit_one_lane(const struct history *history, struct prediction *prediction)
{
    const uint64_t latest = step_at(history, 0, 1);
    uint64_t shortest = latest;
    for (uint64_t age = 1; age + 1 < least(runs_known(history), STEPS_TO_FIND_PERIOD + 1); age++)
        shortest = least(shortest, step_at(history, age, 1));

    struct fit fit;
    fit_period(history, 1, shortest, &fit);
    if (describe(history, &fit, prediction))
        return true;
    /* The short step may have been no part of the pattern, such as the one after a header. */
    fit_period(history, 1, latest, &fit);
    return latest != shortest && describe(history, &fit, prediction);
}

static bool fit_lanes(const struct history *history, struct prediction *prediction)
{
    for (uint32_t lanes = 2; lanes <= MAX_LANES && 2 * (uint64_t)lanes < runs_known(history);
         lanes++) {
        struct fit fit;
        fit_period(history, lanes, step_at(history, 0, lanes), &fit);
        if (describe(history, &fit, prediction) && prediction->density >= CERTAIN * 3 / 4)
            return true;
    }
    return false;
}

/* Fills in all but what stream_describe() does. False if the stream has no period. */
static bool periodic_predict(const struct history *history, struct prediction *prediction)
{
    if (history->stream->run_count < 3)
        return false;
    const bool one_lane = fit_one_lane(history, prediction);
    if (!one_lane || prediction->density < GOOD_DENSITY) {
        struct prediction several = {0};
        if (fit_lanes(history, &several) &&
            (!one_lane || several.density > prediction->density + CERTAIN / 8))
            *prediction = several;
        else if (!one_lane)
            return false;
    }
    prediction->pattern = PATTERN_PERIODIC;
    prediction->next = next;
    return true;
}

/* ------------------------------------------------------------
 * Reads that keep to one direction, adjacent or with irregular gaps: all ahead may be read.
 */

static bool everything(const struct prediction *self, uint64_t position, struct extent *extent)
{
    (void)self;
    *extent = (struct extent){position, UINT64_MAX};
    return true;
}

/* Fills in all but what stream_describe() does. False if the stream is too young to say. */
static bool sparse_predict(const struct stream *stream, struct prediction *prediction)
{
    if (stream->reads < 3 || stream->span_bytes == 0)
        return false;
    prediction->density = clamp(scale(stream->used_bytes, CERTAIN, stream->span_bytes), 1, CERTAIN);
    if (prediction->density < CERTAIN * 15 / 16)
        prediction->pattern = PATTERN_SPARSE;
    else
        prediction->pattern = stream->direction >= 0 ? PATTERN_SEQUENTIAL : PATTERN_BACKWARD;
    prediction->evidence =
        (struct evidence){BASIS_HABIT, stream->reads - 2,
                          most(stream->stretch_bytes, stream->previous_stretch_bytes / 2)};
    prediction->extent_bytes = prediction->gap_bytes = 0;
    prediction->next = everything;
    return true;
}

/* ------------------------------------------------------------
 * Predicts from the offsets of reads alone, in any file. Its state is a `struct stream_set`.
 */

static void offsets_predict(void *state, const struct question *question, struct answer *answer)
{
    struct stream_set *set = state;
    const struct stream_match match = stream_set_add(set, question);
    answer->overfull = match.overfull;
    if (question->claimed)
        return;

    const struct history history = stream_set_history(set, match.slot);
    const struct stream *stream = history.stream;
    struct prediction *prediction = &answer->prediction;
    answer->stream = match.slot;
    answer->generation = set->uses[match.slot].first_tick;
    answer->predicted =
        periodic_predict(&history, prediction) || sparse_predict(stream, prediction);
    if (answer->predicted)
        stream_describe(stream, question->read, prediction);
}

const struct source offsets_source = {
    .state_kind = STATE_DISTRUSTED,
    .state_bytes = sizeof(struct stream_set),
    .copies = MOST_COPIES,
    .predict = offsets_predict,
};

/* The same source once more, for a stream that passes from one short-lived process to the next. */
const struct source relayed_offsets_source = {
    .state_kind = STATE_RELAYED,
    .state_bytes = sizeof(struct stream_set),
    .copies = 3,
    .predict = offsets_predict,
};
