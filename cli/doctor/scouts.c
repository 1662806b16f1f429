/* Whether scouts run, and whether they should. */
#include <inttypes.h>

#include "cli/doctor/checks.h"
#include "cli/doctor/finding.h"
#include "cli/shared/names.h"
#include "cli/shared/text.h"

static const char *const remedies[OBSTACLE_KINDS] = {
    [OBSTACLE_THREADS] = "Only such backends go without. An extension made the threads.",
    [OBSTACLE_OVERCOMMIT] =
        ("Keep that setting and unset FOREREAD_SCOUT: a copy of a backend could "
         "take memory that another is then refused."),
    [OBSTACLE_MEMORY] = ("Leave the server some 100 MB more, and let it read /proc and "
                         "/sys/fs/cgroup. On ZFS there are no scouts."),
    [OBSTACLE_LARGE_BACKEND] = "Only such backends go without. Lower work_mem if they matter.",
    [OBSTACLE_PROCESSES] = "Raise TasksMax, pids.max or ulimit -u, to leave a tenth and 16 unused.",
    [OBSTACLE_CONFINEMENT] = "Allow the calls that foreread(7) lists, and mount /proc.",
    [OBSTACLE_FILTER] = "Allow the calls that foreread(7) lists, and restart the server.",
    [OBSTACLE_HUGE_PAGES] = "Use Linux 5.16 or later, or unset FOREREAD_SCOUT.",
    [OBSTACLE_OTHER_SCOUTS] = "Sessions take turns, so this passes by itself.",
};

void check_scouts(enum scout_setting setting, uint64_t sent, enum obstacle obstacle)
{
    if (obstacle != OBSTACLE_NONE && setting != SCOUT_OFF)
        found_advice(remedies[obstacle], "the last scout that was due stayed out: %s",
                     obstacle_name(obstacle).meaning);
    if (sent > 0)
        found_ok("%" PRIu64 " scouts have run", sent);
    else if (setting != SCOUT_OFF && obstacle == OBSTACLE_NONE)
        found_ok("no statement has needed a scout yet, in a session where foreread.scout is %s",
                 setting == SCOUT_SESSION ? "on" : "on or unset");
}

#define NEXT_LINE "\n            "
#define ALLOW_AND_MEASURE                                                  \
    "For each role that runs such statements: " ALLOW_SCOUTS_SQL NEXT_LINE \
    "Then measure its new sessions with `foreread trial --scout --for 10m`."

/* Waits on a fast disk do not get that reason. */
void suggest_scouts(const struct snapshot *snapshot)
{
    static const char *const next_steps[] = {
        [SCOUT_OFF] =
            "Read \"The scout\" in docs/postgres.md, and restart the server with" NEXT_LINE
            "FOREREAD_SCOUT=session (FOREREAD_SCOUT=on is for all sessions)." NEXT_LINE
                ALLOW_AND_MEASURE,
        [SCOUT_SESSION] = ALLOW_AND_MEASURE,
    };
    const uint64_t waits = snapshot->totals.counts[COUNT_WAITS];
    const uint64_t of_their_kind = snapshot->totals.waits_by_reason[REASON_ROW_BY_ROW];
    const enum scout_setting setting = snapshot_scout_setting(snapshot);
    if (of_their_kind > waits / 2 && setting != SCOUT_ON)
        found_advice(next_steps[setting],
                     "%" PRIu64 "%% of the waits were in statements that look up row after row, "
                     "as joins and cascades do",
                     scale(of_their_kind, 100, waits));
}
