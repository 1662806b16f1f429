/*
 * A backend that waits for I/O workers: which reads it is found to have made, and what is hinted.
 */
#include "policy/engine.h"
#include "tests/sim/backend.h"
#include "tests/sim/fake_platform.h"
#include "tests/sim/patterns.h"

enum { TABLE = 16384, OTHER_TABLE, DEPTH = 16, READS = 1000 };

static struct {
    struct fake_platform fake;
    struct device devices[STATE_DEVICES];
    struct traffic traffic[STATE_DEVICES];
    _Atomic uint64_t rate_clock;
    struct reader reader;
    uint64_t now_ns;
    struct delegated_reads found;
    uint32_t shown;
    uint32_t hinted;
    uint32_t farthest; /* of the hints, in reads ahead of the awaited one */
} backend;

static const struct settings settings = {
    .postgres = POSTGRES_ON, .limits = {DEFAULT_DEPTH, DEFAULT_WINDOW, DEFAULT_OVERREAD, 0}};
static const struct engine engine = {
    &settings, &backend.fake.platform, &backend.devices, &backend.traffic, &backend.rate_clock, {0},
    NULL};
static const struct image image = {backend.fake.image, FAKE_IMAGE};
static const struct built_list *list;

static int start(void **state __attribute__((unused)))
{
    fake_platform_free(&backend.fake);
    memset(&backend, 0, sizeof backend);
    backend.fake.platform = fake_platform_functions;
    backend.fake.program = "postgres";
    backend.reader.id = 1;
    backend.now_ns = SECOND;
    list = draw_list(BUILT_STREAMED_BITMAP, READS, 1);
    return 0;
}

static void find(const struct built_io *ios, uint32_t count)
{
    show_worker_wait(&engine, &backend.reader, build_queue(image, ios, count), backend.now_ns,
                     &backend.found);
    assert_false(backend.fake.memory_is_open);
}

static void take_hints(const struct outcome *outcome, uint32_t current)
{
    for (const struct hint *hint = outcome->hints; hint < outcome->hints + outcome->hint_count;
         hint++) {
        uint32_t place = 0;
        while (place < READS && (uint64_t)list->blocks[place] * SIM_BLOCK != hint->offset)
            place++;
        assert_in_range(place, 0, READS - 1);
        backend.hinted += hint->length / SIM_BLOCK;
        backend.farthest = (uint32_t)most(backend.farthest, excess(place, current));
    }
}

/* It waits a millisecond for every `step`th block of the list. */
static void scan(uint32_t step, bool has_bitmap)
{
    for (uint32_t current = 0; current < READS; current += current < 4 ? 1 : step) {
        struct built_io ios[DEPTH];
        const uint32_t count = (uint32_t)least(DEPTH, READS - current);
        for (uint32_t i = 0; i < count; i++)
            ios[i] = (struct built_io){TABLE, list->blocks[current + i], 1};
        if (has_bitmap)
            backend.fake.stack[FAKE_STACK_WORDS / 2] = build_scan(image, list, current);
        backend.now_ns += MILLISECOND;
        find(ios, count);
        for (uint32_t i = 0; i < backend.found.count; i++) {
            const bool awaited = i + 1 == backend.found.count;
            const struct read_event read = {.file = {.fd = DATA_FD, .id = DATA_FD},
                                            .offset = backend.found.each[i].offset,
                                            .length = backend.found.each[i].length,
                                            .stack = FAKE_STACK,
                                            .cold = true,
                                            .delegated = true,
                                            .may_search = true,
                                            .unseen_reads = awaited && backend.found.incomplete,
                                            .now_ns = backend.now_ns,
                                            .duration_ns = awaited * MILLISECOND,
                                            .waited = awaited,
                                            .host_hints = true};
            struct outcome outcome;
            show_read(&engine, &backend.reader, &read, false, &outcome);
            take_hints(&outcome, current);
            backend.shown++;
        }
    }
}

static void each_read_is_shown_once_and_the_queue_is_hinted(void **state __attribute__((unused)))
{
    scan(5, false);
    assert_int_equal(backend.shown, READS);
    assert_in_range(backend.hinted, READS - 10, READS - 1);
    assert_int_equal(backend.farthest, DEPTH - 1);
}

static void a_bitmap_is_followed_beyond_the_queue(void **state __attribute__((unused)))
{
    scan(24, true);
    assert_in_range(backend.hinted, READS * 9 / 10, READS + DEPTH);
    assert_in_range(backend.farthest, 2 * DEPTH, READS);
}

static void the_newest_read_tells_which_scan_waits(void **state __attribute__((unused)))
{
    const struct built_io ios[] = {{OTHER_TABLE, 7, 16},
                                   {TABLE, 131072 + 5, 2},
                                   {OTHER_TABLE, 23, 16},
                                   {TABLE, 131072 + 90, 1}};
    find(ios, COUNT_OF(ios));
    assert_int_equal(backend.found.name, TABLE);
    assert_int_equal(backend.found.count, 1);
    assert_memory_equal(backend.found.each,
                        (&(struct delegated_read){1, 2 * SIM_BLOCK, 5 * (uint64_t)SIM_BLOCK}),
                        sizeof(struct delegated_read));
    /* It may be woken for nothing. */
    find(ios, COUNT_OF(ios));
    assert_int_equal(backend.found.count, 0);
}

/* Whether a backend that is not known to be cold would look at its queue. */
static bool workers_wait(uint64_t now_ns)
{
    bool was_looked = false;
    struct outcome outcome;
    engine_handle(&engine, &backend.reader,
                  &(struct event){EVENT_WORKER_WAIT, now_ns,
                                  .worker_wait = {0, false, &was_looked, &backend.found}},
                  &outcome);
    return was_looked;
}

static void a_worker_only_measures_the_device(void **state __attribute__((unused)))
{
    assert_false(workers_wait(5 * SECOND));
    for (uint64_t i = 0; i < READS; i++) {
        const struct read_event read = {.file = {.fd = DATA_FD, .id = DATA_FD},
                                        .offset = 3 * i * SIM_BLOCK,
                                        .length = SIM_BLOCK,
                                        .cold = true,
                                        .for_others = true,
                                        .now_ns = backend.now_ns += 3 * MILLISECOND,
                                        .duration_ns = 3 * MILLISECOND,
                                        .waited = true,
                                        .fetched_bytes = SIM_BLOCK};
        struct outcome outcome;
        show_read(&engine, &backend.reader, &read, false, &outcome);
        assert_int_equal(outcome.hint_count, 0);
    }
    assert_int_equal(backend.devices[0].latency_ns, 3 * MILLISECOND);
    assert_true(workers_wait(backend.now_ns));
    assert_false(workers_wait(backend.now_ns + 2 * SECOND));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(each_read_is_shown_once_and_the_queue_is_hinted, start),
        cmocka_unit_test_setup(a_bitmap_is_followed_beyond_the_queue, start),
        cmocka_unit_test_setup(the_newest_read_tells_which_scan_waits, start),
        cmocka_unit_test_setup(a_worker_only_measures_the_device, start),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
