/*
 * Turns the counters into advice: which setting holds prefetching back, and whether scouts or a
 * trial are worth trying. It stays silent while little time is at stake.
 */
#include <inttypes.h>

#include "cli/doctor/checks.h"
#include "cli/doctor/finding.h"
#include "cli/shared/names.h"
#include "cli/shared/postgres/file_name.h"
#include "cli/shared/process.h"
#include "cli/shared/text.h"

/* ---- Whether scouts run, and whether they should ---- */

static const char *const obstacle_remedies[OBSTACLE_KINDS] = {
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
        found_advice(obstacle_remedies[obstacle], "the last scout that was due stayed out: %s",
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
static void suggest_scouts(const struct snapshot *snapshot)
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

/* ---- Why reads waited ---- */

/* Any scan has a few waits of every kind. */
enum { LEAST_WAITS = 32, LEAST_PERCENT = 10 };
/* A server that has only started and idled has waited for less. */
#define LEAST_AT_STAKE_NS (250 * MILLISECOND)

static const char *const reason_remedies[REASON_KINDS] = {
    [REASON_TOO_THIN] = "Raise FOREREAD_OVERREAD, if the device has bandwidth to spare.",
    [REASON_RATE] = "Raise FOREREAD_RATE.",
    [REASON_MEMORY] = "Give the program more memory.",
    [REASON_NO_ROOM] = "Give the program enough memory for the files that it reads at random.",
    [REASON_EXCLUDED] = "Add the files to FOREREAD_INCLUDE, or take them out of FOREREAD_EXCLUDE.",
};

static void advise(const struct snapshot *snapshot, uint32_t reason, uint64_t waits)
{
    const struct total_view *worst = &snapshot->other;
    for (const struct total_view *file = snapshot->files;
         file < snapshot->files + snapshot->file_count; file++)
        if (!is_wal_segment(file->name) &&
            file->waits_by_reason[reason] > worst->waits_by_reason[reason])
            worst = file;
    found_advice(reason_remedies[reason], "%" PRIu64 "%% of the waits were because %s%s%s",
                 scale(waits, 100, snapshot->totals.counts[COUNT_WAITS]),
                 reason_name(reason).meaning, worst->serial ? ", most of all in " : "",
                 worst->serial ? worst->name : "");
}

static void check_reasons(const struct snapshot *snapshot)
{
    uint64_t waits[REASON_KINDS];
    for (uint32_t i = 0; i < REASON_KINDS; i++)
        waits[i] = reason_remedies[i] ? snapshot->totals.waits_by_reason[i] : 0;
    /* Our own recipe leaves the log out. */
    for (size_t i = 0; i < snapshot->file_count; i++)
        if (is_wal_segment(snapshot->files[i].name))
            waits[REASON_EXCLUDED] =
                excess(waits[REASON_EXCLUDED], snapshot->files[i].waits_by_reason[REASON_EXCLUDED]);
    const uint64_t bar =
        most(LEAST_WAITS, scale(snapshot->totals.counts[COUNT_WAITS], LEAST_PERCENT, 100));
    for (;;) {
        const uint32_t commonest = commonest_reason(waits);
        if (waits[commonest] < bar)
            return;
        advise(snapshot, commonest, waits[commonest]);
        waits[commonest] = 0;
    }
}

/* Every start and every new session reads the catalogs, which says nothing of the work. */
static bool has_waited_for_data(const struct snapshot *snapshot)
{
    uint64_t wait_ns = snapshot->totals.counts[COUNT_WAIT_NS], catalog_ns = 0;
    for (size_t i = 0; i < snapshot->file_count; i++)
        if (is_catalog(snapshot->files[i].name) || is_wal_segment(snapshot->files[i].name))
            catalog_ns += snapshot->files[i].activity.counts[COUNT_WAIT_NS];
    const uint64_t small_ns = scale(snapshot->other.activity.counts[COUNT_WAIT_NS],
                                    snapshot->other.waits_by_reason[REASON_SMALL_FILE],
                                    snapshot->other.activity.counts[COUNT_WAITS]);
    return excess(wait_ns, catalog_ns + small_ns) >= LEAST_AT_STAKE_NS;
}

void check_waits(const struct snapshot *snapshot, enum mode mode)
{
    const uint64_t *counts = snapshot->totals.counts;
    const uint64_t bar_ns =
        most(percent_of(counts[COUNT_WAIT_NS], LEAST_PERCENT), LEAST_AT_STAKE_NS);
    if (mode == MODE_ON && (int64_t)counts[COUNT_SAVED_NS] < 0 && -counts[COUNT_SAVED_NS] > bar_ns)
        found_advice("Run `foreread off`, or measure it with `foreread trial --for 10m`.",
                     "prefetching has cost about %s more than it saved",
                     brief_time(-counts[COUNT_SAVED_NS]).text);
    if (!has_waited_for_data(snapshot))
        return;
    if (mode == MODE_OBSERVE && counts[COUNT_SAVABLE_NS] > bar_ns)
        found_advice("Measure it with `foreread trial --for 10m`, and if it is faster, run "
                     "`foreread on`.",
                     "prefetching could have saved at most %s of %s of waiting",
                     brief_time(counts[COUNT_SAVABLE_NS]).text,
                     brief_time(counts[COUNT_WAIT_NS]).text);
    suggest_scouts(snapshot);
    check_reasons(snapshot);
}

void check_unseen_waits(const struct process_view *process)
{
    const uint64_t faults = process_major_faults(process->pid);
    if (unseen_faults_matter(faults, process->activity.counts))
        found_note(
            "If it maps its data, have it read that instead, as SQLite does with mmap_size=0.",
            "%s of its page faults waited for the device: what is read through mmap, code "
            "included, cannot be seen or prefetched",
            brief_count(faults).text);
}
