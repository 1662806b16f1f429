/*
 * Slots are handed out in a ring, so the figures of a process outlast it for as long as possible.
 * Taking one is a single compare-and-swap. An owner that is wrongly thought dead notices the loss,
 * and from then on counts only in the totals.
 */
#include "shim/state/slot.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "include/relaxed.h"
#include "shim/settings/settings.h"
#include "shim/state/file.h"
#include "shim/state/lasting.h"
#include "shim/state/proc.h"

/* In a full table, only a sample of the owners is checked against /proc, which is slow. */
enum { CLOSE_LOOK_STEP = STATE_PROCESSES / 32 };

static struct state *shared;
static struct state_settings own_settings;
static char own_name[sizeof shared->processes[0].name];
static uint64_t own_namespace;
static uint64_t own_token; /* 0 without a slot */
static size_t own_slot;

static uint64_t now_on(clockid_t clock)
{
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

void state_record_settings(struct state_settings *record, const struct settings *settings)
{
    record->limits = settings->limits;
    record->mode = settings->mode;
    record->backend = settings->backend;
    record->postgres = settings->postgres != POSTGRES_OFF;
    record->postgres_lists = settings->postgres == POSTGRES_ON;
    record->sqlite = settings->sqlite;
    record->warm = settings->warm;
    record_text(record->include, sizeof record->include, settings->include,
                strlen(settings->include));
    record_text(record->exclude, sizeof record->exclude, settings->exclude,
                strlen(settings->exclude));
    for (char **entry = environ; entry && *entry && !record->unknown_name[0]; entry++) {
        const struct span name = settings_unknown_name(*entry);
        record_text(record->unknown_name, sizeof record->unknown_name, name.start, name.length);
    }
}

static bool is_in_our_namespace(size_t slot)
{
    return shared->origins[slot].pid_namespace == own_namespace;
}

static bool is_plainly_free(size_t slot, uint64_t owner)
{
    const int32_t pid = state_owner_pid(owner);
    return pid == 0 || (owner & STATE_OWNER_ENDED) ||
           (is_in_our_namespace(slot) && syscall(SYS_kill, pid, 0) != 0 && errno == ESRCH);
}

/* Another namespace is most likely that of a container since restarted. */
static bool is_free_on_a_close_look(size_t slot, uint64_t owner)
{
    const uint64_t claimed_ns = shared->origins[slot].claimed_ns;
    return !is_in_our_namespace(slot) || claimed_ns > now_on(CLOCK_BOOTTIME) ||
           proc_shows_owner_gone(state_owner_pid(owner), claimed_ns);
}

/* A slot under our pid is from before an exec, or from a dead process that had the pid. */
static void end_namesakes(int32_t pid)
{
    for (size_t slot = 0; slot < STATE_PROCESSES; slot++) {
        uint64_t owner = atomic_load_explicit(&shared->owners[slot], memory_order_relaxed);
        if ((uint32_t)owner == (uint32_t)pid && is_in_our_namespace(slot))
            atomic_compare_exchange_strong(&shared->owners[slot], &owner,
                                           owner | STATE_OWNER_ENDED);
    }
}

static bool take_slot(uint64_t token, uint64_t first, size_t step,
                      bool (*is_free)(size_t slot, uint64_t owner))
{
    for (size_t i = 0; i < STATE_PROCESSES; i += step) {
        const size_t slot = (first + i) % STATE_PROCESSES;
        uint64_t owner = shared->owners[slot];
        if (is_free(slot, owner) &&
            atomic_compare_exchange_strong(&shared->owners[slot], &owner, token)) {
            own_slot = slot;
            own_token = token;
            return true;
        }
    }
    return false;
}

static void claim(void)
{
    struct state_header *header = &shared->core.header;
    const int32_t pid = (int32_t)syscall(SYS_getpid);
    const uint64_t number = atomic_fetch_add(&header->claims, 1);
    const uint64_t token = number << 32 | (uint32_t)pid;

    end_namesakes(pid);
    if (!take_slot(token, number, 1, is_plainly_free) &&
        !take_slot(token, number, CLOSE_LOOK_STEP, is_free_on_a_close_look)) {
        atomic_fetch_add(&header->claims_unplaced, 1);
        return;
    }
    shared->origins[own_slot].claimed_ns = now_on(CLOCK_BOOTTIME);
    shared->origins[own_slot].pid_namespace = own_namespace;

    struct state_process *process = &shared->processes[own_slot];
    memset(process, 0, sizeof *process);
    memcpy(process->name, own_name, sizeof own_name);
    process->settings = own_settings;
}

void state_slot_begin(struct state *state, const struct settings *settings)
{
    const char *name = program_invocation_short_name ? program_invocation_short_name : "";
    memcpy(own_name, name, strnlen(name, sizeof own_name - 1));
    state_record_settings(&own_settings, settings);
    own_namespace = proc_own_pid_namespace();
    shared = state;
    claim();
}

void state_forked(void)
{
    if (!shared)
        return;
    const int host_errno = errno;
    /* Only a parent outside the child's namespace has no pid in it. */
    if (syscall(SYS_getppid) == 0)
        own_namespace = proc_own_pid_namespace();
    own_token = 0;
    if (state_file_is_whole(shared))
        claim();
    errno = host_errno;
}

void state_exiting(void)
{
    /* The child of a vfork or of a raw clone still has its parent's token. */
    uint64_t token = own_token;
    if (token && state_owner_pid(token) == syscall(SYS_getpid) && state_file_is_whole(shared))
        atomic_compare_exchange_strong(&shared->owners[own_slot], &token,
                                       token | STATE_OWNER_ENDED);
}

static void describe_file(struct state_file *record, const struct state_file_ref *file)
{
    for (size_t i = 0; i < STATE_COUNTERS; i++)
        POKE(record->activity.counts[i], 0);
    POKE(record->activity.pattern, PATTERN_NONE);
    record->device = file->device;
    record_name(record->name, file->fd);
}

static struct state_file *file_record(struct state_process *process,
                                      const struct state_file_ref *file, bool may_add, uint64_t now)
{
    const uint64_t key = state_file_key(file->device, file->inode);
    struct state_file *stalest = &process->files[0];
    for (size_t i = 0; i < STATE_FILES_PER_PROCESS; i++) {
        struct state_file *record = &process->files[i];
        if (record->key == key)
            return record;
        if (record->activity.updated_ns < stalest->activity.updated_ns)
            stalest = record;
    }
    /* With every record in use this very tick, a new one would be gone before anybody saw it. */
    if (!may_add || stalest->activity.updated_ns == now)
        return NULL;
    if (atomic_exchange(&stalest->key, key) != key)
        describe_file(stalest, file);
    return stalest;
}

void state_count(const struct state_file_ref *file, const struct tally *tally)
{
    if (!shared)
        return;
    struct state_header *header = &shared->core.header;
    record_counts(header->totals, tally);
    record_add(&header->fallback_hints, tally->fallback_hints);
    for (size_t i = 0; i < PLAIN_WASTE_KINDS; i++)
        record_add(&header->plain_waste_bytes[i], tally->plain_waste_bytes[i]);
    record_add(&header->waits_by_restraint[tally->restraint % STATE_KINDS],
               tally->counts[COUNT_WAITS]);
    record_add(&header->hinted_bytes_by_pattern[tally->pattern % STATE_KINDS],
               tally->counts[COUNT_HINTED_BYTES]);

    /* The coarse clock needs neither a system call nor the cycle counter. */
    const uint64_t now = now_on(CLOCK_MONOTONIC_COARSE);
    lasting_count(&shared->annex.files, file, tally, now);
    if (!own_token || (shared->owners[own_slot] & ~STATE_OWNER_ENDED) != own_token)
        return;
    struct state_process *process = &shared->processes[own_slot];
    record_tally(&process->activity, tally, now);
    /* A file that is only ever read from the cache is not worth a system call for its name. */
    struct state_file *record =
        file ? file_record(process, file, record_is_cold(tally), now) : NULL;
    if (record)
        record_tally(&record->activity, tally, now);
}
