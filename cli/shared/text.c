/*
 * Prints names that anybody may have chosen, so that they stay text in a terminal, in JSON and in
 * metrics. It also puts numbers into words. It allocates nothing, so even the message that memory
 * has run out can use it.
 */
#include "cli/shared/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <limits.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <wchar.h>
#include <wctype.h>

#include "include/arithmetic.h"
#include "include/checked.h"

struct letter {
    size_t bytes;
    wchar_t code;
    bool valid;
};

static struct letter next_letter(const char *text)
{
    mbstate_t state = {0};
    wchar_t code = 0;
    const size_t bytes = mbrtowc(&code, text, strnlen(text, MB_CUR_MAX), &state);
    if (bytes == 0 || bytes > MB_CUR_MAX || code > 0x10ffff)
        return (struct letter){.bytes = 1};
    return (struct letter){bytes, code, true};
}

/* Marks that reverse the direction of text would rearrange the rest of the line. */
static bool is_visible(struct letter letter)
{
    const bool reorders = (letter.code >= 0x202a && letter.code <= 0x202e) ||
                          (letter.code >= 0x2066 && letter.code <= 0x2069);
    return letter.valid && iswprint((wint_t)letter.code) && !reorders;
}

void text_write(FILE *out, const char *text, enum text_target target)
{
    const bool quoted = target != TEXT_FOR_TERMINAL;
    while (*text) {
        const struct letter letter = next_letter(text);
        if (quoted && (*text == '"' || *text == '\\'))
            fprintf(out, "\\%c", *text);
        else if (quoted && *text == '\n')
            fputs("\\n", out);
        else if (is_visible(letter) || (quoted && letter.code > 0xffff))
            fwrite(text, 1, letter.bytes, out);
        else if (target == TEXT_FOR_JSON && letter.valid)
            fprintf(out, "\\u%04x", (unsigned)letter.code);
        else
            for (size_t i = 0; i < letter.bytes; i++)
                fprintf(out, "%sx%02x", quoted ? "\\\\" : "\\", (unsigned char)text[i]);
        text += letter.bytes;
    }
}

static int letter_columns(struct letter letter)
{
    return is_visible(letter) ? wcwidth(letter.code) : (int)(letter.bytes * strlen("\\xNN"));
}

int text_columns(const char *text)
{
    int columns = 0;
    for (struct letter letter; *text; text += letter.bytes) {
        letter = next_letter(text);
        columns += letter_columns(letter);
    }
    return columns;
}

void text_write_cell(FILE *out, const char *text, int columns)
{
    int needed = text_columns(text);
    if (needed > columns)
        needed += fprintf(out, "..");
    for (struct letter letter; needed > columns && *text; text += letter.bytes) {
        letter = next_letter(text);
        needed -= letter_columns(letter);
    }
    text_write(out, text, TEXT_FOR_TERMINAL);
    fprintf(out, "%*s", needed < columns ? columns - needed : 0, "");
}

int terminal_columns(FILE *out)
{
    struct winsize size;
    return ioctl(fileno(out), TIOCGWINSZ, &size) == 0 ? size.ws_col : 0;
}

static void write_start(FILE *out, const char *text, int columns)
{
    static const char blanks[] = " \t\r\n";
    for (struct letter letter; *text; text += letter.bytes) {
        const size_t blank_bytes = strspn(text, blanks);
        letter = blank_bytes ? (struct letter){blank_bytes, L' ', true} : next_letter(text);
        columns -= letter_columns(letter);
        if (columns < (text[letter.bytes] ? (int)strlen("..") : 0)) {
            fputs("..", out);
            return;
        }
        char one[MB_LEN_MAX + 1] = " ";
        if (!blank_bytes)
            memcpy(one, text, letter.bytes);
        text_write(out, one, TEXT_FOR_TERMINAL);
    }
}

void text_print_statement(const char *text)
{
    enum { COLUMNS_WITHOUT_TERMINAL = 200 };
    const int room = terminal_columns(stdout) - printf("    ");
    write_start(stdout, text, room > 0 ? room : COLUMNS_WITHOUT_TERMINAL);
    putchar('\n');
}

/* Where the system has no such locale, all but ASCII is escaped, which is valid UTF-8 too. */
void text_use_utf8(void)
{
    if (!setlocale(LC_CTYPE, "C.UTF-8"))
        setlocale(LC_CTYPE, "C");
}

size_t text_distance(const char *typed, const char *known)
{
    size_t row[64];
    const size_t length = strnlen(known, COUNT_OF(row) - 1);
    for (size_t i = 0; i <= length; i++)
        row[i] = i;
    for (; *typed; typed++) {
        size_t diagonal = row[0]++;
        for (size_t i = 1; i <= length; i++) {
            const bool differ =
                tolower((unsigned char)*typed) != tolower((unsigned char)known[i - 1]);
            const size_t replaced = diagonal + differ;
            diagonal = row[i];
            row[i] = least(replaced, least(row[i], row[i - 1]) + 1);
        }
    }
    return row[length];
}

const char *text_es(uint64_t count)
{
    return count == 1 ? "" : "es";
}

static struct brief scaled(double value, double step, const char *const units[])
{
    size_t unit = 0;
    for (; value >= 999.5 && units[unit + 1]; unit++)
        value /= step;
    struct brief brief;
    snprintf(brief.text, sizeof brief.text, "%.*f%s", unit > 0 && value < 99.95, value,
             units[unit]);
    return brief;
}

struct brief brief_count(uint64_t count)
{
    if (count < 100000)
        return exact_count(count);
    return scaled((double)count, 1000, (const char *[]){"", "k", "M", "G", "T", "P", "E", NULL});
}

struct brief brief_bytes(uint64_t bytes)
{
    return scaled((double)bytes, 1024, (const char *[]){"", "K", "M", "G", "T", "P", "E", NULL});
}

struct brief brief_exact_bytes(uint64_t bytes)
{
    static const char *const units[] = {"", "K", "M", "G", "T"};
    size_t unit = 0;
    for (; bytes > 0 && bytes % 1024 == 0 && unit + 1 < COUNT_OF(units); unit++)
        bytes /= 1024;
    struct brief brief;
    snprintf(brief.text, sizeof brief.text, "%" PRIu64 "%s", bytes, units[unit]);
    return brief;
}

struct brief brief_time(uint64_t nanoseconds)
{
    const double hours = (double)nanoseconds / 3600e9;
    if (nanoseconds == 0)
        return (struct brief){"0"};
    if (hours >= 10)
        return scaled(hours, 24, (const char *[]){"h", "d", NULL});
    return scaled((double)nanoseconds, 1000, (const char *[]){"ns", "us", "ms", "s", NULL});
}

struct brief brief_seconds(double seconds)
{
    const double longest = 1e10;
    return brief_time(seconds > 0 ? (uint64_t)((seconds < longest ? seconds : longest) * 1e9) : 0);
}

struct brief brief_signed(struct brief (*show)(uint64_t), uint64_t figure)
{
    if ((int64_t)figure >= 0)
        return show(figure);
    struct brief brief;
    snprintf(brief.text, sizeof brief.text, "-%.22s", show(-figure).text);
    return brief;
}

struct brief exact_count(uint64_t count)
{
    struct brief brief;
    snprintf(brief.text, sizeof brief.text, "%" PRIu64, count);
    return brief;
}

struct brief exact_seconds(uint64_t nanoseconds)
{
    struct brief brief;
    snprintf(brief.text, sizeof brief.text, "%" PRIu64 ".%09" PRIu64, nanoseconds / SECOND,
             nanoseconds % SECOND);
    return brief;
}
