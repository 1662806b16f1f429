/* Messages and exits. All that they print is made safe for a terminal. */
#pragma once

#include <stddef.h>

#define PRINTF_LIKE(n) __attribute__((format(printf, n, (n) + 1)))

PRINTF_LIKE(1) void warn_user(const char *format, ...);
PRINTF_LIKE(1) _Noreturn void fail(const char *format, ...);
PRINTF_LIKE(1) _Noreturn void fail_usage(const char *format, ...);

/* Makes every failure exit with this status, in place of 1 and 2. */
void fail_with_status(int status);

/* Exits with this status, unless the output could not be written. */
_Noreturn void finish(int status);

/* Passes on the result of an allocation that succeeded. */
__attribute__((returns_nonnull)) void *allocated(void *memory);
