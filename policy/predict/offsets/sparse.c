/* Reads that keep to one direction, adjacent or with irregular gaps: offers all that lies ahead. */
#include "include/arithmetic.h"
#include "policy/predict/offsets/stream.h"
#include "policy/predict/table.h"

static bool everything(const struct prediction *self, uint64_t rank, struct extent *extent)
{
    (void)self;
    *extent = (struct extent){rank, UINT64_MAX};
    return true;
}

bool predict_sparse(const struct clues *clues, struct prediction *prediction)
{
    const struct stream *stream = clues->stream;
    if (!stream || stream->reads < 3 || stream->span_bytes == 0)
        return false;
    stream_describe(stream, clues->event, prediction);
    prediction->density = clamp(scale(stream->used_bytes, CERTAIN, stream->span_bytes), 1, CERTAIN);
    if (prediction->density < CERTAIN * 15 / 16)
        prediction->pattern = PATTERN_SPARSE;
    else
        prediction->pattern = prediction->ascending ? PATTERN_SEQUENTIAL : PATTERN_BACKWARD;
    prediction->proofs = stream->reads - 2;
    prediction->proven_bytes = most(stream->stretch_bytes, stream->previous_stretch_bytes / 2);
    /* Here hints pre-empt the kernel's readahead, and must open the window about as fast. */
    if (prediction->pattern == PATTERN_SPARSE && prediction->density >= CERTAIN / 4)
        prediction->proven_bytes *= 2;
    prediction->extent_bytes = prediction->gap_bytes = 0;
    prediction->next = everything;
    return true;
}
