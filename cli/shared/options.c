#include "cli/shared/options.h"

#include <stdlib.h>
#include <string.h>

#include "cli/shared/fail.h"
#include "cli/shared/help.h"
#include "cli/shared/source.h"
#include "common/settings.h"
#include "include/arithmetic.h"

void options_take_source(struct source *source, int option)
{
    const struct span value = value_trim((struct span){optarg, strlen(optarg)});
    uint64_t pid = 0;
    if (option == OPTION_STATE && value.length == 0)
        fail_usage("--state needs a file name");
    if (option == OPTION_PID && !value_to_count(value, 1, INT32_MAX, &pid))
        fail_usage("--pid \"%s\": expected one process id", optarg);
    if (source->path || source->pid)
        fail_usage("give only one of --state and --pid");
    if (option == OPTION_STATE)
        source->path = allocated(strndup(value.start, value.length));
    source->pid = (pid_t)pid;
}

int options_next(int argc, char **argv, const struct option *options, struct source *source)
{
    for (;;) {
        const int option = getopt_long(argc, argv, source ? ":h" : "+:h", options, NULL);
        if (option == 'h' || option == OPTION_HELP)
            help_and_exit();
        if (option == ':')
            fail_usage("%s needs a value", argv[optind - 1]);
        if (option == '?' && optopt >= OPTION_HELP)
            fail_usage("%s: this option takes no value", argv[optind - 1]);
        if (option == '?' && optopt != 0)
            fail_usage("%s has no option -%c", argv[0], optopt);
        if (option == '?')
            fail_usage("%s has no option %s", argv[0], argv[optind - 1]);
        if (!source || (option != OPTION_STATE && option != OPTION_PID))
            return option;
        options_take_source(source, option);
    }
}

void options_refuse_operands(int argc, char **argv)
{
    if (optind < argc)
        fail_usage("%s takes no argument \"%s\"; did you mean --state FILE or --pid PID?", argv[0],
                   argv[optind]);
}

const char *options_conninfo(void)
{
    if (strncmp(optarg, "--", 2) == 0)
        fail_usage("--postgres needs a connection string, a URI or a database's name");
    return optarg + strspn(optarg, " \t");
}

double options_seconds(void)
{
    enum { MINUTE = 60, HOUR = 60 * MINUTE, DAY = 24 * HOUR };
    enum { LEAST_SECONDS = 2, MOST_SECONDS = 7 * DAY };
    static const struct {
        const char *names;
        double seconds;
    } units[] = {{"s sec secs second seconds", 1},
                 {"m min mins minute minutes", MINUTE},
                 {"h hr hrs hour hours", HOUR},
                 {"d day days", DAY}};
    const struct span value = value_trim((struct span){optarg, strlen(optarg)});
    char *end;
    const double number = strtod(value.start, &end);
    const struct span unit =
        value_trim((struct span){end, excess(value.length, (size_t)(end - value.start))});
    double seconds = unit.length == 0 ? number : 0;
    for (size_t i = 0; i < sizeof units / sizeof *units; i++)
        if (value_is(unit, units[i].names))
            seconds = number * units[i].seconds;
    if (!(seconds >= LEAST_SECONDS && seconds <= MOST_SECONDS))
        fail_usage("--for \"%s\": expected a time from 2s to 7d, such as 90s, 10m or 1.5h", optarg);
    return seconds;
}
