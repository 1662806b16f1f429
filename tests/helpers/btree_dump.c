/* btree_dump < INDEX: prints what the decoder finds in each page, in the notation of psql. */
#include <inttypes.h>
#include <stdio.h>

#include "policy/sources/postgres/btree.h"

int main(void)
{
    static uint8_t page[PG_PAGE_BYTES];
    static struct btree_leaf leaf;
    for (uint32_t block = 0; fread(page, sizeof page, 1, stdin) == 1; block++) {
        if (!btree_page_decode(BYTES_OF(page), DEAD_ITEMS_SKIPPED, &leaf))
            continue;
        printf("%" PRIu32 "|%" PRIu32 "|%" PRIu32 "|", block, leaf.left, leaf.right);
        for (uint32_t row = 0; row < leaf.rows; row++)
            printf("%s%s(%" PRIu32 ",%" PRIu16 ")", leaf.marks[row] & ROW_STARTS_KEY ? "k" : "",
                   leaf.marks[row] & ROW_STARTS_ITEM ? "i" : "", leaf.blocks[row], leaf.lines[row]);
        putchar('\n');
    }
    return ferror(stdin) || fflush(stdout) != 0;
}
