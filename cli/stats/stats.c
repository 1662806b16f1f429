#include <stdlib.h>

#include "cli/commands.h"
#include "cli/shared/fail.h"
#include "cli/shared/options.h"
#include "cli/shared/source.h"
#include "cli/shared/text.h"
#include "cli/stats/export.h"
#include "cli/stats/screen.h"

enum { FORMAT_TABLE, FORMAT_JSON = OPTION_OWN, FORMAT_PROMETHEUS, OPTION_POSTGRES, OPTION_ALL };

int stats_command(int argc, char **argv)
{
    static const struct option options[] = {HELP_OPTION,
                                            SOURCE_OPTIONS,
                                            {"all", no_argument, NULL, OPTION_ALL},
                                            {"json", no_argument, NULL, FORMAT_JSON},
                                            {"prometheus", no_argument, NULL, FORMAT_PROMETHEUS},
                                            {"postgres", required_argument, NULL, OPTION_POSTGRES},
                                            {0}};
    struct source source = {0};
    int format = FORMAT_TABLE;
    const char *conninfo = NULL;
    bool all = false;
    for (int option; (option = options_next(argc, argv, options, &source)) != -1;) {
        if (option == OPTION_POSTGRES)
            conninfo = options_conninfo();
        else if (option == OPTION_ALL)
            all = true;
        else if (format != FORMAT_TABLE && format != option)
            fail_usage("give only one of --json and --prometheus");
        else
            format = option;
    }
    options_refuse_operands(argc, argv);

    struct snapshot *snapshot = snapshot_take_or_fail(source_open(&source, STATE_TO_READ));
    /* The search reads the memory map of every process, which is too much for every scrape. */
    if (format == FORMAT_TABLE || snapshot->live_count == 0)
        source_warn_of_removed(&source);
    struct relations relations = {0};
    if (conninfo)
        relations_ask(&relations, conninfo, snapshot);
    if (relations.failure)
        warn_user("paths are shown in place of names: %s", relations.failure);
    /* A sum would fall when one of its files lost its row, so the metrics stay by file. */
    if (format != FORMAT_PROMETHEUS)
        relations_rename(&relations, snapshot);
    if (format != FORMAT_TABLE)
        text_use_utf8();
    if (format == FORMAT_JSON)
        export_json(snapshot, source.path);
    else if (format == FORMAT_PROMETHEUS)
        export_prometheus(snapshot, &relations, source.path);
    else if (all)
        screen_print_all(snapshot, source.path);
    else
        screen_print(snapshot, source.path, conninfo);
    relations_free(&relations);
    free(snapshot);
    free(source.path);
    return EXIT_SUCCESS;
}
