/* The command line of a subcommand. A mistake in it, or --help, ends the command. */
#pragma once

#include <getopt.h>
#include <stdbool.h>

#include "cli/shared/source.h"

/* What a subcommand takes beside its options. Options end where a command begins. */
enum operands { OPERANDS_NONE, OPERANDS_PATH, OPERANDS_COMMAND };

/* What was not given is 0. */
struct options {
    struct source source; /* --state or --pid */
    const char *conninfo; /* --postgres */
    double seconds;       /* --for */
    int interval_ms;
    char **evicted_paths;
    size_t evicted_count;
    bool all;
    bool json;
    bool prometheus;
    bool of_scouts; /* --scout */
    const char *path;
    char **command;
};

/* It accepts --help, --state, --pid, and the options in `own_names`, which spaces separate. */
struct options options_parse(int argc, char **argv, const char *own_names, enum operands operands);
void options_free(struct options *options);

/* It lies beyond any letter, so that getopt's errors can tell long options from short ones. */
enum { OPTION_HELP = 256 };

/* For a subcommand with a table of its own: returns the next option, or -1 after the last. */
int options_next(int argc, char **argv, const struct option *known, enum operands operands);

_Noreturn void help_and_exit(void);
