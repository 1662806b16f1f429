#include "shim/state/state.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "include/relaxed.h"
#include "shim/settings/complaint.h"
#include "shim/settings/settings.h"
#include "shim/state/file.h"
#include "shim/state/slot.h"

static struct state_core *core;
static struct warm_state *warm;
static void *relay;
static enum mode configured_mode = MODE_OFF;
static _Atomic uint32_t mode_in_force = MODE_OFF;

static void *map_shared(size_t bytes, int flags, int fd)
{
    const long address =
        syscall(SYS_mmap, NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | flags, fd, 0L);
    return address == -1 ? NULL : (void *)address; // NOLINT(performance-no-int-to-ptr)
}

static const char *attach_anonymous(const struct settings *settings)
{
    struct anonymous_state *state = map_shared(sizeof *state, MAP_ANONYMOUS, -1);
    if (!state)
        return "there is no memory for the shared state";
    core = &state->core;
    warm = &state->warm;
    /* For `foreread doctor`, which cannot trust the host's environment to have lasted. */
    core->header.signature = state_signature;
    state_record_settings(&core->header.anonymous_settings, settings);
    return NULL;
}

static const char *attach_file(const struct settings *settings)
{
    const char *cause;
    const int fd = state_file_open(settings->state, STATE_AS_HOST, &cause);
    if (fd < 0)
        return cause;
    struct state *state = map_shared(sizeof *state, 0, fd);
    syscall(SYS_close, fd);
    if (!state)
        return "it cannot be mapped into memory";
    /* Or the first touch of a file on a disk would read megabytes around it. */
    syscall(SYS_madvise, state, sizeof *state, MADV_RANDOM);
    core = &state->core;
    warm = &state->annex.warm;
    relay = state->relay;
    state_slot_begin(state, settings);
    return NULL;
}

bool state_attach(const struct settings *settings)
{
    const int host_errno = errno;
    const char *cause = settings->state[0] ? attach_file(settings) : attach_anonymous(settings);
    if (cause)
        complain(settings_table[SETTING_STATE].variable, settings->state, "", cause);
    else
        mode_in_force = configured_mode = settings->mode;
    errno = host_errno;
    return !cause;
}

bool state_refresh(void)
{
    if (!relay)
        return true;
    const bool whole = state_file_is_whole((const struct state *)core);
    const uint32_t commanded = whole ? PEEK(core->header.commanded_mode) : MODE_OFF;
    const uint32_t mode =
        commanded >= MODE_ON && commanded <= MODE_OFF ? commanded : configured_mode;
    if (PEEK(mode_in_force) != mode)
        POKE(mode_in_force, mode);
    return whole;
}

enum mode state_mode(void)
{
    return (enum mode)PEEK(mode_in_force);
}

struct device *state_devices(void)
{
    return core->devices;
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
