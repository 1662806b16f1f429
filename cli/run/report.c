/* The figures come from the state file, so it does not matter what the command does to stderr. */
#include "cli/run/report.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "cli/shared/launch.h"
#include "cli/shared/names.h"
#include "cli/shared/table.h"
#include "cli/shared/temporary_state.h"
#include "cli/shared/text.h"
#include "cli/shared/unseen.h"
#include "common/state_file.h"

enum { FILES_SHOWN = 10 };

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
        table_files(stderr, run, FILES_SHOWN, true, table_columns_of(stderr));
    }
}

void report_on_command(char **command, const char *state_path)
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
