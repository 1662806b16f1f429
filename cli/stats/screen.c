#include "cli/stats/screen.h"

#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cli/shared/fail.h"
#include "cli/shared/postgres/file_name.h"
#include "cli/shared/table.h"

enum { LEAST_LINES = 24, HEADER_LINES = 2, LEAST_FILES = 4, REASONS_SHOWN = 2, ROWS_SHOWN = 3 };

struct page {
    FILE *out;
    char *text;
    size_t length;
    size_t height;
};

/* The rows that a table can have, if `kept_lines` are to be left for what follows. */
static size_t room_for_rows(struct page *page, size_t kept_lines)
{
    fflush(page->out);
    size_t lines = HEADER_LINES + kept_lines;
    for (size_t i = 0; i < page->length; i++)
        lines += page->text[i] == '\n';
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

void screen_print(struct snapshot *snapshot, const char *path, bool named)
{
    drop_warming_of_catalogs(snapshot);
    struct winsize size = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    /* Less one line for the closing advice, and one for the prompt. */
    struct page page = {.height = most(size.ws_row, LEAST_LINES) - 2};
    page.out = allocated(open_memstream(&page.text, &page.length));
    table_heading(page.out, snapshot, path, size.ws_col);
    table_totals(page.out, snapshot);
    table_reasons(page.out, &snapshot->totals, REASONS_SHOWN);

    const size_t row_of_rest = 1;
    const size_t wanted_later = lines_for(snapshot->warm_count) + lines_for(snapshot->live_count);
    const size_t files = clamp(room_for_rows(&page, row_of_rest + wanted_later), LEAST_FILES,
                               room_for_rows(&page, row_of_rest));
    fputc('\n', page.out);
    table_files(page.out, snapshot, files, false, size.ws_col);
    table_warming(page.out, snapshot, least(room_for_rows(&page, 0), ROWS_SHOWN), size.ws_col);
    table_live_processes(page.out, snapshot, least(room_for_rows(&page, 0), ROWS_SHOWN));
    table_devices(page.out, snapshot, room_for_rows(&page, 0));
    fclose(page.out);
    fputs(page.text, stdout);
    free(page.text);

    struct relation_file unused;
    puts(!named && relation_file_parse(snapshot->files[0].name, &unused)
             ? "For more, add --all. For the names of tables, add --postgres CONNINFO."
             : "For more, add --all.");
}

void screen_print_all(const struct snapshot *snapshot, const char *path)
{
    const int columns = table_columns_of(stdout);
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
