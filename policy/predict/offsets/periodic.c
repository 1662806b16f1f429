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
#include "policy/predict/offsets/periodic.h"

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

bool periodic_predict(const struct history *history, struct prediction *prediction)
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
