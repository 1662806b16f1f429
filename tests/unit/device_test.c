/* What is known of a device must follow a real change, and outlast a stray sample. */
#include "policy/queue/queue.h"
#include "tests/sim/patterns.h"

#define LATENCY_NS (3 * MILLISECOND)

/* Each read follows a hint of some other scan. */
static void read_among_hints(struct device *device, uint64_t *now_ns, uint64_t duration_ns)
{
    device->last_hint_ns = *now_ns += 10 * MILLISECOND;
    device_learn_from_read(device, &(struct read_event){.length = SIM_BLOCK,
                                                        .fetched_bytes = SIM_BLOCK,
                                                        .waited = true,
                                                        .duration_ns = duration_ns,
                                                        .now_ns = *now_ns});
}

/* A page fault's input may pass for that of a read which hardly waited. */
static void stray_quick_reads_leave_the_latency_alone(void **state __attribute__((unused)))
{
    struct device device = {.latency_ns = LATENCY_NS};
    uint64_t now_ns = SECOND;
    for (uint32_t i = 1; i <= 1000; i++)
        read_among_hints(&device, &now_ns, i % 10 ? 2 * LATENCY_NS : LATENCY_NS / 10);
    assert_int_equal(device_estimate(&device, now_ns).latency_ns, LATENCY_NS);
}

static void many_quick_reads_lower_it(void **state __attribute__((unused)))
{
    struct device device = {.latency_ns = LATENCY_NS};
    uint64_t now_ns = SECOND;
    for (uint32_t i = 0; i < LATENCY_SAMPLES; i++)
        read_among_hints(&device, &now_ns, LATENCY_NS / 10);
    assert_int_equal(device_estimate(&device, now_ns).latency_ns, LATENCY_NS / 10);
}

/* Eight readers of a stride meet a disk that serves a tenth as much for one round. */
static void a_stall_that_a_crowd_sees_leaves_the_limit_alone(void **state __attribute__((unused)))
{
    static const struct disk stalled = {LATENCY_NS, 3, 500000000, 0, 0, 0};
    struct scenario scenario = {.disk = &cloud_disk};
    const uint64_t steady_ns = compare_crowd(scenario, 8, 40, 100).shim.ns;
    scenario.later_disk = &stalled;
    scenario.change_after_ns = steady_ns / 2;
    scenario.change_for_ns = 2 * LATENCY_NS;
    const struct result run = compare_crowd(scenario, 8, 40, 100).shim;
    assert_in_range(run.devices[0].limits[LIMIT_REQUESTS].per_second, 8500, 12000);
    assert_in_range(run.ns, 0, steady_ns * 115 / 100);
}

static void a_disk_that_stays_slow_is_found_out(void **state __attribute__((unused)))
{
    static const struct disk slow = {LATENCY_NS, 3, 500000000, 0, 0, 0};
    for (uint32_t readers = 1; readers <= 8; readers *= 8) {
        struct scenario scenario = {.disk = &cloud_disk};
        scenario.change_after_ns = compare_crowd(scenario, readers, 40, 100).shim.ns / 2;
        scenario.later_disk = &slow;
        const struct result run = compare_crowd(scenario, readers, 40, 100).shim;
        assert_in_range(run.devices[0].limits[LIMIT_REQUESTS].per_second, 1000 / 2, 1250);
    }
}

/* Whether a scan still gives way after that pause in another session's lookups. */
static bool gives_way_after(uint64_t lookups_for_ns, uint64_t pause_ns)
{
    enum { SCANNING_SESSION = 1, OTHER_SESSION };
    struct traffic traffic = {0};
    const struct device_state device = {.traffic = &traffic};
    struct thread_record thread = {.job_began_ns = SECOND};
    const uint64_t began_ns = 100 * SECOND, ended_ns = began_ns + lookups_for_ns;
    /* An earlier spell of lookups must count for nothing. */
    window_note_lookup(&device, OTHER_SESSION, 2 * SECOND);
    for (uint64_t now_ns = began_ns; now_ns <= ended_ns; now_ns += 50 * MILLISECOND)
        window_note_lookup(&device, OTHER_SESSION, now_ns);
    const struct step step = {
        .thread = &thread, .session = SCANNING_SESSION, .now_ns = ended_ns + pause_ns};
    return window_has_lookups(&step, &device);
}

static void steady_lookups_outlast_a_pause_and_stray_ones_do_not(void **state)
{
    (void)state;
    assert_true(gives_way_after(0, 100 * MILLISECOND));
    assert_false(gives_way_after(0, 300 * MILLISECOND));
    assert_true(gives_way_after(10 * SECOND, 1700 * MILLISECOND));
    assert_false(gives_way_after(600 * SECOND, 3 * SECOND));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stray_quick_reads_leave_the_latency_alone),
        cmocka_unit_test(many_quick_reads_lower_it),
        cmocka_unit_test(a_stall_that_a_crowd_sees_leaves_the_limit_alone),
        cmocka_unit_test(a_disk_that_stays_slow_is_found_out),
        cmocka_unit_test(steady_lookups_outlast_a_pause_and_stray_ones_do_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
