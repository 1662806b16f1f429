/* btree_keys_dump < INDEX: prints the root, and each item's child and the start of its key. */
#include <inttypes.h>
#include <stdio.h>

#include "policy/sources/postgres/btree.h"

static void print_node(uint32_t block, const struct btree_node *node)
{
    for (uint32_t item = 0; item < node->items; item++) {
        const struct btree_key *key = &node->keys[item];
        printf("%" PRIu32 "|%" PRIu32 "|%" PRIu32 "|%" PRIu32 "|%" PRIu32 "|", block, node->level,
               node->left, node->right, node->level ? node->children[item] : 0);
        for (uint32_t i = 0; i < sizeof(uint64_t) && !key->is_null; i++)
            printf("%02x", key->bytes[i]);
        putchar('\n');
    }
}

int main(void)
{
    static uint8_t page[PG_PAGE_BYTES];
    static struct btree_node node;
    struct btree_root root;
    for (uint32_t block = 0; fread(page, sizeof page, 1, stdin) == 1; block++)
        if (btree_page_decode_meta(BYTES_OF(page), &root))
            printf("%" PRIu32 "|%" PRIu32 "\n", root.block, root.level);
        else if (btree_page_decode_node(BYTES_OF(page), DEAD_ITEMS_SKIPPED, &node))
            print_node(block, &node);
    return ferror(stdin) || fflush(stdout) != 0;
}
