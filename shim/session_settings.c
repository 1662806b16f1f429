/*
 * Reads foreread.mode and foreread.scout from the PostgreSQL process that we are in.
 *
 * The server keeps any setting with a dot in its name as plain text, with no extension. It applies
 * SET, ALTER ROLE and the rest itself, and copies the result to parallel workers. So we need only
 * ask for the present text. We ask at each read that the library looks at closely, and not once for
 * each statement: a function can change a setting, and the statements of one message all have the
 * same starting time.
 *
 * GetConfigOption() searches a table that is private to the process. With `missing_ok` and without
 * the check of privileges, it allocates nothing, takes no lock and raises no error. But the table
 * must exist, and must not be in the middle of a change. These rules see to that:
 *
 * - The server must be one that we know, since all of this rests on its source.
 * - Only the main thread asks, because only that thread changes the table.
 * - It asks only after a read of a file or a wait for an I/O worker. The server makes neither
 *   between the steps of a change.
 * - The process must have its MyProc, which it gets after the table has been built. The postmaster
 *   never has one. Up to version 15, it reloads its settings inside a signal handler.
 * - The process must not be exiting. That is the only work in which a signal handler of a backend
 *   or a worker reads a file.
 * - A parallel worker must have finished copying the settings of its leader.
 */

#include "shim/session_settings.h"

#include "common/settings.h"
#include "include/server.h"
#include "shim/platform/platform.h"
#include "shim/process.h"
#include "shim/state/state.h"

OF_THE_SERVER const char *GetConfigOption(const char *name, bool missing_ok,
                                          bool check_privileges); /* utils/guc.h */
OF_THE_SERVER void *MyProc;                                       /* storage/proc.h */
OF_THE_SERVER bool proc_exit_inprogress;                          /* storage/ipc.h */
OF_THE_SERVER bool InitializingParallelWorker;                    /* access/parallel.h */

/* The child of a fork inherits this from the thread that forked it. */
static PER_THREAD bool thread_may_ask;
static bool has_complained[SESSION_SETTING_COUNT];

void session_settings_start(void)
{
    /* The settings lie in the backend's memory, which the other two values forbid us to read. */
    thread_may_ask = shim_settings.postgres == POSTGRES_ON && GetConfigOption && &MyProc &&
                     &proc_exit_inprogress && &InitializingParallelWorker;
}

void session_settings_refresh(void)
{
    if (!thread_may_ask || !server_is_known() || !MyProc || proc_exit_inprogress ||
        InitializingParallelWorker)
        return;
    struct session_choice choice = {0};
    for (size_t i = 0; i < SESSION_SETTING_COUNT; i++) {
        const struct session_setting *const setting = &session_settings_table[i];
        const char *const value = GetConfigOption(setting->name, true, false);
        if (!session_setting_apply(&choice, setting, value) && !has_complained[i]) {
            has_complained[i] = true;
            complain_in_server(setting, value);
        }
    }
    state_follow_session(choice);
}
