/*
 * Writes JSON as it goes. No library does this, because `foreread off` must start on a machine or
 * in a container that has nothing but the server, and because a library would refuse or pass on
 * the bytes of a name that are not UTF-8.
 */
#include "cli/shared/json.h"

#include <math.h>
#include <stdio.h>

#include "cli/shared/text.h"

/* Whether the next member is the first of its object or array. */
static bool is_first = true;

static void json_member(const char *key)
{
    if (!is_first)
        putchar(',');
    is_first = false;
    if (key)
        printf("\"%s\":", key);
}

void json_begin(const char *key, char bracket)
{
    json_member(key);
    putchar(bracket);
    is_first = true;
}

void json_end(char bracket)
{
    putchar(bracket);
    is_first = false;
}

void json_string(const char *key, const char *text)
{
    json_member(key);
    putchar('"');
    text_write(stdout, text, TEXT_FOR_JSON);
    putchar('"');
}

void json_literal(const char *key, const char *value)
{
    json_member(key);
    fputs(value, stdout);
}

void json_number(const char *key, uint64_t value)
{
    json_literal(key, exact_count(value).text);
}

void json_seconds(const char *key, uint64_t nanoseconds)
{
    json_literal(key, exact_seconds(nanoseconds).text);
}

void json_boolean(const char *key, bool value)
{
    json_literal(key, value ? "true" : "false");
}

void json_null(const char *key)
{
    json_literal(key, "null");
}

void json_real(const char *key, double value)
{
    if (!isfinite(value)) {
        json_null(key);
        return;
    }
    json_member(key);
    printf("%.15g", value);
}
