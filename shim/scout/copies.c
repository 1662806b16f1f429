/*
 * This is most of a scout's cost. A page by itself takes a signal and a new mapping, as long as
 * eight do in one go. So a stretch is copied whole once it looks busy.
 */
#include "shim/scout/copies.h"

#include <sys/mman.h>

#include "include/arithmetic.h"
#include "shim/os/machine.h"
#include "shim/scout/mappings.h"

enum {
    STRETCH_BYTES = 64 << 10, /* a whole number of pages of any size */
    STRETCHES = 4096,
    TOUCHES_WHEN_BUSY = 3,
};

static BULKY struct stretch {
    uint64_t number : 40;
    uint64_t touches : 8;
    uint64_t copied : 16; /* a bit for each page */
} stretches[STRETCHES];

static BULKY uint8_t scratch[STRETCH_BYTES];
static uint64_t copied_bytes;

static struct stretch *stretch_at(uintptr_t address)
{
    const uint64_t number = address / STRETCH_BYTES;
    for (uint64_t i = 0; i < STRETCHES; i++) {
        struct stretch *const stretch = &AT(stretches, (number + i) % STRETCHES);
        if (stretch->number == 0)
            stretch->number = number & ((UINT64_C(1) << 40) - 1);
        if (stretch->number == number)
            return stretch;
    }
    mission_end(OBSTACLE_NONE);
}

static struct buffer between(uintptr_t from, uintptr_t to)
{
    return (struct buffer){(uint8_t *)from, to - from};
}

/* What lies in `unwanted` is not kept. */
static void replace(const struct shared_mapping *mapping, struct buffer pages,
                    struct buffer unwanted)
{
    const uintptr_t from = (uintptr_t)pages.start, to = from + pages.length;
    const struct buffer head = between(from, clamp((uintptr_t)unwanted.start, from, to));
    const struct buffer tail =
        between(clamp((uintptr_t)unwanted.start + unwanted.length, from, to), to);
    const struct bytes source = {(const uint8_t *)mapping->source, mapping->to - mapping->from};
    copy_from(ROOM(scratch, 0, head.length), source, from - mapping->from);
    copy_from(ROOM(scratch, head.length, tail.length), source, to - tail.length - mapping->from);
    if ((copied_bytes += pages.length) > SCOUT_MEMORY_BYTES ||
        OS_CALL(mmap, from, pages.length, (PROT_READ | PROT_WRITE),
                (MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_POPULATE), -1, 0) == -1)
        mission_end(OBSTACLE_NONE);
    copy_from(head, BYTES_OF(scratch), 0);
    copy_from(tail, BYTES_OF(scratch), head.length);
}

static uint16_t bit_of(uintptr_t address)
{
    return (uint16_t)(1U << address % STRETCH_BYTES / machine_page_bytes);
}

/* The pages lie in one stretch. Returns false if all had been copied before. */
static bool copy_pages(const struct shared_mapping *mapping, uintptr_t from, uintptr_t to,
                       struct buffer unwanted)
{
    const uintptr_t start = from - from % STRETCH_BYTES;
    struct stretch *const stretch = stretch_at(from);
    if (stretch->copied & bit_of(from) && stretch->copied & bit_of(to - 1))
        return false;
    const bool goes_on =
        from - start < SCOUTED_BLOCK_BYTES && stretch_at(start - 1)->touches >= TOUCHES_WHEN_BUSY;
    stretch->touches = (uint8_t)(stretch->touches + (goes_on ? TOUCHES_WHEN_BUSY : 1));
    if (stretch->touches >= TOUCHES_WHEN_BUSY) {
        from = most(start, mapping->from);
        to = least(start + STRETCH_BYTES, mapping->to);
    }
    for (uintptr_t end = from; from < to; from = end += machine_page_bytes) {
        for (; end < to && !(stretch->copied & bit_of(end)); end += machine_page_bytes)
            stretch->copied |= bit_of(end);
        if (end > from)
            replace(mapping, between(from, end), unwanted);
    }
    return true;
}

void copies_take_fault(uintptr_t address)
{
    const struct shared_mapping *const mapping = mappings_find(address);
    const uintptr_t page = address - address % machine_page_bytes;
    if (!mapping || !copy_pages(mapping, page, page + machine_page_bytes, (struct buffer){0}))
        mission_end(OBSTACLE_NONE);
}

void copies_make_room(struct buffer contents)
{
    const uintptr_t start = (uintptr_t)contents.start, end = start + contents.length;
    const struct shared_mapping *const mapping = mappings_find(start);
    const uintptr_t last = mapping ? least(end + -end % machine_page_bytes, mapping->to) : 0;
    for (uintptr_t from = start - start % machine_page_bytes, to; from < last; from = to) {
        to = least(last, from - from % STRETCH_BYTES + STRETCH_BYTES);
        copy_pages(mapping, from, to, contents);
    }
}
