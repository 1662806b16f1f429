#include "tests/sim/tree_host.h"

#include <stdlib.h>

#include "include/arithmetic.h"
#include "tests/sim/btree_builder.h"

#define LATENCY_NS (3 * MILLISECOND)

enum {
    LEVEL_BITS = 14,
    SCRAMBLER = 40503,
    MOST_FILE_COPIES = 32,
    MOST_MEMORY_COPIES = 3 * 192, /* two searches, and one batch of keys */
};

static uint32_t page_bytes_of(const struct tree_host *host)
{
    return host->shape.sqlite_page_bytes ? host->shape.sqlite_page_bytes : PG_PAGE_BYTES;
}

uint32_t tree_host_page(uint32_t level, uint32_t number)
{
    return ((level + 1) << LEVEL_BITS | number) * SCRAMBLER % TREE_FILE_PAGES;
}

static uint32_t unscrambled(uint32_t page)
{
    uint32_t inverse = SCRAMBLER;
    for (uint32_t i = 0; i < 4; i++)
        inverse *= 2 - SCRAMBLER * inverse;
    return page * inverse % TREE_FILE_PAGES;
}

static uint64_t leaves_under(const struct tree_host *host, uint32_t level)
{
    uint64_t leaves = 1;
    while (level-- > 0)
        leaves = least(leaves * host->shape.fanout, 1 << LEVEL_BITS);
    return leaves;
}

uint32_t tree_host_width(const struct tree_host *host, uint32_t level)
{
    const uint64_t under = leaves_under(host, level);
    return (uint32_t)((leaves_under(host, host->shape.height) + under - 1) / under);
}

static uint32_t children_of(const struct tree_host *host, uint32_t level, uint32_t number)
{
    return (uint32_t)least(host->shape.fanout, excess(tree_host_width(host, level - 1),
                                                      (uint64_t)number * host->shape.fanout));
}

static uint32_t block_of_row(uint64_t key)
{
    return (uint32_t)(hash_of(BYTES_OF(key)) % TREE_FILE_PAGES);
}

static void build_postgres_page(const struct tree_host *host, uint32_t level, uint32_t number,
                                uint8_t *page)
{
    const bool last = number + 1 >= tree_host_width(host, level);
    build_leaf(page, number ? tree_host_page(level, number - 1) : 0,
               last ? 0 : tree_host_page(level, number + 1));
    built_put32(page + BUILT_LEVEL, level);
    built_put16(page + BUILT_FLAGS, level == 0);
    if (!last)
        build_item(page, (struct built_item){.key_words = 1, .rows = 1});
    for (uint32_t i = 0; i < (level ? children_of(host, level, number) : KEYS_PER_LEAF); i++) {
        const uint32_t child = number * host->shape.fanout + i;
        const uint64_t key = level ? child * leaves_under(host, level - 1) * KEYS_PER_LEAF
                                   : number * KEYS_PER_LEAF + i;
        const uint32_t block = level ? tree_host_page(level - 1, child) : block_of_row(key);
        uint8_t *const item = build_item(page, (struct built_item){key, 1, block, 1, false});
        if (level && item) /* its line, which is 1, counts its columns */
            built_put16(item + 6, built_get16(item + 6) | 0x2000);
    }
}

static void build_meta(const struct tree_host *host, uint8_t *page)
{
    const uint32_t height = host->shape.height, root = tree_host_page(height, 0);
    build_leaf(page, 0, 0);
    built_put16(page + BUILT_FLAGS, 8);
    memcpy(page + BUILT_LINES, (const uint32_t[]){0x053162, 4, root, height, root, height}, 24);
}

static void put_big_endian(uint8_t *at, uint32_t value, uint32_t bytes)
{
    for (; bytes-- > 0; value >>= 8)
        at[bytes] = (uint8_t)value;
}

static void build_sqlite_page(const struct tree_host *host, uint32_t level, uint32_t number,
                              uint8_t *page)
{
    const uint32_t children = level ? children_of(host, level, number) : 0;
    uint32_t content = page_bytes_of(host);
    memset(page, 0, content);
    page[0] = children ? 5 : 13;
    for (uint32_t i = 0; i < children; i++) {
        const uint32_t child = tree_host_page(level - 1, number * host->shape.fanout + i) + 1;
        if (i + 1 < children)
            put_big_endian(page + 12 + (size_t)2 * i, content -= 5, 2);
        put_big_endian(page + (i + 1 < children ? content : 8), child, 4);
    }
    put_big_endian(page + 3, (uint32_t)excess(children, 1), 2);
    put_big_endian(page + 5, content, 2);
}

static void build_page(const struct tree_host *host, uint32_t number_in_file, uint8_t *page)
{
    const uint32_t name = unscrambled(number_in_file), number = name % (1 << LEVEL_BITS);
    const uint32_t level = (uint32_t)excess(name >> LEVEL_BITS, 1);
    if (host->shape.sqlite_page_bytes)
        build_sqlite_page(host, level, number, page);
    else if (number_in_file == 0)
        build_meta(host, page);
    else
        build_postgres_page(host, level, number, page);
    for (const struct wound *wound = host->wounds; wound < host->wounds + host->wound_count;
         wound++)
        if (wound->level == level && number % most(wound->every, 1) == 0)
            built_put32(page + wound->at % (page_bytes_of(host) - 3), wound->value);
}

/* Returns when the page will be there. */
static uint64_t fetch(struct tree_host *host, int32_t fd, uint64_t page)
{
    uint64_t *arrival_ns = &host->arrivals_ns[fd == INDEX_FD][page % TREE_FILE_PAGES];
    if (*arrival_ns == 0)
        *arrival_ns = host->now_ns + LATENCY_NS;
    return *arrival_ns;
}

static enum file_copy copy_from_file(const struct platform *self, int32_t fd, uint64_t offset,
                                     bool due, struct buffer to)
{
    const size_t bytes = to.length;
    struct tree_host *host = (struct tree_host *)self;
    if (fd != host->fd || fd != INDEX_FD || host->observing || bytes != page_bytes_of(host) ||
        offset % bytes != 0)
        abort();
    host->file_copies++;
    if (host->refuses_copies)
        return FILE_COPY_REFUSED;
    if (offset / bytes >= TREE_FILE_PAGES)
        return FILE_COPY_EMPTY;
    if (host->missed_copy == MISS_WAITS && !due)
        return FILE_COPY_NOT_YET;
    if (host->missed_copy == MISS_STARTS_FETCH)
        fetch(host, fd, offset / bytes);
    const uint64_t arrival_ns = host->arrivals_ns[true][offset / bytes];
    if (arrival_ns == 0 || arrival_ns > host->now_ns) {
        if (host->missed_copy != MISS_WAITS)
            return host->missed_copy == MISS_RETURNS_ZERO ? FILE_COPY_EMPTY : FILE_COPY_NOT_YET;
        host->copies_waited_ns += fetch(host, fd, offset / bytes) - host->now_ns;
        host->now_ns = fetch(host, fd, offset / bytes);
    }
    build_page(host, (uint32_t)(offset / bytes), to.start);
    return FILE_COPY_DONE;
}

void tree_host_start(struct tree_host *host, struct tree_shape shape)
{
    fake_platform_free(&host->fake);
    memset(host, 0, sizeof *host);
    const uint32_t fits = shape.sqlite_page_bytes ? (shape.sqlite_page_bytes - 12) / 7 : 400;
    host->shape = shape;
    host->shape.fanout = (uint32_t)clamp(shape.fanout, 2, fits);
    host->fake.platform = fake_platform_functions;
    host->fake.platform.copy_from_file = copy_from_file;
    host->fake.index_bytes = (uint64_t)TREE_FILE_PAGES * page_bytes_of(host);
    host->fake.program = shape.sqlite_page_bytes ? NULL : "postgres";
    host->reader.id = 1;
    host->now_ns = SECOND;
}

static void take_hints(struct tree_host *host, const struct outcome *outcome)
{
    const uint32_t bytes = page_bytes_of(host);
    for (const struct hint *hint = outcome->hints; hint < outcome->hints + outcome->hint_count;
         hint++)
        for (uint64_t at = hint->offset; at < hint->offset + hint->length; at += bytes) {
            fetch(host, hint->fd, at / bytes);
            host->hinted_pages++;
        }
}

static void read_page(struct tree_host *host, int32_t fd, uint32_t page, const uint8_t *content)
{
    static const struct settings settings = {
        .postgres = POSTGRES_ON,
        .sqlite = true,
        .limits = {DEFAULT_DEPTH, DEFAULT_WINDOW, DEFAULT_OVERREAD, 0}};
    const bool foretold = host->arrivals_ns[fd == INDEX_FD][page % TREE_FILE_PAGES];
    const uint64_t duration_ns = most(excess(fetch(host, fd, page), host->now_ns), MICROSECOND);
    const struct bytes data = {content, page_bytes_of(host)};
    const struct read_event read = {
        .file = {.fd = host->fd = fd,
                 .series = (uint64_t)fd,
                 .id = (uint64_t)fd,
                 .bytes = host->fake.index_bytes},
        .offset = page * data.length,
        .length = data.length,
        .data = data,
        .file_reads = ++host->reads,
        .stack = FAKE_STACK + (fd == INDEX_FD ? 0 : 64),
        .cold = true,
        .may_search = true,
        .now_ns = host->now_ns += duration_ns,
        .duration_ns = duration_ns,
        .waited = duration_ns > MICROSECOND,
        .fetched_bytes = foretold ? 0 : data.length,
    };
    const struct engine engine = {
        &settings, &host->fake.platform, &host->devices, &host->traffic, &host->rate_clock, {0},
        NULL};
    const uint32_t file_copies = host->file_copies;
    struct outcome outcome;
    host->fake.copies = 0;
    show_read(&engine, &host->reader, &read, host->observing, &outcome);
    if (host->fake.memory_is_open || host->fake.copies > MOST_MEMORY_COPIES ||
        host->file_copies - file_copies > MOST_FILE_COPIES)
        abort();
    host->unforetold_reads += !foretold;
    host->waited_ns += duration_ns;
    host->reads_put_down_to_mode += outcome.tally.reason == REASON_MODE;
    take_hints(host, &outcome);
}

/* The buffer is exactly a page long, so that ASan sees one byte too many. */
void tree_host_read(struct tree_host *host, uint32_t page)
{
    uint8_t *const content = malloc(page_bytes_of(host));
    if (!content)
        abort();
    build_page(host, page % TREE_FILE_PAGES, content);
    read_page(host, INDEX_FD, page % TREE_FILE_PAGES, content);
    free(content);
}

void tree_host_read_row(struct tree_host *host, uint64_t key)
{
    static uint8_t content[1 << 16];
    build_heap_header(content);
    read_page(host, DATA_FD, block_of_row(key), content);
}

void tree_host_descend(struct tree_host *host, uint32_t leaf, const uint32_t *earlier)
{
    for (uint32_t level = host->shape.height + 1; level-- > 0;) {
        const uint64_t under = leaves_under(host, level);
        if (!earlier || leaf / under != *earlier / under)
            tree_host_read(host, tree_host_page(level, (uint32_t)(leaf / under)));
    }
}

void tree_host_set_keys(struct tree_host *host, uint32_t version, uint64_t first, uint32_t step,
                        uint32_t count, bool for_bitmap)
{
    const struct image image = {host->fake.image, FAKE_IMAGE};
    memset(image.bytes, 0, AT_PAGES);
    for (uint64_t word = for_bitmap; word < 3; word++)
        put_address(image, AT_DESCRIPTOR + 8 * word, 0);
    put_address(image, AT_DESCRIPTOR + 56, AT_STATE);
    put(image, AT_STATE, 1 | UINT64_C(1) << 32, 8);
    put_address(image, AT_STATE + 8, 0);
    put_address(image, AT_STATE + (version < 17 ? 32 : 24), AT_ITERATOR);
    put(image, AT_ITERATOR + (version < 17 ? 12 : version == 17 ? 8 : 4), count, 4);
    put_address(image, AT_ITERATOR + (version < 18 ? 16 : 8), AT_PAGES);
    for (uint64_t i = 0; i < least(count, (IMAGE_BYTES - AT_PAGES) / 8); i++)
        put(image, AT_PAGES + 8 * i, first + i * step, 8);
    host->fake.stack[FAKE_STACK_WORDS / 2] = FAKE_IMAGE + AT_DESCRIPTOR;
}
