/* Draws the order within each pair of a trial, and lets a signal end the trial between pairs. */
#include "cli/trial/pairs.h"

#include <sys/random.h>

volatile sig_atomic_t trial_interruption;

static void note_interruption(int signal_number)
{
    trial_interruption = signal_number;
}

/* The first lets the trial give the figures that it has. A second ends it at once. */
void catch_interruptions(void)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    const struct sigaction action = {.sa_handler = note_interruption,
                                     .sa_flags = (int)SA_RESETHAND};
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        struct sigaction inherited;
        if (sigaction(signals[i], NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN)
            sigaction(signals[i], &action, NULL);
    }
}

enum arm draw_first_arm(void)
{
    uint8_t byte;
    if (getrandom(&byte, sizeof byte, 0) != sizeof byte)
        fail("cannot draw a random order: %m");
    return byte % ARMS;
}
