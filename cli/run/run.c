/*
 * `foreread run` starts a command with the library preloaded, and with its flags turned into
 * FOREREAD_ variables. It becomes that command, unless it must stay behind for --report.
 */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/shared/capture.h"
#include "cli/shared/environment.h"
#include "cli/shared/launch.h"
#include "cli/shared/memory.h"
#include "cli/shared/names.h"
#include "cli/shared/options.h"
#include "cli/shared/table.h"
#include "cli/shared/text.h"

/* As env(1) and timeout(1) have it, to tell our failures from the command's. */
enum { EXIT_NOT_STARTED = 125 };
enum { OPTION_REPORT = OPTION_HELP + 1, OPTION_FIRST_SETTING };

struct request {
    bool report;
    bool given[SETTING_COUNT];
};

static struct request parse_options(int argc, char **argv)
{
    struct option options[SETTING_COUNT + 3] = {{"help", no_argument, NULL, OPTION_HELP},
                                                {"report", no_argument, NULL, OPTION_REPORT}};
    for (int i = 0; i < SETTING_COUNT; i++)
        options[2 + i] = (struct option){settings_table[i].flag, required_argument, NULL,
                                         OPTION_FIRST_SETTING + i};
    struct request request = {0};
    struct settings scratch;
    for (int option; (option = options_next(argc, argv, options, OPERANDS_COMMAND)) != -1;) {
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
        char *value =
            extends ? text_format("%s:%s", getenv(setting->variable), optarg) : text_copy(optarg);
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

/* ---- --report ---- */

/* The terminal signals the whole group, and so the child too; but a hangup only the leader. */
static bool reached_only_us(const siginfo_t *signal, pid_t child)
{
    if (signal->si_code == SI_KERNEL)
        return signal->si_signo == SIGALRM || (signal->si_signo == SIGHUP && getsid(0) == getpid());
    return signal->si_pid != child;
}

/* Runs the command and passes signals on to it. Returns its wait status, with signals blocked. */
static int child_supervise(char **command)
{
    sigset_t awaited;
    sigset_t inherited;
    sigfillset(&awaited);
    /* Job control must stop us along with the child. */
    sigdelset(&awaited, SIGTSTP);
    sigdelset(&awaited, SIGTTIN);
    sigdelset(&awaited, SIGTTOU);
    sigprocmask(SIG_BLOCK, &awaited, &inherited);
    const sighandler_t inherited_reaping = signal(SIGCHLD, SIG_DFL);

    const pid_t child = fork();
    if (child < 0)
        fail("cannot start %s: %s", command[0], strerror(errno));
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL); /* the one signal that cannot be passed on */
        signal(SIGCHLD, inherited_reaping);
        sigprocmask(SIG_SETMASK, &inherited, NULL);
        child_exec(command);
    }
    for (;;) {
        siginfo_t received;
        int status;
        if (sigwaitinfo(&awaited, &received) < 0)
            continue;
        if (received.si_signo != SIGCHLD && reached_only_us(&received, child))
            kill(child, received.si_signo);
        if (waitpid(child, &status, WNOHANG) == child)
            return status;
    }
}

enum { FILES_SHOWN = 10 };

/* A read that waits may bring a large readahead, and a copy the whole file. */
static bool unseen_input_matters(uint64_t input_bytes, const uint64_t counts[COUNTER_KINDS])
{
    const uint64_t most_bytes_per_ns = 16;
    const uint64_t explained = counts[COUNT_HINTED_BYTES] + counts[COUNT_READS] * MIB / 4 +
                               counts[COUNT_WAIT_NS] * most_bytes_per_ns;
    return input_bytes > explained + MIB;
}

static void print_unseen(const uint64_t counts[COUNTER_KINDS])
{
    struct rusage usage;
    getrusage(RUSAGE_CHILDREN, &usage);
    const uint64_t faults = (uint64_t)usage.ru_majflt, input = (uint64_t)usage.ru_inblock * 512;
    if (unseen_faults_matter(faults, counts))
        fprintf(stderr,
                "Unseen    %s page faults waited for the device: what is read through mmap\n"
                "          cannot be seen or prefetched\n",
                brief_count(faults).text);
    else if (unseen_input_matters(input, counts))
        fprintf(stderr,
                "Unseen    %s came from devices, mostly in ways that cannot be prefetched for:\n"
                "          mmap, direct I/O, io_uring, sendfile, lines of stdio, or directories\n",
                brief_bytes(input).text);
}

static void print_report(const struct snapshot *run, const struct snapshot *before,
                         const char *program)
{
    if (run->totals.processes == 0) {
        warn_user("no process used the library; see: foreread doctor %s", program);
        return;
    }
    fprintf(stderr, "foreread: the command ran for %s",
            brief_time(run->taken_ns - before->taken_ns).text);
    if (run->process_count > 0)
        fprintf(stderr, " in mode %s", mode_name(run->processes[0].mode));
    fputc('\n', stderr);
    if (run->live_count > 0)
        fprintf(stderr, "It left %zu process%s running.\n", run->live_count,
                text_es(run->live_count));
    if (before->live_count > 0)
        fprintf(stderr, "The totals include %zu other process%s using the state file.\n",
                before->live_count, text_es(before->live_count));
    table_totals(stderr, run);
    print_unseen(run->totals.counts);
    table_patterns(stderr, &run->totals);
    table_reasons(stderr, &run->totals, REASON_KINDS);
    table_devices(stderr, run, STATE_DEVICES);
    if (run->file_count > 0) {
        fputc('\n', stderr);
        table_files(stderr, run, FILES_SHOWN, true, terminal_columns(stderr));
    }
}

/*
 * The figures come from the state file, so it does not matter what the command does to its
 * standard error. With an empty `state_path`, a temporary state file is used.
 */
static _Noreturn void report_on_command(char **command, const char *state_path)
{
    const char *cause = NULL;
    const int fd =
        *state_path ? state_file_open(state_path, STATE_AS_HOST, &cause) : temporary_state_open();
    if (fd < 0)
        fail("state file %s: %s", state_path, cause);

    struct snapshot *before = snapshot_take_or_fail(fd);
    const int status = child_supervise(command);
    struct snapshot *run = snapshot_take(fd);
    temporary_state_remove();
    if (run) {
        snapshot_subtract(run, before);
        print_report(run, before, command[0]);
    } else {
        warn_user("there is no report: the state file has been cut short");
    }
    free(run);
    free(before);
    child_imitate(status);
}

int run_command(int argc, char **argv)
{
    fail_with_status(EXIT_NOT_STARTED);
    const struct request request = parse_options(argc, argv);
    environment_warn_of_unknown_names();
    library_preload();

    /* A bad variable, unlike a bad flag, is left to the library: it says so, and the host runs. */
    struct settings settings = environment_settings();
    if (settings.state[0]) {
        make_state_absolute(&settings);
        if (request.given[SETTING_STATE])
            check_state(&settings);
    }
    if (request.report)
        report_on_command(argv + optind, settings.state);
    child_exec(argv + optind);
}
