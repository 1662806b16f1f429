/*
 * A bug, for a test to link into the release build in front of stream_follow(). TEST_FAULT names
 * its kind. It strikes in mid-scan, and each kind would kill the host or write far beyond the
 * scan's own state.
 */
#include <stdlib.h>

#include "policy/queue/queue.h"

enum { STEPS_BEFORE = 50 };

#define DAMAGE_BYTES ((size_t)64 << 20)

typeof(stream_follow) __real_stream_follow, __wrap_stream_follow;

static char kind;
static volatile size_t damage_bytes = DAMAGE_BYTES;

__attribute__((constructor)) static void choose_kind(void)
{
    const char *const name = secure_getenv("TEST_FAULT");
    if (name)
        kind = name[0];
}

static void strike(struct progress *progress)
{
    if (kind == 'i') /* index */
        for (size_t i = 0; i < damage_bytes / sizeof(uint64_t); i++)
            progress->indirect_cursor[i] = i;
    if (kind == 'c') /* copy */
        copy_bytes(BUFFER_OF(progress->indirect_cursor),
                   (struct bytes){(const uint8_t *)progress, damage_bytes});
    if (kind == 'd') /* division */
        damage_bytes /= damage_bytes - DAMAGE_BYTES;
    if (kind == 'p') /* pointer, which only the fence stops */
        for (size_t i = 0; i < damage_bytes; i++)
            ((volatile uint8_t *)progress)[i] = 0xff;
}

bool __wrap_stream_follow(struct step *step, struct stream_ref ref, const struct answer *answer)
{
    static uint32_t steps;
    if (answer->predicted && ++steps == STEPS_BEFORE)
        strike(ref.progress);
    return __real_stream_follow(step, ref, answer);
}
