#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/run/report.h"
#include "cli/shared/environment.h"
#include "cli/shared/launch.h"
#include "cli/shared/library.h"
#include "cli/shared/names.h"
#include "cli/shared/options.h"
#include "cli/shared/text.h"
#include "common/state_file.h"

/* As env(1) and timeout(1) have it, to tell our failures from the command's. */
enum { EXIT_NOT_STARTED = 125 };
enum { OPTION_REPORT = OPTION_OWN, OPTION_FIRST_SETTING };

struct request {
    bool report;
    bool given[SETTING_COUNT];
};

static struct request parse_options(int argc, char **argv)
{
    struct option options[SETTING_COUNT + 3] = {HELP_OPTION,
                                                {"report", no_argument, NULL, OPTION_REPORT}};
    for (int i = 0; i < SETTING_COUNT; i++)
        options[2 + i] = (struct option){settings_table[i].flag, required_argument, NULL,
                                         OPTION_FIRST_SETTING + i};
    struct request request = {0};
    struct settings scratch;
    for (int option; (option = options_next(argc, argv, options, NULL)) != -1;) {
        if (option == OPTION_REPORT) {
            request.report = true;
            continue;
        }
        const int id = option - OPTION_FIRST_SETTING;
        const struct setting *setting = &settings_table[id];
        if (strncmp(optarg, "--", 2) == 0)
            fail_usage("--%s needs a value", setting->flag);
        /* A repeated list grows, as with tar and rsync. */
        const bool extends = request.given[id] && (id == SETTING_INCLUDE || id == SETTING_EXCLUDE);
        char *value = extends ? text_format("%s:%s", getenv(setting->variable), optarg)
                              : allocated(strdup(optarg));
        if (!settings_apply(&scratch, setting, value))
            fail_usage("--%s \"%s\": expected %s", setting->flag, optarg, setting->accepted);
        setenv(setting->variable, value, 1);
        free(value);
        request.given[id] = true;
    }
    if (optind == argc)
        fail_usage("run needs a command: foreread run [options] -- COMMAND");
    return request;
}

/* The command's children may start in other directories. */
static void make_state_absolute(struct settings *settings)
{
    if (settings->state[0] == '/')
        return;
    const struct setting *setting = &settings_table[SETTING_STATE];
    char *directory = getcwd(NULL, 0);
    if (!directory)
        fail("state file %s: the current directory is gone", settings->state);
    char *path = text_format("%s/%s", directory, settings->state);
    if (!settings_apply(settings, setting, path))
        fail("state file %s: its name is too long", path);
    setenv(setting->variable, path, 1);
    free(path);
    free(directory);
}

static void check_state(const struct settings *settings)
{
    const char *cause;
    const int fd = state_file_open(settings->state, STATE_AS_HOST, &cause);
    if (fd < 0)
        fail("state file %s: %s", settings->state, cause);
    uint32_t commanded = 0;
    if (pread(fd, &commanded, sizeof commanded, offsetof(struct state_header, commanded_mode)) >
            0 &&
        commanded != 0 && commanded != settings->mode)
        warn_user("the mode is %s, since `foreread %s` was run on %s; `foreread reset` ends that",
                  mode_name(commanded), mode_name(commanded), settings->state);
    close(fd);
}

int run_command(int argc, char **argv)
{
    fail_with_status(EXIT_NOT_STARTED);
    const struct request request = parse_options(argc, argv);
    environment_warn_of_unknown_names();
    library_preload();

    /* A bad variable, unlike a bad flag, is left to the library: it says so, and the host runs. */
    struct settings settings;
    settings_set_defaults(&settings);
    for (size_t i = 0; i < SETTING_COUNT; i++)
        settings_apply(&settings, &settings_table[i], getenv(settings_table[i].variable));
    if (settings.state[0]) {
        make_state_absolute(&settings);
        if (request.given[SETTING_STATE])
            check_state(&settings);
    }
    if (request.report)
        report_on_command(argv + optind, settings.state);
    child_exec(argv + optind);
}
