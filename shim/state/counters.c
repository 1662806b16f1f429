/*
 * Adds what a process has counted to the state file, where `foreread stats` finds it. Each count
 * goes to the totals, to the lasting record of its file, and to the slot of its process.
 */

#include <unistd.h>

#include "common/proc.h"
#include "common/settings.h"
#include "common/state_layout.h"
#include "include/arithmetic.h"
#include "include/os.h"
#include "include/version.h"
#include "shim/guard/guard.h"
#include "shim/os/clock.h"
#include "shim/state/state.h"

static void record_tally(struct state_activity *activity, const struct tally *tally,
                         uint64_t now_ns)
{
    record_counts(activity, tally);
    POKE(activity->updated_ns, now_ns);
    /* The reason stands beside the waits, so the reads in between must not replace it. */
    if (!record_is_cold(tally) && PEEK(activity->counts[COUNT_WAITS]) > 0)
        return;
    POKE(activity->pattern, tally->pattern);
    POKE(activity->reason, tally->reason);
}

/* Keeps the end of a long text: that is what tells paths apart. */
static void record_text(struct buffer field, struct bytes text)
{
    const size_t kept = least(text.length, field.length - 1);
    copy_bytes(field, bytes_part(text, text.length - kept, kept));
    fill_bytes(buffer_part(field, kept, 1), '\0');
    if (kept < text.length)
        fill_bytes(buffer_part(field, 0, 3), '.');
}

/* Out of line, to keep its buffer off the stack of a read that needs no name. */
static __attribute__((noinline)) void record_name(struct buffer field, int32_t fd)
{
    char name[1024];
    record_text(field, ITEMS(name, 0, proc_name_of_fd(fd, BUFFER_OF(name))));
}

/* ------------------------------------------------------------
 * The histogram of waits.
 */

/*
 * The lengths of waits gather here, and go to the state file with the process's next report. They
 * do not gather with their fd as other counts do, since that would double the size of its entry.
 */
static struct {
    _Atomic uint64_t sum_ns;
    _Atomic uint32_t buckets[WAIT_BUCKETS];
} gathered_waits;

void state_gather_waits(uint32_t waits, uint64_t each_ns)
{
    ADD(AT(gathered_waits.buckets, wait_bucket_of(each_ns)), waits);
    ADD(gathered_waits.sum_ns, waits * each_ns);
}

/* With NULL it drops them. */
static void move_gathered_waits(struct state_waits *to)
{
    if (PEEK(gathered_waits.sum_ns) == 0)
        return;
    const uint64_t sum_ns = atomic_exchange(&gathered_waits.sum_ns, 0);
    for (size_t i = 0; i < WAIT_BUCKETS; i++) {
        if (PEEK(AT(gathered_waits.buckets, i)) == 0)
            continue;
        const uint32_t waits = atomic_exchange(&AT(gathered_waits.buckets, i), 0);
        if (to)
            ADD(AT(to->buckets, i), waits);
    }
    if (to)
        ADD(to->sum_ns, sum_ns);
}

/* ------------------------------------------------------------
 * The counting into the totals by file.
 */

/*
 * A file is worth the time at stake in it: what its reads waited, and what they were saved. Once
 * all records are taken, a newcomer replaces the least worthy with the chance of its read's worth
 * against that record's, and starts from there. So a file that keeps waiting soon gets in and
 * stays, while a stream of files that wait once only ever replaces its own kind.
 */

enum {
    NO_RECORD = TOTALLED_FILES,
    /* In a hint, beside the count of admissions at which a search found nothing. */
    ABSENT = 1 << 30,
};

static uint32_t find(struct file_totals *totals, uint64_t key, _Atomic uint32_t *hint)
{
    const uint32_t hinted = PEEK(*hint);
    if (hinted < TOTALLED_FILES && PEEK(AT(totals->keys, hinted)) == key)
        return hinted;
    const uint32_t absent = (uint32_t)PEEK(totals->admissions) | ABSENT;
    if (hinted == absent)
        return NO_RECORD;
    for (uint32_t slot = 0; slot < TOTALLED_FILES && PEEK(AT(totals->keys, slot)); slot++)
        if (PEEK(AT(totals->keys, slot)) == key) {
            POKE(*hint, slot);
            return slot;
        }
    POKE(*hint, absent);
    return NO_RECORD;
}

#define MOVE(to, from)                           \
    for (size_t i_ = 0; i_ < COUNT_OF(to); i_++) \
    record_add(&AT(to, i_), atomic_exchange(&AT(from, i_), 0))

static void hand_over(struct file_totals *totals, struct file_total *total, int32_t fd)
{
    atomic_store(&total->serial, 0);
    MOVE(totals->other.activity.counts, total->activity.counts);
    MOVE(totals->other.waits_by_reason, total->waits_by_reason);
    POKE(total->activity.pattern, PATTERN_NONE);
    record_name(BUFFER_OF(total->name), fd);
    atomic_store(&total->serial, ADD(totals->admissions, 1) + 1);
}

static bool wins_a_record(const struct file_totals *totals, uint64_t now_ns, uint64_t worth_ns)
{
    const uint64_t bar_ns = PEEK(totals->least_worth_ns);
    /* The last digits of a time are as good as dice. */
    const uint64_t dice = (now_ns * GOLDEN_RATIO) >> 32;
    return !PEEK(AT(totals->keys, TOTALLED_FILES - 1)) ||
           scale(bar_ns, dice, UINT32_MAX) < worth_ns;
}

static uint32_t admit(struct file_totals *totals, uint64_t key, int32_t fd)
{
    uint32_t weakest = 0;
    uint64_t found = 0;
    for (uint32_t slot = 0; slot < TOTALLED_FILES; slot++) {
        found = PEEK(AT(totals->keys, slot));
        if (found == 0 && atomic_compare_exchange_strong(&AT(totals->keys, slot), &found, key)) {
            hand_over(totals, &AT(totals->records, slot), fd);
            return slot;
        }
        if (found == key)
            return slot;
        if (PEEK(AT(totals->worths_ns, slot)) < PEEK(AT(totals->worths_ns, weakest)))
            weakest = slot;
    }
    POKE(totals->least_worth_ns, PEEK(AT(totals->worths_ns, weakest)));
    found = PEEK(AT(totals->keys, weakest));
    if (found != key && atomic_compare_exchange_strong(&AT(totals->keys, weakest), &found, key))
        hand_over(totals, &AT(totals->records, weakest), fd);
    return PEEK(AT(totals->keys, weakest)) == key ? weakest : NO_RECORD;
}

static struct file_total *record_of(struct file_totals *totals, const struct state_file_ref *file,
                                    const struct tally *tally, uint64_t now_ns)
{
    const uint64_t key = file->path_hash << 1 | 1,
                   worth_ns =
                       time_at_stake(tally->counts[COUNT_WAIT_NS], tally->counts[COUNT_SAVED_NS]);
    uint32_t slot = find(totals, key, file->total_hint);
    if (slot != NO_RECORD)
        record_add(&AT(totals->worths_ns, slot), worth_ns);
    else if (wins_a_record(totals, now_ns, worth_ns) &&
             (slot = admit(totals, key, file->fd)) != NO_RECORD)
        POKE(AT(totals->worths_ns, slot), most(PEEK(AT(totals->worths_ns, slot)), worth_ns));
    if (slot == NO_RECORD)
        return &totals->other;
    if (record_is_cold(tally))
        POKE(AT(totals->records, slot).id, file->id);
    return &AT(totals->records, slot);
}

/* Adds the tally to exactly one record: that of `file`, which may be NULL, or else "other". */
static void file_totals_count(struct file_totals *totals, const struct state_file_ref *file,
                              const struct tally *tally, uint64_t now_ns)
{
    struct file_total *total = file ? record_of(totals, file, tally, now_ns) : &totals->other;
    record_counts(&total->activity, tally);
    if (!record_is_cold(tally))
        return;
    record_add(&total->waits_by_reason[tally->reason % STATE_KINDS], tally->counts[COUNT_WAITS]);
    POKE(total->activity.updated_ns, now_ns);
    if (tally->pattern != PATTERN_NONE)
        POKE(total->activity.pattern, tally->pattern);
}

/*
 * Slots are handed out in a ring, so the figures of a process outlast it for as long as possible.
 * Taking one is a single compare-and-swap. An owner that is wrongly thought dead notices the loss,
 * and from then on counts only in the totals.
 */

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
    record->scout = settings->scout != SCOUT_OFF;
    record->scout_by_session = settings->scout == SCOUT_SESSION;
    record->scout_trials = 1;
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
    move_gathered_waits(NULL); /* the parent will report them */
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

void state_slot_note_server(struct server server)
{
    own_settings.server = server;
    struct state_process *process = own_process();
    if (process)
        process->settings.server = server;
}

void state_slot_note_session(struct session_choice choice)
{
    struct state_process *process = own_process();
    if (!process)
        return;
    POKE(process->session_mode, choice.mode);
    POKE(process->session_scout, choice.scout);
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
    move_gathered_waits(&header->waits);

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
