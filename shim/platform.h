/* What the policy gets from the shim: private memory, and the host's open files. */
#pragma once

#include "include/platform.h"
#include "include/relaxed.h"

extern INTERNAL const struct platform shim_platform;

/* A bit for each area that is on loan. */
extern INTERNAL _Atomic uint32_t platform_loans;

/* Leaves zeros in all the memory, and gives its pages back to the kernel. Pointers stay valid. */
void platform_wipe(void);
