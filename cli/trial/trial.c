/*
 * `foreread trial` measures whether prefetching helps. This file checks which kind of trial the
 * command line asks for, starts it, and prints what it found.
 */
#include <stdlib.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/shared/launch.h"
#include "cli/shared/options.h"
#include "cli/trial/pairs.h"
#include "common/settings.h"

enum { USUAL_SECONDS = 600 };

static void check_kind(const struct options *request)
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

/* With `--evict *.db --`, the second file would be taken for the command. */
static void check_evicted_paths(const struct options *request)
{
    char **const command = request->command;
    if (!command || request->evicted_count == 0 || strcmp(command[-1], "--") == 0)
        return;
    for (char **word = command; *word; word++)
        if (strcmp(*word, "--") == 0)
            fail_usage("\"%s\" stands before the --; give each path its own --evict", command[0]);
}

int trial_command(int argc, char **argv)
{
    struct options request =
        options_parse(argc, argv, "evict for postgres scout json", OPERANDS_COMMAND);
    check_evicted_paths(&request);
    check_kind(&request);
    request.seconds = request.seconds > 0 ? request.seconds : USUAL_SECONDS;
    struct trial_result result = {.of_scouts = request.of_scouts,
                                  .comparison = compare_arms(NULL, 0, 0)};
    catch_interruptions();
    if (request.command)
        trial_of_command(&request, &result);
    else
        trial_of_server(&request, &result);
    if (trial_interruption)
        result_note(&result, "The trial was interrupted.");
    (request.json ? result_print_json : result_print)(&result);
    result_free(&result);
    options_free(&request);
    if (trial_interruption && fflush(stdout) == 0)
        child_imitate(trial_interruption); /* the status of one that this signal has killed */
    return EXIT_SUCCESS;
}
