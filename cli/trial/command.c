/*
 * A trial of a command: it is run again and again, with and without the library. In a trial of
 * scouts all runs have the library, and FOREREAD_SCOUT tells the arms apart.
 */
#include <math.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/shared/capture.h"
#include "cli/shared/clock.h"
#include "cli/shared/environment.h"
#include "cli/shared/launch.h"
#include "cli/shared/memory.h"
#include "cli/shared/names.h"
#include "cli/shared/text.h"
#include "cli/trial/pairs.h"
#include "cli/trial/timed_run.h"

/* With fewer, a settled answer may be luck, and so may outputs that agree. */
enum { PAIRS_TO_SETTLE = 5, MOST_PAIRS_OF_RUNS = 30 };

struct trial {
    const struct options *request;
    struct trial_result *result;
    enum scout_setting scouts; /* of the arm that has them, in a trial of scouts */
    bool coldness_unchecked;
    bool left_processes;
    struct series series;
    uint64_t output_hashes[MOST_PAIRS_OF_RUNS][ARMS];
};

static void announce(const struct options *request)
{
    warn_user("%s will now be run many times, up to %d, so it must be safe to repeat.",
              request->command[0], 2 * MOST_PAIRS_OF_RUNS + 1);
    warn_user("The trial ends when the answer is clear, or after about %s. Ctrl-C ends it sooner.",
              brief_seconds(request->seconds).text);
    for (size_t i = 0; i < request->evicted_count; i++)
        warn_user("Before each run, %s is dropped from the page cache, for all programs.",
                  request->evicted_paths[i]);
}

/* With --scout the user has asked for scouts, unless FOREREAD_SCOUT says otherwise. */
static enum scout_setting choose_scouts(void)
{
    const struct setting *const setting = &settings_table[SETTING_SCOUT];
    const char *const value = getenv(setting->variable);
    struct settings settings = {.scout = SCOUT_ON};
    if (!settings_apply(&settings, setting, value) || settings.scout == SCOUT_OFF)
        fail("FOREREAD_SCOUT=\"%s\" does not allow scouts; unset it, or give on or session", value);
    return settings.scout;
}

static struct timed_run run_cold(struct trial *trial, enum arm arm)
{
    const struct options *request = trial->request;
    for (size_t i = 0; i < request->evicted_count; i++)
        trial->coldness_unchecked |= !evict_path(request->evicted_paths[i]);
    if (request->of_scouts)
        setenv(settings_table[SETTING_SCOUT].variable,
               scout_setting_name(arm == ARM_WITH ? trial->scouts : SCOUT_OFF), 1);
    const bool with_library = arm == ARM_WITH || request->of_scouts;
    const struct timed_run run =
        trial_interruption ? (struct timed_run){0} : timed_run(request->command, with_library);
    trial->left_processes |= run.left_processes;
    if (run.wait_status == 0 || trial_interruption)
        return run;
    const bool exited = WIFEXITED(run.wait_status);
    fail("%s failed %s %s, with %s %d%s%s", request->command[0],
         arm == ARM_WITH ? "with" : "without", result_tried(trial->result),
         exited ? "exit status" : "signal",
         exited ? WEXITSTATUS(run.wait_status) : WTERMSIG(run.wait_status),
         run.complaint[0] ? ": " : "", run.complaint);
}

/* With the user's own state file, an earlier `foreread off` would make both arms alike. */
static void check_commanded_mode(void)
{
    const struct settings settings = environment_settings();
    const char *cause;
    const int fd = settings.state[0] ? state_file_open(settings.state, STATE_TO_READ, &cause) : -1;
    if (fd < 0)
        return;
    struct snapshot *snapshot = snapshot_take_or_fail(fd);
    if (snapshot->commanded_mode > MODE_ON)
        fail("nothing would be prefetched, since `foreread %s` was run on %s; unset FOREREAD_STATE",
             mode_name(snapshot->commanded_mode), settings.state);
    free(snapshot);
    close(fd);
}

/* If the rehearsal sent no scout, both arms would be alike. */
static void check_scouts_ran(const struct trial *trial, const struct snapshot *seen)
{
    if (seen->totals.scouts > 0 || trial_interruption)
        return;
    if (seen->totals.scout_obstacle != OBSTACLE_NONE)
        fail("no scout ran in a first run: %s", obstacle_name(seen->totals.scout_obstacle).meaning);
    if (seen->process_count > 0 && seen->processes[0].mode != MODE_ON)
        fail("no scout ran in a first run: FOREREAD_MODE is %s",
             mode_name(seen->processes[0].mode));
    fail("no scout ran in a first run. The command must itself start PostgreSQL, and look up row "
         "after row in data that is not cached%s. For a server that is running, use: foreread "
         "trial --scout --for 10m",
         trial->scouts == SCOUT_SESSION ? ", with foreread.scout on" : "");
}

/* It is not timed. It brings the program into the cache, and shows what the library sees of it. */
static void rehearse(struct trial *trial)
{
    const char *const variable = settings_table[SETTING_STATE].variable;
    const char *const given = getenv(variable);
    char *users_state = given ? text_copy(given) : NULL;
    const int fd = temporary_state_open();
    const struct timed_run run = run_cold(trial, ARM_WITH);
    struct snapshot *seen = snapshot_take_or_fail(fd);
    close(fd);
    temporary_state_remove();
    if (users_state)
        setenv(variable, users_state, 1);
    else
        unsetenv(variable);
    if (seen->totals.processes == 0 && !trial_interruption)
        fail("no process used the library; see: foreread doctor %s%s%s", trial->request->command[0],
             run.complaint[0] ? ". It said: " : "", run.complaint);
    if (trial->request->of_scouts)
        check_scouts_ran(trial, seen);
    if (seen->process_count > 0 && seen->processes[0].mode != MODE_ON)
        result_note(trial->result, "FOREREAD_MODE is %s, so nothing was prefetched.",
                    mode_name(seen->processes[0].mode));
    result_note_scouts(trial->result, seen, seen->totals.scouts);
    free(seen);
    free(users_state);
}

static void run_pair(struct trial *trial)
{
    struct trial_result *result = trial->result;
    struct arm_totals arms[ARMS];
    enum arm arm = draw_first_arm();
    for (int turn = 0; turn < ARMS; turn++, arm = !arm) {
        const struct timed_run run = run_cold(trial, arm);
        if (trial_interruption)
            return;
        trial->series.pairs[result->pairs][arm] = (struct effort){1, run.seconds};
        trial->output_hashes[result->pairs][arm] = run.output_hash;
        arms[arm] = (struct arm_totals){run.seconds, run.device_bytes, NAN, NAN, NAN};
    }
    result_add_arms(result, arms);
    result->comparison = compare_arms(&trial->series, 1, result->pairs);
    result_show_progress(result, MOST_PAIRS_OF_RUNS);
}

static bool printed_alike(const struct trial *trial, enum arm arm)
{
    for (size_t pair = 0; pair < trial->result->pairs; pair++)
        if (trial->output_hashes[pair][arm] != trial->output_hashes[0][ARM_WITHOUT])
            return false;
    return true;
}

static void check_runs(const struct trial *trial)
{
    struct trial_result *result = trial->result;
    if (result->pairs < LEAST_PAIRS)
        return;
    if (trial->left_processes)
        result_note(result, "It left processes running in the background. Their time does not "
                            "count, and the output was not compared.");
    else if (!printed_alike(trial, ARM_WITHOUT))
        result_note(result, "Its output changes from run to run, so only its exit status was "
                            "compared.");
    else if (!printed_alike(trial, ARM_WITH))
        fail("the runs did not end alike: the output was always the same without %s, and "
             "differed with %s. Unless it prints its own time or environment, please report this",
             result_tried(trial->result), trial->request->of_scouts ? "them" : "it");
    if (result->arms[ARM_WITHOUT].device_bytes == 0)
        result_note(result,
                    "It read nothing from a device, so there was nothing to gain. %s If a server "
                    "reads for it, try that with --for.",
                    trial->request->evicted_count ? "Does it read what --evict names?"
                                                  : "Use --evict to start it cold.");
    else if (trial->coldness_unchecked)
        result_note(result, "It could not be checked that the runs started cold: that takes the "
                            "files' owner, or root.");
}

void trial_of_command(const struct options *request, struct trial_result *result)
{
    struct trial trial = {.request = request, .result = result};
    result->measure = MEASURE_COMMAND;
    environment_warn_of_unknown_names();
    if (request->of_scouts)
        trial.scouts = choose_scouts();
    library_preload();
    check_commanded_mode();
    announce(request);
    const double deadline = clock_seconds() + request->seconds;
    rehearse(&trial);
    while (!trial_interruption && result->pairs < MOST_PAIRS_OF_RUNS &&
           (result->pairs < LEAST_PAIRS || clock_seconds() < deadline) &&
           (result->pairs < PAIRS_TO_SETTLE || !comparison_is_settled(&result->comparison)))
        run_pair(&trial);
    check_runs(&trial);
}
