#include "cli/shared/warm_files.h"

#include <stdlib.h>
#include <string.h>

#include "cli/shared/fail.h"
#include "cli/shared/text.h"

/* Any file that is opened cold has a few. */
enum { LEAST_MISSES_SHOWN = 32 };
enum { NEARLY_ALL_PERCENT = 90 };

static int by_file(const void *left, const void *right)
{
    const struct warm_view *a = left, *b = right;
    return a->id != b->id ? (a->id > b->id) - (a->id < b->id) : a->observed - b->observed;
}

static int busier_first(const void *left, const void *right)
{
    const struct warm_view *a = left, *b = right;
    if (a->warmed_bytes != b->warmed_bytes)
        return a->warmed_bytes < b->warmed_bytes ? 1 : -1;
    return a->misses != b->misses ? (a->misses < b->misses ? 1 : -1) : by_file(left, right);
}

static struct warm_view view_region(const struct file_region *region, uint64_t now_ns)
{
    const uint64_t misses = (uint64_t)region->misses >> region_half_lives(region, now_ns);
    const bool done = region_taken_bytes(region) == region_bytes(region);
    return (struct warm_view){.id = region->file,
                              .observed = region->observed,
                              .file_bytes = (uint64_t)region->file_pages * PAGE_BYTES,
                              .warmed_bytes = region_fetched_bytes(region),
                              .done_bytes = region_taken_bytes(region),
                              .misses = misses,
                              .reason = region->observed && done ? REASON_MODE
                                        : done                   ? REASON_NONE
                                                                 : region->reason,
                              .misses_held_back = done ? 0 : misses};
}

/* A file is held back for the reason of its busiest unfinished region. */
void warm_files_merge(struct warm_view *sum, const struct warm_view *part)
{
    sum->file_bytes = most(sum->file_bytes, part->file_bytes);
    sum->warmed_bytes += part->warmed_bytes;
    sum->done_bytes += part->done_bytes;
    sum->misses += part->misses;
    if (part->misses_held_back > sum->misses_held_back) {
        sum->misses_held_back = part->misses_held_back;
        sum->reason = part->reason;
    }
}

/* What has really been fetched counts for more than what observe mode imagined. */
static bool outranks(const struct warm_view *a, const struct warm_view *b)
{
    const bool a_fetched = !a->observed && a->warmed_bytes > 0;
    const bool b_fetched = !b->observed && b->warmed_bytes > 0;
    return a_fetched != b_fetched ? a_fetched : a->misses > b->misses;
}

/* Its waits were those that led to the warming. */
static void clear_reason(struct snapshot *snapshot, const char *name)
{
    for (size_t i = 0; i < snapshot->file_count; i++)
        if (strcmp(snapshot->files[i].name, name) == 0)
            snapshot->files[i].activity.reason = REASON_NONE;
}

void warm_files_settle(struct snapshot *snapshot)
{
    struct warm_view *const files = snapshot->warm_files, *end = files;
    for (size_t i = 0; i < snapshot->warm_count; i++) {
        struct warm_view file = files[i], *same = files;
        if (!file.observed && file.done_bytes >= percent_of(file.file_bytes, NEARLY_ALL_PERCENT)) {
            file.reason = REASON_NONE;
            clear_reason(snapshot, file.name);
        }
        while (same < end && strcmp(same->name, file.name) != 0)
            same++;
        if (same == end)
            *end++ = file;
        else if (outranks(&file, same))
            *same = file;
    }
    snapshot->warm_count = (size_t)(end - files);
}

/* False for a file that is gone, and whose name has passed to another. */
static bool name_file(struct warm_view *view, const struct state *state)
{
    const struct file_total *latest = NULL, *const rows = state->annex.files.records;
    for (const struct file_total *row = rows; row < rows + TOTALLED_FILES; row++)
        if (row->serial && row->id == view->id &&
            (!latest || row->activity.updated_ns > latest->activity.updated_ns))
            latest = row;
    if (latest)
        memcpy(view->name, latest->name, sizeof view->name - 1);
    return latest;
}

void warm_files_view(struct snapshot *snapshot, const struct state *state)
{
    struct warm_view *views = allocated(calloc(STATE_REGIONS, sizeof *views));
    size_t regions = 0, files = 0;
    for (size_t i = 0; i < STATE_REGIONS; i++)
        if (state->annex.warm.regions[i].key)
            views[regions++] = view_region(&state->annex.warm.regions[i], snapshot->taken_ns);
    qsort(views, regions, sizeof *views, by_file);
    for (size_t i = 0; i < regions; i++)
        if (files > 0 && by_file(&views[files - 1], &views[i]) == 0)
            warm_files_merge(&views[files - 1], &views[i]);
        else
            views[files++] = views[i];
    qsort(views, files, sizeof *views, busier_first);
    for (size_t i = 0; i < files && snapshot->warm_count < WARM_FILES_VIEWED; i++)
        if ((views[i].warmed_bytes > 0 || views[i].misses >= LEAST_MISSES_SHOWN) &&
            name_file(&views[i], state))
            snapshot->warm_files[snapshot->warm_count++] = views[i];
    free(views);
}
