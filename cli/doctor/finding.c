#include "cli/doctor/finding.h"

#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/shared/text.h"

enum level { LEVEL_PROBLEM, LEVEL_ADVICE, LEVEL_NOTE, LEVEL_OK };
enum { MOST_WORTH_DOING = 2 };

static char *worth_doing[LEVEL_NOTE][MOST_WORTH_DOING];
static size_t counts[LEVEL_OK + 1];

__attribute__((format(printf, 3, 0))) static void print(enum level level, const char *remedy,
                                                        const char *format, va_list arguments)
{
    static const char *const labels[] = {"PROBLEM", "note", "note", "ok"};
    char finding[2 * PATH_MAX];
    vsnprintf(finding, sizeof finding, format, arguments);
    char *text = text_escaped(finding, TEXT_FOR_TERMINAL);
    printf("%-8s %s", labels[level], text);
    if (remedy)
        printf("\n%-8s -> %s", "", remedy);
    putchar('\n');
    if (level < LEVEL_NOTE && counts[level] < MOST_WORTH_DOING)
        worth_doing[level][counts[level]] = text_format("%s\n     (%s)", remedy, text);
    counts[level]++;
    free(text);
}

void found_ok(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print(LEVEL_OK, NULL, format, arguments);
    va_end(arguments);
}

void found_note(const char *remedy, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print(LEVEL_NOTE, remedy, format, arguments);
    va_end(arguments);
}

void found_advice(const char *remedy, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print(LEVEL_ADVICE, remedy, format, arguments);
    va_end(arguments);
}

void found_problem(const char *remedy, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print(LEVEL_PROBLEM, remedy, format, arguments);
    va_end(arguments);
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
