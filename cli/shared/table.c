/* Lays out the figures of a snapshot for people, so that each part fits the terminal. */
#include "cli/shared/table.h"

#include <inttypes.h>

#include "cli/shared/names.h"
#include "cli/shared/postgres/file_name.h"
#include "cli/shared/text.h"
#include "include/version.h"

#define FIGURES " %5s %5s %6s %5s %6s %7s %-10s %s\n"

enum {
    FIGURE_COLUMNS = 62,
    WARMING_COLUMNS = 38,
    LEAST_NAME_COLUMNS = 18,
    FILE_INDENT = 2,
    ENDED_PROCESSES_SHOWN = 10,
};

/* ---- The summary ---- */

/* Ends the line of the mode. Only a version that is not the installed one takes a line itself. */
static void write_versions(FILE *out, const struct snapshot *snapshot)
{
    const struct version_view *const versions = snapshot->versions;
    if (snapshot->version_count == 1 && versions[0].version == VERSION_NUMBER) {
        fprintf(out, "; version %s\n", version_name(VERSION_NUMBER).text);
        return;
    }
    fputc('\n', out);
    for (size_t i = 0; i < snapshot->version_count; i++)
        if (versions[i].version != VERSION_NUMBER)
            fprintf(out, "Version   %s is loaded in %zu process%s, but %s is installed: restart\n",
                    version_name(versions[i].version).text, versions[i].processes,
                    text_es(versions[i].processes), version_name(VERSION_NUMBER).text);
}

void table_heading(FILE *out, const struct snapshot *snapshot, const char *path, int columns)
{
    const int room = columns - fprintf(out, "State     ");
    const int needed = text_columns(path);
    text_write_cell(out, path, room > 0 && room < needed ? room : needed);
    fprintf(out, "\nMode      %s%s; %zu live of %" PRIu64 " process%s", snapshot_mode(snapshot),
            snapshot->trial_withholds_scouts ? " (by a trial, without scouts)"
            : snapshot->trial_mode           ? " (by a trial)"
            : snapshot->commanded_mode       ? " (by command)"
                                             : "",
            snapshot->live_count, snapshot->totals.processes, text_es(snapshot->totals.processes));
    if (snapshot->totals.processes_unplaced > 0)
        fprintf(out, ", %" PRIu64 " in the totals only", snapshot->totals.processes_unplaced);
    write_versions(out, snapshot);
    if (snapshot_has_conflict(snapshot))
        fprintf(out, "Conflict  FOREREAD_MODE=%s is overridden until you run `foreread reset`\n",
                mode_name(snapshot->configured_mode));
    const size_t held_back = snapshot_count_held_back(snapshot);
    if (held_back > 0)
        fprintf(out, "Sessions  foreread.mode is observe or off in %zu live process%s\n", held_back,
                text_es(held_back));
    if (snapshot_has_unknown_server(snapshot))
        fputs("Sessions  foreread.mode is ignored: the server is unknown; see `doctor --pid`\n",
              out);
    if (snapshot_scout_setting(snapshot) == SCOUT_SESSION)
        fputs("Sessions  scouts go only where foreread.scout is on (FOREREAD_SCOUT=session)\n",
              out);
    if (snapshot->damage)
        fprintf(out, "Damaged   %s, so no figure is shown\n", snapshot->damage);
}

/* Whether observe mode is in force, or has left estimates. */
static bool shows_observing(const struct snapshot *snapshot)
{
    const uint64_t *counts = snapshot->totals.counts;
    return counts[COUNT_SAVABLE_NS] > 0 ||
           (snapshot->process_count > 0 && snapshot->processes[0].mode == MODE_OBSERVE);
}

static void write_verdict(FILE *out, const struct snapshot *snapshot)
{
    const uint64_t *counts = snapshot->totals.counts;
    const int64_t saved_ns = (int64_t)counts[COUNT_SAVED_NS];
    if (saved_ns > 0)
        fprintf(out, "Saved     at least %s, net of hinting and watching (estimate)\n",
                brief_time(counts[COUNT_SAVED_NS]).text);
    else if (saved_ns < 0)
        fprintf(out, "Lost      about %s, net of any gain (estimate)\n",
                brief_time(-counts[COUNT_SAVED_NS]).text);
    if (shows_observing(snapshot))
        fprintf(out, "Savable   at most %s of the waiting in observe mode\n",
                brief_time(counts[COUNT_SAVABLE_NS]).text);
}

void table_totals(FILE *out, const struct snapshot *snapshot)
{
    const struct totals *totals = &snapshot->totals;
    const uint64_t *counts = totals->counts;
    fprintf(out, "Reads     %" PRIu64 ", of which %" PRIu64 " waited for the device (%s)\n",
            counts[COUNT_READS], counts[COUNT_WAITS], brief_time(counts[COUNT_WAIT_NS]).text);
    fprintf(out, "Hints     %" PRIu64 " (%s spent hinting, %s watching)\n", counts[COUNT_HINTS],
            brief_time(counts[COUNT_HINT_NS]).text, brief_time(totals->watch_ns).text);
    fprintf(out, "Bytes     %s hinted, %s used, %s wasted or not yet used\n",
            brief_bytes(counts[COUNT_HINTED_BYTES]).text,
            brief_bytes(counts[COUNT_USED_BYTES]).text, brief_bytes(wasted_bytes(counts)).text);
    if (totals->internal_faults > 0)
        fprintf(out,
                "Faults    %" PRIu64
                " in the library itself, which switched off in those processes\n",
                totals->internal_faults);
    if (totals->fallback_hints > 0)
        fprintf(out, "Fell back %" PRIu64 " hints went by fadvise, though io_uring was asked for\n",
                totals->fallback_hints);
    if (counts[COUNT_LISTED_BYTES] > 0)
        fprintf(out, "Listed    %s of the hints came from PostgreSQL's own lists of rows\n",
                brief_bytes(counts[COUNT_LISTED_BYTES]).text);
    if (totals->scouts > 0)
        fprintf(out, "Scouts    %" PRIu64 " found %s of the hints, in %s of the hinting\n",
                totals->scouts, brief_bytes(totals->hinted_bytes_by_pattern[PATTERN_SCOUT]).text,
                brief_time(totals->scout_ns).text);
    if (totals->scout_obstacle != OBSTACLE_NONE)
        fprintf(out, "No scout  %s\n", obstacle_name(totals->scout_obstacle).meaning);
    if (counts[COUNT_EVICTED_BYTES] > 0)
        fprintf(out, "Evicted   %s before use (estimate)\n",
                brief_bytes(counts[COUNT_EVICTED_BYTES]).text);
    write_verdict(out, snapshot);
}

void table_patterns(FILE *out, const struct totals *totals)
{
    const char *title = "Patterns";
    for (uint32_t i = 0; i < PATTERN_KINDS; i++) {
        if (totals->hinted_bytes_by_pattern[i] == 0)
            continue;
        fprintf(out, "%-9s %-10s %5s hinted\n", title, pattern_name(i),
                brief_bytes(totals->hinted_bytes_by_pattern[i]).text);
        title = "";
    }
}

void table_reasons(FILE *out, const struct totals *totals, size_t most_rows)
{
    struct totals rest = *totals;
    for (size_t row = 0; row < most_rows; row++) {
        const uint32_t commonest = commonest_reason(rest.waits_by_reason);
        if (rest.waits_by_reason[commonest] == 0)
            return;
        const struct reason_name name = reason_name(commonest);
        fprintf(out, "%-9s %-10s %5s %s\n", row ? "" : "Waits", commonest ? name.key : "fetching",
                brief_count(rest.waits_by_reason[commonest]).text, name.meaning);
        rest.waits_by_reason[commonest] = 0;
    }
}

/* ---- Devices, warming and processes ---- */

static const char *pattern_cell(uint32_t pattern)
{
    return pattern ? pattern_name(pattern) : "-";
}

static const char *reason_cell(uint32_t reason)
{
    return reason ? reason_name(reason).key : "-";
}

static struct brief if_measured(struct brief (*show)(uint64_t), uint64_t figure)
{
    return figure > 0 ? show(figure) : (struct brief){"-"};
}

void table_devices(FILE *out, const struct snapshot *snapshot, size_t most)
{
    if (snapshot->device_count > 0 && most > 0)
        fprintf(out, "\n%-18s %8s %8s %10s %5s\n", "DEVICE (estimates)", "LATENCY", "BYTES/S",
                "REQUESTS/S", "SCANS");
    for (size_t i = 0; i < snapshot->device_count && i < most; i++) {
        const struct device_view *device = &snapshot->devices[i];
        text_write_cell(out, device->name, LEAST_NAME_COLUMNS);
        fprintf(out, " %8s %8s %10s %5s\n", if_measured(brief_time, device->latency_ns).text,
                if_measured(brief_bytes, device->bytes_per_second).text,
                if_measured(brief_count, device->requests_per_second).text,
                brief_count(device->scans).text);
    }
}

void table_warming(FILE *out, const struct snapshot *snapshot, size_t most_rows, int columns)
{
    const size_t rows = least(snapshot->warm_count, most_rows);
    int width = LEAST_NAME_COLUMNS;
    for (size_t i = 0; i < rows; i++)
        width = (int)most((uint64_t)width, (uint64_t)text_columns(snapshot->warm_files[i].name));
    if (columns > 0 && width > columns - WARMING_COLUMNS)
        width = (int)most(excess((uint64_t)columns, WARMING_COLUMNS), LEAST_NAME_COLUMNS);
    if (rows > 0)
        fprintf(out, "\n%-*s %6s %6s %6s %5s %s\n", width, "WARMING", "MISSES", "SIZE", "WARMED",
                "DONE", "HELD BACK");
    for (const struct warm_view *file = snapshot->warm_files; file < snapshot->warm_files + rows;
         file++) {
        text_write_cell(out, file->name, width);
        fprintf(out, " %6s %6s %6s %4" PRIu64 "%% %s\n", brief_count(file->misses).text,
                brief_bytes(file->file_bytes).text, brief_bytes(file->warmed_bytes).text,
                least(scale(file->done_bytes, 100, file->file_bytes), 100),
                reason_cell(file->reason));
    }
}

static int name_columns(const struct snapshot *snapshot, int columns)
{
    int needed = LEAST_NAME_COLUMNS + 8;
    for (size_t p = 0; p < snapshot->process_count; p++) {
        for (size_t f = 0; f < snapshot->processes[p].file_count; f++) {
            const int name = FILE_INDENT + text_columns(snapshot->processes[p].files[f].name);
            needed = name > needed ? name : needed;
        }
    }
    const int room = columns - FIGURE_COLUMNS;
    if (columns == 0 || needed <= room)
        return needed;
    return room > LEAST_NAME_COLUMNS ? room : LEAST_NAME_COLUMNS;
}

static void write_header(FILE *out, const char *title, int width)
{
    fprintf(out, "%-*s" FIGURES, width, title, "READS", "WAITS", "HINTED", "USED", "WASTED",
            "HINTING", "PATTERN", "HELD BACK");
}

static void write_figures(FILE *out, const struct activity *activity, const char *held_back)
{
    const uint64_t *counts = activity->counts;
    if (!held_back)
        held_back = reason_cell(activity->reason);
    fprintf(out, FIGURES, brief_count(counts[COUNT_READS]).text,
            brief_count(counts[COUNT_WAITS]).text, brief_bytes(counts[COUNT_HINTED_BYTES]).text,
            brief_bytes(counts[COUNT_USED_BYTES]).text, brief_bytes(wasted_bytes(counts)).text,
            brief_time(counts[COUNT_HINT_NS]).text, pattern_cell(activity->pattern), held_back);
}

static void write_process(FILE *out, const struct process_view *process, bool with_files, int width)
{
    /* A process that is switched off reports nothing, so its last reason would be stale. */
    const char *mode = process->faulted                             ? "(fault)"
                       : process->live && process->mode == MODE_OFF ? "mode"
                                                                    : NULL;
    text_write_cell(out, process->name, width - fprintf(out, "%d ", process->pid));
    write_figures(out, &process->activity, process->live || process->faulted ? mode : "(ended)");
    for (size_t i = 0; with_files && i < process->file_count; i++) {
        fprintf(out, "%*s", FILE_INDENT, "");
        text_write_cell(out, process->files[i].name, width - FILE_INDENT);
        write_figures(out, &process->files[i].activity, mode);
    }
}

void table_live_processes(FILE *out, const struct snapshot *snapshot, size_t most_rows)
{
    const size_t rows = least(snapshot->live_count, most_rows);
    if (rows > 0) {
        fputc('\n', out);
        write_header(out, "PROCESS", LEAST_NAME_COLUMNS);
    }
    for (size_t i = 0; i < rows; i++)
        write_process(out, &snapshot->processes[i], false, LEAST_NAME_COLUMNS);
}

void table_processes(FILE *out, const struct snapshot *snapshot, bool with_files, int columns)
{
    const int width = name_columns(snapshot, columns);
    write_header(out, with_files ? "PROCESS, FILE" : "PROCESS", width);
    size_t ended = 0;
    for (size_t i = 0; i < snapshot->process_count; i++) {
        const struct process_view *process = &snapshot->processes[i];
        if (process->live || (process->file_count > 0 && ended++ < ENDED_PROCESSES_SHOWN))
            write_process(out, process, with_files, width);
    }
}

/* ---- The totals by file. Columns that could only be empty are left out. ---- */

enum { LEAST_FILE_COLUMNS = 12, COMMON_COLUMNS = 41, KIND_COLUMNS = 9 };
enum { SAVED_COLUMNS = 16, SAVABLE_COLUMNS = 9 };

struct layout {
    int name_columns;
    bool with_kind;
    bool with_saved;
    bool with_savable;
};

static struct layout layout_for(const struct snapshot *snapshot, const bool *shown, int columns)
{
    struct layout layout = {.with_savable = shows_observing(snapshot)};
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
    layout.name_columns = (int)most(needed, LEAST_FILE_COLUMNS);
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
                    .pattern = pattern_cell(activity->pattern),
                    .held_back = reason_cell(activity->reason),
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
