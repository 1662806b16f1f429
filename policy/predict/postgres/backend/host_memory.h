/* Copies out of the host's memory, at bounded cost. Any address is safe to pass. */
#pragma once

#include "include/platform.h"
#include "include/read.h"

/* What is looked at lies close together, and a copy costs the same up to a page. */
enum { CACHED_PAGES = 4, STACK_WORDS = CAPACITY(768, 384) };

/*
 * Where the copies go. They are of no use once the hook returns, so all predictors share one such
 * room, and a backend pays for it once. It holds only bytes of the host's, which nobody trusts.
 */
struct host_copies {
    uint8_t pages[CACHED_PAGES][PAGE_BYTES];
    uint64_t stack[STACK_WORDS];
};

struct cached_page {
    uint64_t number; /* 0 for none */
    uint32_t last_use;
    bool readable;
};

struct host_memory {
    const struct platform *platform;
    struct host_copies *room; /* NULL if there is no memory for it */
    int32_t handle;
    uint32_t copies; /* of pages, since it was opened */
    uint32_t most_copies;
    uint32_t uses;
    struct cached_page cached[CACHED_PAGES];
};

/* It must be closed, in the same hook, whether or not anything can be read. */
void host_memory_open(struct host_memory *memory, const struct platform *platform,
                      uint32_t most_copies);
void host_memory_close(struct host_memory *memory);

bool host_memory_read(struct host_memory *memory, uint64_t address, struct buffer to);

/* Small parts that lie far apart, for the price of one page. Each fills an equal share of `to`. */
bool host_memory_gather(struct host_memory *memory, const struct addresses *from, struct buffer to);

/* Whether a word could be the address of something with that alignment. */
static inline bool is_address(uint64_t word, uint64_t alignment)
{
    enum { LOWEST = 1 << 16, USER_ADDRESS_BITS = 48 };
    return word >= LOWEST && word >> USER_ADDRESS_BITS == 0 && word % alignment == 0;
}
