#include "cli/shared/table.h"

#include <inttypes.h>
#include <sys/ioctl.h>

#include "cli/shared/names.h"
#include "cli/shared/text.h"
#include "include/version.h"

#define FIGURES " %5s %5s %6s %5s %6s %7s %-10s %s\n"

enum {
    FIGURE_COLUMNS = 62,
    WARMING_COLUMNS = 38,
    LEAST_NAME_COLUMNS = 18,
    FILE_INDENT = 2,
    STATEMENT_COLUMNS = 200, /* where there is no terminal */
    ENDED_PROCESSES_SHOWN = 10,
};

int table_columns_of(FILE *out)
{
    struct winsize size;
    return ioctl(fileno(out), TIOCGWINSZ, &size) == 0 ? size.ws_col : 0;
}

void table_statement(const char *text)
{
    const int room = table_columns_of(stdout) - printf("    ");
    text_write_statement(stdout, text, room > 0 ? room : STATEMENT_COLUMNS);
    putchar('\n');
}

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
    if (snapshot_scout_setting(snapshot) == SCOUT_SESSION)
        fputs("Sessions  scouts go only where foreread.scout is on (FOREREAD_SCOUT=session)\n",
              out);
    if (snapshot->damage)
        fprintf(out, "Damaged   %s, so no figure is shown\n", snapshot->damage);
}

bool table_shows_observing(const struct snapshot *snapshot)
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
    if (table_shows_observing(snapshot))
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
        uint32_t commonest = 0;
        for (uint32_t i = 1; i < REASON_KINDS; i++)
            commonest = rest.waits_by_reason[i] > rest.waits_by_reason[commonest] ? i : commonest;
        if (rest.waits_by_reason[commonest] == 0)
            return;
        const struct reason_name name = reason_name(commonest);
        fprintf(out, "%-9s %-10s %5s %s\n", row ? "" : "Waits", commonest ? name.key : "fetching",
                brief_count(rest.waits_by_reason[commonest]).text, name.meaning);
        rest.waits_by_reason[commonest] = 0;
    }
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
                file->reason ? reason_name(file->reason).key : "-");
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
        held_back = activity->reason ? reason_name(activity->reason).key : "-";
    fprintf(out, FIGURES, brief_count(counts[COUNT_READS]).text,
            brief_count(counts[COUNT_WAITS]).text, brief_bytes(counts[COUNT_HINTED_BYTES]).text,
            brief_bytes(counts[COUNT_USED_BYTES]).text, brief_bytes(wasted_bytes(counts)).text,
            brief_time(counts[COUNT_HINT_NS]).text,
            activity->pattern ? pattern_name(activity->pattern) : "-", held_back);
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
