/* What doctor prints. A note or a problem always says what to do. */
#pragma once

#include <stdbool.h>

#include "cli/shared/fail.h"

/* Advice is a note that something is to be gained. Only a problem makes doctor fail. */
enum level { LEVEL_PROBLEM, LEVEL_ADVICE, LEVEL_NOTE, LEVEL_OK };

PRINTF_LIKE(3) void found(enum level level, const char *remedy, const char *format, ...);

#define found_ok(...) found(LEVEL_OK, NULL, __VA_ARGS__)
#define found_note(remedy, ...) found(LEVEL_NOTE, remedy, __VA_ARGS__)
#define found_advice(remedy, ...) found(LEVEL_ADVICE, remedy, __VA_ARGS__)
#define found_problem(remedy, ...) found(LEVEL_PROBLEM, remedy, __VA_ARGS__)

/* Says what to do about a process or a file that the user may not look into. */
const char *remedy_for_denial(void);

bool found_any_problem(void);

/* Repeats the one or two that matter most: problems first, then advice, each as they came. */
void found_conclusion(void);
