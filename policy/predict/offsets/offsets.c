#include "policy/predict/offsets/offsets.h"

#include "policy/predict/offsets/periodic.h"
#include "policy/predict/offsets/sparse.h"

void offsets_predict(void *state, const struct question *question, struct answer *answer)
{
    struct stream_set *set = state;
    const struct stream_match match = stream_set_add(set, question);
    answer->overfull = match.overfull;
    if (question->claimed)
        return;

    const struct history history = stream_set_history(set, match.slot);
    const struct stream *stream = history.stream;
    struct prediction *prediction = &answer->prediction;
    answer->scan = match.slot;
    answer->generation = set->uses[match.slot].first_tick;
    answer->predicted =
        periodic_predict(&history, prediction) || sparse_predict(stream, prediction);
    if (answer->predicted)
        stream_describe(stream, question->read, prediction);
}
