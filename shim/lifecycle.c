#include "shim/lifecycle.h"

#include <pthread.h>

#include "shim/backend/backend.h"
#include "shim/clock.h"
#include "shim/cold_detector.h"
#include "shim/hooks/real.h"
#include "shim/leaves.h"
#include "shim/relay.h"
#include "shim/report.h"
#include "shim/settings/settings.h"
#include "shim/state/state.h"

struct settings shim_settings;
_Atomic bool shim_started;

/* The parent's scans, and the leases that its other threads held, are not the child's. */
static void after_fork(void)
{
    if (!shim_active())
        return;
    const int saved_errno = errno;
    state_forked();
    backend_forked();
    vigil_forked();
    streams_forked();
    leaves_forked();
    report_forked();
    errno = saved_errno;
}

static bool prepare(void)
{
    if (!settings_load(&shim_settings) || (shim_settings.mode == MODE_OFF && !shim_reports()) ||
        sandbox_forbids_us() || !state_attach(&shim_settings))
        return false;
    clock_start();
    streams_start();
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
    state_exiting();
    errno = saved_errno;
}
