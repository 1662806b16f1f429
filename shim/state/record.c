#include "shim/state/record.h"

#include <errno.h>
#include <string.h>

#include "shim/state/proc.h"

void record_tally(struct state_activity *activity, const struct tally *tally, uint64_t now_ns)
{
    record_counts(activity->counts, tally);
    POKE(activity->updated_ns, now_ns);
    /* The reason stands beside the waits, so the reads in between must not replace it. */
    if (!record_is_cold(tally) && PEEK(activity->counts[COUNT_WAITS]) > 0)
        return;
    POKE(activity->pattern, tally->pattern);
    POKE(activity->restraint, tally->restraint);
}

void record_text(char *field, size_t capacity, const char *text, size_t length)
{
    const size_t kept = length < capacity ? length : capacity - 1;
    memcpy(field, text + length - kept, kept);
    field[kept] = '\0';
    if (kept < length)
        memset(field, '.', 3);
}

/* Out of line, to keep its buffer off the stack of a signal handler that needs no name. */
__attribute__((noinline)) void record_name(char field[static STATE_NAME_BYTES], int32_t fd)
{
    char name[1024];
    const int host_errno = errno;
    const long length = proc_name_of_fd(fd, name, sizeof name);
    errno = host_errno;
    record_text(field, STATE_NAME_BYTES, name, length > 0 ? (size_t)length : 0);
}
