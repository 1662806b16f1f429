/* Prints doctor's findings as they come, and remembers those that are most worth acting on. */
#include "cli/doctor/finding.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/shared/memory.h"
#include "cli/shared/text.h"

enum { MOST_WORTH_DOING = 2 };

static char *worth_doing[LEVEL_NOTE][MOST_WORTH_DOING];
static size_t counts[LEVEL_OK + 1];

void found(enum level level, const char *remedy, const char *format, ...)
{
    static const char *const labels[] = {"PROBLEM", "note", "note", "ok"};
    char finding[2 * PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(finding, sizeof finding, format, arguments);
    va_end(arguments);
    struct draft draft;
    text_write(draft_begin(&draft), finding, TEXT_FOR_TERMINAL);
    char *text = draft_end(&draft);
    printf("%-8s %s", labels[level], text);
    if (remedy)
        printf("\n%-8s -> %s", "", remedy);
    putchar('\n');
    if (level < LEVEL_NOTE && counts[level] < MOST_WORTH_DOING)
        worth_doing[level][counts[level]] = text_format("%s\n     (%s)", remedy, text);
    counts[level]++;
    free(text);
}

/* In a container, root lacks the right to look into the processes of other users. */
const char *remedy_for_denial(void)
{
    return geteuid() == 0 ? "Run this as the program's own user, or from outside the container."
                          : "Run this as root.";
}

bool found_any_problem(void)
{
    return counts[LEVEL_PROBLEM] > 0;
}

void found_conclusion(void)
{
    puts(counts[LEVEL_PROBLEM] + counts[LEVEL_ADVICE] > 0 ? "\nMost worth doing:"
                                                          : "\nNothing needs doing.");
    int number = 0;
    for (enum level level = LEVEL_PROBLEM; level < LEVEL_NOTE; level++)
        for (size_t i = 0; i < MOST_WORTH_DOING && i < counts[level]; i++)
            if (number++ < MOST_WORTH_DOING)
                printf("  %d. %s\n", number, worth_doing[level][i]);
}
