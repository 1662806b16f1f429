/* Hosts whose buffers hold B-tree leaves, which the shim looks into. */
#include "tests/hosts/index.h"

#include <sys/mman.h>
#include <sys/uio.h>

#include "tests/sim/btree_builder.h"

enum { FIRST_LEAF = 16, LEAVES = 2, ROWS_PER_LEAF = 120, HEAP_BLOCKS = DATA_BYTES / BLOCK };

/* No two rows are in the same or adjacent blocks, and no step recurs. */
static uint32_t block_of(uint32_t row)
{
    return 4 + 4 * ((row + 7) * (row + 7) * 37 % 2039);
}

struct index make_index(void)
{
    static uint8_t page[BLOCK];
    const struct index index = {open_scratch(), open_data()};
    for (uint32_t leaf = FIRST_LEAF, row = 0; leaf < FIRST_LEAF + LEAVES; leaf++) {
        const bool last = leaf + 1 == FIRST_LEAF + LEAVES;
        build_leaf(page, leaf - 1, last ? BTREE_NO_SIBLING : leaf + 1);
        if (!last)
            CHECK(build_item(page, (struct built_item){.key_words = 1, .rows = 1}));
        for (const uint32_t end = row + ROWS_PER_LEAF; row < end; row++) {
            struct built_item item = {.key_words = 1, .block = block_of(row), .rows = 1};
            char *const key = (char *)&item.key;
            memcpy(key, "SECRET", 6); // NOLINT(bugprone-not-null-terminated-result)
            built_put16((uint8_t *)key + 6, row);
            CHECK(item.block < HEAP_BLOCKS && build_item(page, item));
        }
        CHECK(pwrite(index.fd, page, BLOCK, (off_t)leaf * BLOCK) == BLOCK);
    }
    CHECK(fsync(index.fd) == 0);
    return index;
}

static bool scan_index_with(reader *read_leaf, const struct index *index, void *page, void *block)
{
    bool prefetched = false;
    evict(index->fd);
    evict(index->heap_fd);
    for (uint32_t row = 0; row < LEAVES * ROWS_PER_LEAF; row++) {
        if (row % ROWS_PER_LEAF == 0) {
            const off_t leaf = FIRST_LEAF + row / ROWS_PER_LEAF;
            CHECK(read_leaf(index->fd, page, leaf * BLOCK) == BLOCK);
        }
        const off_t offset = (off_t)block_of(row) * BLOCK;
        if (!prefetched && row % READS_PER_PROBE == READS_PER_PROBE - 1)
            prefetched = is_requested(index->heap_fd, offset, block);
        CHECK(pread(index->heap_fd, block, BLOCK, offset) == BLOCK);
        check_data(block, BLOCK, offset);
    }
    return prefetched;
}

bool scan_index(const struct index *index, void *block)
{
    return scan_index_with(by_pread, index, block, block);
}

static struct index shared_index;

static bool scan_shared_index(void)
{
    uint64_t block[BLOCK / sizeof(uint64_t)];
    return scan_index(&shared_index, block);
}

SCENARIO(index_scan)
{
    shared_index = make_index();
    report_prefetch("index scan", scan_shared_index());
}

static void *scan_thrice(void *unused)
{
    for (int i = 0; i < 3; i++)
        scan_shared_index();
    return unused;
}

static void scan_in_child(int fd)
{
    (void)fd;
    scan_shared_index();
}

SCENARIO(index_among_threads)
{
    index_scan();
    const pthread_t threads[] = {start_thread(scan_thrice, NULL), start_thread(scan_thrice, NULL)};
    for (int i = 0; i < 3; i++)
        CHECK(in_child(scan_in_child, -1) == 0);
    join_thread(threads[0]);
    join_thread(threads[1]);
}

/* The last byte goes elsewhere, so the page itself stops short of the memory that faults. */
static ssize_t all_but_one_byte(int fd, void *page, off_t offset)
{
    char last;
    return preadv(fd, (const struct iovec[]){{page, BLOCK - 1}, {&last, 1}}, 2, offset);
}

/* The host offers more room than it has, and the end of the file saves it. */
static ssize_t up_to_the_end(int fd, void *page, off_t offset)
{
    const off_t end = lseek(fd, 0, SEEK_END);
    return pread(fd, page, offset + BLOCK == end ? 4 * BLOCK : BLOCK, offset);
}

SCENARIO(index_in_odd_buffers)
{
    enum { ROOM = 1 << 16 };
    static uint64_t block[BLOCK / sizeof(uint64_t)];
    const struct index index = make_index();
    char *const start = mmap(NULL, 2UL * ROOM, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(start != MAP_FAILED && mprotect(start, ROOM, PROT_READ | PROT_WRITE) == 0);
    char *const last_page = start + ROOM - BLOCK;

    report_prefetch("odd address", scan_index_with(by_pread, &index, start + 1, block));
    report_prefetch("short read", scan_index_with(up_to_the_end, &index, last_page, block));
    scan_index_with(all_but_one_byte, &index, last_page + 1, block);
}
