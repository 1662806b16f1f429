#include "shim/fd/churn.h"

enum {
    REMEMBERED_READS = 128, /* as many as the policy has streams */
    /* A few reads in a row still get a look, for a scan that opens its file anew for each. */
    SAMPLED_READS = 8,
    READS_PER_SAMPLE = 512,
};

/* They count the slow reads of all threads, which may share fds. */
static _Atomic uint32_t slow_reads, last_return;

bool churn_passes_over(struct fd_entry *entry)
{
    const uint32_t number = ADD(slow_reads, 1) + 1, before = PEEK(entry->last_slow_read);
    POKE(entry->last_slow_read, number);
    if (before != 0 && number - before <= REMEMBERED_READS)
        POKE(last_return, number);
    return number - PEEK(last_return) > REMEMBERED_READS &&
           number % READS_PER_SAMPLE >= SAMPLED_READS;
}

void churn_note_pattern(void)
{
    POKE(last_return, PEEK(slow_reads));
}
