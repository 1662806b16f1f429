#include "cli/shared/file_totals.h"

#include <stdlib.h>
#include <string.h>

static void name_commonest_reason(struct total_view *view)
{
    const uint64_t *counts = view->activity.counts;
    uint32_t commonest = REASON_NONE;
    /* Once a file has had hints, a time in observe mode is no longer what holds it back. */
    for (uint32_t i = 0; i < REASON_KINDS; i++)
        if (view->waits_by_reason[i] > view->waits_by_reason[commonest] &&
            (i != REASON_MODE || counts[COUNT_HINTS] == 0))
            commonest = i;
    uint64_t held_back = 0;
    for (uint32_t i = REASON_NONE + 1; i < REASON_KINDS; i++)
        held_back += i == REASON_MODE || i == REASON_WORKER ? 0 : view->waits_by_reason[i];
    if (activity_was_mostly_fetched(&view->activity, held_back))
        commonest = REASON_NONE;
    const bool all_cached = counts[COUNT_WAITS] == 0 && counts[COUNT_HINTS] == 0;
    view->activity.reason = all_cached ? REASON_CACHED : commonest;
}

static struct total_view view_row(const struct file_total *row)
{
    struct total_view view = {.serial = row->serial, .activity = activity_view(&row->activity)};
    memcpy(view.name, row->name, sizeof view.name - 1);
    for (size_t i = 0; i < REASON_KINDS; i++)
        view.waits_by_reason[i] = row->waits_by_reason[i];
    name_commonest_reason(&view);
    return view;
}

void file_totals_add(struct total_view *sum, const struct total_view *part)
{
    const uint32_t pattern = sum->activity.pattern;
    activity_add(&sum->activity, &part->activity);
    if (sum->activity.pattern == PATTERN_NONE)
        sum->activity.pattern = pattern ? pattern : part->activity.pattern;
    for (size_t i = 0; i < REASON_KINDS; i++)
        sum->waits_by_reason[i] += part->waits_by_reason[i];
    name_commonest_reason(sum);
}

static int busier_first(const void *left, const void *right)
{
    const struct total_view *a = left, *b = right;
    int order = compare_descending(
        time_at_stake(a->activity.counts[COUNT_WAIT_NS], a->activity.counts[COUNT_SAVED_NS]),
        time_at_stake(b->activity.counts[COUNT_WAIT_NS], b->activity.counts[COUNT_SAVED_NS]));
    if (!order)
        order =
            compare_descending(a->activity.counts[COUNT_READS], b->activity.counts[COUNT_READS]);
    return order ? order : strcmp(a->name, b->name);
}

void file_totals_sort(struct snapshot *snapshot)
{
    qsort(snapshot->files, snapshot->file_count, sizeof *snapshot->files, busier_first);
}

/*
 * A file that had no annex at first has counts in no row, so the rest is taken from the totals.
 * The rows were copied later than the totals, which may therefore have to catch up.
 */
static void balance(struct snapshot *snapshot)
{
    struct total_view sum = {0};
    for (size_t i = 0; i < snapshot->file_count; i++)
        file_totals_add(&sum, &snapshot->files[i]);
    struct totals *totals = &snapshot->totals;
    for (size_t i = 0; i < FIRST_SIGNED_COUNTER; i++)
        totals->counts[i] = most(totals->counts[i], sum.activity.counts[i]);

    struct total_view *other = &snapshot->other;
    *other = (struct total_view){.name = "other"};
    memcpy(other->activity.counts, totals->counts, sizeof totals->counts);
    counts_subtract(other->activity.counts, sum.activity.counts);
    for (size_t i = 0; i < REASON_KINDS; i++)
        other->waits_by_reason[i] = excess(totals->waits_by_reason[i], sum.waits_by_reason[i]);
    name_commonest_reason(other);
    file_totals_sort(snapshot);
}

void file_totals_view(struct snapshot *snapshot, const struct file_totals *stored)
{
    for (size_t i = 0; stored && i < TOTALLED_FILES; i++)
        if (stored->records[i].serial != 0)
            snapshot->files[snapshot->file_count++] = view_row(&stored->records[i]);
    if (stored)
        snapshot->stored_other = view_row(&stored->other);
    strcpy(snapshot->stored_other.name, "other"); // NOLINT(*insecureAPI.strcpy)
    balance(snapshot);
}

void file_totals_subtract(struct snapshot *snapshot, const struct snapshot *earlier)
{
    size_t kept = 0;
    for (size_t i = 0; i < snapshot->file_count; i++) {
        struct total_view file = snapshot->files[i];
        for (const struct total_view *then = earlier->files;
             then < earlier->files + earlier->file_count; then++) {
            if (then->serial != file.serial)
                continue;
            counts_subtract(file.activity.counts, then->activity.counts);
            subtract_each(file.waits_by_reason, then->waits_by_reason, REASON_KINDS);
        }
        name_commonest_reason(&file);
        if (file.activity.counts[COUNT_READS] > 0 || file.activity.counts[COUNT_HINTS] > 0)
            snapshot->files[kept++] = file;
    }
    snapshot->file_count = kept;
    balance(snapshot);
}
