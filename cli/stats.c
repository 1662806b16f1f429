#include <locale.h>
#include <stdlib.h>

#include "cli/commands.h"
#include "cli/export/export.h"
#include "cli/fail.h"
#include "cli/options.h"
#include "cli/postgres/file_name.h"
#include "cli/source.h"
#include "cli/table.h"

enum { FORMAT_TABLE, FORMAT_JSON = OPTION_OWN, FORMAT_PROMETHEUS, OPTION_POSTGRES };
enum { FILES_SHOWN = 20, WARM_FILES_SHOWN = 20 };

static void print_table(const struct snapshot *snapshot, const char *path, bool named)
{
    table_heading(stdout, snapshot, path, 0);
    table_totals(stdout, snapshot);
    table_reasons(stdout, &snapshot->totals);
    putchar('\n');
    table_files(stdout, snapshot, FILES_SHOWN, table_columns_of(stdout));
    struct relation_file unused;
    if (!named && relation_file_parse(snapshot->files[0].name, &unused))
        puts("For the names of tables, add --postgres CONNINFO.");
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
                                            {"postgres", required_argument, NULL, OPTION_POSTGRES},
                                            {0}};
    struct source source = {0};
    int format = FORMAT_TABLE;
    const char *conninfo = NULL;
    for (int option; (option = options_next(argc, argv, options, &source)) != -1;) {
        if (option == OPTION_POSTGRES)
            conninfo = options_conninfo();
        else if (format != FORMAT_TABLE && format != option)
            fail_usage("give only one of --json and --prometheus");
        else
            format = option;
    }
    options_refuse_operands(argc, argv);

    struct snapshot *snapshot = snapshot_take_or_fail(source_open(&source, STATE_TO_READ));
    struct relations relations = {0};
    if (conninfo)
        relations_ask(&relations, conninfo, snapshot);
    if (relations.failure)
        warn_user("paths are shown in place of names: %s", relations.failure);
    /* A sum would fall when one of its files lost its row, so the metrics stay by file. */
    if (format != FORMAT_PROMETHEUS)
        relations_rename(&relations, snapshot);
    /* Both formats are UTF-8 whatever the user's locale. Failing that, ASCII is a subset. */
    if (format != FORMAT_TABLE && !setlocale(LC_CTYPE, "C.UTF-8"))
        setlocale(LC_CTYPE, "C");
    if (format == FORMAT_JSON)
        export_json(snapshot, source.path);
    else if (format == FORMAT_PROMETHEUS)
        export_prometheus(snapshot, &relations, source.path);
    else
        print_table(snapshot, source.path, conninfo);
    relations_free(&relations);
    free(snapshot);
    free(source.path);
    return EXIT_SUCCESS;
}
