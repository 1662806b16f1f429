/* What the engine must keep straight between files, devices, readers and sources. */
#include "tests/sim/fake_platform.h"
#include "tests/sim/index.h"

static struct script in_other_file(struct script script)
{
    for (size_t i = 0; i < script.count; i++)
        script.accesses[i].other_file = true;
    return script;
}

static void one_reader_on_two_devices_is_no_crowd(void **state __attribute__((unused)))
{
    struct script scans[] = {thinned(every(1, 30000, 0), 10, 1),
                             in_other_file(thinned(every(1, 30000, 0), 10, 2))};
    const struct scenario scenario = {.disk = &cloud_disk, .second_disk = &cloud_disk};
    const struct comparison run = compare_with(scenario, interleaved(scans, 2));
    assert_int_equal(run.shim.largest_crowd, 1);
    assert_int_equal(run.shim.waits_by_reason[REASON_CROWDED], 0);
    assert_in_range(run.time_percent, 0, 10);
}

static void streams_that_are_read_in_turn_gain_as_much_as_one(void **state __attribute__((unused)))
{
    struct script scans[] = {every(40, 1000, 0), every(-25, 1000, 80000), every(33, 1000, 90000)};
    const uint64_t three_ns = compare_on(&cloud_disk, interleaved(scans, 3)).shim.ns;
    const uint64_t one_ns = compare_on(&cloud_disk, every(40, 3000, 0)).shim.ns;
    assert_in_range(scale(three_ns, 100, one_ns), 0, 120);
}

/* As PostgreSQL's I/O workers read for one backend: each takes the next 128 KiB in turn. */
static void workers_on_one_scan_are_no_crowd(void **state __attribute__((unused)))
{
    enum { WORKERS = 3, BLOCKS = 16 };
    struct script scripts[WORKERS] = {0};
    for (uint32_t i = 0; i < 1500; i++)
        script_append(&scripts[i % WORKERS],
                      (struct access){.block = i * BLOCKS, .length = BLOCKS * SIM_BLOCK});
    const struct comparison run =
        compare((struct scenario){.disk = &cloud_disk, .scripts = scripts, .readers = WORKERS});
    for (uint32_t i = 0; i < WORKERS; i++)
        script_free(&scripts[i]);
    assert_int_equal(run.shim.waits_by_reason[REASON_CROWDED], 0);
    assert_in_range(run.time_percent, 0, 50);
}

static void separate_scans_are_a_crowd(void **state __attribute__((unused)))
{
    const struct result run = compare_crowd((struct scenario){.disk = &capped_disk}, 8, 1, 10).shim;
    assert_in_range(run.largest_crowd, 8, 16);
    assert_true(run.waits_by_reason[REASON_CROWDED] > 0);
}

/* Half of the rows lie in the second part. */
static void blocks_of_an_unopened_part_are_not_booked(void **state __attribute__((unused)))
{
    enum { ROWS = 2000 };
    build_index(10, 300, 1);
    const struct scenario scenario = {.disk = &cloud_disk, .second_part_unseen = true};
    const struct result run = compare_with(scenario, index_scan(100, ROWS, 1, 100)).shim;
    assert_in_range(run.hinted_bytes / SIM_BLOCK, ROWS * 45 / 100, ROWS * 65 / 100);
    assert_in_range(run.counts[COUNT_USED_BYTES], run.hinted_bytes * 9 / 10, run.hinted_bytes);
    assert_int_equal(run.counts[COUNT_EVICTED_BYTES], 0);
}

static void a_heap_is_priced_on_its_own_device(void **state __attribute__((unused)))
{
    const struct disk distant = {20 * MILLISECOND, 32, 500000000, 0, 0, 0};
    const struct disk *const index_disks[] = {&fast_disk, &distant};
    build_index(20, 300, 1);
    for (size_t i = 0; i < 2; i++) {
        const struct scenario scenario = {.disk = &cloud_disk, .second_disk = index_disks[i]};
        const struct comparison run = compare_with(scenario, index_scan(100, 5000, 1, 100));
        assert_in_range(run.time_percent, 0, i ? 6 : 4);
        assert_in_range(run.shim.mean_request_ns, 0, 2 * cloud_disk.latency_ns);
        assert_in_range(run.shim.devices[0].latency_ns, 3 * MILLISECOND, 3100 * MICROSECOND);
        assert_true(run.shim.requested_bytes[0] > 4500 * SIM_BLOCK);
        assert_in_range(run.shim.requested_bytes[1], 1, 20 * SIM_BLOCK); /* the next leaves */
    }
}

/* Two sources see these reads. */
static void a_read_is_one_sample_of_the_latency(void **state __attribute__((unused)))
{
    build_index(2, 300, 1);
    const struct scenario scenario = {.disk = &cloud_disk, .observing = true};
    const struct result run = compare_with(scenario, index_scan(10, 40, 1, 100)).shim;
    assert_int_equal(run.devices[0].samples_taken, 1 + 40);
}

struct session {
    struct settings settings;
    struct fake_platform fake;
    struct device devices[STATE_DEVICES];
    struct traffic traffic[STATE_DEVICES];
    _Atomic uint64_t rate_clock;
    struct reader reader;
    uint64_t now_ns, statement, seed;
    uint32_t host_depth;
    int64_t saved_ns;
    bool observing;
    enum reason last_reason;
};

static void begin_session(struct session *session)
{
    session->settings.limits = (struct limits){DEFAULT_DEPTH, DEFAULT_WINDOW, DEFAULT_OVERREAD, 0};
    session->fake.platform = fake_platform_functions;
    session->reader.id = session->seed = 1;
}

/* Runs a statement, and returns its hints. It reads at random if `stride` is 0. */
static uint64_t run_statement(struct session *session, uint32_t reads, uint32_t stride)
{
    const struct engine engine = {.settings = &session->settings,
                                  .platform = &session->fake.platform,
                                  .devices = &session->devices,
                                  .traffic = &session->traffic,
                                  .rate_clock = &session->rate_clock};
    uint64_t hints = 0;
    session->statement++;
    for (uint64_t i = 0; i < reads; i++) {
        const uint64_t block = stride ? i * stride : between(&session->seed, 0, 200000);
        const bool hit = engine_has_requested(&engine, DATA_FD, block * SIM_BLOCK);
        const uint64_t duration_ns = hit ? MICROSECOND : MILLISECOND;
        const struct read_event read = {.file = {.fd = DATA_FD, .id = DATA_FD, .bytes = 2048 * MIB},
                                        .offset = block * SIM_BLOCK,
                                        .length = SIM_BLOCK,
                                        .fetched_bytes = hit ? 0 : SIM_BLOCK,
                                        .host_depth = session->host_depth,
                                        .statement = session->statement,
                                        .now_ns = session->now_ns += duration_ns,
                                        .duration_ns = duration_ns,
                                        .waited = !hit,
                                        .cold = true};
        struct outcome outcome;
        show_read(&engine, &session->reader, &read, session->observing, &outcome);
        session->last_reason = outcome.tally.reason;
        hints += outcome.hint_count;
        session->saved_ns += (int64_t)outcome.tally.counts[COUNT_SAVED_NS];
    }
    return hints;
}

static uint64_t bytes_for_sources(const struct fake_platform *fake)
{
    uint64_t bytes = 0;
    for (uint32_t area = 0; area < PLATFORM_AREAS; area++)
        bytes += area != QUEUE_AREA && fake->states[area] ? fake->state_bytes[area] : 0;
    return bytes;
}

static void small_transactions_give_memory_back_until_a_scan_comes(void **state
                                                                   __attribute__((unused)))
{
    static struct session session;
    begin_session(&session);
    run_statement(&session, 3, 0);
    assert_true(bytes_for_sources(&session.fake) > 0);
    for (uint32_t i = 0; i < 200; i++)
        run_statement(&session, 3, 0);
    assert_int_equal(bytes_for_sources(&session.fake), 0);
    assert_true(run_statement(&session, 24, 50) > 0);
    fake_platform_free(&session.fake);
}

static void observed_scans_are_recognised_however_many_there_are(void **state
                                                                 __attribute__((unused)))
{
    static struct session session = {.observing = true};
    begin_session(&session);
    for (uint32_t i = 0; i < 20; i++) {
        assert_int_equal(run_statement(&session, 100, 50), 0);
        assert_int_equal(session.last_reason, REASON_MODE);
    }
    fake_platform_free(&session.fake);
}

static void a_host_with_reads_under_way_is_spared_only_its_share(void **state
                                                                 __attribute__((unused)))
{
    enum { READS = 200, DEPTH = 16 };
    static struct session session = {.host_depth = DEPTH};
    begin_session(&session);
    run_statement(&session, READS, 50);
    assert_in_range(session.saved_ns, READS * MILLISECOND / DEPTH / 4, READS * MILLISECOND / DEPTH);
    fake_platform_free(&session.fake);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_reader_on_two_devices_is_no_crowd),
        cmocka_unit_test(streams_that_are_read_in_turn_gain_as_much_as_one),
        cmocka_unit_test(workers_on_one_scan_are_no_crowd),
        cmocka_unit_test(separate_scans_are_a_crowd),
        cmocka_unit_test(a_host_with_reads_under_way_is_spared_only_its_share),
        cmocka_unit_test(small_transactions_give_memory_back_until_a_scan_comes),
        cmocka_unit_test(observed_scans_are_recognised_however_many_there_are),
        cmocka_unit_test(blocks_of_an_unopened_part_are_not_booked),
        cmocka_unit_test(a_heap_is_priced_on_its_own_device),
        cmocka_unit_test(a_read_is_one_sample_of_the_latency),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
