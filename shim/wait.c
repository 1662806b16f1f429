/* Tells a wait for a device from a read that was merely slow, by the rules in wait.h. */
#include "shim/wait.h"

#include <fcntl.h>
#include <sys/resource.h>

#include "include/os.h"
#include "include/regions.h"
#include "shim/os/machine.h"
#include "shim/process.h"

/* A read this long explains a little input by itself. */
#define UNMISTAKABLE_NS MILLISECOND
/* Where input is no proof, a read this long is taken to have waited. */
#define UNACCOUNTED_WAIT_NS (100 * MICROSECOND)
#define SURE_WAIT_NS (50 * MICROSECOND)

enum {
    COLD_BYTES = 2 << 20,
    /* Where hints show no input, one that works leaves no trace, and only the next wait tells. */
    UNACCOUNTED_COLD_BYTES = 4 * COLD_BYTES,
    FIRST_READAHEAD_TIMES = 8, /* the most that the kernel fetches for a first read */
    INPUT_BLOCK_BYTES = 512,
    MOST_WAITS_WITHOUT_INPUT = 32, /* in a row, that pages on their way are taken to explain */
};

struct usage {
    uint64_t input_bytes;
    uint64_t sleeps;
};

PER_THREAD int64_t wait_cold_bytes;
static PER_THREAD uint64_t short_wait_ns; /* few lone reads are quicker; 0 before the first */
static PER_THREAD uint32_t waits_without_input;
static PER_THREAD struct usage own_usage, process_usage;

/* What has been added to `*known`. If the kernel does not say, every slow read has waited. */
static struct usage news_of(int who, struct usage *known)
{
    struct rusage answer;
    if (OS_CALL(getrusage, who, &answer) != 0)
        return (struct usage){PAGE_BYTES, 1};
    const struct usage before = *known;
    *known =
        (struct usage){(uint64_t)answer.ru_inblock * INPUT_BLOCK_BYTES, (uint64_t)answer.ru_nvcsw};
    return (struct usage){excess(known->input_bytes, before.input_bytes),
                          excess(known->sleeps, before.sleeps)};
}

uint64_t wait_input_bytes(void)
{
    return news_of(RUSAGE_THREAD, &(struct usage){0}).input_bytes;
}

/* A kernel built without the accounting has no /proc/self/io either. */
static bool kernel_counts_input(void)
{
    enum { UNKNOWN, COUNTS, DOES_NOT };
    static _Atomic uint8_t answer;
    char unused;
    if (own_usage.input_bytes == 0 && PEEK(answer) == UNKNOWN &&
        OS_CALL(readlinkat, AT_FDCWD, "/proc/self/io", &unused, 1) < 0 && errno != ENOMEM)
        POKE(answer, errno == EINVAL ? COUNTS : DOES_NOT);
    return own_usage.input_bytes > 0 || PEEK(answer) == COUNTS;
}

static void stay_cold(uint64_t input_bytes, enum accounting accounting)
{
    const int64_t spare = accounting >= ACCOUNTING_PARTIAL ? UNACCOUNTED_COLD_BYTES : COLD_BYTES;
    const uint64_t unread = wait_cold_bytes > spare ? (uint64_t)(wait_cold_bytes - spare) : 0;
    wait_cold_bytes = spare + (int64_t)least(unread + input_bytes, shim_settings.limits.window);
}

/*
 * The input that bore a file system out may have been for something else, such as a page of the
 * program's code. So that verdict lapses when reads go on waiting and no more input is counted.
 */
static bool may_hide_input(enum accounting accounting)
{
    const bool expects_pages = wait_is_cold() && waits_without_input < MOST_WAITS_WITHOUT_INPUT;
    return accounting >= ACCOUNTING_PARTIAL ||
           (accounting == ACCOUNTING_BORNE_OUT && !expects_pages) || !kernel_counts_input();
}

/* Where the kernel's pages are large, a read that fetched only its own must not pass for more. */
static uint64_t in_least_pages(const struct read_event *read, uint64_t input_bytes)
{
    const uint64_t own_pages = machine_pages_in(read->offset, read->offset + read->length);
    return input_bytes == own_pages * machine_page_bytes ? pages_of(read) : input_bytes;
}

enum accounting wait_judge(struct read_event *read, enum accounting accounting, bool consecutive)
{
    const struct usage news = news_of(RUSAGE_THREAD, &own_usage);
    const uint64_t input =
        accounting == ACCOUNTING_FALSE ? 0 : in_least_pages(read, news.input_bytes);
    /* Otherwise the count may have grown by input that no hook saw. */
    const bool its_own = (consecutive && wait_is_cold()) || input == pages_of(read) ||
                         (read->duration_ns >= UNMISTAKABLE_NS &&
                          input <= FIRST_READAHEAD_TIMES * read->length + USUAL_READAHEAD_BYTES);
    read->unaccounted = !input && news.sleeps && read->duration_ns >= UNACCOUNTED_WAIT_NS &&
                        may_hide_input(accounting);
    read->fetched_bytes = read->unaccounted ? read->length : its_own ? input : 0;
    /* A wait for a page that is on its way adds no input. */
    read->waited = input || read->unaccounted ||
                   (news.sleeps && accounting != ACCOUNTING_FALSE &&
                    (read->cold || (wait_is_cold() &&
                                    read->duration_ns > most(SURE_WAIT_NS, short_wait_ns / 2))));
    if (input || read->unaccounted)
        stay_cold(input, accounting);
    waits_without_input = input ? 0 : waits_without_input + read->waited;
    if (consecutive && input == pages_of(read))
        short_wait_ns = short_wait_ns ? clamp(read->duration_ns, short_wait_ns / 2,
                                              short_wait_ns + short_wait_ns / 16)
                                      : read->duration_ns;
    /* An overlay does not say what lies beneath it, so that is learnt from its reads. */
    if (accounting == ACCOUNTING_PARTIAL && input && its_own)
        return ACCOUNTING_BORNE_OUT;
    return accounting == ACCOUNTING_BORNE_OUT && read->unaccounted ? ACCOUNTING_PARTIAL
                                                                   : accounting;
}

bool wait_is_sure(const struct read_event *read)
{
    return read->waited && (read->fetched_bytes > 0 || read->duration_ns > SURE_WAIT_NS);
}

bool wait_is_plausible(uint64_t duration_ns)
{
    return duration_ns > (short_wait_ns ? short_wait_ns / 2 : SURE_WAIT_NS);
}

bool wait_is_long(uint64_t duration_ns)
{
    return duration_ns >= LONG_WAIT_NS && (!short_wait_ns || short_wait_ns >= LONG_WAIT_NS / 2);
}

/* A ring's hints are carried out by other threads, whose input shows only in the process's. */
uint64_t wait_note_hints(uint64_t bytes, enum accounting accounting)
{
    uint64_t input = news_of(RUSAGE_THREAD, &own_usage).input_bytes;
    if (shim_settings.backend == BACKEND_IO_URING)
        input = news_of(RUSAGE_SELF, &process_usage).input_bytes;
    if (input > 0)
        waits_without_input = 0;
    if (input > 0 && accounting != ACCOUNTING_FALSE)
        stay_cold(input, accounting);
    else if (wait_cold_bytes > 0)
        wait_cold_bytes -= (int64_t)least(bytes, COLD_BYTES / 2);
    return accounting >= ACCOUNTING_PARTIAL ? bytes : least(input, bytes);
}

/* ---- Waits that the engine has not been shown ---- */

/* The simulator needs a smaller table of these waits, since it copies it for each process. */
#ifndef UNSEEN_SLOTS
#define UNSEEN_SLOTS STATE_REGIONS
#endif

/* Regions that share a slot lose each other's counts, which only makes warming come later. */
static BULKY struct unseen_slot {
    _Atomic uint16_t tag;
    _Atomic uint16_t pages;
} unseen[UNSEEN_SLOTS];
static _Atomic bool has_unseen;

static struct unseen_slot *unseen_slot_of(uint64_t file, uint64_t offset, uint16_t *tag)
{
    const uint64_t key = region_key(file, offset);
    *tag = (uint16_t)(key >> 16);
    return &AT(unseen, (key >> 32) % UNSEEN_SLOTS);
}

void wait_add_unseen(uint64_t file, uint64_t offset, uint64_t length)
{
    uint16_t tag = 0;
    struct unseen_slot *const slot = unseen_slot_of(file, offset, &tag);
    const uint64_t before = PEEK(slot->tag) == tag ? PEEK(slot->pages) : 0;
    POKE(slot->tag, tag);
    POKE(slot->pages, (uint16_t)least(before + page_ceiling(length) / PAGE_BYTES,
                                      REGION_BYTES_EACH / PAGE_BYTES));
    POKE(has_unseen, true);
}

uint32_t wait_take_unseen(const struct read_event *read)
{
    uint16_t tag = 0;
    struct unseen_slot *const slot = unseen_slot_of(read->file.id, read->offset, &tag);
    if (!PEEK(has_unseen) || PEEK(slot->tag) != tag)
        return 0;
    const uint64_t pages_each = most(page_ceiling(read->length) / PAGE_BYTES, 1);
    return (uint32_t)(atomic_exchange(&slot->pages, 0) / pages_each);
}

void wait_forked(void)
{
    /* The parent's waits would otherwise count once more for each of its children. */
    if (PEEK(has_unseen)) {
        FOR_EACH (slot, unseen)
            POKE(slot->pages, 0);
        POKE(has_unseen, false);
    }
    wait_cold_bytes = 0;
    own_usage = process_usage = (struct usage){0};
}
