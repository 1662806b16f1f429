/*
 * Parses the subcommands' command lines. An option means the same in each subcommand that has it,
 * so one table and one loop serve them all. Only `run` has its own, which it makes from the table
 * of settings.
 */
#include "cli/shared/options.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/shared/memory.h"
#include "common/settings.h"

void help_and_exit(void)
{
    puts("Usage: foreread doctor [--postgres CONNINFO [--for TIME]] [STATE] [PATH]\n"
         "       foreread trial [--scout] [--json] [--evict PATH]... [--for TIME]\n"
         "                      -- COMMAND...\n"
         "       foreread trial [--scout] [--json] --for TIME [--postgres CONNINFO]\n"
         "                      [STATE]\n"
         "       foreread run [--report] [SETTING...] -- COMMAND [ARGUMENT...]\n"
         "       foreread stats [--all|--json|--prometheus] [--postgres CONNINFO] [STATE]\n"
         "       foreread top [--interval SECONDS] [--postgres CONNINFO] [STATE]\n"
         "       foreread on | off | observe | reset [STATE]\n"
         "       foreread --help | --version\n"
         "\n"
         "Prefetches for a program by watching its reads.\n"
         "\n"
         "  doctor   check a process, a program, a data path or a Debian cluster's\n"
         "           environment file; --postgres says what that server could gain\n"
         "  trial    measure with and without it: a command, which is run many times\n"
         "           with each PATH cold, or a running server, for a TIME such as 10m;\n"
         "           --scout compares prefetching with and without scouts instead\n"
         "  run      start a command with the library preloaded; --report adds a summary\n"
         "  stats    print what it has saved, by file, and why it holds back;\n"
         "           --postgres asks that server for the names of the tables\n"
         "  top      show the same live, by process and file\n"
         "  on, off  switch prefetching in running processes\n"
         "  observe  make them fetch nothing, and say how much could be saved at most\n"
         "  reset    undo on, off and observe, so that FOREREAD_MODE counts again\n"
         "\n"
         "STATE is --state FILE, or --pid PID for the file of that process. Without it,\n"
         "the file is FOREREAD_STATE, or else the one that running processes use.\n"
         "\n"
         "Settings, as flags of run or as variables:");
    for (size_t i = 0; i < SETTING_COUNT; i++) {
        const struct setting *setting = &settings_table[i];
        const int width = printf("  --%s %s", setting->flag, setting->placeholder);
        printf("%*s%s (default: %s)\n      %s\n", 22 - width, "", setting->variable,
               setting->fallback, setting->meaning);
    }
    puts("\n"
         "Would it help?  foreread doctor --postgres CONNINFO\n"
         "Does it?        foreread trial --for 10m --postgres CONNINFO\n"
         "See foreread(1) and foreread(7).");
    finish(EXIT_SUCCESS);
}

enum {
    OPTION_STATE = OPTION_HELP + 1,
    OPTION_PID,
    OPTION_POSTGRES,
    OPTION_FOR,
    OPTION_INTERVAL,
    OPTION_EVICT,
    OPTION_ALL,
    OPTION_JSON,
    OPTION_PROMETHEUS,
    OPTION_SCOUT,
};

static const struct option all_options[] = {
    {"help", no_argument, NULL, OPTION_HELP},
    {"state", required_argument, NULL, OPTION_STATE},
    {"pid", required_argument, NULL, OPTION_PID},
    {"postgres", required_argument, NULL, OPTION_POSTGRES},
    {"for", required_argument, NULL, OPTION_FOR},
    {"interval", required_argument, NULL, OPTION_INTERVAL},
    {"evict", required_argument, NULL, OPTION_EVICT},
    {"all", no_argument, NULL, OPTION_ALL},
    {"json", no_argument, NULL, OPTION_JSON},
    {"prometheus", no_argument, NULL, OPTION_PROMETHEUS},
    {"scout", no_argument, NULL, OPTION_SCOUT},
};

/* These four take their value from getopt's `optarg`. */

static void take_source(struct source *source, int option)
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

static const char *parse_conninfo(void)
{
    if (strncmp(optarg, "--", 2) == 0)
        fail_usage("--postgres needs a connection string, a URI or a database's name");
    return optarg + strspn(optarg, " \t");
}

static double parse_duration(void)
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
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (value_is(unit, units[i].names))
            seconds = number * units[i].seconds;
    if (!(seconds >= LEAST_SECONDS && seconds <= MOST_SECONDS))
        fail_usage("--for \"%s\": expected a time from 2s to 7d, such as 90s, 10m or 1.5h", optarg);
    return seconds;
}

static int parse_interval_ms(void)
{
    char *end;
    const double seconds = strtod(optarg, &end);
    if ((*end && strcmp(end, "s") != 0) || !(seconds >= 0.1 && seconds <= 3600))
        fail_usage("--interval \"%s\": expected seconds, from 0.1 to 3600", optarg);
    return (int)(seconds * 1000);
}

int options_next(int argc, char **argv, const struct option *known, enum operands operands)
{
    const int option =
        getopt_long(argc, argv, operands == OPERANDS_COMMAND ? "+:h" : ":h", known, NULL);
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
    return option;
}

static void take_option(struct options *options, int option)
{
    if (option == OPTION_EVICT && strcmp(optarg, "--") == 0)
        fail_usage("--evict needs a file or a directory");
    if (option == OPTION_STATE || option == OPTION_PID)
        take_source(&options->source, option);
    else if (option == OPTION_POSTGRES)
        options->conninfo = parse_conninfo();
    else if (option == OPTION_FOR)
        options->seconds = parse_duration();
    else if (option == OPTION_INTERVAL)
        options->interval_ms = parse_interval_ms();
    else if (option == OPTION_EVICT)
        APPEND(options->evicted_paths, options->evicted_count, optarg);
    options->all |= option == OPTION_ALL;
    options->json |= option == OPTION_JSON;
    options->prometheus |= option == OPTION_PROMETHEUS;
    options->of_scouts |= option == OPTION_SCOUT;
}

struct options options_parse(int argc, char **argv, const char *own_names, enum operands operands)
{
    struct option known[COUNT_OF(all_options) + 1] = {0}, *end = known;
    FOR_EACH (option, all_options)
        if (option->val <= OPTION_PID ||
            value_is((struct span){option->name, strlen(option->name)}, own_names))
            *end++ = *option;
    struct options options = {0};
    for (int option; (option = options_next(argc, argv, known, operands)) != -1;)
        take_option(&options, option);
    if (operands == OPERANDS_NONE && optind < argc)
        fail_usage("%s takes no argument \"%s\"; did you mean --state FILE or --pid PID?", argv[0],
                   argv[optind]);
    if (operands == OPERANDS_PATH && optind + 1 < argc)
        fail_usage("%s takes one PATH, but \"%s\" is a second", argv[0], argv[optind + 1]);
    options.path = operands == OPERANDS_PATH ? argv[optind] : NULL;
    options.command = operands == OPERANDS_COMMAND && optind < argc ? argv + optind : NULL;
    return options;
}

void options_free(struct options *options)
{
    free(options->source.path);
    free(options->evicted_paths);
}
