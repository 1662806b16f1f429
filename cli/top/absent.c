/* Stands in for top.c in a build without ncurses. */
#include "cli/commands.h"
#include "cli/shared/fail.h"

int top_command(int argc, char **argv)
{
    (void)argc;
    fail("%s needs ncurses: install libncurses-dev and build again, or use: watch foreread stats",
         argv[0]);
}
