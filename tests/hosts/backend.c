/* A host that passes for PostgreSQL, if its executable is named so, with a stack full of traps. */
#include <sys/mman.h>

#include "tests/hosts/host.h"
#include "tests/sim/backend_builder.h"

enum { PAGE = 4096, TABLE_BLOCKS = 2048, ROWS = 48, TRAP_KINDS = 8, TRAPS = 64 };

static _Alignas(PAGE) uint8_t image_bytes[IMAGE_BYTES];
static uint64_t traps[TRAPS];

static uint8_t *map(size_t bytes, int protection, int fd)
{
    void *const start =
        mmap(NULL, bytes, protection, fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, fd, 0);
    CHECK(start != MAP_FAILED);
    return start;
}

/* A load from any of these would raise a signal, or find what looks like more of them. */
static void set_traps(void)
{
    const int empty = open_scratch();
    for (size_t i = 0; i < TRAPS; i += TRAP_KINDS) {
        uint8_t *const edge = map((size_t)2 * PAGE, PROT_READ | PROT_WRITE, -1);
        uint64_t *const loop = (uint64_t *)map(PAGE, PROT_READ | PROT_WRITE, -1);
        for (size_t word = 0; word < PAGE / sizeof *loop; word++)
            loop[word] = (uintptr_t)loop;
        traps[i] = (uintptr_t)loop;
        traps[i + 1] = (uintptr_t)map(PAGE, PROT_NONE, -1);
        traps[i + 2] = (uintptr_t)map(PAGE, PROT_READ, empty);
        traps[i + 3] = (uintptr_t)edge + PAGE - 16;
        traps[i + 4] = UINT64_C(0x123456789000) + i * PAGE;
        traps[i + 5] = UINT64_MAX - 7;
        void *const large = malloc(1 << 20), *const small = malloc(100);
        traps[i + 6] = (uintptr_t)large;
        traps[i + 7] = (uintptr_t)small;
        free(large);
        free(small);
        CHECK(munmap(edge + PAGE, PAGE) == 0);
    }
    close(empty);
}

static int make_table(void)
{
    static uint8_t pages[TABLE_BLOCKS][BLOCK];
    const int fd = open_scratch();
    for (uint32_t block = 0; block < TABLE_BLOCKS; block++) {
        build_heap_header(pages[block]);
        memcpy(pages[block], &block, sizeof block);
    }
    CHECK(pwrite(fd, pages, sizeof pages, 0) == sizeof pages && fsync(fd) == 0);
    return fd;
}

static __attribute__((noinline, no_sanitize("address"))) void
read_under_traps(int fd, uint32_t block, uint64_t scan)
{
    static uint32_t page[BLOCK / sizeof(uint32_t)];
    volatile uint64_t words[TRAPS + 1];
    for (size_t i = 0; i < TRAPS; i++)
        words[i] = traps[i];
    words[TRAPS] = scan;
    errno = UNTOUCHED_ERRNO;
    CHECK(pread(fd, page, BLOCK, (off_t)block * BLOCK) == BLOCK && errno == UNTOUCHED_ERRNO);
    CHECK(page[0] == block && words[TRAPS] == scan);
}

static void scan_list(const char *label, int fd, enum built_kind kind)
{
    static uint8_t page[BLOCK], unchanged[IMAGE_BYTES];
    uint32_t blocks[ROWS], seed = kind + 1;
    for (uint32_t i = 0; i < ROWS; i++) {
        seed = seed * 1103515245 + 12345;
        blocks[i] = (kind < BUILT_BITMAP ? i * 29 % ROWS : i) * 42 + 1 + (seed >> 16) % 40;
    }
    const struct built_list list = {kind, ROWS, blocks};
    bool prefetched = false;
    evict(fd);
    for (uint32_t i = 0; i < ROWS; i++) {
        const uint64_t scan =
            build_scan((struct image){image_bytes, (uintptr_t)image_bytes}, &list, i);
        if (i == ROWS - 1)
            prefetched = is_requested(fd, (off_t)blocks[i] * BLOCK, page);
        memcpy(unchanged, image_bytes, IMAGE_BYTES);
        read_under_traps(fd, blocks[i], scan);
        CHECK(memcmp(unchanged, image_bytes, IMAGE_BYTES) == 0);
    }
    report_prefetch(label, prefetched);
}

/* With arguments, it confines itself after the first scan. */
SCENARIO(wild_stack)
{
    const int fd = make_table();
    set_traps();
    scan_list("rows", fd, BUILT_BTREE);
    if (scenario_arguments[0]) {
        confine(scenario_arguments);
        scan_list("confined", fd, BUILT_BTREE);
        CHECK(write(STDOUT_FILENO, "done\n", 5) == 5);
        _exit(0);
    }
    scan_list("pages", fd, BUILT_BITMAP);
    SHOW(count_entries("/proc/self/fd"));
}
