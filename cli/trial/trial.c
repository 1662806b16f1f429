/* foreread trial: its command line, and how it ends. */
#include "cli/trial/result.h"

#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "cli/commands.h"
#include "cli/shared/launch.h"
#include "cli/shared/options.h"
#include "cli/shared/text.h"
#include "common/settings.h"

enum { OPTION_EVICT = OPTION_OWN, OPTION_FOR, OPTION_POSTGRES, OPTION_SCOUT, OPTION_JSON };
enum { USUAL_SECONDS = 600 };

volatile sig_atomic_t trial_interruption;

enum arm draw_first_arm(void)
{
    uint8_t byte;
    if (getrandom(&byte, sizeof byte, 0) != sizeof byte)
        fail("cannot draw a random order: %m");
    return byte % ARMS;
}

static void check_kind(const struct trial_request *request)
{
    const bool names_server = request->conninfo || request->source.path || request->source.pid;
    /* The flag of `foreread run` takes a value, which here would be taken for the command. */
    if (request->of_scouts && request->command && strcmp(request->command[-1], "--scout") == 0 &&
        value_is((struct span){request->command[0], strlen(request->command[0])}, "on session off"))
        fail_usage("the --scout of trial takes no value");
    if (request->command && names_server)
        fail_usage("a trial is of a command or of a running server: --postgres, --state and --pid "
                   "go with no command");
    if (!request->command && request->evicted_count > 0)
        fail_usage("--evict needs a command: foreread trial --evict PATH -- COMMAND");
    if (!request->command && request->seconds == 0)
        fail_usage("trial needs a command, or a time for which to try a running server: "
                   "foreread trial --for 10m");
}

/* Returns whether JSON is wanted. */
static bool parse_options(int argc, char **argv, struct trial_request *request)
{
    static const struct option options[] = {HELP_OPTION,
                                            SOURCE_OPTIONS,
                                            {"evict", required_argument, NULL, OPTION_EVICT},
                                            {"for", required_argument, NULL, OPTION_FOR},
                                            {"postgres", required_argument, NULL, OPTION_POSTGRES},
                                            {"scout", no_argument, NULL, OPTION_SCOUT},
                                            {"json", no_argument, NULL, OPTION_JSON},
                                            {0}};
    bool json = false;
    request->evicted_paths = allocated(calloc((size_t)argc, sizeof *request->evicted_paths));
    for (int option; (option = options_next(argc, argv, options, NULL)) != -1;) {
        if (option == OPTION_EVICT && strcmp(optarg, "--") == 0)
            fail_usage("--evict needs a file or a directory");
        else if (option == OPTION_EVICT)
            request->evicted_paths[request->evicted_count++] = optarg;
        else if (option == OPTION_FOR)
            request->seconds = options_seconds();
        else if (option == OPTION_POSTGRES)
            request->conninfo = options_conninfo();
        else if (option == OPTION_SCOUT)
            request->of_scouts = true;
        else if (option == OPTION_JSON)
            json = true;
        else
            options_take_source(&request->source, option);
    }
    /* With `--evict *.db --`, the second file would be taken for the command. */
    for (int i = optind; i < argc && strcmp(argv[optind - 1], "--") != 0; i++)
        if (strcmp(argv[i], "--") == 0 && request->evicted_count > 0)
            fail_usage("\"%s\" stands before the --; give each path its own --evict", argv[optind]);
    request->command = optind < argc ? argv + optind : NULL;
    check_kind(request);
    request->seconds = request->seconds > 0 ? request->seconds : USUAL_SECONDS;
    return json;
}

static void note_interruption(int signal_number)
{
    trial_interruption = signal_number;
}

/* The first lets the trial give the figures that it has. A second ends it at once. */
static void catch_interruptions(void)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    const struct sigaction action = {.sa_handler = note_interruption,
                                     .sa_flags = (int)SA_RESETHAND};
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++) {
        struct sigaction inherited;
        if (sigaction(signals[i], NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN)
            sigaction(signals[i], &action, NULL);
    }
}

int trial_command(int argc, char **argv)
{
    struct trial_request request = {0};
    const bool json = parse_options(argc, argv, &request);
    struct trial_result result = {.of_scouts = request.of_scouts,
                                  .comparison = compare_arms(NULL, 0, 0)};
    catch_interruptions();
    if (request.command)
        trial_of_command(&request, &result);
    else
        trial_of_server(&request, &result);
    if (trial_interruption)
        result_note(&result, "The trial was interrupted.");
    (json ? result_print_json : result_print)(&result);
    result_free(&result);
    free(request.evicted_paths);
    free(request.source.path);
    if (trial_interruption && fflush(stdout) == 0)
        child_imitate(trial_interruption); /* the status of one that this signal has killed */
    return EXIT_SUCCESS;
}
