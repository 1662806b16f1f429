/* Puts libc's functions that allocate behind calls that cannot fail. */
#include "cli/shared/memory.h"

#include <stdarg.h>
#include <string.h>

void *allocated(void *memory)
{
    if (!memory)
        fail("out of memory");
    return memory;
}

char *text_copy(const char *text)
{
    return allocated(strdup(text));
}

char *text_format(const char *format, ...)
{
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    const int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return allocated(length < 0 ? NULL : text);
}

FILE *draft_begin(struct draft *draft)
{
    draft->out = allocated(open_memstream(&draft->text, &draft->length));
    return draft->out;
}

char *draft_end(struct draft *draft)
{
    fclose(draft->out);
    return allocated(draft->text);
}

size_t merge_rows(void *rows, size_t count, size_t row_bytes,
                  bool (*absorb)(void *sum, const void *part))
{
    char *const first = rows;
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        const char *const row = first + i * row_bytes;
        size_t at = 0;
        while (at < kept && !absorb(first + at * row_bytes, row))
            at++;
        if (at == kept)
            memmove(first + kept++ * row_bytes, row, row_bytes);
    }
    return kept;
}

glob_t paths_matching(const char *directory, const char *tail)
{
    char *pattern = text_format("%s%s", directory, tail);
    glob_t paths = {0};
    if (glob(pattern, 0, NULL, &paths) == GLOB_NOSPACE)
        fail("out of memory");
    free(pattern);
    return paths;
}
