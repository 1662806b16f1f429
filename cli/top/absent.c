/* Stands in for top.c in a build for a target that has no ncurses. */
#include "cli/commands.h"
#include "cli/shared/fail.h"

int top_command(int argc, char **argv)
{
    (void)argc;
    fail("%s was left out of this build, which has no ncurses; use: watch foreread stats", argv[0]);
}
