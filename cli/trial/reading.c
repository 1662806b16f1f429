#include "cli/trial/reading.h"

#include <math.h>
#include <stdlib.h>

#include "cli/shared/clock.h"

struct reading *reading_take(int state_fd)
{
    struct snapshot *snapshot = snapshot_take_or_fail(state_fd);
    if (snapshot->damage)
        fail("the state file is damaged: %s; see foreread doctor", snapshot->damage);
    struct reading *reading = allocated(calloc(1, sizeof *reading));
    reading->seconds = clock_seconds();
    reading->totals = snapshot->totals;
    for (size_t i = 0; i < snapshot->live_count; i++)
        if (process_usage_of(snapshot->processes[i].pid,
                             &reading->processes[reading->process_count]))
            reading->process_count++;
    free(snapshot);
    return reading;
}

static bool has_process(const struct reading *reading, pid_t pid)
{
    for (size_t i = 0; i < reading->process_count; i++)
        if (reading->processes[i].pid == pid)
            return true;
    return false;
}

/* What a process used in all has gone to its parent when it has ended, if that is among them. */
static struct process_usage usage_since(const struct reading *now, const struct reading *before)
{
    struct process_usage sum = {0};
    for (size_t i = 0; i < now->process_count; i++) {
        sum.processor_seconds += now->processes[i].processor_seconds;
        sum.device_bytes += now->processes[i].device_bytes;
    }
    for (size_t i = 0; i < before->process_count; i++) {
        const struct process_usage *process = &before->processes[i];
        if (!has_process(now, process->pid) && !has_process(now, process->parent))
            continue;
        sum.processor_seconds -= process->processor_seconds;
        sum.device_bytes -= process->device_bytes;
    }
    return sum;
}

struct slice reading_since(const struct reading *now, const struct reading *before)
{
    double counts[FIRST_SIGNED_COUNTER];
    for (size_t i = 0; i < FIRST_SIGNED_COUNTER; i++)
        counts[i] = (double)excess(now->totals.counts[i], before->totals.counts[i]);
    const struct process_usage usage = usage_since(now, before);
    const double wait_seconds = counts[COUNT_WAIT_NS] / SECOND;
    /* The kernel's figure misses brief processes whose parent is not among them. */
    const double own_seconds =
        (counts[COUNT_HINT_NS] + (double)excess(now->totals.watch_ns, before->totals.watch_ns)) /
        SECOND;
    return (struct slice){{now->seconds - before->seconds,
                           usage.device_bytes < 0 ? 0 : usage.device_bytes, counts[COUNT_READS],
                           counts[COUNT_WAITS], wait_seconds},
                          wait_seconds + fmax(usage.processor_seconds, own_seconds)};
}
