/*
 * Sets the mode for a trial in a way that cannot outlast the trial. The mode is held by a lease of
 * one second, which a thread keeps renewing, so even a trial that is killed leaves nothing behind.
 */
#include "cli/trial/lease.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cli/shared/clock.h"
#include "cli/shared/fail.h"
#include "common/state_layout.h"

enum { RENEWALS_PER_LEASE = 8 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct state_header *header;
static uint64_t held; /* 0 if none is */
static struct lease_terms terms;

/* NULL keeps the present terms. A lease that only lapsed, as in a stall, is taken again. */
static void renew(const struct lease_terms *new_terms)
{
    pthread_mutex_lock(&lock);
    terms = new_terms ? *new_terms : terms;
    const uint64_t next = trial_lease(terms.mode, clock_ns(CLOCK_BOOTTIME));
    uint64_t lapsed = trial_without_mode(held);
    const bool renewed = held && (atomic_compare_exchange_strong(&header->trial, &held, next) ||
                                  atomic_compare_exchange_strong(&header->trial, &lapsed, next));
    held = renewed ? next : 0;
    if (renewed)
        header->trial_without_scouts = terms.without_scouts ? next : 0;
    pthread_mutex_unlock(&lock);
}

static void pause_for_renewal(void)
{
    usleep(TRIAL_LEASE_NS / RENEWALS_PER_LEASE / MICROSECOND);
}

static void *keep_renewing(void *unused)
{
    for (; lease_is_held(); renew(NULL))
        pause_for_renewal();
    return unused;
}

static void end_at_lost_file(int signal_number)
{
    static const char message[] = "foreread: the state file has been cut short\n";
    (void)signal_number;
    _exit(write(STDERR_FILENO, message, sizeof message - 1) < 0 ? 2 : EXIT_FAILURE);
}

/* That of a trial which was killed just now takes a moment to lapse. */
static uint64_t claim(enum mode mode)
{
    for (int tries = 0; tries <= RENEWALS_PER_LEASE + 1; tries++, pause_for_renewal()) {
        uint64_t found = header->trial;
        const uint64_t now_ns = clock_ns(CLOCK_BOOTTIME), lease = trial_lease(mode, now_ns);
        if (!trial_mode(found, now_ns) &&
            atomic_compare_exchange_strong(&header->trial, &found, lease))
            return lease;
    }
    fail("another trial is running on this state file");
}

void lease_take(int state_fd, struct lease_terms first)
{
    /* Mapped, because only a compare-and-swap is sure not to undo somebody's `foreread off`. */
    signal(SIGBUS, end_at_lost_file);
    header = mmap(NULL, sizeof *header, PROT_READ | PROT_WRITE, MAP_SHARED, state_fd, 0);
    if (header == MAP_FAILED)
        fail("the state file cannot be mapped: %m");
    held = claim(first.mode);
    renew(&first);
    atexit(lease_give_up);

    /* Signals are for the main thread, whose sleep they end. */
    sigset_t all, before;
    sigfillset(&all);
    sigdelset(&all, SIGBUS);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    pthread_t renewer;
    if (pthread_create(&renewer, NULL, keep_renewing, NULL) != 0)
        fail("cannot start a thread");
    pthread_detach(renewer);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void lease_set_terms(struct lease_terms next)
{
    renew(&next);
}

bool lease_is_held(void)
{
    pthread_mutex_lock(&lock);
    const bool is_held = held != 0;
    pthread_mutex_unlock(&lock);
    return is_held;
}

void lease_give_up(void)
{
    pthread_mutex_lock(&lock);
    if (held) {
        uint64_t copy = held;
        atomic_compare_exchange_strong(&header->trial_without_scouts, &copy, 0);
        atomic_compare_exchange_strong(&header->trial, &held, 0);
    }
    held = 0;
    pthread_mutex_unlock(&lock);
}
