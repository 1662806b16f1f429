/* The start of the shim in a process, a fork, and the end. */
#include <pthread.h>

#include "shim/backend/backend.h"
#include "shim/fd/identity.h"
#include "shim/hooks/real.h"
#include "shim/libc/libc.h"
#include "shim/read_path.h"
#include "shim/report.h"
#include "shim/settings/settings.h"
#include "shim/state/slot.h"
#include "shim/state/state.h"

/* The parent's scans, and the leases that its other threads held, are not the child's. */
static void after_fork(void)
{
    if (!shim_active()) {
        atomic_store(&shim_started, false);
        return;
    }
    const int saved_errno = errno;
    state_forked();
    backend_forked();
    sandbox_note_process();
    read_path_forked();
    report_forked();
    errno = saved_errno;
}

static enum fd_kind kind_of_path(const char *path)
{
    if (path ? settings_admit_path(&shim_settings, path)
             : !shim_settings.include[0] && !shim_settings.exclude[0])
        return FD_FILE;
    return shim_reports() ? FD_EXCLUDED : FD_IGNORED;
}

static bool prepare(void)
{
    if (!settings_load(&shim_settings) || (shim_settings.mode == MODE_OFF && !shim_reports()) ||
        sandbox_forbids_us())
        return false;
    libc_find_clock();
    if (!state_attach(&shim_settings))
        return false;
    clock_start();
    sandbox_note_process();
    identity_start(kind_of_path);
    read_path_start();
    return pthread_atfork(NULL, NULL, after_fork) == 0;
}

__attribute__((constructor)) static void start(void)
{
    const int saved_errno = errno;
    real_find_all();
    atomic_store(&shim_started, prepare());
    errno = saved_errno;
}

__attribute__((destructor)) static void finish(void)
{
    if (!shim_active())
        return;
    const int saved_errno = errno;
    report_remaining_reads(0, UINT32_MAX);
    report_orphaned_reads();
    state_exiting();
    errno = saved_errno;
}
