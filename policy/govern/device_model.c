#include "policy/govern/device_model.h"

#include <stdatomic.h>

#include "include/arithmetic.h"

/* Until a device has been measured, it is taken for a SATA link with a full command queue. */
#define ASSUMED_BYTES_PER_SECOND UINT64_C(500000000)
#define ASSUMED_PARALLELISM 32
#define ASSUMED_MOST_REQUESTS 100000 /* a second: about what one thread can submit */
#define ASSUMED_LATENCY_NS (100 * MICROSECOND)

#define MOST_CENSUS_WEIGHT 8
#define IMPLAUSIBLE_LATENCIES 8
#define QUEUE_DRAINS_NS (20 * MILLISECOND)
#define LONGEST_LATENCY_NS SECOND
/* A low figure stops the very reading that would correct it, so figures lapse. */
#define FIGURE_LIFETIME_NS (20 * SECOND)
/* Requests this large are bound by the link, this small by their number; between, by tactic. */
#define LARGE_REQUEST (96 * KIB)
#define SMALL_REQUEST (32 * KIB)

static uint64_t get(const _Atomic uint64_t *field)
{
    return atomic_load_explicit(field, memory_order_relaxed);
}

static void set(_Atomic uint64_t *field, uint64_t value)
{
    atomic_store_explicit(field, value, memory_order_relaxed);
}

static uint64_t add(_Atomic uint64_t *field, uint64_t value)
{
    return atomic_fetch_add_explicit(field, value, memory_order_relaxed);
}

static uint64_t latency_of(const struct device *device)
{
    const uint64_t latency_ns = get(&device->latency_ns);
    return latency_ns ? least(latency_ns, LONGEST_LATENCY_NS) : ASSUMED_LATENCY_NS;
}

/* Returns 0 if the rate was never measured, or no longer holds. */
static uint64_t rate_in_force(const struct learnt_rate *rate, uint64_t latency_ns, uint64_t now_ns)
{
    const uint64_t then_ns = get(&rate->at_latency_ns);
    const bool same_device = then_ns / 2 < latency_ns && latency_ns / 2 < then_ns;
    const bool fresh = distance(now_ns, get(&rate->at_ns)) < FIGURE_LIFETIME_NS;
    return same_device && fresh ? get(&rate->per_second) : 0;
}

struct device_estimate device_estimate(const struct device *device, uint64_t now_ns)
{
    const uint64_t latency_ns = latency_of(device);
    const uint64_t bytes = rate_in_force(&device->bytes, latency_ns, now_ns);
    const uint64_t requests = rate_in_force(&device->requests, latency_ns, now_ns);
    const bool patient = distance(now_ns, get(&device->patience_at_ns)) < FIGURE_LIFETIME_NS;
    return (struct device_estimate){
        .latency_ns = latency_ns,
        .bytes_per_second = bytes ? bytes : ASSUMED_BYTES_PER_SECOND,
        .requests_per_second =
            requests ? requests
                     : least(ASSUMED_PARALLELISM * SECOND / latency_ns, ASSUMED_MOST_REQUESTS),
        .patience_ns = patient ? least(get(&device->patience_ns), 8 * latency_ns) : 0,
    };
}

/* A median, because single reads are spoilt both ways: by a stall, or by a page on its way. */
void device_learn_latency(struct device *device, uint64_t latency_ns)
{
    set(&device->latency_samples[add(&device->samples_taken, 1) % LATENCY_SAMPLES], latency_ns);

    uint64_t sorted[LATENCY_SAMPLES];
    uint32_t count = 0;
    for (uint32_t i = 0; i < LATENCY_SAMPLES; i++) {
        const uint64_t sample = get(&device->latency_samples[i]);
        if (sample == 0)
            continue;
        uint32_t place = count++;
        for (; place > 0 && sorted[place - 1] > sample; place--)
            sorted[place] = sorted[place - 1];
        sorted[place] = sample;
    }
    if (count > 0)
        set(&device->latency_ns, sorted[count / 2]);
}

bool device_had_hints_queued(const struct device *device, const struct read_event *event)
{
    const uint64_t drained_ns = most(4 * latency_of(device), QUEUE_DRAINS_NS);
    return distance(event->now_ns, get(&device->last_hint_ns)) < event->duration_ns + drained_ns;
}

void device_learn_from_long_wait(struct device *device, uint64_t wait_ns)
{
    if (wait_ns > IMPLAUSIBLE_LATENCIES * latency_of(device))
        device_learn_latency(device, 2 * wait_ns / IMPLAUSIBLE_LATENCIES);
}

void device_learn_from_read(struct device *device, const struct read_event *event, bool starts_run)
{
    /* Learning from a queue of our own making would let that queue grow without end. */
    const bool first = get(&device->latency_ns) == 0;
    if (!event->waited || !event->fetched || (!first && device_had_hints_queued(device, event)))
        return;
    /* Within a run, or after the host's hint, the page may already have been on its way. */
    if (first || (starts_run && !event->host_hints && event->length < LARGE_REQUEST))
        device_learn_latency(device, event->duration_ns);
    else if (event->length < LARGE_REQUEST)
        device_learn_from_long_wait(device, event->duration_ns);
}

static void learn_rate(struct learnt_rate *rate, uint64_t believed, uint64_t seen, bool saturated,
                       uint64_t latency_ns, uint64_t now_ns)
{
    if (seen <= believed && !saturated)
        return;
    /* More things slow a round down than speed it up, so a slightly low figure counts for less. */
    const uint64_t blend = seen > believed
                               ? believed + (seen - believed) / 2
                               : believed - (believed - seen) / (seen < believed / 2 ? 2 : 4);
    set(&rate->per_second, blend);
    set(&rate->at_ns, now_ns);
    set(&rate->at_latency_ns, latency_ns);
}

void device_learn_throughput(struct device *device, uint64_t bytes_per_second,
                             uint64_t request_bytes, enum bottleneck bottleneck, uint64_t now_ns)
{
    const struct device_estimate believed = device_estimate(device, now_ns);
    const bool saturated = bottleneck != BOTTLENECK_NONE;
    const bool by_link = bottleneck == BOTTLENECK_THROUGH || request_bytes >= LARGE_REQUEST;
    learn_rate(&device->bytes, believed.bytes_per_second, bytes_per_second,
               saturated && by_link && request_bytes > SMALL_REQUEST, believed.latency_ns, now_ns);
    learn_rate(
        &device->requests, believed.requests_per_second, quotient(bytes_per_second, request_bytes),
        saturated && (!by_link || request_bytes <= SMALL_REQUEST), believed.latency_ns, now_ns);
}

void device_learn_patience(struct device *device, uint64_t patience_ns, uint64_t now_ns)
{
    set(&device->patience_ns, patience_ns);
    set(&device->patience_at_ns, now_ns);
}

uint64_t device_census(struct device *device, struct reader *reader, const struct read_event *event)
{
    const uint64_t now_ns = event->now_ns;
    const uint64_t period_ns = most(8 * latency_of(device), 20 * MILLISECOND);
    uint64_t started_ns = get(&device->census_started_ns);
    const uint64_t age_ns = distance(now_ns, started_ns);
    if (age_ns > period_ns &&
        atomic_compare_exchange_strong(&device->census_started_ns, &started_ns, now_ns)) {
        const uint64_t counted = atomic_exchange(&device->scans_now, 0);
        set(&device->scans_before, age_ns < 2 * period_ns ? counted : 0);
        started_ns = now_ns;
    }
    if (reader->counted_in_census != started_ns) {
        reader->counted_in_census = started_ns;
        /* One that waits through whole periods stands for those who are doing so now. */
        add(&device->scans_now,
            1 + least((event->duration_ns + period_ns / 4) / period_ns, MOST_CENSUS_WEIGHT));
    }
    return most(device_scans(device), 1);
}

uint64_t device_scans(const struct device *device)
{
    return least(most(get(&device->scans_now), get(&device->scans_before)), UINT16_MAX);
}

void device_note_hint(struct device *device, uint64_t now_ns)
{
    set(&device->last_hint_ns, now_ns);
}

void device_note_delivery(struct device *device, uint64_t bytes, uint64_t requests)
{
    add(&device->bytes_delivered, bytes);
    add(&device->requests_delivered, requests);
}

uint64_t device_bytes_delivered(const struct device *device)
{
    return get(&device->bytes_delivered);
}
