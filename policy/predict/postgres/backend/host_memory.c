#include "policy/predict/postgres/backend/host_memory.h"

#include "include/arithmetic.h"

void host_memory_open(struct host_memory *memory, const struct platform *platform,
                      uint32_t most_copies)
{
    *memory = (struct host_memory){
        .platform = platform,
        .room = platform->state(platform, SHARED_AREA, sizeof *memory->room, true),
        .handle = platform->open_memory(platform)};
    memory->most_copies = memory->room && memory->handle >= 0 ? most_copies : 0;
}

void host_memory_close(struct host_memory *memory)
{
    if (memory->handle >= 0)
        memory->platform->close_memory(memory->platform, memory->handle);
    memory->handle = -1;
}

bool host_memory_gather(struct host_memory *memory, const struct addresses *from, struct buffer to)
{
    if (memory->copies >= memory->most_copies)
        return false;
    memory->copies++;
    INVARIANT(memory->copies <= memory->most_copies);
    return memory->platform->copy_memory(memory->platform, memory->handle, from, to);
}

/* Returns the place that holds this page, or else the one that was used longest ago. */
static struct cached_page *place_for(struct host_memory *memory, uint64_t number)
{
    struct cached_page *oldest = &memory->cached[0];
    FOR_EACH (page, memory->cached) {
        if (page->number == number)
            return page;
        oldest = page->last_use < oldest->last_use ? page : oldest;
    }
    return oldest;
}

/* Empty if it cannot be read. */
static struct bytes page_at(struct host_memory *memory, uint64_t address)
{
    const uint64_t number = address / PAGE_BYTES;
    if (!is_address(address, 1) || !memory->room)
        return (struct bytes){0};
    struct cached_page *page = place_for(memory, number);
    const uint32_t slot = INDEX_OF(page, memory->cached);
    page->last_use = ++memory->uses;
    if (page->number != number) {
        page->number = number;
        page->readable = host_memory_gather(memory, &(struct addresses){1, {number * PAGE_BYTES}},
                                            ROOM(memory->room->pages, slot, 1));
    }
    return ITEMS(memory->room->pages, slot, page->readable);
}

bool host_memory_read(struct host_memory *memory, uint64_t address, struct buffer to)
{
    for (size_t done = 0; done < to.length;) {
        const struct bytes page = page_at(memory, address + done);
        if (page.length == 0)
            return false;
        const uint64_t start = (address + done) % PAGE_BYTES;
        const size_t piece = least(to.length - done, PAGE_BYTES - start);
        copy_from(buffer_part(to, done, piece), page, start);
        done += piece;
    }
    return true;
}
