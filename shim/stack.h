/* musl lets a thread have a stack of 2 KiB, which a hook would overrun. glibc's least is 16. */
#pragma once

#include <features.h>
#include <stdbool.h>

#ifdef __GLIBC__
static inline bool stack_is_large_enough(void)
{
    return true;
}
#else
/* As found at the thread's first hook. It leaves errno as it was. */
bool stack_is_large_enough(void);
#endif
