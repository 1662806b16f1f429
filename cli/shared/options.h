/* What the subcommands' option loops have in common. */
#pragma once

#include <getopt.h>
#include <stdbool.h>

/* Beyond any letter, so that getopt's errors can tell long options from short ones. */
enum { OPTION_HELP = 256, OPTION_STATE, OPTION_PID, OPTION_OWN };

// clang-format off
#define HELP_OPTION {"help", no_argument, NULL, OPTION_HELP}
#define SOURCE_OPTIONS {"state", required_argument, NULL, OPTION_STATE}, \
                       {"pid", required_argument, NULL, OPTION_PID}
// clang-format on

struct source;

/*
 * Returns the next of the command's own options, or -1. It deals with --help and with mistakes,
 * and stores --state and --pid in `source`. Without a source, options end at the first operand.
 */
int options_next(int argc, char **argv, const struct option *options, struct source *source);

/* Takes --state or --pid, just after options_next() has returned it for want of a source. */
void options_take_source(struct source *source, int option);

void options_refuse_operands(int argc, char **argv);

/* The value of --postgres, just after options_next() has returned that option. */
const char *options_conninfo(void);

/* The value of --for in seconds, just after options_next() has returned that option. */
double options_seconds(void);
