#include "shim/cold_detector.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "include/arithmetic.h"
#include "shim/lifecycle.h"

PER_THREAD struct vigil vigil;

/* A read this long is always looked into. */
#define UNMISTAKABLE_NS MILLISECOND
/* Where the kernel counts no input, a read this long is taken to have waited. */
#define UNACCOUNTED_WAIT_NS (100 * MICROSECOND)
#define LONG_WAIT_NS (50 * MICROSECOND)

enum {
    FALSE_ALARM_RUN = 8, /* false alarms fewer reads apart than this have one cause */
    MOST_DEAFNESS = 256,
    /* In pages read: how long the shim stays awake, and hints, with nothing coming from a device.
     */
    PATIENCE = 256 * PAGE_BYTES,
    COASTING_DISCOUNT = 16,
    HINT_WORK = 4 * PAGE_BYTES,
    LEAST_READ_WORK = PAGE_BYTES / 16,
};

static bool input_has_grown(void)
{
    /* The ring's hints are carried out by other threads of the process. */
    const long who = shim_settings.backend == BACKEND_IO_URING ? RUSAGE_SELF : RUSAGE_THREAD;
    struct rusage usage;
    if (syscall(SYS_getrusage, who, &usage) != 0)
        return true;
    const bool grown = (uint64_t)usage.ru_inblock != vigil.input_blocks;
    vigil.input_blocks = (uint64_t)usage.ru_inblock;
    vigil.hinted = false;
    if (grown)
        vigil.unproven_work = 0;
    return grown;
}

/* A kernel built without the accounting has no /proc/self/io either. */
static bool kernel_counts_input(void)
{
    enum { UNKNOWN, COUNTS, DOES_NOT };
    static _Atomic uint8_t answer;
    char unused;
    if (vigil.input_blocks == 0 && PEEK(answer) == UNKNOWN)
        POKE(answer, syscall(SYS_readlinkat, (long)AT_FDCWD, "/proc/self/io", &unused, 1L) < 0 &&
                             errno == EINVAL
                         ? COUNTS
                         : DOES_NOT);
    return vigil.input_blocks > 0 || PEEK(answer) == COUNTS;
}

bool vigil_is_listening(uint64_t duration_ns)
{
    return vigil.awake || duration_ns >= UNMISTAKABLE_NS ||
           vigil.deaf_until_read - vigil.reads > MOST_DEAFNESS;
}

static void note_false_alarm(void)
{
    const bool in_a_run = vigil.reads - vigil.deaf_until_read < FALSE_ALARM_RUN;
    vigil.deafness =
        in_a_run ? (uint32_t)least(2 * (uint64_t)vigil.deafness + 1, MOST_DEAFNESS) : 0;
    vigil.deaf_until_read = vigil.reads + vigil.deafness;
}

void vigil_judge(struct read_event *event, bool unaccounted)
{
    /* A wait for a page that is on its way adds no input, and needs no proof in a cold scan. */
    const bool in_cold_scan = vigil.awake && vigil.fetches >= 2;
    if (!(in_cold_scan && vigil.hinted))
        event->fetched = input_has_grown();
    if (!event->fetched && event->duration_ns >= UNACCOUNTED_WAIT_NS &&
        (unaccounted || !kernel_counts_input())) {
        event->fetched = true;
        vigil.unproven_work = 0;
    }
    event->waited = event->fetched || in_cold_scan;
    if (!event->waited) {
        note_false_alarm();
        return;
    }
    if (!vigil.awake) {
        vigil.awake = vigil.overslept = true;
        vigil.fetches = vigil.deafness = 0;
        vigil.reader.id = (uintptr_t)&vigil;
    }
    vigil.fetches += event->fetched && vigil.fetches < UINT32_MAX;
}

void vigil_account(const struct read_event *event, const struct outcome *outcome)
{
    vigil.quiet_reads = vigil.leaves_asleep = 0;
    vigil.hinted |= outcome->hint_count > 0;
    /* After a long wait, set the hints' input aside: the next may be for a page that was evicted.
     */
    if (vigil.hinted && event->waited && event->duration_ns > LONG_WAIT_NS)
        input_has_grown();
    vigil.unproven_work += (uint64_t)outcome->hint_count * HINT_WORK;
    if (!outcome->foreseen)
        vigil.unproven_work +=
            clamp(event->length, LEAST_READ_WORK, PAGE_BYTES) + event->coasted / COASTING_DISCOUNT;
    if (vigil.unproven_work > PATIENCE && !input_has_grown()) {
        vigil.awake = false;
        vigil.unproven_work = 0;
    }
}

void vigil_forked(void)
{
    vigil = (struct vigil){0};
}
