/*
 * Maps the shared state, which is the file that FOREREAD_STATE names or else anonymous memory that
 * children inherit. It also works out the mode that is in force and whether scouts may go. A
 * command, a trial or a setting inside PostgreSQL may change those at any time.
 */

#include <sys/mman.h>
#include <unistd.h>

#include "common/settings.h"
#include "common/state_file.h"
#include "common/state_layout.h"
#include "include/os.h"
#include "shim/guard/guard.h"
#include "shim/os/clock.h"
#include "shim/state/state.h"

static struct state_core *core;
static struct warm_state *warm;
static struct traffic (*traffic)[STATE_DEVICES];
static void *relay;
static enum mode configured_mode = MODE_OFF;
static enum scout_setting configured_scouts;
static _Atomic uint32_t mode_in_force = MODE_OFF;
static _Atomic bool trial_withholds_scouts;
static _Atomic uint32_t session_mode, session_scout; /* as in `struct session_choice` */
static _Atomic bool cut_short;

static const char *attach_anonymous(const struct settings *settings)
{
    struct anonymous_state *state = mapping_make(
        sizeof *state, &(struct mapping_kind){MAP_SHARED | MAP_ANONYMOUS, -1, FENCE_BYTES});
    if (!state)
        return "there is no memory for the shared state";
    core = &state->core;
    warm = &state->warm;
    traffic = &state->traffic;
    /* For `foreread doctor`, which cannot trust the host's environment to have lasted. */
    core->header.signature = state_signature;
    state_record_settings(&core->header.anonymous_settings, settings);
    return NULL;
}

struct opening {
    const char *path;
    struct state *state;
    const char *cause;
};

static void map_file(void *argument)
{
    struct opening *opening = argument;
    const int fd = state_file_open(opening->path, STATE_AS_HOST, &opening->cause);
    if (fd < 0)
        return;
    opening->state =
        mapping_make(sizeof *opening->state, &(struct mapping_kind){MAP_SHARED, fd, FENCE_BYTES});
    opening->cause = "it cannot be mapped into memory";
    OS_CALL(close, fd);
}

static const char *attach_file(const struct settings *settings)
{
    struct opening opening = {
        settings->state, NULL,
        "the program has started threads already, so it cannot be opened safely"};
    /* This early, a thread that libc did not start is an emulator's, and no part of the host. */
    if (!apart_run(map_file, &opening) && !own_fd_has_seen_thread())
        map_file(&opening);
    struct state *const state = opening.state;
    if (!state)
        return opening.cause;
    fault_expect_in_state_file(BYTES_OF(*state));
    POISON(state->reserved, sizeof state->reserved);
    POISON(state->annex.warm.reserved, sizeof state->annex.warm.reserved);
    /* Or the first touch of a file on a disk would read megabytes around it. */
    OS_CALL(madvise, state, sizeof *state, MADV_RANDOM);
    core = &state->core;
    warm = &state->annex.warm;
    traffic = &state->traffic;
    relay = state->relay;
    state_slot_begin(state, settings);
    return NULL;
}

bool state_attach(const struct settings *settings)
{
    const char *cause = settings->state[0] ? attach_file(settings) : attach_anonymous(settings);
    if (cause)
        complain(settings_table[SETTING_STATE].variable, settings->state, "", cause);
    else
        mode_in_force = configured_mode = settings->mode;
    configured_scouts = settings->scout;
    return !cause;
}

static uint32_t mode_by_trial(void)
{
    uint64_t lease = PEEK(core->header.trial);
    if (!(lease & TRIAL_MODE_MASK))
        return 0;
    const uint32_t mode = trial_mode(lease, clock_since_boot_ns());
    if (!mode)
        atomic_compare_exchange_strong(&core->header.trial, &lease, trial_without_mode(lease));
    return mode;
}

static bool slice_is_without_scouts(void)
{
    const uint64_t lease = PEEK(core->header.trial_without_scouts);
    return lease && trial_mode(lease, clock_since_boot_ns());
}

bool state_refresh(void)
{
    if (!relay)
        return true;
    if (UNLIKELY(PEEK(cut_short))) {
        if (!state_file_is_whole((const struct state *)core))
            return false;
        POKE(cut_short, false);
    }
    const uint32_t tried = mode_by_trial();
    const uint32_t commanded = tried ? tried : PEEK(core->header.commanded_mode);
    const uint32_t mode =
        commanded >= MODE_ON && commanded <= MODE_OFF ? commanded : configured_mode;
    if (PEEK(mode_in_force) != mode)
        POKE(mode_in_force, mode);
    const bool withholds = tried && slice_is_without_scouts();
    if (PEEK(trial_withholds_scouts) != withholds)
        POKE(trial_withholds_scouts, withholds);
    return true;
}

void state_follow_session(struct session_choice choice)
{
    if (PEEK(session_mode) == choice.mode && PEEK(session_scout) == choice.scout)
        return;
    POKE(session_mode, choice.mode);
    POKE(session_scout, choice.scout);
    state_slot_note_session(choice);
}

void state_note_server(struct server server)
{
    if (relay)
        state_slot_note_server(server);
    else
        core->header.anonymous_settings.server = server;
}

void state_note_cut_short(void)
{
    POKE(cut_short, true);
    POKE(mode_in_force, MODE_OFF);
}

void state_count_internal_fault(void)
{
    ADD(core->header.internal_faults, 1);
    state_slot_note_fault();
}

enum mode state_mode(void)
{
    _Static_assert(MODE_ON < MODE_OBSERVE && MODE_OBSERVE < MODE_OFF, "the higher allows less");
    return (enum mode)most(PEEK(mode_in_force), PEEK(session_mode));
}

bool state_allows_scouts(void)
{
    if (configured_scouts == SCOUT_OFF || PEEK(trial_withholds_scouts))
        return false;
    const uint32_t chosen = PEEK(session_scout);
    return chosen ? chosen == MODE_ON : configured_scouts == SCOUT_ON;
}

struct device (*state_devices(void))[STATE_DEVICES]
{
    return &core->devices;
}

struct traffic (*state_traffic(void))[STATE_DEVICES]
{
    return traffic;
}

_Atomic uint64_t *state_rate_clock(void)
{
    return &core->header.rate_clock_ns;
}

void *state_relay(void)
{
    return relay;
}

struct warm_state *state_warm(void)
{
    return warm;
}

struct state_scouts *state_scouts(void)
{
    return &core->header.scouts;
}
