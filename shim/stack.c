#include "shim/stack.h"

#ifndef __GLIBC__

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "include/read.h"
#include "include/relaxed.h"

enum { HOOK_STACK_BYTES = 8 << 10 };

/* The kernel loads from each page below, as a path, and says so where it meets the guard. */
static bool has_room(void)
{
    const int saved_errno = errno;
    bool room = true;
    char unused;
    for (uintptr_t depth = PAGE_BYTES; room && depth <= HOOK_STACK_BYTES; depth += PAGE_BYTES)
        room = syscall(SYS_readlinkat, -1L, (uintptr_t)&unused - depth, &unused, 1L) >= 0 ||
               errno != EFAULT;
    errno = saved_errno;
    return room;
}

bool stack_is_large_enough(void)
{
    static PER_THREAD enum { UNKNOWN, LARGE, SMALL } stack;
    if (UNLIKELY(stack == UNKNOWN))
        stack = has_room() ? LARGE : SMALL;
    return stack == LARGE;
}

#endif
