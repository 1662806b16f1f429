#include "shim/scout/mappings.h"

#include <sys/mman.h>

#include "include/arithmetic.h"
#include "shim/guard/own_fd.h"

#define LARGEST_HUGE_PAGE_BYTES (1024 * MIB)

/* Any more are cut off too, but a write to one of them ends the scout. */
static BULKY struct shared_mapping known[64];
static uint32_t known_count;

/* No small page can be put in the midst of huge ones. So they move, and all that is used is copied.
 */
static bool move_aside(struct shared_mapping *mapping, uint64_t *mapped_bytes)
{
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    const size_t bytes = mapping->to - mapping->from;
    const long room = OS_CALL(mmap, NULL, bytes + LARGEST_HUGE_PAGE_BYTES, PROT_NONE, flags, -1, 0);
    *mapped_bytes += bytes + LARGEST_HUGE_PAGE_BYTES;
    mapping->source = (uintptr_t)room + -(uintptr_t)room % LARGEST_HUGE_PAGE_BYTES;
    return room != -1 &&
           OS_CALL(mremap, mapping->from, bytes, bytes, (MREMAP_MAYMOVE | MREMAP_FIXED),
                   mapping->source) != -1 &&
           OS_CALL(mmap, mapping->from, bytes, PROT_NONE, (flags | MAP_FIXED), -1, 0) != -1;
}

static bool cut_off(uintptr_t from, uintptr_t to)
{
    /* Only huge pages refuse to be split. */
    const bool huge = OS_CALL(mprotect, from, PAGE_BYTES, PROT_READ) != 0;
    if (known_count < COUNT_OF(known))
        known[known_count++] = (struct shared_mapping){from, to, huge ? 0 : from};
    return OS_CALL(mprotect, from, to - from, PROT_READ) == 0;
}

/* A line of /proc/self/maps, which begins "FROM-TO rwxs ". */
struct line {
    enum { FROM, TO, PERMISSIONS, REST } field;
    uintptr_t bounds[2];
    bool writable;
    bool shared;
};

static void take_character(struct line *line, uint8_t character)
{
    if (character == (line->field == FROM ? '-' : ' ')) {
        line->field++;
    } else if (line->field == PERMISSIONS) {
        line->writable |= character == 'w';
        line->shared |= character == 's';
    } else {
        uintptr_t *const bound = &AT(line->bounds, line->field);
        *bound = *bound << 4 | (uint8_t)(character - (character <= '9' ? '0' : 'a' - 10));
    }
}

static bool cut_off_all(const struct scout_report *report)
{
    static BULKY uint8_t text[PAGE_BYTES];
    const int fd = own_fd_open("/proc/self/maps");
    bool saw_report = false;
    struct line line = {.field = FROM};
    long got;
    while ((got = OS_CALL(read, fd, text, sizeof text)) > 0)
        for (long i = 0; i < got; i++) {
            if (text[i] != '\n') {
                if (line.field != REST)
                    take_character(&line, text[i]);
                continue;
            }
            const bool exposed = line.writable && line.shared;
            if (exposed && line.bounds[FROM] == (uintptr_t)report)
                saw_report = true;
            else if (line.field != REST ||
                     (exposed && !cut_off(line.bounds[FROM], line.bounds[TO])))
                return false;
            line = (struct line){.field = FROM};
        }
    own_fd_close();
    return got == 0 && saw_report;
}

bool mappings_cut_off(const struct scout_report *report, uint64_t *mapped_bytes)
{
    if (!cut_off_all(report))
        return false;
    for (uint32_t i = 0; i < known_count; i++)
        if (!known[i].source && !move_aside(&AT(known, i), mapped_bytes))
            mission_end(OBSTACLE_HUGE_PAGES);
    return true;
}

const struct shared_mapping *mappings_find(uintptr_t address)
{
    FOR_EACH (mapping, known)
        if (address >= mapping->from && address < mapping->to)
            return mapping;
    return NULL;
}
