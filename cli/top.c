#include <curses.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/options.h"
#include "cli/source.h"
#include "cli/table.h"
#include "cli/text.h"

enum { WARM_FILES_SHOWN = 4, DEVICES_SHOWN = 3 };

struct view {
    const char *path;
    struct snapshot *now;
    uint64_t per_second[COUNTER_KINDS];
    bool with_files;
    int first_row;
};

static void advance(struct view *view, struct snapshot *next)
{
    for (size_t i = 0; view->now && i < COUNTER_KINDS; i++) {
        const uint64_t before = view->now->totals.counts[i];
        const uint64_t added =
            next->totals.counts[i] > before ? next->totals.counts[i] - before : 0;
        const uint64_t elapsed_ms = (next->taken_ns - view->now->taken_ns) / 1000000;
        view->per_second[i] = added * 1000 / (elapsed_ms > 0 ? elapsed_ms : 1);
    }
    free(view->now);
    view->now = next;
}

static void write_summary(FILE *out, const struct view *view)
{
    const uint64_t *rate = view->per_second;
    table_heading(out, view->now, view->path, COLS);
    table_totals(out, &view->now->totals);
    fprintf(out, "A second  %s reads, %s waited, %s hinted, %s used\n",
            brief_count(rate[COUNT_READS]).text, brief_count(rate[COUNT_WAITS]).text,
            brief_bytes(rate[COUNT_HINTED_BYTES]).text, brief_bytes(rate[COUNT_USED_BYTES]).text);
    table_devices(out, view->now, DEVICES_SHOWN);
    table_warming(out, view->now, WARM_FILES_SHOWN, COLS);
    fputc('\n', out);
}

static void write_rows(FILE *out, const struct view *view)
{
    table_processes(out, view->now, view->with_files, COLS);
}

static char *render(void (*write_part)(FILE *out, const struct view *view), const struct view *view)
{
    char *text = NULL;
    size_t length = 0;
    FILE *out = allocated(open_memstream(&text, &length));
    write_part(out, view);
    fclose(out);
    return allocated(text);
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
    const int hidden = count_lines(summary) + count_lines(rows) - footer;
    if (view->first_row > hidden)
        view->first_row = hidden;
    if (view->first_row < 0)
        view->first_row = 0;

    int y = 0;
    char *rest = summary;
    for (const char *line; (line = next_line(&rest));)
        draw_line(y++, line, A_NORMAL);
    rest = rows;
    for (int row = -1; y < footer; row++) {
        const char *line = next_line(&rest);
        if (row < 0 || row >= view->first_row)
            draw_line(y++, line ? line : "", row < 0 ? A_REVERSE : A_NORMAL);
    }
    draw_line(footer, "q quit   f files   up/down scroll", A_DIM);
    refresh();
    free(summary);
    free(rows);
}

static void obey(struct view *view, int key)
{
    if (key == 'f')
        view->with_files = !view->with_files;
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

static int parse_interval_ms(const char *text)
{
    char *end;
    const double seconds = strtod(text, &end);
    if ((*end && strcmp(end, "s") != 0) || !(seconds >= 0.1 && seconds <= 3600))
        fail_usage("--interval \"%s\": expected seconds, from 0.1 to 3600", text);
    return (int)(seconds * 1000);
}

int top_command(int argc, char **argv)
{
    static const struct option options[] = {
        HELP_OPTION, SOURCE_OPTIONS, {"interval", required_argument, NULL, OPTION_OWN}, {0}};
    struct source source = {0};
    int interval_ms = 1000;
    while (options_next(argc, argv, options, &source) != -1)
        interval_ms = parse_interval_ms(optarg);
    options_refuse_operands(argc, argv);
    const int fd = source_open(&source, STATE_TO_READ);
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        fail("top needs a terminal; use foreread stats");

    struct view view = {.path = source.path, .with_files = true};
    advance(&view, snapshot_take_or_fail(fd));
    if (!newterm(NULL, stdout, stdin))
        fail("this terminal's type is unknown; try TERM=xterm");
    cbreak();
    noecho();
    curs_set(0);
    keypad(stdscr, TRUE);
    timeout(interval_ms);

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
    free(view.now);
    free(source.path);
    return EXIT_SUCCESS;
}
