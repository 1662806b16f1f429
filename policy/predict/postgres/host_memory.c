#include "policy/predict/postgres/host_memory.h"

#include <string.h>

#include "include/arithmetic.h"

void host_memory_open(struct host_memory *memory, const struct platform *platform,
                      uint32_t most_copies)
{
    memory->platform = platform;
    memory->handle = platform->open_memory(platform);
    memory->copies = 0;
    memory->most_copies = memory->handle < 0 ? 0 : most_copies;
    memset(memory->numbers, 0, sizeof memory->numbers);
}

void host_memory_close(struct host_memory *memory)
{
    if (memory->handle >= 0)
        memory->platform->close_memory(memory->platform, memory->handle);
    memory->handle = -1;
}

static const uint8_t *page_at(struct host_memory *memory, uint64_t address)
{
    const uint64_t number = address / PAGE_BYTES, slot = number % CACHED_PAGES;
    if (!is_address(address, 1))
        return NULL;
    if (memory->numbers[slot] != number) {
        if (memory->copies >= memory->most_copies)
            return NULL;
        memory->copies++;
        memory->numbers[slot] = number;
        memory->readable[slot] = memory->platform->copy_page(
            memory->platform, memory->handle, number * PAGE_BYTES, memory->pages[slot]);
    }
    return memory->readable[slot] ? memory->pages[slot] : NULL;
}

bool host_memory_read(struct host_memory *memory, uint64_t address, void *to, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        const uint8_t *const page = page_at(memory, address + done);
        if (!page)
            return false;
        const uint64_t start = (address + done) % PAGE_BYTES;
        const size_t piece = least(bytes - done, PAGE_BYTES - start);
        memcpy((uint8_t *)to + done, page + start, piece);
        done += piece;
    }
    return true;
}
