/*
 * Texts and lists on the heap. The command ends if memory runs out, so no caller has to check. The
 * caller frees whatever is returned.
 */
#pragma once

#include <glob.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/shared/fail.h"

/* Passes on the result of an allocation that succeeded. */
__attribute__((returns_nonnull)) void *allocated(void *memory);

char *text_copy(const char *text);
PRINTF_LIKE(1) char *text_format(const char *format, ...);

/* A text that is put together by writing to a stream. */
struct draft {
    FILE *out;
    char *text;
    size_t length;
};

FILE *draft_begin(struct draft *draft);
char *draft_end(struct draft *draft);

/* Adds an item to a list that started as NULL, and raises its count. */
#define APPEND(list, count, item)                                         \
    ((list) = allocated(reallocarray(list, (count) + 1, sizeof *(list))), \
     (list)[(count)++] = (item))

/* -1, 0 or 1, as qsort wants it for an ascending order. */
#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

/*
 * Folds together the rows that are about the same thing, and returns how many are left. They keep
 * their order. `absorb` adds `part` to `sum` and returns true, or else leaves both as they are.
 */
size_t merge_rows(void *rows, size_t count, size_t row_bytes,
                  bool (*absorb)(void *sum, const void *part));

/* The paths that match the pattern `directory` followed by `tail`. Free them with globfree(). */
glob_t paths_matching(const char *directory, const char *tail);
