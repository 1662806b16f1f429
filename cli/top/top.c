/*
 * `foreread top` shows the tables of `stats` on a full screen, and takes a new snapshot each
 * interval. The tables are written as text first, and ncurses only places their lines.
 */
#include <curses.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/shared/capture.h"
#include "cli/shared/memory.h"
#include "cli/shared/options.h"
#include "cli/shared/postgres/relations.h"
#include "cli/shared/table.h"
#include "cli/shared/text.h"

enum {
    WARM_FILES_SHOWN = 4,
    DEVICES_SHOWN = 3,
    LINES_WITHOUT_TOTALS = 18,
    LEAST_LINES_OF_ROWS = 2,
    USUAL_INTERVAL_MS = 1000,
};

/* The server is asked this often, and sooner if there are new files. */
#define NAMES_LAST_NS (60 * SECOND)
#define NAMES_LAST_AT_LEAST_NS (3 * SECOND)

struct view {
    const char *path;
    struct snapshot *now;
    uint64_t per_second[COUNTER_KINDS];
    bool with_files;
    bool only_totals;
    int first_row;
    const char *conninfo;
    struct relations relations;
    uint64_t named_ns;
    uint64_t named_serial;
};

static void name_files(struct view *view, struct snapshot *next)
{
    uint64_t serial = 0;
    for (size_t i = 0; i < next->file_count; i++)
        serial = most(serial, next->files[i].serial);
    const uint64_t lasts_ns = serial == view->named_serial ? NAMES_LAST_NS : NAMES_LAST_AT_LEAST_NS;
    if (!view->now || next->taken_ns - view->named_ns > lasts_ns) {
        relations_ask(&view->relations, view->conninfo, next);
        view->named_ns = next->taken_ns;
        view->named_serial = serial;
    }
    relations_rename(&view->relations, next);
}

static void advance(struct view *view, struct snapshot *next)
{
    for (size_t i = 0; view->now && i < COUNTER_KINDS; i++) {
        const uint64_t added = excess(next->totals.counts[i], view->now->totals.counts[i]);
        view->per_second[i] = scale(added, SECOND, next->taken_ns - view->now->taken_ns);
    }
    if (view->conninfo)
        name_files(view, next);
    free(view->now);
    view->now = next;
}

static void write_summary(FILE *out, const struct view *view)
{
    const uint64_t *rate = view->per_second;
    table_heading(out, view->now, view->path, COLS);
    if (view->relations.failure) {
        fputs("No names  ", out);
        text_write(out, view->relations.failure, TEXT_FOR_TERMINAL);
        fputc('\n', out);
    }
    table_totals(out, view->now);
    fprintf(out, "A second  %s reads, %s waited, %s hinted, %s used\n",
            brief_count(rate[COUNT_READS]).text, brief_count(rate[COUNT_WAITS]).text,
            brief_bytes(rate[COUNT_HINTED_BYTES]).text, brief_bytes(rate[COUNT_USED_BYTES]).text);
    if (!view->only_totals && LINES > LINES_WITHOUT_TOTALS) {
        fputc('\n', out);
        table_files(out, view->now, (size_t)(LINES - LINES_WITHOUT_TOTALS) / 3, false, COLS);
    }
    table_devices(out, view->now, DEVICES_SHOWN);
    table_warming(out, view->now, WARM_FILES_SHOWN, COLS);
    fputc('\n', out);
}

static void write_rows(FILE *out, const struct view *view)
{
    if (view->only_totals)
        table_files(out, view->now, TOTALLED_FILES, true, COLS);
    else
        table_processes(out, view->now, view->with_files, COLS);
}

static char *render(void (*write_part)(FILE *out, const struct view *view), const struct view *view)
{
    struct draft draft;
    write_part(draft_begin(&draft), view);
    return draft_end(&draft);
}

static int count_lines(const char *text)
{
    int lines = 0;
    for (; (text = strchr(text, '\n')); text++)
        lines++;
    return lines;
}

/* What runs over the edge lands on the next line, which is cleared before it is drawn. */
static void draw_line(int y, const char *text, attr_t look)
{
    if (move(y, 0) == ERR)
        return;
    clrtobot();
    addstr(text);
    if (look != A_NORMAL)
        mvchgat(y, 0, -1, look, 0, NULL);
}

static char *next_line(char **rest)
{
    return *rest && **rest ? strsep(rest, "\n") : NULL;
}

static void draw(struct view *view)
{
    const int footer = LINES - 1;
    char *summary = render(write_summary, view);
    char *rows = render(write_rows, view);
    const int summary_lines = (int)least((uint64_t)count_lines(summary),
                                         excess((uint64_t)LINES, LEAST_LINES_OF_ROWS + 1));
    const int hidden = summary_lines + count_lines(rows) - footer;
    if (view->first_row > hidden)
        view->first_row = hidden;
    if (view->first_row < 0)
        view->first_row = 0;

    int y = 0;
    char *rest = summary;
    for (const char *line; y < summary_lines && (line = next_line(&rest));)
        draw_line(y++, line, A_NORMAL);
    rest = rows;
    for (int row = -1; y < footer; row++) {
        const char *line = next_line(&rest);
        if (row < 0 || row >= view->first_row)
            draw_line(y++, line ? line : "", row < 0 ? A_REVERSE : A_NORMAL);
    }
    draw_line(footer, "q quit   f files   t totals by file   up/down scroll", A_DIM);
    refresh();
    free(summary);
    free(rows);
}

static void obey(struct view *view, int key)
{
    if (key == 'f')
        view->with_files = !view->with_files;
    else if (key == 't')
        view->only_totals = !view->only_totals;
    else if (key == KEY_UP || key == KEY_DOWN)
        view->first_row += key == KEY_DOWN ? 1 : -1;
    else if (key == KEY_PPAGE || key == KEY_NPAGE)
        view->first_row += key == KEY_NPAGE ? LINES / 2 : -LINES / 2;
    else if (key == KEY_HOME)
        view->first_row = 0;
}

/* With SIGHUP ignored, a closed terminal would otherwise make the loop spin for ever. */
static bool terminal_is_gone(void)
{
    struct pollfd terminal = {.fd = STDIN_FILENO};
    return poll(&terminal, 1, 0) > 0;
}

int top_command(int argc, char **argv)
{
    struct options options = options_parse(argc, argv, "interval postgres", OPERANDS_NONE);
    const int fd = source_open(&options.source, STATE_TO_READ);
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        fail("top needs a terminal; use foreread stats");

    source_warn_of_removed(&options.source);
    struct view view = {
        .path = options.source.path, .with_files = true, .conninfo = options.conninfo};
    advance(&view, snapshot_take_or_fail(fd));
    if (!newterm(NULL, stdout, stdin))
        fail("this terminal's type is unknown; try TERM=xterm");
    cbreak();
    noecho();
    curs_set(0);
    keypad(stdscr, TRUE);
    timeout(options.interval_ms ? options.interval_ms : USUAL_INTERVAL_MS);

    for (int key = 0; key != 'q' && !terminal_is_gone();) {
        draw(&view);
        key = getch();
        obey(&view, key);
        if (key != ERR)
            continue;
        struct snapshot *next = snapshot_take(fd);
        if (!next) {
            endwin();
            fail("the state file has been cut short");
        }
        advance(&view, next);
    }
    endwin();
    relations_free(&view.relations);
    free(view.now);
    options_free(&options);
    return EXIT_SUCCESS;
}
