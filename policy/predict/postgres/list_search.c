/*
 * Every frame between the executor and the hook saves registers, so some word of the stack points
 * to the scan. The slots that have led to one before are tried first, then all, the nearest first.
 *
 * A search runs up a debt, and none starts until that is paid: by reads that a list foretells, or
 * out of a small share of the time that the others wait.
 */
#include "policy/predict/postgres/list_search.h"

#include <string.h>

#include "include/arithmetic.h"
#include "policy/predict/postgres/page_list.h"

/* As measured on a small virtual machine. */
#define COPY_NS MICROSECOND
#define OPEN_NS (5 * MICROSECOND)
/* A few searches in a row are free, so that a join's lookups do not hide its scan. */
#define ALLOWED_DEBT_NS (100 * MICROSECOND)
/* A small part of what a hint saves on the fastest disk. */
#define FORETOLD_READ_NS (4 * MICROSECOND)
/* Words that point this close to the stack point into it. */
#define STACK_REACH_BYTES MIB

enum {
    WAIT_SHARE = 128,
    MOST_COPIES = 192,
    BLOCKS_PER_EXTENSION = 128,
    MOST_BACKOFF_DOUBLINGS = 8,
    PAGE_WORDS = PAGE_BYTES / sizeof(uint64_t),
};

/* The stack may end sooner. Returns the number of words. */
static uint32_t copy_stack(struct list_search *search, uint64_t stack)
{
    uint32_t count = 0;
    while (count < STACK_WORDS) {
        const uint64_t address = stack + count * sizeof stack;
        const uint64_t words =
            least(STACK_WORDS - count, PAGE_WORDS - address / sizeof stack % PAGE_WORDS);
        if (!host_memory_read(&search->memory, address, &search->stack[count],
                              words * sizeof stack))
            break;
        count += (uint32_t)words;
    }
    return count;
}

static bool leads_to_scan(struct list_search *search, uint64_t word, uint64_t stack, uint32_t block,
                          struct block_list *list)
{
    return is_address(word, sizeof(uint32_t)) && distance(word, stack) > STACK_REACH_BYTES &&
           (row_list_find(&search->memory, word, block, &search->scratch, list) ||
            page_list_find(&search->memory, word, block, list));
}

static void remember(struct list_search *search, uint32_t slot, uint32_t old_place)
{
    memmove(&search->slots[1], &search->slots[0], old_place * sizeof slot);
    search->slots[0] = slot;
}

static bool try_known_slots(struct list_search *search, uint64_t stack, uint32_t block,
                            struct block_list *list)
{
    for (uint32_t i = 0; i < KNOWN_SLOTS && search->slots[i]; i++) {
        uint64_t word;
        if (host_memory_read(&search->memory, stack + search->slots[i] * sizeof word, &word,
                             sizeof word) &&
            leads_to_scan(search, word, stack, block, list)) {
            remember(search, search->slots[i], i);
            return true;
        }
    }
    return false;
}

static bool try_all_slots(struct list_search *search, uint64_t stack, uint32_t block,
                          struct block_list *list)
{
    const uint32_t count = copy_stack(search, stack);
    for (uint32_t slot = 1; slot < count && search->memory.copies < MOST_COPIES; slot++)
        if (leads_to_scan(search, search->stack[slot], stack, block, list)) {
            remember(search, slot, KNOWN_SLOTS - 1);
            return true;
        }
    return false;
}

bool list_search_run(struct list_search *search, const struct platform *platform,
                     const struct read_event *read, uint32_t block, struct block_list *list)
{
    search->debt_ns = excess(search->debt_ns, read->duration_ns / WAIT_SHARE);
    if (search->debt_ns > ALLOWED_DEBT_NS || !is_address(read->stack, sizeof read->stack))
        return false;
    struct call_path *path = &search->paths[read->stack / (2 * sizeof read->stack) % CALL_PATHS];
    if (path->stack != read->stack)
        *path = (struct call_path){.stack = read->stack};

    /* A path that has failed lately may yet be a scan's, and known slots cost little to try. */
    const bool backing_off = path->reads_to_pass > 0;
    path->reads_to_pass -= backing_off;
    if (backing_off && !search->slots[0])
        return false;
    host_memory_open(&search->memory, platform, MOST_COPIES);
    const bool found = try_known_slots(search, read->stack, block, list) ||
                       (!backing_off && try_all_slots(search, read->stack, block, list));
    host_memory_close(&search->memory);
    search->debt_ns += OPEN_NS + search->memory.copies * COPY_NS;
    if (found)
        path->failures = path->reads_to_pass = 0;
    else if (!backing_off)
        path->reads_to_pass = (UINT32_C(1) << least(++path->failures, MOST_BACKOFF_DOUBLINGS)) - 1;
    return found;
}

void list_search_extend(struct list_search *search, const struct platform *platform, uint32_t block,
                        struct block_list *list)
{
    host_memory_open(&search->memory, platform, MOST_COPIES);
    page_list_extend(&search->memory, block, BLOCKS_PER_EXTENSION, list);
    host_memory_close(&search->memory);
    search->debt_ns += OPEN_NS + search->memory.copies * COPY_NS;
}

void list_search_paid_off(struct list_search *search)
{
    search->debt_ns = excess(search->debt_ns, FORETOLD_READ_NS);
}
