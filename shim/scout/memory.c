#include "shim/scout/memory.h"

#include <sys/auxv.h>
#include <sys/mman.h>

#include "include/arithmetic.h"
#include "include/os.h"
#include "shim/guard/own_fd.h"

enum { LARGEST_PAGE_BYTES = 64 << 10 };

static uint8_t scratch[2 * LARGEST_PAGE_BYTES];
static uintptr_t page_bytes;
static uint64_t copied_bytes;
static volatile bool copying;

/* A line of /proc/self/maps, which begins "FROM-TO rwxs ". */
struct mapping {
    enum { FROM, TO, PERMISSIONS, REST } field;
    uintptr_t bounds[2];
    bool writable;
    bool shared;
};

static void take_character(struct mapping *mapping, uint8_t character)
{
    if (mapping->field == REST)
        return;
    if (character == (mapping->field == FROM ? '-' : ' ')) {
        mapping->field++;
    } else if (mapping->field == PERMISSIONS) {
        mapping->writable |= character == 'w';
        mapping->shared |= character == 's';
    } else {
        uintptr_t *const bound = &AT(mapping->bounds, mapping->field);
        *bound = *bound << 4 | (uint8_t)(character - (character <= '9' ? '0' : 'a' - 10));
    }
}

bool memory_cut_off(const struct scout_report *report)
{
    const int fd = own_fd_open("/proc/self/maps");
    bool saw_report = false;
    struct mapping mapping = {FROM};
    long got;
    while ((got = OS_CALL(read, fd, scratch, PAGE_BYTES)) > 0)
        for (long i = 0; i < got; i++) {
            take_character(&mapping, scratch[i]);
            if (scratch[i] != '\n')
                continue;
            const uintptr_t from = mapping.bounds[FROM], to = mapping.bounds[TO];
            const bool exposed = mapping.writable && mapping.shared;
            if (exposed && from == (uintptr_t)report)
                saw_report = true;
            else if (mapping.field != REST ||
                     (exposed && OS_CALL(mprotect, from, to - from, PROT_READ) != 0))
                return false;
            mapping = (struct mapping){FROM};
        }
    own_fd_close();
    return got == 0 && saw_report;
}

static struct buffer between(uintptr_t from, uintptr_t to)
{
    return (struct buffer){(uint8_t *)from, to - from};
}

/* Of the pages that the range touches, only what lies outside it is kept. */
static void replace(uintptr_t from, uintptr_t to)
{
    const struct buffer head = between(from - from % page_bytes, from);
    const struct buffer tail = between(to, to + -to % page_bytes);
    const size_t bytes = head.length + (to - from) + tail.length;
    /* A fault while copying shows a page that could not be read either. */
    if (copying || (copied_bytes += bytes) > SCOUT_MEMORY_BYTES)
        mission_end(OBSTACLE_NONE);
    copying = true;
    copy_bytes(BUFFER_OF(scratch), as_bytes(head));
    copy_bytes(ROOM(scratch, head.length, tail.length), as_bytes(tail));
    if (OS_CALL(mmap, head.start, bytes, (PROT_READ | PROT_WRITE),
                (MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_POPULATE), -1, 0) == -1)
        mission_end(errno == EINVAL ? OBSTACLE_HUGE_PAGES : OBSTACLE_NONE);
    copy_from(head, BYTES_OF(scratch), 0);
    copy_from(tail, BYTES_OF(scratch), head.length);
    copying = false;
}

void memory_copy_on_write(uintptr_t address)
{
    replace(address | 1, address | 1);
}

void memory_make_room(struct buffer contents)
{
    replace((uintptr_t)contents.start, (uintptr_t)contents.start + contents.length);
}

void memory_start(void)
{
    page_bytes = getauxval(AT_PAGESZ);
}

size_t memory_page_bytes(void)
{
    return page_bytes;
}
