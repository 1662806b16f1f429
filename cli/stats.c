#include <locale.h>
#include <stdlib.h>

#include "cli/commands.h"
#include "cli/export/export.h"
#include "cli/fail.h"
#include "cli/options.h"
#include "cli/source.h"
#include "cli/table.h"

enum { FORMAT_TABLE, FORMAT_JSON = OPTION_OWN, FORMAT_PROMETHEUS };
enum { WARM_FILES_SHOWN = 20 };

static void print_table(const struct snapshot *snapshot, const char *path)
{
    table_heading(stdout, snapshot, path, 0);
    table_totals(stdout, &snapshot->totals);
    table_reasons(stdout, &snapshot->totals);
    table_devices(stdout, snapshot, STATE_DEVICES);
    table_warming(stdout, snapshot, WARM_FILES_SHOWN, table_columns_of(stdout));
    putchar('\n');
    table_processes(stdout, snapshot, true, table_columns_of(stdout));
}

int stats_command(int argc, char **argv)
{
    static const struct option options[] = {HELP_OPTION,
                                            SOURCE_OPTIONS,
                                            {"json", no_argument, NULL, FORMAT_JSON},
                                            {"prometheus", no_argument, NULL, FORMAT_PROMETHEUS},
                                            {0}};
    struct source source = {0};
    int format = FORMAT_TABLE;
    for (int option; (option = options_next(argc, argv, options, &source)) != -1; format = option)
        if (format != FORMAT_TABLE && format != option)
            fail_usage("give only one of --json and --prometheus");
    options_refuse_operands(argc, argv);

    struct snapshot *snapshot = snapshot_take_or_fail(source_open(&source, STATE_TO_READ));
    /* Both formats are UTF-8 whatever the user's locale. Failing that, ASCII is a subset. */
    if (format != FORMAT_TABLE && !setlocale(LC_CTYPE, "C.UTF-8"))
        setlocale(LC_CTYPE, "C");
    if (format == FORMAT_JSON)
        export_json(snapshot, source.path);
    else if (format == FORMAT_PROMETHEUS)
        export_prometheus(snapshot, source.path);
    else
        print_table(snapshot, source.path);
    free(snapshot);
    free(source.path);
    return EXIT_SUCCESS;
}
