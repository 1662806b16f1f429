#include "cli/shared/liveness.h"

#include <dirent.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>

#include "cli/shared/fail.h"
#include "cli/shared/process.h"
#include "common/proc.h"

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

void liveness_refresh(void)
{
    own_namespace = proc_own_pid_namespace();
    foreigner_count = 0;
    foreigners_listed = false;
}

static void list_foreigners(void)
{
    foreigners_listed = true;
    DIR *proc = opendir("/proc");
    if (!proc)
        return;
    for (const struct dirent *entry; (entry = readdir(proc));) {
        const pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        const uint64_t pid_namespace = pid > 0 ? process_pid_namespace(pid) : 0;
        if (pid_namespace == 0 || pid_namespace == own_namespace)
            continue;
        foreigners = allocated(reallocarray(foreigners, foreigner_count + 1, sizeof *foreigners));
        foreigners[foreigner_count++] =
            (struct foreigner){pid_namespace, process_field(pid, "status", "NSpid:", 10), pid};
    }
    closedir(proc);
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

pid_t liveness_of(const struct state *state, size_t slot)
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
