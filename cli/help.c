#include "cli/help.h"

#include <stdio.h>
#include <stdlib.h>

#include "cli/fail.h"
#include "shim/settings/settings.h"

void help_and_exit(void)
{
    puts("Usage: foreread run [--report] [SETTING...] -- COMMAND [ARGUMENT...]\n"
         "       foreread stats [--json | --prometheus] [--state FILE | --pid PID]\n"
         "       foreread top [--interval SECONDS] [--state FILE | --pid PID]\n"
         "       foreread on | off | observe [--state FILE | --pid PID]\n"
         "       foreread doctor [--state FILE | --pid PID] [PATH]\n"
         "       foreread --help | --version\n"
         "\n"
         "Prefetches for a program by watching its reads.\n"
         "\n"
         "  run      start a command with the library preloaded; --report adds a summary\n"
         "  stats    print what the library has done, and why it holds back\n"
         "  top      show the same live, by process and file\n"
         "  on, off  switch prefetching in running processes\n"
         "  observe  make them fetch nothing, and estimate the waiting they could save\n"
         "  doctor   check a process, a program or a data path, and say what to do\n"
         "\n"
         "The state file is the one given by --state, the one that the process --pid uses,\n"
         "or else FOREREAD_STATE.\n"
         "\n"
         "Settings, as flags of run or as variables:");
    for (size_t i = 0; i < SETTING_COUNT; i++) {
        const struct setting *setting = &settings_table[i];
        const int width = printf("  --%s %s", setting->flag, setting->placeholder);
        printf("%*s%s (default: %s)\n      %s\n", 22 - width, "", setting->variable,
               setting->fallback, setting->meaning);
    }
    puts("\n"
         "Would it help?  foreread run --report --mode observe -- COMMAND\n"
         "See foreread(1) and foreread(7).");
    finish(EXIT_SUCCESS);
}
