#include "cli/shared/snapshot.h"

#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "cli/shared/clock.h"
#include "cli/shared/damage.h"
#include "cli/shared/file_totals.h"
#include "cli/shared/liveness.h"
#include "cli/shared/names.h"
#include "cli/shared/text.h"
#include "cli/shared/warm_files.h"
#include "common/state_layout.h"

#define RECENT_NS UINT64_C(3000000000)

uint64_t wasted_bytes(const uint64_t counts[COUNTER_KINDS])
{
    return excess(counts[COUNT_HINTED_BYTES], counts[COUNT_USED_BYTES]);
}

void terminate_texts(struct state_settings *settings)
{
    settings->unknown_name[sizeof settings->unknown_name - 1] = '\0';
    settings->include[sizeof settings->include - 1] = '\0';
    settings->exclude[sizeof settings->exclude - 1] = '\0';
}

static bool is_recent(uint64_t then_ns, uint64_t now_ns)
{
    return then_ns > 0 && now_ns - then_ns < RECENT_NS;
}

static void copy_counts(uint64_t *copy, const _Atomic uint64_t *stored, size_t count)
{
    for (size_t i = 0; i < count; i++)
        copy[i] = stored[i];
}

bool activity_was_mostly_fetched(const struct activity *activity, uint64_t waits)
{
    enum { PAGES_USED_PER_WAIT = 10 };
    return activity->counts[COUNT_USED_BYTES] / PAGE_BYTES / PAGES_USED_PER_WAIT > waits;
}

struct activity activity_view(const struct state_activity *stored)
{
    struct activity activity = {
        .updated_ns = stored->updated_ns, .pattern = stored->pattern, .reason = stored->reason};
    copy_counts(activity.counts, stored->counts, COUNTER_KINDS);
    if (activity.reason != REASON_CACHED &&
        activity_was_mostly_fetched(&activity, activity.counts[COUNT_WAITS]))
        activity.reason = REASON_NONE;
    return activity;
}

static void view_totals(struct totals *totals, const struct state_header *header)
{
    copy_counts(totals->counts, header->totals, COUNTER_KINDS);
    copy_counts(totals->waits_by_reason, header->waits_by_reason, REASON_KINDS);
    copy_counts(totals->hinted_bytes_by_pattern, header->hinted_bytes_by_pattern, PATTERN_KINDS);
    totals->fallback_hints = header->fallback_hints;
    totals->internal_faults = header->internal_faults;
    totals->watch_ns = header->watch_ns;
    totals->scouts = header->scouts.sent;
    totals->scout_ns = header->scouts.spent_ns;
    totals->scout_obstacle = state_last_obstacle(&header->scouts);
    totals->processes = header->claims;
    totals->processes_unplaced = header->claims_unplaced;
}

static void name_device(struct device_view *view, dev_t number)
{
    char *link = text_format("/sys/dev/block/%u:%u", major(number), minor(number));
    char *target = realpath(link, NULL);
    snprintf(view->name, sizeof view->name, "%s", basename(target ? target : link));
    free(target);
    free(link);
}

static void add_device(struct snapshot *snapshot, const struct device *device)
{
    struct device_view *view = &snapshot->devices[snapshot->device_count];
    name_device(view, device->id - 1);
    /* Two racing processes may each have made a record, of which the first is used. */
    for (size_t i = 0; i < snapshot->device_count; i++)
        if (strcmp(snapshot->devices[i].name, view->name) == 0)
            return;
    view->latency_ns = device->latency_ns;
    view->bytes_per_second = device->limits[LIMIT_BYTES].per_second;
    view->requests_per_second = device->limits[LIMIT_REQUESTS].per_second;
    if (is_recent(device->census_started_ns, snapshot->taken_ns))
        view->scans = device->scans_before;
    snapshot->device_count++;
}

int compare_descending(uint64_t a, uint64_t b)
{
    return (a < b) - (a > b);
}

static int busier_first(const struct activity *a, const struct activity *b)
{
    static const enum counter order[] = {COUNT_HINTED_BYTES, COUNT_WAITS, COUNT_READS};
    for (size_t i = 0; i < sizeof order / sizeof *order; i++)
        if (a->counts[order[i]] != b->counts[order[i]])
            return compare_descending(a->counts[order[i]], b->counts[order[i]]);
    return 0;
}

static int compare_files(const void *left, const void *right)
{
    const struct file_view *a = left;
    const struct file_view *b = right;
    const int order = busier_first(&a->activity, &b->activity);
    return order ? order : strcmp(a->name, b->name);
}

static int compare_processes(const void *left, const void *right, void *now)
{
    const struct process_view *a = left;
    const struct process_view *b = right;
    const uint64_t now_ns = *(const uint64_t *)now;
    int order = b->live - a->live;
    if (!order && !a->live)
        order = compare_descending(a->activity.updated_ns, b->activity.updated_ns);
    if (!order)
        order =
            is_recent(b->activity.updated_ns, now_ns) - is_recent(a->activity.updated_ns, now_ns);
    if (!order)
        order = busier_first(&a->activity, &b->activity);
    return order ? order : compare_descending(b->claim, a->claim);
}

static void add_process(struct snapshot *snapshot, const struct state *state, size_t slot)
{
    const struct state_process *stored = &state->processes[slot];
    struct process_view *view = &snapshot->processes[snapshot->process_count++];
    const pid_t live_pid = liveness_of(state, slot);
    view->live = live_pid != 0;
    view->faulted = stored->faulted;
    view->own_pid = state_owner_pid(state->owners[slot]);
    view->pid = view->live ? live_pid : view->own_pid;
    view->claimed_ns = state->origins[slot].claimed_ns;
    view->claim = (uint32_t)(state->owners[slot] >> 32);
    view->mode = snapshot->commanded_mode ? snapshot->commanded_mode : stored->settings.mode;
    view->session = (struct session_choice){stored->session_mode, stored->session_scout};
    memcpy(view->name, stored->name, sizeof view->name - 1);
    view->settings = stored->settings;
    terminate_texts(&view->settings);
    view->activity = activity_view(&stored->activity);
    for (size_t i = 0; i < STATE_FILES_PER_PROCESS; i++) {
        if (stored->files[i].key == 0)
            continue;
        struct file_view *file = &view->files[view->file_count++];
        memcpy(file->name, stored->files[i].name, sizeof file->name - 1);
        file->activity = activity_view(&stored->files[i].activity);
    }
    qsort(view->files, view->file_count, sizeof *view->files, compare_files);
    snapshot->live_count += view->live;
}

/* The processes whose settings count: the live ones, or all if none is live. */
static size_t count_current(const struct snapshot *snapshot)
{
    return snapshot->live_count ? snapshot->live_count : snapshot->process_count;
}

enum scout_setting snapshot_scout_setting(const struct snapshot *snapshot)
{
    enum scout_setting widest = SCOUT_OFF;
    for (size_t i = 0; i < count_current(snapshot) && widest != SCOUT_ON; i++)
        if (snapshot->processes[i].settings.scout)
            widest = state_scout_setting(&snapshot->processes[i].settings);
    return widest;
}

size_t snapshot_count_held_back(const struct snapshot *snapshot)
{
    size_t count = 0;
    for (size_t i = 0; i < snapshot->live_count; i++)
        count += snapshot->processes[i].session.mode > MODE_ON;
    return count;
}

static void view_configured_mode(struct snapshot *snapshot)
{
    const size_t count = count_current(snapshot);
    const struct process_view *latest = NULL, *overridden = NULL;
    for (const struct process_view *process = snapshot->processes;
         process < snapshot->processes + count; process++) {
        latest = !latest || process->claim > latest->claim ? process : latest;
        if (process->live && process->mode != process->settings.mode) {
            overridden = process;
            snapshot->overridden_count++;
        }
    }
    snapshot->configured_mode = latest ? (overridden ? overridden : latest)->settings.mode : 0;
}

static void view_versions(struct snapshot *snapshot)
{
    for (size_t i = 0; i < snapshot->live_count; i++) {
        const struct state_settings *settings = &snapshot->processes[i].settings;
        /* A process that is taking its slot this very moment has recorded nothing yet. */
        if (settings->mode == 0)
            continue;
        size_t at = 0;
        while (at < snapshot->version_count && snapshot->versions[at].version != settings->version)
            at++;
        snapshot->version_count += at == snapshot->version_count;
        snapshot->versions[at].version = settings->version;
        snapshot->versions[at].processes++;
    }
}

bool snapshot_has_conflict(const struct snapshot *snapshot)
{
    return snapshot->commanded_mode && snapshot->configured_mode &&
           snapshot->commanded_mode != snapshot->configured_mode;
}

static void withhold_figures(struct snapshot *snapshot)
{
    snapshot->totals = (struct totals){0};
    snapshot->device_count = snapshot->warm_count = 0;
    for (size_t i = 0; i < snapshot->process_count; i++) {
        snapshot->processes[i].activity = (struct activity){0};
        snapshot->processes[i].file_count = 0;
    }
}

static struct snapshot *view_state(const struct state *state)
{
    struct snapshot *snapshot = allocated(calloc(1, sizeof *snapshot));
    snapshot->taken_ns = clock_ns(CLOCK_MONOTONIC);

    const uint32_t mode = state->core.header.commanded_mode;
    snapshot->commanded_mode = mode <= MODE_OFF ? mode : 0;
    const uint64_t since_boot_ns = clock_ns(CLOCK_BOOTTIME);
    snapshot->trial_mode = trial_mode(state->core.header.trial, since_boot_ns);
    snapshot->trial_withholds_scouts =
        snapshot->trial_mode && trial_mode(state->core.header.trial_without_scouts, since_boot_ns);
    view_totals(&snapshot->totals, &state->core.header);
    for (size_t i = 0; i < STATE_DEVICES; i++)
        if (state->core.devices[i].id != 0)
            add_device(snapshot, &state->core.devices[i]);
    liveness_refresh();
    for (size_t slot = 0; slot < STATE_PROCESSES; slot++)
        if (state->owners[slot] != 0)
            add_process(snapshot, state, slot);
    warm_files_view(snapshot, state);
    snapshot->damage = damage_in(state);
    if (snapshot->damage)
        withhold_figures(snapshot);
    file_totals_view(snapshot, snapshot->damage ? NULL : &state->annex.files);
    warm_files_settle(snapshot);
    qsort_r(snapshot->processes, snapshot->process_count, sizeof *snapshot->processes,
            compare_processes, &snapshot->taken_ns);
    view_configured_mode(snapshot);
    view_versions(snapshot);
    return snapshot;
}

static bool read_part(int fd, struct state *state, size_t offset, size_t bytes)
{
    return pread(fd, (char *)state + offset, bytes, (off_t)offset) == (ssize_t)bytes;
}

struct snapshot *snapshot_take(int fd)
{
    struct state *state = allocated(calloc(1, sizeof *state));
    bool whole = read_part(fd, state, 0, offsetof(struct state, reserved));
    for (size_t slot = 0; whole && slot < STATE_PROCESSES; slot++)
        if (state->owners[slot] != 0)
            whole = read_part(fd, state,
                              offsetof(struct state, processes) + slot * sizeof *state->processes,
                              sizeof *state->processes);
    /* A file may end before its annex, which then stays zeros. */
    read_part(fd, state, STATE_BASE_BYTES, sizeof state->annex);
    struct snapshot *snapshot = whole ? view_state(state) : NULL;
    free(state);
    return snapshot;
}

struct snapshot *snapshot_take_or_fail(int fd)
{
    struct snapshot *snapshot = snapshot_take(fd);
    if (!snapshot)
        fail("the state file has been cut short");
    return snapshot;
}

void subtract_each(uint64_t *counts, const uint64_t *earlier, size_t count)
{
    for (size_t i = 0; i < count; i++)
        counts[i] = excess(counts[i], earlier[i]);
}

void counts_subtract(uint64_t counts[COUNTER_KINDS], const uint64_t earlier[COUNTER_KINDS])
{
    subtract_each(counts, earlier, FIRST_SIGNED_COUNTER);
    for (size_t i = FIRST_SIGNED_COUNTER; i < COUNTER_KINDS; i++)
        counts[i] -= earlier[i];
}

void snapshot_subtract(struct snapshot *snapshot, const struct snapshot *earlier)
{
    struct totals *now = &snapshot->totals;
    const struct totals *then = &earlier->totals;
    counts_subtract(now->counts, then->counts);
    subtract_each(now->waits_by_reason, then->waits_by_reason, REASON_KINDS);
    subtract_each(now->hinted_bytes_by_pattern, then->hinted_bytes_by_pattern, PATTERN_KINDS);
    subtract_each(&now->fallback_hints, &then->fallback_hints, 1);
    subtract_each(&now->watch_ns, &then->watch_ns, 1);
    subtract_each(&now->internal_faults, &then->internal_faults, 1);
    subtract_each(&now->scouts, &then->scouts, 1);
    subtract_each(&now->scout_ns, &then->scout_ns, 1);
    subtract_each(&now->processes, &then->processes, 1);
    subtract_each(&now->processes_unplaced, &then->processes_unplaced, 1);
    file_totals_subtract(snapshot, earlier);
    warm_files_settle(snapshot);

    size_t kept = 0;
    snapshot->live_count = 0;
    for (size_t i = 0; i < snapshot->process_count; i++) {
        const struct process_view *process = &snapshot->processes[i];
        if (process->claim - (uint32_t)then->processes >= now->processes)
            continue;
        snapshot->live_count += process->live;
        memmove(&snapshot->processes[kept++], process, sizeof *process);
    }
    snapshot->process_count = kept;
}

const char *snapshot_mode(const struct snapshot *snapshot)
{
    if (snapshot->trial_mode)
        return mode_name(snapshot->trial_mode);
    if (snapshot->commanded_mode)
        return mode_name(snapshot->commanded_mode);
    if (snapshot->live_count == 0)
        return "unset";
    for (size_t i = 1; i < snapshot->live_count; i++)
        if (snapshot->processes[i].mode != snapshot->processes[0].mode)
            return "mixed";
    return mode_name(snapshot->processes[0].mode);
}

void activity_add(struct activity *sum, const struct activity *part)
{
    for (size_t i = 0; i < COUNTER_KINDS; i++)
        sum->counts[i] += part->counts[i];
    if (part->updated_ns >= sum->updated_ns) {
        sum->updated_ns = part->updated_ns;
        sum->pattern = part->pattern;
        sum->reason = part->reason;
    }
}

struct file_view *snapshot_live_files(const struct snapshot *snapshot, size_t *count)
{
    const size_t processes = snapshot->live_count;
    struct file_view *files =
        allocated(calloc(processes * STATE_FILES_PER_PROCESS + 1, sizeof *files));
    *count = 0;
    for (size_t p = 0; p < processes; p++) {
        for (size_t f = 0; f < snapshot->processes[p].file_count; f++) {
            const struct file_view *file = &snapshot->processes[p].files[f];
            size_t at = 0;
            while (at < *count && strcmp(files[at].name, file->name) != 0)
                at++;
            if (at == *count)
                files[(*count)++] = *file;
            else
                activity_add(&files[at].activity, &file->activity);
        }
    }
    qsort(files, *count, sizeof *files, compare_files);
    return files;
}
