#include "cli/shared/fail.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/shared/text.h"
#include "include/checked.h"

static int failure_status = 1;
static int usage_status = 2;

__attribute__((format(printf, 1, 0))) static void say(const char *format, va_list arguments)
{
    char message[2 * PATH_MAX];
    vsnprintf(message, sizeof message, format, arguments);
    fputs("foreread: ", stderr);
    text_write(stderr, message, TEXT_FOR_TERMINAL);
    fputc('\n', stderr);
}

void warn_user(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
}

void fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
    exit(failure_status);
}

void fail_usage(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
    fputs("Try 'foreread --help'.\n", stderr);
    exit(usage_status);
}

void fail_with_status(int status)
{
    failure_status = usage_status = status;
}

void finish(int status)
{
    if (fflush(stdout) != 0 || ferror(stdout))
        fail("cannot write the output: %s", strerror(errno));
    exit(status);
}

void *allocated(void *memory)
{
    if (!memory)
        fail("out of memory");
    return memory;
}

void check_failed(void)
{
    fail("an internal check failed; please report this");
}
