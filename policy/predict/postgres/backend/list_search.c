/*
 * Every frame between the executor and the hook saves registers, so some word of the stack points
 * to the scan. The slots that have led to one before are tried first, then all, the nearest first.
 */
#include "policy/predict/postgres/backend/list_search.h"

#include "include/arithmetic.h"

/* A hundred times what a copy takes: a path of lookups leaves the budget to those of scans. */
#define WAIT_PER_VAIN_COPY_NS (500 * MICROSECOND)
/* Words that point this close to the stack point into it. */
#define STACK_REACH_BYTES MIB

enum {
    MOST_DOUBLINGS = 9,
    MOST_COPIES = CAPACITY(192, 12),
    PAGE_WORDS = PAGE_BYTES / sizeof(uint64_t),
};

/* The stack may end sooner. Returns the number of words. */
static uint32_t copy_stack(struct host_memory *memory, uint64_t stack)
{
    uint32_t copied = 0;
    while (memory->room && copied < STACK_WORDS) {
        const uint64_t address = stack + copied * sizeof stack;
        const uint64_t words =
            least(STACK_WORDS - copied, PAGE_WORDS - address / sizeof stack % PAGE_WORDS);
        if (!host_memory_read(memory, address, ROOM(memory->room->stack, copied, words)))
            break;
        copied += (uint32_t)words;
    }
    return copied;
}

static bool leads_to_scan(struct list_search *search, uint64_t word, uint64_t stack,
                          struct scan_finder finder)
{
    return is_address(word, sizeof(uint32_t)) && distance(word, stack) > STACK_REACH_BYTES &&
           finder.try_address(&search->memory, word, finder.context);
}

static void remember(struct list_search *search, uint32_t slot, uint32_t old_place)
{
    copy_bytes(ROOM(search->slots, 1, old_place), ITEMS(search->slots, 0, old_place));
    search->slots[0] = slot;
}

static bool try_known_slots(struct list_search *search, uint64_t stack, struct scan_finder finder)
{
    for (uint32_t i = 0; i < KNOWN_SLOTS && search->slots[i]; i++) {
        uint64_t word;
        if (host_memory_read(&search->memory, stack + search->slots[i] * sizeof word,
                             BUFFER_OF(word)) &&
            leads_to_scan(search, word, stack, finder)) {
            remember(search, search->slots[i], i);
            return true;
        }
    }
    return false;
}

static bool try_all_slots(struct list_search *search, uint64_t stack, struct scan_finder finder)
{
    const uint32_t count = copy_stack(&search->memory, stack);
    for (uint32_t slot = 1; slot < count && search->memory.copies < MOST_COPIES; slot++)
        if (leads_to_scan(search, search->memory.room->stack[slot], stack, finder)) {
            remember(search, slot, KNOWN_SLOTS - 1);
            return true;
        }
    return false;
}

static struct call_path *path_of(struct list_search *search, const struct read_event *read)
{
    struct call_path *path =
        &AT(search->paths, read->stack / (2 * sizeof read->stack) % CALL_PATHS);
    if (path->stack != read->stack)
        *path = (struct call_path){.stack = read->stack};
    return path;
}

bool list_search_run(struct list_search *search, const struct platform *platform,
                     const struct read_event *read, struct scan_finder finder)
{
    if (!read->waited || !is_address(read->stack, sizeof read->stack))
        return false;
    struct call_path *path = path_of(search, read);
    path->wait_to_pass_ns = excess(path->wait_to_pass_ns, read->duration_ns);
    if (path->wait_to_pass_ns > 0 || !read->may_search)
        return false;
    list_search_open(search, platform);
    const bool found =
        try_known_slots(search, read->stack, finder) || try_all_slots(search, read->stack, finder);
    host_memory_close(&search->memory);
    path->failures = found ? 0 : (uint32_t)least(path->failures + 1, MOST_DOUBLINGS);
    if (!found)
        path->wait_to_pass_ns = most(search->memory.copies * WAIT_PER_VAIN_COPY_NS,
                                     read->duration_ns << path->failures >> 1);
    return found;
}

void list_search_was_in_vain(struct list_search *search, const struct read_event *read)
{
    path_of(search, read)->wait_to_pass_ns = (search->memory.copies + 1) * WAIT_PER_VAIN_COPY_NS;
}

struct host_memory *list_search_open(struct list_search *search, const struct platform *platform)
{
    host_memory_open(&search->memory, platform, MOST_COPIES);
    return &search->memory;
}
