#include "shim/state/state.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "shim/settings/complaint.h"
#include "shim/settings/settings.h"
#include "shim/state/file.h"
#include "shim/state/slot.h"

static struct state_core *core;
static void *relay;
static enum mode configured_mode = MODE_OFF;

static void *map_shared(size_t bytes, int flags, int fd)
{
    const long address =
        syscall(SYS_mmap, NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | flags, fd, 0L);
    return address == -1 ? NULL : (void *)address; // NOLINT(performance-no-int-to-ptr)
}

static const char *attach_anonymous(const struct settings *settings)
{
    core = map_shared(sizeof *core, MAP_ANONYMOUS, -1);
    if (!core)
        return "there is no memory for the shared state";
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
        configured_mode = settings->mode;
    errno = host_errno;
    return !cause;
}

enum mode state_mode(void)
{
    const uint32_t commanded =
        core ? atomic_load_explicit(&core->header.commanded_mode, memory_order_relaxed) : 0;
    return commanded >= MODE_ON && commanded <= MODE_OFF ? (enum mode)commanded : configured_mode;
}

static void forget_device(struct device *device)
{
    _Atomic uint64_t *words = (_Atomic uint64_t *)device;
    for (size_t i = offsetof(struct device, latency_ns) / sizeof *words;
         i < sizeof *device / sizeof *words; i++)
        atomic_store_explicit(&words[i], 0, memory_order_relaxed);
}

struct device *state_device(uint64_t st_dev, uint64_t now_ns)
{
    const uint64_t id = st_dev + 1;
    struct device *stalest = &core->devices[0];
    uint64_t longest_unused = 0;
    for (size_t i = 0; i < STATE_DEVICES; i++) {
        struct device *device = &core->devices[i];
        uint64_t found = device->id;
        if (found == 0 && atomic_compare_exchange_strong(&device->id, &found, id))
            found = id;
        if (found == id) {
            atomic_store_explicit(&device->last_seen_ns, now_ns, memory_order_relaxed);
            return device;
        }
        /* A time far ahead is from before a reboot; one just ahead is from a racing process. */
        const uint64_t seen_ns = device->last_seen_ns;
        const uint64_t unused = seen_ns > now_ns ? seen_ns - now_ns : now_ns - seen_ns;
        if (unused > longest_unused) {
            longest_unused = unused;
            stalest = device;
        }
    }
    stalest->last_seen_ns = now_ns;
    if (atomic_exchange(&stalest->id, id) != id)
        forget_device(stalest);
    return stalest;
}

_Atomic uint64_t *state_rate_clock(void)
{
    return &core->header.rate_clock_ns;
}

void *state_relay(void)
{
    return relay;
}
