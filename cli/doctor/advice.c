/* What the counters say is worth doing. */
#include <inttypes.h>

#include "cli/doctor/checks.h"
#include "cli/doctor/finding.h"
#include "cli/shared/names.h"
#include "cli/shared/postgres/file_name.h"
#include "cli/shared/process.h"
#include "cli/shared/text.h"
#include "cli/shared/unseen.h"

/* Any scan has a few waits of every kind. */
enum { LEAST_WAITS = 32, LEAST_PERCENT = 10 };
/* A server that has only started and idled has waited for less. */
#define LEAST_AT_STAKE_NS (250 * MILLISECOND)

static const char *const remedies[REASON_KINDS] = {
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
    found_advice(remedies[reason], "%" PRIu64 "%% of the waits were because %s%s%s",
                 scale(waits, 100, snapshot->totals.counts[COUNT_WAITS]),
                 reason_name(reason).meaning, worst->serial ? ", most of all in " : "",
                 worst->serial ? worst->name : "");
}

static void check_reasons(const struct snapshot *snapshot)
{
    uint64_t waits[REASON_KINDS];
    for (uint32_t i = 0; i < REASON_KINDS; i++)
        waits[i] = remedies[i] ? snapshot->totals.waits_by_reason[i] : 0;
    /* Our own recipe leaves the log out. */
    for (size_t i = 0; i < snapshot->file_count; i++)
        if (is_wal_segment(snapshot->files[i].name))
            waits[REASON_EXCLUDED] =
                excess(waits[REASON_EXCLUDED], snapshot->files[i].waits_by_reason[REASON_EXCLUDED]);
    const uint64_t bar =
        most(LEAST_WAITS, scale(snapshot->totals.counts[COUNT_WAITS], LEAST_PERCENT, 100));
    for (;;) {
        uint32_t commonest = 0;
        for (uint32_t i = 1; i < REASON_KINDS; i++)
            commonest = waits[i] > waits[commonest] ? i : commonest;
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
