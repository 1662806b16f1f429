#include "cli/shared/help.h"

#include <stdio.h>
#include <stdlib.h>

#include "cli/shared/fail.h"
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
