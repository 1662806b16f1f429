/* pgvector's searches, in the layout of each version, against the engine and a disk of 1 ms. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "tests/sim/fake_backend.h"
#include "tests/sim/vector_builder.h"

enum { SEGMENT_BLOCKS = 131072, FILE_BLOCKS = 2 * SEGMENT_BLOCKS, NEIGHBOURS = 8 };

/* When each block arrives, or 0 if nobody has asked for it. */
static uint64_t arrives_ns[FILE_BLOCKS];
static bool was_hinted[FILE_BLOCKS];
static uint32_t hinted_blocks, vector_blocks, misses, copies_of_absent_pages;
static int64_t saved_ns;
static uint64_t statement;
static void (*build_page)(struct image page, uint32_t block);

static enum file_copy copy_from_file(const struct platform *self, int32_t fd, uint64_t offset,
                                     bool due, struct buffer to)
{
    (void)self;
    static uint8_t bytes[BUILT_PAGE_BYTES];
    const uint32_t block =
        (uint32_t)(fd - DATA_FD) * SEGMENT_BLOCKS + (uint32_t)(offset / sizeof bytes);
    copies_of_absent_pages += due && !arrives_ns[block];
    if (!arrives_ns[block] || arrives_ns[block] > now_ns)
        return FILE_COPY_NOT_YET;
    build_page((struct image){bytes, 0}, block);
    memcpy(to.start, bytes + offset % sizeof bytes, to.length);
    return FILE_COPY_DONE;
}

static void evict_all(void)
{
    memset(arrives_ns, 0, sizeof arrives_ns);
    memset(was_hinted, 0, sizeof was_hinted);
    saved_ns = hinted_blocks = vector_blocks = misses = copies_of_absent_pages = 0;
}

static void start(void (*builder)(struct image page, uint32_t block))
{
    start_backend();
    fake.platform.copy_from_file = copy_from_file;
    build_page = builder;
    statement = 0;
    evict_all();
}

/* A hint may end in the middle of a block, which then counts as hinted by the next. */
static void take_hint(const struct hint *hint)
{
    const uint64_t segment = (uint64_t)(hint->fd - DATA_FD) * SEGMENT_BLOCKS;
    for (uint64_t block = segment + hint->offset / BUILT_PAGE_BYTES;
         block < segment + (hint->offset + hint->length) / BUILT_PAGE_BYTES; block++) {
        hinted_blocks++;
        vector_blocks += hint->pattern == PATTERN_VECTOR;
        was_hinted[block] = true;
        arrives_ns[block] = arrives_ns[block] ? arrives_ns[block] : now_ns + MILLISECOND;
    }
}

static void read_block(uint32_t block)
{
    static uint8_t bytes[BUILT_PAGE_BYTES];
    const int32_t part = (int32_t)(block / SEGMENT_BLOCKS);
    const bool missed = !arrives_ns[block];
    build_page((struct image){bytes, 0}, block);
    misses += missed;
    arrives_ns[block] = missed ? now_ns + MILLISECOND : arrives_ns[block];
    const uint64_t wait_ns = excess(arrives_ns[block], now_ns);
    const struct read_event read = {
        .file = {.fd = DATA_FD + part,
                 .part = (uint32_t)part,
                 .id = (uint64_t)(DATA_FD + part),
                 .bytes = 1024 * MIB},
        .offset = block % SEGMENT_BLOCKS * sizeof bytes,
        .length = sizeof bytes,
        .data = BYTES_OF(bytes),
        .stack = FAKE_STACK,
        .statement = statement,
        .cold = true,
        .may_search = true,
        .threads_per_processor = 1,
        .now_ns = now_ns += wait_ns + MICROSECOND,
        .duration_ns = wait_ns + MICROSECOND,
        .waited = wait_ns > 0,
        .fetched_bytes = missed ? sizeof bytes : 0,
    };
    struct outcome outcome;
    show_read(&engine, &reader, &read, false, &outcome);
    for (uint32_t i = 0; i < outcome.hint_count; i++)
        take_hint(&outcome.hints[i]);
    saved_ns += (int64_t)outcome.tally.counts[COUNT_SAVED_NS];
}

/* ---- HNSW. The graph is a tree that lies all over two segments. ---- */

/* Nodes are numbered so that node n has the neighbours from n * NEIGHBOURS + 1 on. */
static uint32_t nodes[FILE_BLOCKS];

static uint32_t block_of_node(uint32_t node)
{
    const uint32_t block = (uint32_t)((node + 1) * UINT64_C(100003) % FILE_BLOCKS);
    nodes[block] = node;
    return block;
}

static void list_neighbours(uint32_t node, uint32_t blocks[NEIGHBOURS])
{
    for (uint32_t i = 0; i < NEIGHBOURS; i++)
        blocks[i] = block_of_node(node * NEIGHBOURS + 1 + i);
}

static void build_node_page(struct image page, uint32_t block)
{
    uint32_t neighbours[NEIGHBOURS];
    list_neighbours(nodes[block], neighbours);
    build_graph_page(page, neighbours, NEIGHBOURS);
}

enum foresight { NO_CANDIDATES, TRUE_CANDIDATES, FALSE_CANDIDATES };

/* The search takes the nodes in order. False candidates are nodes that it will never come to. */
static void search_graph(uint32_t version, uint32_t steps, enum foresight foresight)
{
    for (uint32_t node = 0; node < steps; node++) {
        uint32_t neighbours[NEIGHBOURS], candidates[3];
        list_neighbours(node, neighbours);
        for (uint32_t i = 0; i < COUNT_OF(candidates); i++)
            candidates[i] = block_of_node(foresight == TRUE_CANDIDATES ? node + 1 + i
                                                                       : node * NEIGHBOURS + 1 + i);
        fake.stack[100] = build_neighbours(backend_image, version, neighbours, NEIGHBOURS);
        fake.stack[110] =
            build_candidates(backend_image, version, candidates,
                             foresight == NO_CANDIDATES ||
                                     (foresight == FALSE_CANDIDATES && node < steps / NEIGHBOURS)
                                 ? 0
                                 : COUNT_OF(candidates));
        FOR_EACH (block, neighbours)
            read_block(*block);
    }
}

enum { STEPS = 200, READS = STEPS * NEIGHBOURS };

static void each_step_misses_only_its_first_neighbour(void **state)
{
    (void)state;
    for (uint32_t version = OLDEST_PGVECTOR; version <= NEWEST_PGVECTOR; version++) {
        start(build_node_page);
        search_graph(version, STEPS, NO_CANDIDATES);
        assert_in_range(misses, STEPS, STEPS + 2);
        assert_int_equal(hinted_blocks, READS - misses);
    }
}

static void true_candidates_leave_no_miss(void **state)
{
    (void)state;
    for (uint32_t version = OLDEST_PGVECTOR; version <= NEWEST_PGVECTOR; version++) {
        start(build_node_page);
        search_graph(version, STEPS, TRUE_CANDIDATES);
        assert_in_range(misses, 1, 8);
        /* A candidate's own page is requested again if it was read long ago. */
        assert_in_range(hinted_blocks, READS - misses, READS + STEPS);
    }
}

static void false_candidates_waste_a_quarter_at_most(void **state)
{
    (void)state;
    start(build_node_page);
    search_graph(NEWEST_PGVECTOR, STEPS, FALSE_CANDIDATES);
    const uint32_t used = READS - misses;
    assert_in_range(hinted_blocks - used, NEIGHBOURS, used / 4);
}

static void blocks_are_named_again_once_they_have_been_evicted(void **state)
{
    (void)state;
    start(build_node_page);
    search_graph(NEWEST_PGVECTOR, STEPS, NO_CANDIDATES);
    hinted_blocks = 0;
    search_graph(NEWEST_PGVECTOR, STEPS, NO_CANDIDATES);
    assert_int_equal(hinted_blocks, 0);
    /* One stray block is no reason to doubt the others. */
    arrives_ns[block_of_node(20)] = 0;
    search_graph(NEWEST_PGVECTOR, STEPS, NO_CANDIDATES);
    assert_int_equal(hinted_blocks, 0);
    evict_all();
    search_graph(NEWEST_PGVECTOR, STEPS, NO_CANDIDATES);
    assert_in_range(misses, STEPS, STEPS + NEIGHBOURS);
}

/* The searches read three times as much as the first segment holds. */
static void a_long_session_goes_on_saving(void **state)
{
    (void)state;
    start(build_node_page);
    for (uint32_t tenth = 0; tenth < 10; tenth++) {
        int64_t sum_ns = 0;
        for (uint32_t search = 0; search < 50; search++) {
            evict_all();
            search_graph(NEWEST_PGVECTOR, STEPS, NO_CANDIDATES);
            sum_ns += saved_ns;
        }
        assert_true(sum_ns > 0);
    }
}

/* Under a seccomp filter such a copy would wait for the disk. */
static void a_candidate_in_shared_buffers_is_requested_before_it_is_copied(void **state)
{
    (void)state;
    start(build_node_page);
    search_graph(NEWEST_PGVECTOR, STEPS, TRUE_CANDIDATES);
    evict_all();
    const uint32_t candidate = block_of_node(1);
    uint32_t neighbours[NEIGHBOURS];
    list_neighbours(2 * STEPS, neighbours);
    fake.stack[100] = build_neighbours(backend_image, NEWEST_PGVECTOR, neighbours, NEIGHBOURS);
    fake.stack[110] =
        build_candidates(backend_image, NEWEST_PGVECTOR, (uint32_t[]){candidate, neighbours[0]}, 2);
    FOR_EACH (block, neighbours)
        read_block(*block);
    assert_true(was_hinted[candidate]);
    assert_int_equal(copies_of_absent_pages, 0);
}

static void a_vacuum_after_a_search_is_left_to_the_offsets(void **state)
{
    (void)state;
    start(build_node_page);
    search_graph(NEWEST_PGVECTOR, 10, NO_CANDIDATES);
    evict_all();
    for (uint32_t block = 1; block <= 2000; block++)
        read_block(block);
    /* Its first megabyte may pass for a band of some stream that the search has left there. */
    assert_in_range(misses, 1, 128 + 20);
}

static void another_program_is_left_alone(void **state)
{
    (void)state;
    start(build_node_page);
    fake.program = "cp";
    search_graph(NEWEST_PGVECTOR, 4, TRUE_CANDIDATES);
    assert_int_equal(fake.copies, 0);
    assert_int_equal(misses, 4 * NEIGHBOURS);
}

/* ---- The results ---- */

static void build_table_page(struct image page, uint32_t block)
{
    (void)block;
    memset(page.bytes, 0, BUILT_PAGE_BYTES);
    build_heap_header(page.bytes);
}

static void the_rows_of_the_results_are_fetched(void **state)
{
    (void)state;
    uint32_t blocks[40];
    for (uint32_t i = 0; i < COUNT_OF(blocks); i++)
        blocks[i] = block_of_node(i * i);
    for (uint32_t version = OLDEST_PGVECTOR; version <= NEWEST_PGVECTOR + 1; version++) {
        start(build_table_page);
        fake.stack[100] =
            version > NEWEST_PGVECTOR
                ? build_sorted_results(backend_image, blocks, COUNT_OF(blocks), 0)
                : build_graph_results(backend_image, version, blocks, COUNT_OF(blocks));
        FOR_EACH (block, blocks)
            read_block(*block);
        assert_int_equal(misses, 2);
        assert_int_equal(hinted_blocks, COUNT_OF(blocks) - misses);
    }
}

/* A search's TOASTed vectors miss, and so may the lookup of the next search's question. */
static void a_session_of_searches_is_not_taken_for_one_of_lookups(void **state)
{
    (void)state;
    start(build_node_page);
    statement = 1;
    search_graph(NEWEST_PGVECTOR, 4, NO_CANDIDATES);
    build_page = build_table_page;
    for (; statement <= 3; statement++) {
        read_block(block_of_node(1000 * (uint32_t)statement));
        assert_int_equal(traffic[0].lookup_missed_ns == now_ns, statement == 3);
    }
}

/* ---- IVFFlat. Its runs cross the end of the first segment. ---- */

enum {
    LISTS = 1000,
    LISTS_PER_PAGE = 5,
    FIRST_LIST = 1 + LISTS / LISTS_PER_PAGE,
    RUN_PAGES = 150,
    FIRST_TAIL = FIRST_LIST + LISTS * RUN_PAGES,
    TAIL_PAGES = 40,
};

static uint32_t start_of(uint32_t list)
{
    return FIRST_LIST + list * RUN_PAGES;
}

static uint32_t link_of(uint32_t block)
{
    if (block >= FIRST_TAIL)
        return block + LISTS < FIRST_TAIL + TAIL_PAGES * LISTS ? block + LISTS : UINT32_MAX;
    const uint32_t passed = block + 1 - FIRST_LIST;
    return passed % RUN_PAGES ? block + 1 : FIRST_TAIL + passed / RUN_PAGES - 1;
}

static void build_ivfflat_page(struct image page, uint32_t block)
{
    uint32_t starts[LISTS_PER_PAGE];
    for (uint32_t i = 0; i < LISTS_PER_PAGE; i++)
        starts[i] = start_of((block - 1) * LISTS_PER_PAGE + i);
    if (block < FIRST_LIST)
        build_directory_page(page, starts, LISTS_PER_PAGE);
    else
        build_list_page(page, link_of(block));
}

enum { PROBES = 8, PROBED_PAGES = PROBES * (RUN_PAGES + TAIL_PAGES) };

/* Returns how many of the pages that it read had a hint. */
static uint32_t search_lists(uint32_t version)
{
    const uint32_t probed[PROBES] = {start_of(700), start_of(3),   start_of(872), start_of(0),
                                     start_of(998), start_of(431), start_of(95),  start_of(96)};
    uint32_t used = 0;
    for (uint32_t list = 0; list < PROBES; list++) {
        fake.stack[100] = build_probes(backend_image, version, probed, PROBES, list);
        for (uint32_t block = probed[list]; block != UINT32_MAX; block = link_of(block)) {
            used += was_hinted[block];
            read_block(block);
        }
    }
    return used;
}

static void expect_a_quick_search(uint32_t version)
{
    const uint64_t started_ns = now_ns;
    assert_in_range(search_lists(version), PROBED_PAGES - 2 * TAIL_PAGES, PROBED_PAGES);
    /* One after another, the tails alone would take 320 ms. */
    assert_in_range(now_ns - started_ns, TAIL_PAGES * MILLISECOND, 100 * MILLISECOND);
}

static void runs_are_fetched_exactly_and_tails_side_by_side(void **state)
{
    (void)state;
    for (uint32_t version = OLDEST_PGVECTOR; version <= NEWEST_PGVECTOR; version++) {
        start(build_ivfflat_page);
        expect_a_quick_search(version);
        /* The rest are the pages of the directory that the binary searches need. */
        assert_in_range(vector_blocks, PROBES * RUN_PAGES, PROBED_PAGES + 8 * PROBES);
    }
}

static void build_page_before_a_checkpoint(struct image page, uint32_t block)
{
    build_ivfflat_page(page, block);
    if (block < FIRST_LIST)
        memset(page.bytes, 0, BUILT_PAGE_BYTES);
}

static void a_directory_that_is_not_written_yet_is_copied_again_later(void **state)
{
    (void)state;
    start(build_page_before_a_checkpoint);
    assert_true(search_lists(NEWEST_PGVECTOR) > PROBES * RUN_PAGES / 2); /* by the offsets */
    build_page = build_ivfflat_page;
    evict_all();
    expect_a_quick_search(NEWEST_PGVECTOR);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_step_misses_only_its_first_neighbour),
        cmocka_unit_test(true_candidates_leave_no_miss),
        cmocka_unit_test(false_candidates_waste_a_quarter_at_most),
        cmocka_unit_test(blocks_are_named_again_once_they_have_been_evicted),
        cmocka_unit_test(a_long_session_goes_on_saving),
        cmocka_unit_test(a_candidate_in_shared_buffers_is_requested_before_it_is_copied),
        cmocka_unit_test(a_vacuum_after_a_search_is_left_to_the_offsets),
        cmocka_unit_test(another_program_is_left_alone),
        cmocka_unit_test(the_rows_of_the_results_are_fetched),
        cmocka_unit_test(a_session_of_searches_is_not_taken_for_one_of_lookups),
        cmocka_unit_test(runs_are_fetched_exactly_and_tails_side_by_side),
        cmocka_unit_test(a_directory_that_is_not_written_yet_is_copied_again_later),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
