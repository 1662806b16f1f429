/*
 * Starts the library in a process, starts it afresh in the child of a fork, and reports the last
 * counts at the end. If any step fails, the library stays off and the host runs as if it were not
 * loaded.
 */

#include <errno.h>

#include "common/settings.h"
#include "shim/backend/backend.h"
#include "shim/fd/fd.h"
#include "shim/guard/guard.h"
#include "shim/lifecycle.h"
#include "shim/platform/platform.h"
#include "shim/process.h"
#include "shim/read_path.h"
#include "shim/scouting.h"
#include "shim/state/state.h"
#include "shim/stats.h"

BULKY struct settings shim_settings;
_Atomic bool shim_started;
static _Atomic bool faulted;

/* After a fault of its own, nothing that the library holds can be trusted. */
static void recover(enum fault fault)
{
    if (fault == FAULT_OF_OUR_OWN) {
        atomic_store(&shim_started, false);
        if (!atomic_exchange(&faulted, true))
            state_count_internal_fault();
        return;
    }
    if (fault == FAULT_STATE_FILE)
        state_note_cut_short();
    read_path_abandon();
}

static void claim_slot(void *unused)
{
    (void)unused;
    if (state_refresh())
        state_slot_claim();
}

static void note_process(void)
{
    sandbox_note_process();
    if (shim_settings.backend == BACKEND_IO_URING)
        uring_note_process();
}

static void judge_layout(void *unused)
{
    (void)unused;
    server_judge_layout();
    if (state_refresh())
        state_note_server(server_as_judged());
}

void lifecycle_forking(void)
{
    if (server_layout_is_due() && shim_active())
        guard_run(judge_layout, NULL);
}

/* The parent's scans, and the leases that its other threads held, are not the child's. */
static void leave_parent(void *unused)
{
    state_slot_forked();
    note_process();
    read_path_forked();
    stats_forked();
    claim_slot(unused);
}

void lifecycle_forked(void)
{
    apart_forked();
    if (shim_active()) {
        const int saved_errno = errno;
        guard_forked();
        errno = saved_errno;
    }
    if (!shim_active() || !guard_run(leave_parent, NULL))
        atomic_store(&shim_started, false);
}

static enum fd_kind kind_of_path(const char *path)
{
    if (path ? settings_admit_path(&shim_settings, path)
             : !shim_settings.include[0] && !shim_settings.exclude[0])
        return FD_FILE;
    return shim_reports() ? FD_EXCLUDED : FD_IGNORED;
}

/* It touches no state file, so it needs no trap. */
static void prepare(void *ready)
{
    if (!settings_load(&shim_settings) || (shim_settings.mode == MODE_OFF && !shim_reports()) ||
        sandbox_forbids_us())
        return;
    server_judge_version();
    clock_start();
    if (!state_attach(&shim_settings))
        return;
    state_note_server(server_as_judged());
    note_process();
    identity_start(kind_of_path);
    read_path_start();
    *(bool *)ready = true;
}

void lifecycle_start(bool (*watch_forks)(void))
{
    const int saved_errno = errno;
    bool ready = false;
    guard_attempt(prepare, &ready);
    if (ready && watch_forks()) {
        guard_start(recover);
        if (shim_reports())
            guard_run(claim_slot, NULL);
        atomic_store(&shim_started, !atomic_load(&faulted));
    }
    errno = saved_errno;
}

static void report_the_rest(void *unused)
{
    (void)unused;
    stats_report_all();
    if (state_refresh())
        state_exiting();
}

void lifecycle_finish(void)
{
    scouting_finish();
    if (shim_active() && shim_reports())
        guard_run(report_the_rest, NULL);
}
