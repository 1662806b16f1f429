/* Where the command starts. It hands over to the folder of the subcommand that was named. */
#include <locale.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/shared/names.h"
#include "cli/shared/options.h"
#include "cli/shared/text.h"
#include "include/os.h"
#include "include/version.h"

static const struct {
    const char *name;
    int (*run)(int argc, char **argv);
} commands[] = {
    {"run", run_command},    {"stats", stats_command},   {"top", top_command},
    {"on", mode_command},    {"off", mode_command},      {"observe", mode_command},
    {"reset", mode_command}, {"doctor", doctor_command}, {"trial", trial_command},
};

static int dispatch(int argc, char **argv)
{
    const char *name = argv[0];
    if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0)
        help_and_exit();
    if (strcmp(name, "--version") == 0 || strcmp(name, "-V") == 0) {
        printf("foreread %s\n", version_name(VERSION_NUMBER).text);
        return EXIT_SUCCESS;
    }
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(name, commands[i].name) != 0)
            continue;
        /* While it is ignored, no child leaves a status. `run` hands on what it was given. */
        if (commands[i].run != run_command)
            (void)signal(SIGCHLD, SIG_DFL);
        return commands[i].run(argc, argv);
    }
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (text_distance(name, commands[i].name) <= strlen(commands[i].name) / 3 + 1)
            fail_usage("unknown command \"%s\"; did you mean \"%s\"?", name, commands[i].name);
    fail_usage("unknown command \"%s\"; to start a program, use: foreread run -- COMMAND", name);
}

int main(int argc, char **argv)
{
    setlocale(LC_CTYPE, "");
    if (argc < 2)
        fail_usage(
            "a command is needed: doctor, trial, run, stats, top, on, off, observe or reset");
    finish(dispatch(argc - 1, argv + 1));
}

/* ---- What common/ and include/ need of any program that they are linked into ---- */

long os_call(long a, long b, long c, long d, long e, long f, long number)
{
    return syscall(number, a, b, c, d, e, f);
}

void check_failed(void)
{
    fail("an internal check failed; please report this");
}
