/*
 * `foreread stats` prints one snapshot of the state file: as a screen for people, which this file
 * lays out, or for programs through export.h.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/shared/capture.h"
#include "cli/shared/memory.h"
#include "cli/shared/options.h"
#include "cli/shared/postgres/file_name.h"
#include "cli/shared/postgres/relations.h"
#include "cli/shared/table.h"
#include "cli/shared/text.h"
#include "cli/stats/export.h"

enum { LEAST_LINES = 24, HEADER_LINES = 2, LEAST_FILES = 4, REASONS_SHOWN = 2, ROWS_SHOWN = 3 };

struct page {
    struct draft draft;
    size_t height;
};

/* The rows that a table can have, if `kept_lines` are to be left for what follows. */
static size_t room_for_rows(struct page *page, size_t kept_lines)
{
    fflush(page->draft.out);
    size_t lines = HEADER_LINES + kept_lines;
    for (size_t i = 0; i < page->draft.length; i++)
        lines += page->draft.text[i] == '\n';
    return excess(page->height, lines);
}

static size_t lines_for(size_t rows)
{
    return rows ? HEADER_LINES + least(rows, ROWS_SHOWN) : 0;
}

static void drop_warming_of_catalogs(struct snapshot *snapshot)
{
    size_t kept = 0;
    for (size_t i = 0; i < snapshot->warm_count; i++)
        if (!is_catalog(snapshot->warm_files[i].name))
            snapshot->warm_files[kept++] = snapshot->warm_files[i];
    snapshot->warm_count = kept;
}

/*
 * Prints as much as fits the terminal, or 24 lines. The tables that matter least are cut first.
 * `named` says that a server was asked for names.
 */
static void screen_print(struct snapshot *snapshot, const char *path, bool named)
{
    drop_warming_of_catalogs(snapshot);
    struct winsize size = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    /* Less one line for the closing advice, and one for the prompt. */
    struct page page = {.height = most(size.ws_row, LEAST_LINES) - 2};
    FILE *const out = draft_begin(&page.draft);
    table_heading(out, snapshot, path, size.ws_col);
    table_totals(out, snapshot);
    table_reasons(out, &snapshot->totals, REASONS_SHOWN);

    const size_t row_of_rest = 1;
    const size_t wanted_later = lines_for(snapshot->warm_count) + lines_for(snapshot->live_count);
    const size_t files = clamp(room_for_rows(&page, row_of_rest + wanted_later), LEAST_FILES,
                               room_for_rows(&page, row_of_rest));
    fputc('\n', out);
    table_files(out, snapshot, files, false, size.ws_col);
    table_warming(out, snapshot, least(room_for_rows(&page, 0), ROWS_SHOWN), size.ws_col);
    table_live_processes(out, snapshot, least(room_for_rows(&page, 0), ROWS_SHOWN));
    table_devices(out, snapshot, room_for_rows(&page, 0));
    char *text = draft_end(&page.draft);
    fputs(text, stdout);
    free(text);

    struct relation_file unused;
    puts(!named && relation_file_parse(snapshot->files[0].name, &unused)
             ? "For more, add --all. For the names of tables, add --postgres CONNINFO."
             : "For more, add --all.");
}

static void screen_print_all(const struct snapshot *snapshot, const char *path)
{
    const int columns = terminal_columns(stdout);
    table_heading(stdout, snapshot, path, 0);
    table_totals(stdout, snapshot);
    table_patterns(stdout, &snapshot->totals);
    table_reasons(stdout, &snapshot->totals, REASON_KINDS);
    putchar('\n');
    table_files(stdout, snapshot, TOTALLED_FILES, true, columns);
    table_devices(stdout, snapshot, STATE_DEVICES);
    table_warming(stdout, snapshot, WARM_FILES_VIEWED, columns);
    putchar('\n');
    table_processes(stdout, snapshot, true, columns);
}

int stats_command(int argc, char **argv)
{
    struct options options =
        options_parse(argc, argv, "all json prometheus postgres", OPERANDS_NONE);
    if (options.json && options.prometheus)
        fail_usage("give only one of --json and --prometheus");
    const bool for_people = !options.json && !options.prometheus;

    struct snapshot *snapshot = snapshot_take_or_fail(source_open(&options.source, STATE_TO_READ));
    /* The search reads the memory map of every process, which is too much for every scrape. */
    if (for_people || snapshot->live_count == 0)
        source_warn_of_removed(&options.source);
    struct relations relations = {0};
    if (options.conninfo)
        relations_ask(&relations, options.conninfo, snapshot);
    if (relations.failure)
        warn_user("paths are shown in place of names: %s", relations.failure);
    /* A sum would fall when one of its files lost its row, so the metrics stay by file. */
    if (!options.prometheus)
        relations_rename(&relations, snapshot);
    if (!for_people)
        text_use_utf8();
    if (options.json)
        export_json(snapshot, options.source.path);
    else if (options.prometheus)
        export_prometheus(snapshot, &relations, options.source.path);
    else if (options.all)
        screen_print_all(snapshot, options.source.path);
    else
        screen_print(snapshot, options.source.path, options.conninfo);
    relations_free(&relations);
    free(snapshot);
    options_free(&options);
    return EXIT_SUCCESS;
}
