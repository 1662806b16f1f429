/*
 * Works with the figures of a snapshot: it adds and sorts them, takes one snapshot from another,
 * and answers the questions that several commands ask. It reads no file.
 */
#include "cli/shared/snapshot.h"

#include <stdlib.h>
#include <string.h>

#include "cli/shared/memory.h"
#include "cli/shared/names.h"

/* ---- The figures of a process or a file ---- */

uint64_t wasted_bytes(const uint64_t counts[COUNTER_KINDS])
{
    return excess(counts[COUNT_HINTED_BYTES], counts[COUNT_USED_BYTES]);
}

/* No count goes below 0. */
static void subtract_each(uint64_t *counts, const uint64_t *earlier, size_t count)
{
    for (size_t i = 0; i < count; i++)
        counts[i] = excess(counts[i], earlier[i]);
}

static void counts_subtract(uint64_t counts[COUNTER_KINDS], const uint64_t earlier[COUNTER_KINDS])
{
    subtract_each(counts, earlier, FIRST_SIGNED_COUNTER);
    for (size_t i = FIRST_SIGNED_COUNTER; i < COUNTER_KINDS; i++)
        counts[i] -= earlier[i];
}

bool activity_was_mostly_fetched(const struct activity *activity, uint64_t waits)
{
    enum { PAGES_USED_PER_WAIT = 10 };
    return activity->counts[COUNT_USED_BYTES] / PAGE_BYTES / PAGES_USED_PER_WAIT > waits;
}

/* The pattern and reason become those of the later. */
static void activity_add(struct activity *sum, const struct activity *part)
{
    for (size_t i = 0; i < COUNTER_KINDS; i++)
        sum->counts[i] += part->counts[i];
    if (part->updated_ns >= sum->updated_ns) {
        sum->updated_ns = part->updated_ns;
        sum->pattern = part->pattern;
        sum->reason = part->reason;
    }
}

int activity_order(const struct activity *a, const struct activity *b)
{
    static const enum counter order[] = {COUNT_HINTED_BYTES, COUNT_WAITS, COUNT_READS};
    for (size_t i = 0; i < COUNT_OF(order); i++)
        if (a->counts[order[i]] != b->counts[order[i]])
            return ORDER(b->counts[order[i]], a->counts[order[i]]);
    return 0;
}

static int compare_files(const void *left, const void *right)
{
    const struct file_view *a = left;
    const struct file_view *b = right;
    const int order = activity_order(&a->activity, &b->activity);
    return order ? order : strcmp(a->name, b->name);
}

void file_views_sort(struct file_view *files, size_t count)
{
    qsort(files, count, sizeof *files, compare_files);
}

static bool absorb_file(void *sum_of_file, const void *part_of_file)
{
    struct file_view *const sum = sum_of_file;
    const struct file_view *const part = part_of_file;
    if (strcmp(sum->name, part->name) != 0)
        return false;
    activity_add(&sum->activity, &part->activity);
    return true;
}

size_t file_views_merge(struct file_view *files, size_t count)
{
    return merge_rows(files, count, sizeof *files, absorb_file);
}

uint32_t commonest_reason(const uint64_t waits_by_reason[REASON_KINDS])
{
    uint32_t commonest = REASON_NONE;
    for (uint32_t i = 0; i < REASON_KINDS; i++)
        commonest = waits_by_reason[i] > waits_by_reason[commonest] ? i : commonest;
    return commonest;
}

/* Any program takes a few faults to load its code. */
bool unseen_faults_matter(uint64_t major_faults, const uint64_t counts[COUNTER_KINDS])
{
    return major_faults > most(counts[COUNT_WAITS], 32);
}

/* ---- The lasting totals by file ---- */

void total_view_find_reason(struct total_view *view)
{
    const uint64_t *counts = view->activity.counts;
    uint64_t waits[REASON_KINDS];
    memcpy(waits, view->waits_by_reason, sizeof waits);
    /* Once a file has had hints, a time in observe mode is no longer what holds it back. */
    if (counts[COUNT_HINTS] > 0)
        waits[REASON_MODE] = 0;
    uint32_t commonest = commonest_reason(waits);
    uint64_t held_back = 0;
    for (uint32_t i = REASON_NONE + 1; i < REASON_KINDS; i++)
        held_back += i == REASON_MODE || i == REASON_WORKER ? 0 : view->waits_by_reason[i];
    if (activity_was_mostly_fetched(&view->activity, held_back))
        commonest = REASON_NONE;
    const bool all_cached = counts[COUNT_WAITS] == 0 && counts[COUNT_HINTS] == 0;
    view->activity.reason = all_cached ? REASON_CACHED : commonest;
}

void file_totals_add(struct total_view *sum, const struct total_view *part)
{
    const uint32_t pattern = sum->activity.pattern;
    activity_add(&sum->activity, &part->activity);
    if (sum->activity.pattern == PATTERN_NONE)
        sum->activity.pattern = pattern ? pattern : part->activity.pattern;
    for (size_t i = 0; i < REASON_KINDS; i++)
        sum->waits_by_reason[i] += part->waits_by_reason[i];
    total_view_find_reason(sum);
}

static int most_at_stake_first(const void *left, const void *right)
{
    const struct total_view *a = left, *b = right;
    int order =
        ORDER(time_at_stake(b->activity.counts[COUNT_WAIT_NS], b->activity.counts[COUNT_SAVED_NS]),
              time_at_stake(a->activity.counts[COUNT_WAIT_NS], a->activity.counts[COUNT_SAVED_NS]));
    if (!order)
        order = ORDER(b->activity.counts[COUNT_READS], a->activity.counts[COUNT_READS]);
    return order ? order : strcmp(a->name, b->name);
}

void file_totals_sort(struct snapshot *snapshot)
{
    qsort(snapshot->files, snapshot->file_count, sizeof *snapshot->files, most_at_stake_first);
}

/*
 * A file that had no annex at first has counts in no row, so the rest is taken from the totals.
 * The rows were copied later than the totals, which may therefore have to catch up.
 */
void file_totals_balance(struct snapshot *snapshot)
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
    total_view_find_reason(other);
    file_totals_sort(snapshot);
}

static void file_totals_subtract(struct snapshot *snapshot, const struct snapshot *earlier)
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
        total_view_find_reason(&file);
        if (file.activity.counts[COUNT_READS] > 0 || file.activity.counts[COUNT_HINTS] > 0)
            snapshot->files[kept++] = file;
    }
    snapshot->file_count = kept;
    file_totals_balance(snapshot);
}

/* ---- The files that are being warmed ---- */

enum { NEARLY_ALL_PERCENT = 90 };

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

static bool absorb_namesake(void *kept_file, const void *other_file)
{
    struct warm_view *const kept = kept_file;
    const struct warm_view *const other = other_file;
    if (strcmp(kept->name, other->name) != 0)
        return false;
    if (outranks(other, kept))
        *kept = *other;
    return true;
}

void warm_files_settle(struct snapshot *snapshot)
{
    for (size_t i = 0; i < snapshot->warm_count; i++) {
        struct warm_view *const file = &snapshot->warm_files[i];
        if (!file->observed &&
            file->done_bytes >= percent_of(file->file_bytes, NEARLY_ALL_PERCENT)) {
            file->reason = REASON_NONE;
            clear_reason(snapshot, file->name);
        }
    }
    snapshot->warm_count = merge_rows(snapshot->warm_files, snapshot->warm_count,
                                      sizeof *snapshot->warm_files, absorb_namesake);
}

/* ---- The snapshot as a whole ---- */

void totals_subtract(struct totals *now, const struct totals *then)
{
    counts_subtract(now->counts, then->counts);
    subtract_each(now->waits_by_reason, then->waits_by_reason, REASON_KINDS);
    subtract_each(now->hinted_bytes_by_pattern, then->hinted_bytes_by_pattern, PATTERN_KINDS);
    subtract_each(now->waits.buckets, then->waits.buckets, WAIT_BUCKETS);
    subtract_each(&now->waits.sum_ns, &then->waits.sum_ns, 1);
    subtract_each(&now->fallback_hints, &then->fallback_hints, 1);
    subtract_each(&now->watch_ns, &then->watch_ns, 1);
    subtract_each(&now->internal_faults, &then->internal_faults, 1);
    subtract_each(&now->scouts, &then->scouts, 1);
    subtract_each(&now->scout_ns, &then->scout_ns, 1);
    subtract_each(&now->processes, &then->processes, 1);
    subtract_each(&now->processes_unplaced, &then->processes_unplaced, 1);
}

void snapshot_subtract(struct snapshot *snapshot, const struct snapshot *earlier)
{
    totals_subtract(&snapshot->totals, &earlier->totals);
    file_totals_subtract(snapshot, earlier);
    warm_files_settle(snapshot);

    size_t kept = 0;
    snapshot->live_count = 0;
    for (size_t i = 0; i < snapshot->process_count; i++) {
        const struct process_view *process = &snapshot->processes[i];
        if (process->claim - (uint32_t)earlier->totals.processes >= snapshot->totals.processes)
            continue;
        snapshot->live_count += process->live;
        memmove(&snapshot->processes[kept++], process, sizeof *process);
    }
    snapshot->process_count = kept;
}

size_t snapshot_count_current(const struct snapshot *snapshot)
{
    return snapshot->live_count ? snapshot->live_count : snapshot->process_count;
}

enum scout_setting snapshot_scout_setting(const struct snapshot *snapshot)
{
    enum scout_setting widest = SCOUT_OFF;
    for (size_t i = 0; i < snapshot_count_current(snapshot) && widest != SCOUT_ON; i++)
        if (snapshot->processes[i].settings.scout)
            widest = state_scout_setting(&snapshot->processes[i].settings);
    return widest;
}

bool snapshot_has_unknown_server(const struct snapshot *snapshot)
{
    for (size_t i = 0; i < snapshot_count_current(snapshot); i++)
        if (is_unknown_server(snapshot->processes[i].settings.server))
            return true;
    return false;
}

size_t snapshot_count_held_back(const struct snapshot *snapshot)
{
    size_t count = 0;
    for (size_t i = 0; i < snapshot->live_count; i++)
        count += snapshot->processes[i].session.mode > MODE_ON;
    return count;
}

bool snapshot_has_conflict(const struct snapshot *snapshot)
{
    return snapshot->commanded_mode && snapshot->configured_mode &&
           snapshot->commanded_mode != snapshot->configured_mode;
}

const char *snapshot_mode(const struct snapshot *snapshot)
{
    if (snapshot->trial_mode)
        return mode_name(snapshot->trial_mode);
    if (snapshot->commanded_mode)
        return mode_name(snapshot->commanded_mode);
    if (snapshot->live_count == 0)
        return "unset";
    for (size_t i = 1; i < snapshot->live_count; i++)
        if (snapshot->processes[i].mode != snapshot->processes[0].mode)
            return "mixed";
    return mode_name(snapshot->processes[0].mode);
}

struct file_view *snapshot_live_files(const struct snapshot *snapshot, size_t *count)
{
    struct file_view *files =
        allocated(calloc(snapshot->live_count * STATE_FILES_PER_PROCESS + 1, sizeof *files));
    *count = 0;
    for (size_t p = 0; p < snapshot->live_count; p++)
        for (size_t f = 0; f < snapshot->processes[p].file_count; f++)
            files[(*count)++] = snapshot->processes[p].files[f];
    *count = file_views_merge(files, *count);
    file_views_sort(files, *count);
    return files;
}
