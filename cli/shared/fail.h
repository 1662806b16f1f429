/* Messages on standard error, and exits. All that they print is made safe for a terminal. */
#pragma once

#define PRINTF_LIKE(n) __attribute__((format(printf, n, (n) + 1)))

PRINTF_LIKE(1) void warn_user(const char *format, ...);

/* Each prints a message and exits: with status 1, or with 2 for a mistake in the command line. */
#define fail(...) (warn_user(__VA_ARGS__), exit_after_failure())
#define fail_usage(...) (warn_user(__VA_ARGS__), exit_after_mistake())
_Noreturn void exit_after_failure(void);
_Noreturn void exit_after_mistake(void);

/* Makes every failure exit with this status, in place of 1 and 2. */
void fail_with_status(int status);

/* Exits with this status, unless the output could not be written. */
_Noreturn void finish(int status);
