/* Tells the user what went wrong, and ends the command with the status that foreread(1) gives. */
#include "cli/shared/fail.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/shared/text.h"

static int failure_status = 1;
static int usage_status = 2;

void warn_user(const char *format, ...)
{
    char message[2 * PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fputs("foreread: ", stderr);
    text_write(stderr, message, TEXT_FOR_TERMINAL);
    fputc('\n', stderr);
}

void exit_after_failure(void)
{
    exit(failure_status);
}

void exit_after_mistake(void)
{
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
