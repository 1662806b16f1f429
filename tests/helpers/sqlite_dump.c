/* sqlite_dump PAGE_BYTES < DATABASE: prints what the decoder finds in each page of a tree. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "policy/sources/sqlite.h"

int main(int count, char **arguments)
{
    static uint8_t page[SQLITE_LARGEST_PAGE_BYTES];
    static uint32_t children[SQLITE_MOST_CHILDREN];
    const uint32_t bytes = count == 2 ? (uint32_t)strtoul(arguments[1], NULL, 10) : 0;
    if (bytes == 0 || bytes > sizeof page)
        return 2;
    for (uint32_t number = 1; fread(page, bytes, 1, stdin) == 1; number++) {
        const enum sqlite_page_kind kind = sqlite_page_kind(ITEMS(page, 0, bytes));
        if (kind == SQLITE_NO_TREE_PAGE)
            continue;
        printf("%" PRIu32 "|%s|", number, kind == SQLITE_LEAF ? "leaf" : "internal");
        const uint32_t found = sqlite_page_children(ITEMS(page, 0, bytes), &children);
        for (uint32_t i = 0; i < found; i++)
            printf("%s%" PRIu32, i ? "," : "", children[i] + 1);
        putchar('\n');
    }
    return ferror(stdin) || fflush(stdout) != 0;
}
