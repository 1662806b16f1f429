/*
 * Slots are handed out in a ring, so the figures of a process outlast it for as long as possible.
 * Taking one is a single compare-and-swap. An owner that is wrongly thought dead notices the loss,
 * and from then on counts only in the totals.
 */
#include "shim/state/slot.h"

#include <unistd.h>

#include "common/settings/settings.h"
#include "common/state/proc.h"
#include "include/os.h"
#include "include/version.h"
#include "shim/guard/own_fd.h"
#include "shim/os/clock.h"
#include "shim/state/file_totals.h"

/* In a full table only a sample of the owners is asked after, so that a process starts promptly. */
enum { NEXT_OWNERS_ASKED = 8, SAMPLED_OWNERS = 32 };

static struct state *shared;
static struct state_settings own_settings;
static char own_name[sizeof shared->processes[0].name];
static uint64_t own_namespace;
static uint64_t own_token; /* 0 without a slot */
static size_t own_slot;

void state_record_settings(struct state_settings *record, const struct settings *settings)
{
    record->limits = settings->limits;
    record->mode = settings->mode;
    record->backend = settings->backend;
    record->postgres = settings->postgres != POSTGRES_OFF;
    record->postgres_lists = settings->postgres == POSTGRES_ON;
    record->sqlite = settings->sqlite;
    record->warm = settings->warm;
    record->scout = settings->scout;
    record->version = VERSION_NUMBER;
    record_text(BUFFER_OF(record->include), ITEMS(settings->include, 0, strlen(settings->include)));
    record_text(BUFFER_OF(record->exclude), ITEMS(settings->exclude, 0, strlen(settings->exclude)));
    for (char **entry = environ; entry && *entry && !record->unknown_name[0]; entry++) {
        const struct span name = settings_unknown_name(*entry);
        record_text(BUFFER_OF(record->unknown_name), text_bytes(name.start, name.length));
    }
}

static bool is_in_our_namespace(size_t slot)
{
    return shared->origins[slot].pid_namespace == own_namespace;
}

static bool has_ended(size_t slot, uint64_t owner)
{
    (void)slot;
    return state_owner_pid(owner) == 0 || (owner & STATE_OWNER_ENDED);
}

static bool is_dead(size_t slot, uint64_t owner)
{
    return has_ended(slot, owner) ||
           (is_in_our_namespace(slot) && OS_CALL(kill, state_owner_pid(owner), 0) != 0 &&
            errno == ESRCH);
}

/* Another namespace is most likely that of a container since restarted. */
static bool is_from_an_earlier_life(size_t slot, uint64_t owner)
{
    (void)owner;
    return !is_in_our_namespace(slot) || shared->origins[slot].claimed_ns > clock_since_boot_ns();
}

static bool has_lost_its_pid(size_t slot, uint64_t owner)
{
    if (!own_fd_enter())
        return false;
    const bool gone =
        proc_shows_owner_gone(state_owner_pid(owner), shared->origins[slot].claimed_ns);
    own_fd_leave();
    return gone;
}

/* The ways to find a slot, in the order in which they are tried. */
static const struct search {
    bool (*is_free)(size_t slot, uint64_t owner);
    size_t slots;
    size_t step;
} searches[] = {
    {is_dead, NEXT_OWNERS_ASKED, 1},
    {has_ended, STATE_PROCESSES, 1},
    {is_dead, SAMPLED_OWNERS, STATE_PROCESSES / SAMPLED_OWNERS},
    {is_from_an_earlier_life, SAMPLED_OWNERS, STATE_PROCESSES / SAMPLED_OWNERS},
    {has_lost_its_pid, 1, 1},
};

/* A slot under our pid is from before an exec, or from a dead process that had the pid. */
static void end_namesakes(int32_t pid)
{
    for (size_t slot = 0; slot < STATE_PROCESSES; slot++) {
        uint64_t owner = atomic_load_explicit(&AT(shared->owners, slot), memory_order_relaxed);
        if ((uint32_t)owner == (uint32_t)pid && is_in_our_namespace(slot))
            atomic_compare_exchange_strong(&AT(shared->owners, slot), &owner,
                                           owner | STATE_OWNER_ENDED);
    }
}

static bool take_slot(uint64_t token, uint64_t first)
{
    FOR_EACH (search, searches)
        for (size_t i = 0; i < search->slots; i++) {
            const size_t slot = (first + i * search->step) % STATE_PROCESSES;
            uint64_t owner = shared->owners[slot];
            if (search->is_free(slot, owner) &&
                atomic_compare_exchange_strong(&AT(shared->owners, slot), &owner, token)) {
                own_slot = slot;
                own_token = token;
                return true;
            }
        }
    return false;
}

void state_slot_claim(void)
{
    if (!shared)
        return;
    struct state_header *header = &shared->core.header;
    const int32_t pid = (int32_t)OS_CALL(getpid);
    const uint64_t number = atomic_fetch_add(&header->claims, 1);

    end_namesakes(pid);
    if (!take_slot(number << 32 | (uint32_t)pid, number)) {
        atomic_fetch_add(&header->claims_unplaced, 1);
        return;
    }
    shared->origins[own_slot].claimed_ns = clock_since_boot_ns();
    shared->origins[own_slot].pid_namespace = own_namespace;

    struct state_process *process = &AT(shared->processes, own_slot);
    fill_bytes(BUFFER_OF(*process), 0);
    copy_bytes(BUFFER_OF(process->name), BYTES_OF(own_name));
    process->settings = own_settings;
}

void state_slot_begin(struct state *state, const struct settings *settings)
{
    const char *name = program_invocation_short_name ? program_invocation_short_name : "";
    copy_bytes(BUFFER_OF(own_name), text_bytes(name, strnlen(name, sizeof own_name - 1)));
    state_record_settings(&own_settings, settings);
    own_namespace = proc_own_pid_namespace();
    shared = state;
}

void state_slot_forked(void)
{
    /* Only a parent outside the child's namespace has no pid in it. */
    if (shared && OS_CALL(getppid) == 0)
        own_namespace = proc_own_pid_namespace();
    own_token = 0;
}

void state_exiting(void)
{
    /* The child of a vfork or of a raw clone still has its parent's token. */
    uint64_t token = own_token;
    if (token && state_owner_pid(token) == OS_CALL(getpid))
        atomic_compare_exchange_strong(&AT(shared->owners, own_slot), &token,
                                       token | STATE_OWNER_ENDED);
}

/* NULL without a slot. */
static struct state_process *own_process(void)
{
    return own_token && (shared->owners[own_slot] & ~STATE_OWNER_ENDED) == own_token
               ? &AT(shared->processes, own_slot)
               : NULL;
}

void state_slot_note_fault(void)
{
    struct state_process *process = own_process();
    if (process)
        POKE(process->faulted, 1);
}

static void describe_file(struct state_file *record, const struct state_file_ref *file)
{
    FOR_EACH (count, record->activity.counts)
        POKE(*count, 0);
    POKE(record->activity.pattern, PATTERN_NONE);
    record->device = file->device;
    record_name(BUFFER_OF(record->name), file->fd);
}

static struct state_file *file_record(struct state_process *process,
                                      const struct state_file_ref *file, bool may_add, uint64_t now)
{
    const uint64_t key = state_file_key(file->device, file->inode);
    struct state_file *stalest = &process->files[0];
    FOR_EACH (record, process->files) {
        if (record->key == key)
            return record;
        if (record->activity.updated_ns < stalest->activity.updated_ns)
            stalest = record;
    }
    /* With every record in use this very moment, a new one would be gone before anybody saw it. */
    if (!may_add || distance(stalest->activity.updated_ns, now) < MILLISECOND)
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
    for (size_t i = 0; i < COUNTER_KINDS; i++)
        record_add(&AT(header->totals, i), tally->counts[i]);
    record_add(&header->fallback_hints, tally->counts[COUNT_FALLBACK_HINTS]);
    record_add(&header->watch_ns, tally->counts[COUNT_WATCH_NS]);
    record_add(&header->waits_by_reason[tally->reason % STATE_KINDS], tally->counts[COUNT_WAITS]);
    record_add(&header->hinted_bytes_by_pattern[tally->pattern % STATE_KINDS],
               tally->counts[COUNT_HINTED_BYTES]);

    const uint64_t now = clock_now_ns();
    file_totals_count(&shared->annex.files, file, tally, now);
    struct state_process *process = own_process();
    if (!process)
        return;
    record_tally(&process->activity, tally, now);
    /* A file that is only ever read from the cache is not worth a system call for its name. */
    struct state_file *record =
        file ? file_record(process, file, record_is_cold(tally), now) : NULL;
    if (record)
        record_tally(&record->activity, tally, now);
}
