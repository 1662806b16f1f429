#include "cli/shared/json.h"

#include <inttypes.h>
#include <math.h>

#include "cli/shared/text.h"

/* Whether the next member is the first of its object or array. */
static bool is_first = true;

void json_member(const char *key)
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

void json_number(const char *key, uint64_t value)
{
    json_member(key);
    printf("%" PRIu64, value);
}

void json_boolean(const char *key, bool value)
{
    json_member(key);
    fputs(value ? "true" : "false", stdout);
}

void json_null(const char *key)
{
    json_member(key);
    fputs("null", stdout);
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
