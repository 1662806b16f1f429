/* The verdict by file. Columns that could only be empty are left out, so that it fits a terminal.
 */
#include "cli/shared/file_totals.h"
#include "cli/shared/names.h"
#include "cli/shared/postgres/file_name.h"
#include "cli/shared/table.h"
#include "cli/shared/text.h"

enum { LEAST_NAME_COLUMNS = 12, COMMON_COLUMNS = 41, KIND_COLUMNS = 9 };
enum { SAVED_COLUMNS = 16, SAVABLE_COLUMNS = 9 };

struct layout {
    int name_columns;
    bool with_kind;
    bool with_saved;
    bool with_savable;
};

static struct layout layout_for(const struct snapshot *snapshot, const bool *shown, int columns)
{
    struct layout layout = {.with_savable = table_shows_observing(snapshot)};
    layout.with_saved = !layout.with_savable || snapshot->totals.counts[COUNT_HINTS] > 0;
    uint64_t needed = 0;
    for (size_t i = 0; i < snapshot->file_count; i++) {
        if (!shown[i])
            continue;
        needed = most(needed, (uint64_t)text_columns(snapshot->files[i].name));
        layout.with_kind |= snapshot->files[i].kind != NULL;
    }
    const int figures = COMMON_COLUMNS + layout.with_kind * KIND_COLUMNS +
                        layout.with_saved * SAVED_COLUMNS + layout.with_savable * SAVABLE_COLUMNS;
    if (columns > 0)
        needed = least(needed, excess((uint64_t)columns, (uint64_t)figures));
    layout.name_columns = (int)most(needed, LEAST_NAME_COLUMNS);
    return layout;
}

struct cells {
    const char *name, *kind, *pattern, *held_back;
    struct brief reads, waits, waited, saved, wasted, savable;
};

static void write_cells(FILE *out, const struct layout *layout, const struct cells *cells)
{
    text_write_cell(out, cells->name, layout->name_columns);
    if (layout->with_kind)
        fprintf(out, " %-8s", cells->kind);
    fprintf(out, " %5s %5s %6s", cells->reads.text, cells->waits.text, cells->waited.text);
    if (layout->with_saved)
        fprintf(out, " %8s %6s", cells->saved.text, cells->wasted.text);
    if (layout->with_savable)
        fprintf(out, " %8s", cells->savable.text);
    fprintf(out, " %-10s %s\n", cells->pattern, cells->held_back);
}

static void write_row(FILE *out, const struct layout *layout, const struct total_view *file)
{
    const struct activity *activity = &file->activity;
    const uint64_t *counts = activity->counts;
    write_cells(out, layout,
                &(struct cells){
                    .name = file->name,
                    .kind = file->kind ? file->kind : "-",
                    .reads = brief_count(counts[COUNT_READS]),
                    .waits = brief_count(counts[COUNT_WAITS]),
                    .waited = brief_time(counts[COUNT_WAIT_NS]),
                    .saved = brief_signed(brief_time, counts[COUNT_SAVED_NS]),
                    .wasted = brief_bytes(wasted_bytes(counts)),
                    .savable = brief_time(counts[COUNT_SAVABLE_NS]),
                    .pattern = activity->pattern ? pattern_name(activity->pattern) : "-",
                    .held_back = activity->reason ? reason_name(activity->reason).key : "-",
                });
}

/* Any program has some that it read only to start. */
static bool is_worth_showing(const struct snapshot *snapshot, const struct total_view *file)
{
    return file->activity.reason != REASON_CACHED ||
           file->activity.counts[COUNT_READS] >= snapshot->totals.counts[COUNT_READS] / 100;
}

void table_files(FILE *out, const struct snapshot *snapshot, size_t most_rows, bool with_catalogs,
                 int columns)
{
    bool shown[TOTALLED_FILES] = {0};
    for (size_t i = 0, rows = 0; i < snapshot->file_count && rows < most_rows; i++) {
        shown[i] = is_worth_showing(snapshot, &snapshot->files[i]) &&
                   (with_catalogs || !is_catalog(snapshot->files[i].name));
        rows += shown[i];
    }
    const struct layout layout = layout_for(snapshot, shown, columns);
    write_cells(out, &layout,
                &(struct cells){layout.with_kind ? "RELATION" : "FILE",
                                "KIND",
                                "PATTERN",
                                "HELD BACK",
                                {"READS"},
                                {"WAITS"},
                                {"WAITED"},
                                {"SAVED"},
                                {"WASTED"},
                                {"SAVABLE"}});
    struct total_view other = snapshot->other;
    for (size_t i = 0; i < snapshot->file_count; i++)
        if (shown[i])
            write_row(out, &layout, &snapshot->files[i]);
        else
            file_totals_add(&other, &snapshot->files[i]);
    other.activity.pattern = PATTERN_NONE;
    write_row(out, &layout, &other);
}
