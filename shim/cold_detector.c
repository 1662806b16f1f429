#include "shim/cold_detector.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "include/arithmetic.h"
#include "shim/process.h"

PER_THREAD struct cold_detector detector;

/* A read this long is always looked into. */
#define UNMISTAKABLE_NS MILLISECOND
#define LONG_WAIT_NS (50 * MICROSECOND)

enum {
    FALSE_ALARM_RUN = 8, /* false alarms fewer reads apart than this have one cause */
    MOST_DEAFNESS = 256,
    /* In pages read: how long a thread counts as cold with nothing coming from a device. */
    PATIENCE = 256 * PAGE_BYTES,
    COASTING_DISCOUNT = 16,
    HINT_WORK = 4 * PAGE_BYTES,
    INPUT_BLOCK_BYTES = 512,
    LEAST_READ_WORK = PAGE_BYTES / 16,
};

/* The bytes that the thread has asked of devices since it last looked. */
static uint64_t new_input(uint64_t now_ns)
{
    /* The ring's hints are carried out by other threads of the process. */
    const long who = shim_settings.backend == BACKEND_IO_URING ? RUSAGE_SELF : RUSAGE_THREAD;
    struct rusage usage;
    if (syscall(SYS_getrusage, who, &usage) != 0)
        return PAGE_BYTES;
    const uint64_t blocks = distance((uint64_t)usage.ru_inblock, detector.input_blocks);
    detector.input_blocks = (uint64_t)usage.ru_inblock;
    detector.input_at_ns = now_ns;
    detector.hinted = false;
    if (blocks > 0)
        detector.unproven_work = 0;
    return scale(blocks, INPUT_BLOCK_BYTES, 1);
}

void cold_detector_start(uint64_t now_ns)
{
    new_input(now_ns);
}

/* A kernel built without the accounting has no /proc/self/io either. */
static bool kernel_counts_input(void)
{
    enum { UNKNOWN, COUNTS, DOES_NOT };
    static _Atomic uint8_t answer;
    char unused;
    if (detector.input_blocks == 0 && PEEK(answer) == UNKNOWN)
        POKE(answer, syscall(SYS_readlinkat, (long)AT_FDCWD, "/proc/self/io", &unused, 1L) < 0 &&
                             errno == EINVAL
                         ? COUNTS
                         : DOES_NOT);
    return detector.input_blocks > 0 || PEEK(answer) == COUNTS;
}

bool cold_detector_is_listening(uint64_t duration_ns)
{
    return detector.cold || duration_ns >= UNMISTAKABLE_NS ||
           detector.deaf_until_read - detector.reads > MOST_DEAFNESS;
}

static void note_false_alarm(void)
{
    const bool in_a_run = detector.reads - detector.deaf_until_read < FALSE_ALARM_RUN;
    detector.deafness =
        in_a_run ? (uint32_t)least(2 * (uint64_t)detector.deafness + 1, MOST_DEAFNESS) : 0;
    detector.deaf_until_read = detector.reads + detector.deafness;
}

void cold_detector_judge(struct read_event *read, bool unaccounted)
{
    /* A wait for a page that is on its way adds no input, and needs no proof in a cold scan. */
    const bool in_cold_scan = detector.cold && detector.fetches >= 2;
    /* A count from long before the read may have grown by input that no hook saw. */
    bool attributable =
        detector.cold || excess(read->now_ns, detector.input_at_ns) < 2 * read->duration_ns;
    uint64_t input = in_cold_scan && detector.hinted ? 0 : new_input(read->now_ns);
    if (!input && read->duration_ns >= UNACCOUNTED_WAIT_NS &&
        (unaccounted || !kernel_counts_input())) {
        input = read->length;
        attributable = true;
        detector.unproven_work = 0;
    }
    read->fetched_bytes = attributable ? input : 0;
    read->waited = input || in_cold_scan;
    if (!read->waited) {
        note_false_alarm();
        return;
    }
    if (!detector.cold) {
        detector.cold = detector.resumed = true;
        detector.fetches = detector.deafness = 0;
    }
    detector.fetches += input && detector.fetches < UINT32_MAX;
}

void cold_detector_account(const struct read_event *read, uint32_t hints, bool foreseen)
{
    detector.quiet_reads = detector.kept_reads = 0;
    detector.hinted |= hints > 0;
    /* After a long wait, set the hints' input aside: the next may be for an evicted page. */
    if (detector.hinted && read->waited && read->duration_ns > LONG_WAIT_NS)
        new_input(read->now_ns);
    detector.unproven_work += (uint64_t)hints * HINT_WORK;
    if (!foreseen)
        detector.unproven_work +=
            clamp(read->length, LEAST_READ_WORK, PAGE_BYTES) + read->coasted / COASTING_DISCOUNT;
    if (detector.unproven_work > PATIENCE && !new_input(read->now_ns)) {
        detector.cold = false;
        detector.unproven_work = 0;
    }
}

void cold_detector_forked(void)
{
    detector = (struct cold_detector){0};
}
