/*
 * Copies a state file into a snapshot. The file is read rather than mapped, so that one which is
 * cut short cannot kill the command. Processes go on writing meanwhile, and any field may hold
 * anything.
 */
#include "cli/shared/capture.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "cli/shared/clock.h"
#include "cli/shared/damage.h"
#include "cli/shared/memory.h"
#include "cli/shared/process.h"
#include "common/proc.h"

/* ---- Whether the owner of a slot still runs ---- */

/* A process in another pid namespace. */
struct foreigner {
    uint64_t pid_namespace;
    int64_t inner_pid;
    pid_t pid;
};

static uint64_t own_namespace;
static struct foreigner *foreigners;
static size_t foreigner_count;
static bool foreigners_listed;

/* Owners seen to have a state file mapped. Reading maps is too slow to repeat every second. */
static uint64_t confirmed[STATE_PROCESSES];

/* To be called before each pass over the slots. */
static void liveness_refresh(void)
{
    own_namespace = proc_own_pid_namespace();
    foreigner_count = 0;
    foreigners_listed = false;
}

static void list_foreigners(void)
{
    foreigners_listed = true;
    for (struct process_walk walk = {0}; process_walk_on(&walk);) {
        const uint64_t pid_namespace = process_pid_namespace(walk.pid);
        if (pid_namespace == 0 || pid_namespace == own_namespace)
            continue;
        const struct foreigner found = {pid_namespace, process_status(walk.pid, "NSpid:"),
                                        walk.pid};
        APPEND(foreigners, foreigner_count, found);
    }
}

static pid_t translate(pid_t inner_pid, uint64_t pid_namespace)
{
    if (pid_namespace == own_namespace || pid_namespace == 0)
        return inner_pid;
    if (!foreigners_listed)
        list_foreigners();
    for (size_t i = 0; i < foreigner_count; i++)
        if (foreigners[i].pid_namespace == pid_namespace && foreigners[i].inner_pid == inner_pid)
            return foreigners[i].pid;
    return 0;
}

/*
 * Returns the owner's pid as seen from here, which differs if it is in a container, or 0 if it has
 * ended. The library makes fewer checks, since it cannot afford to be this sure.
 */
static pid_t liveness_of(const struct state *state, size_t slot)
{
    const uint64_t owner = state->owners[slot];
    const struct state_origin *origin = &state->origins[slot];
    if (owner & STATE_OWNER_ENDED)
        return 0;
    const pid_t pid = translate(state_owner_pid(owner), origin->pid_namespace);
    if (pid == 0 || proc_shows_owner_gone(pid, origin->claimed_ns))
        return 0;
    /* After a reboot, or an exec without the library, the start time proves nothing. */
    struct process_maps maps;
    if (confirmed[slot] != owner && process_read_maps(pid, &maps) && !maps.state_file.start)
        return 0;
    /* Last, since one that is reaped meanwhile leaves nothing in /proc to show that it has gone. */
    if (kill(pid, 0) != 0 && errno == ESRCH)
        return 0;
    confirmed[slot] = owner;
    return pid;
}

/* ---- Totals and devices ---- */

#define RECENT_NS (3 * SECOND)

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

static struct activity activity_view(const struct state_activity *stored)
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
    copy_counts(totals->waits.buckets, header->waits.buckets, WAIT_BUCKETS);
    totals->waits.sum_ns = header->waits.sum_ns;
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

/* ---- Processes ---- */

static int compare_processes(const void *left, const void *right, void *now)
{
    const struct process_view *a = left;
    const struct process_view *b = right;
    const uint64_t now_ns = *(const uint64_t *)now;
    int order = b->live - a->live;
    if (!order && !a->live)
        order = ORDER(b->activity.updated_ns, a->activity.updated_ns);
    if (!order)
        order =
            is_recent(b->activity.updated_ns, now_ns) - is_recent(a->activity.updated_ns, now_ns);
    if (!order)
        order = activity_order(&a->activity, &b->activity);
    return order ? order : ORDER(a->claim, b->claim);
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
    file_views_sort(view->files, view->file_count);
    snapshot->live_count += view->live;
}

static void view_configured_mode(struct snapshot *snapshot)
{
    const size_t count = snapshot_count_current(snapshot);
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

/* ---- Totals by file, and the regions of warming summed by file ---- */

/* Any file that is opened cold has a few. */
enum { LEAST_MISSES_SHOWN = 32 };

static struct total_view view_row(const struct file_total *row)
{
    struct total_view view = {.serial = row->serial, .activity = activity_view(&row->activity)};
    memcpy(view.name, row->name, sizeof view.name - 1);
    copy_counts(view.waits_by_reason, row->waits_by_reason, REASON_KINDS);
    total_view_find_reason(&view);
    return view;
}

/* `stored` is NULL if its figures are to be withheld. The snapshot's totals must be in place. */
static void view_file_totals(struct snapshot *snapshot, const struct file_totals *stored)
{
    for (size_t i = 0; stored && i < TOTALLED_FILES; i++)
        if (stored->records[i].serial != 0)
            snapshot->files[snapshot->file_count++] = view_row(&stored->records[i]);
    if (stored)
        snapshot->stored_other = view_row(&stored->other);
    memcpy(snapshot->stored_other.name, "other", sizeof "other");
    file_totals_balance(snapshot);
}

static int by_file(const void *left, const void *right)
{
    const struct warm_view *a = left, *b = right;
    return a->id != b->id ? ORDER(a->id, b->id) : a->observed - b->observed;
}

static int most_warmed_first(const void *left, const void *right)
{
    const struct warm_view *a = left, *b = right;
    if (a->warmed_bytes != b->warmed_bytes)
        return ORDER(b->warmed_bytes, a->warmed_bytes);
    return a->misses != b->misses ? ORDER(b->misses, a->misses) : by_file(left, right);
}

static struct warm_view view_region(const struct file_region *region, uint64_t now_ns)
{
    const uint64_t misses = (uint64_t)region->misses >> region_half_lives(region, now_ns);
    const bool done = region_taken_bytes(region) == region_bytes(region);
    return (struct warm_view){.id = region->file,
                              .observed = region->observed,
                              .file_bytes = (uint64_t)region->file_pages * PAGE_BYTES,
                              .warmed_bytes = region_fetched_bytes(region),
                              .done_bytes = region_taken_bytes(region),
                              .misses = misses,
                              .reason = region->observed && done ? REASON_MODE
                                        : done                   ? REASON_NONE
                                                                 : region->reason,
                              .misses_held_back = done ? 0 : misses};
}

/* False for a file that is gone, and whose name has passed to another. */
static bool name_file(struct warm_view *view, const struct state *state)
{
    const struct file_total *latest = NULL, *const rows = state->annex.files.records;
    for (const struct file_total *row = rows; row < rows + TOTALLED_FILES; row++)
        if (row->serial && row->id == view->id &&
            (!latest || row->activity.updated_ns > latest->activity.updated_ns))
            latest = row;
    if (latest)
        memcpy(view->name, latest->name, sizeof view->name - 1);
    return latest;
}

/* Finds the files that are being warmed, or are on their way to it. */
static void view_warm_files(struct snapshot *snapshot, const struct state *state)
{
    struct warm_view *views = allocated(calloc(STATE_REGIONS, sizeof *views));
    size_t regions = 0, files = 0;
    for (size_t i = 0; i < STATE_REGIONS; i++)
        if (state->annex.warm.regions[i].key)
            views[regions++] = view_region(&state->annex.warm.regions[i], snapshot->taken_ns);
    qsort(views, regions, sizeof *views, by_file);
    for (size_t i = 0; i < regions; i++)
        if (files > 0 && by_file(&views[files - 1], &views[i]) == 0)
            warm_files_merge(&views[files - 1], &views[i]);
        else
            views[files++] = views[i];
    qsort(views, files, sizeof *views, most_warmed_first);
    for (size_t i = 0; i < files && snapshot->warm_count < WARM_FILES_VIEWED; i++)
        if ((views[i].warmed_bytes > 0 || views[i].misses >= LEAST_MISSES_SHOWN) &&
            name_file(&views[i], state))
            snapshot->warm_files[snapshot->warm_count++] = views[i];
    free(views);
}

/* ---- The whole file ---- */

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
    view_warm_files(snapshot, state);
    snapshot->damage = damage_in(state);
    if (snapshot->damage)
        withhold_figures(snapshot);
    view_file_totals(snapshot, snapshot->damage ? NULL : &state->annex.files);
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
