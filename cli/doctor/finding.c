#include "cli/doctor/finding.h"

#include <limits.h>
#include <stdarg.h>

#include "cli/text.h"

static bool any_problem;

__attribute__((format(printf, 3, 0))) static void print(const char *level, const char *remedy,
                                                        const char *format, va_list arguments)
{
    char finding[2 * PATH_MAX];
    vsnprintf(finding, sizeof finding, format, arguments);
    printf("%-8s ", level);
    text_write(stdout, finding, TEXT_FOR_TERMINAL);
    if (remedy)
        printf("\n%-8s -> %s", "", remedy);
    putchar('\n');
}

void found_ok(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print("ok", NULL, format, arguments);
    va_end(arguments);
}

void found_note(const char *remedy, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print("note", remedy, format, arguments);
    va_end(arguments);
}

void found_problem(const char *remedy, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print("PROBLEM", remedy, format, arguments);
    va_end(arguments);
    any_problem = true;
}

bool found_any_problem(void)
{
    return any_problem;
}
