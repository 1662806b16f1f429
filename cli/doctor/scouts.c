/* Whether scouts run, and whether they should. */
#include <inttypes.h>

#include "cli/doctor/doctor.h"
#include "cli/doctor/finding.h"
#include "cli/names.h"
#include "cli/text.h"

static const char *const remedies[OBSTACLE_KINDS] = {
    [OBSTACLE_THREADS] = "Only such backends go without. An extension made the threads.",
    [OBSTACLE_OVERCOMMIT] = "Keep that setting and unset FOREREAD_SCOUT: a copy of a backend could "
                            "take memory that another is then refused.",
    [OBSTACLE_MEMORY] = "Leave the server some 100 MB more, and let it read /proc and "
                        "/sys/fs/cgroup. On ZFS there are no scouts.",
    [OBSTACLE_LARGE_BACKEND] = "Only such backends go without. Lower work_mem if they matter.",
    [OBSTACLE_PROCESSES] = "Raise TasksMax, pids.max or ulimit -u, to leave a tenth and 16 unused.",
    [OBSTACLE_CONFINEMENT] = "Allow the calls that foreread(7) lists, and mount /proc.",
    [OBSTACLE_FILTER] = "Allow the calls that foreread(7) lists, and restart the server.",
    [OBSTACLE_HUGE_PAGES] = "Use Linux 5.16 or later, or unset FOREREAD_SCOUT.",
    [OBSTACLE_OTHER_SCOUTS] = "Sessions then take turns. More processors or memory allow more.",
};

void check_scouts(bool switched_on, uint64_t sent, enum obstacle obstacle)
{
    if (obstacle != OBSTACLE_NONE && switched_on)
        found_advice(remedies[obstacle], "the last scout that was due stayed out: %s",
                     obstacle_name(obstacle).meaning);
    if (sent > 0)
        found_ok("%" PRIu64 " scouts have run", sent);
    else if (switched_on && obstacle == OBSTACLE_NONE)
        found_ok("no statement has needed a scout yet");
}

/* Waits on a fast disk do not get that reason. */
void suggest_scouts(const struct snapshot *snapshot)
{
    const uint64_t waits = snapshot->totals.counts[COUNT_WAITS];
    const uint64_t of_their_kind = snapshot->totals.waits_by_reason[REASON_ROW_BY_ROW];
    if (of_their_kind > waits / 2 && !snapshot_has_scouts_on(snapshot))
        found_advice("Read \"The scout\" in docs/postgres.md, and restart the server with "
                     "FOREREAD_SCOUT=on.",
                     "%" PRIu64 "%% of the waits were in statements that look up row after row, "
                     "as joins and cascades do",
                     scale(of_their_kind, 100, waits));
}
