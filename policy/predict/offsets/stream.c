#include "policy/predict/offsets/stream.h"

/* A gap narrower than a usual readahead is never a leap. */
#define LEAST_REACH USUAL_READAHEAD_BYTES
/* Density is averaged over about this much of what the reader used. */
#define USED_BYTES_REMEMBERED MIB

enum { REACH_IN_GAPS = 4 };

void stream_start(struct stream *stream, uint64_t file, uint64_t offset, uint64_t end)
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

/* A band is read upward even when the bands follow one another downward. */
static bool continues_band(const struct stream *stream, uint64_t offset)
{
    const struct run *run = &stream->present;
    return stream->end == run->end && offset >= stream->offset && offset < run->end + PAGE_BYTES;
}

uint64_t stream_gap(const struct stream *stream, uint64_t offset, uint64_t end)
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
                          run->end - run->start <= most(MIB, end - offset);
    return may_turn && offset < run->start ? excess(run->start, end) : STREAM_UNREACHABLE;
}

uint64_t stream_reach(const struct stream *stream)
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

void stream_add(const struct history *history, uint64_t offset, uint64_t end)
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

void stream_describe(const struct stream *stream, const struct read_event *event,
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
