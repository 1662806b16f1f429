/* What doctor prints. A note or a problem always says what to do. */
#pragma once

#include <stdbool.h>

#include "cli/shared/fail.h"

PRINTF_LIKE(1) void found_ok(const char *format, ...);
PRINTF_LIKE(2) void found_note(const char *remedy, const char *format, ...);
/* A note that something is to be gained. */
PRINTF_LIKE(2) void found_advice(const char *remedy, const char *format, ...);
PRINTF_LIKE(2) void found_problem(const char *remedy, const char *format, ...);

/* Says what to do about a process or a file that the user may not look into. */
const char *remedy_for_denial(void);

bool found_any_problem(void);

/* Repeats the one or two that matter most: problems first, then advice, each as they came. */
void found_conclusion(void);
