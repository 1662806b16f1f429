/*
 * The two kinds of trial, and what they have in common. Each works through pairs of runs or of
 * slices of time, and adds them to a result, until it is done or interrupted.
 */
#pragma once

#include <signal.h>

#include "cli/shared/options.h"
#include "cli/trial/result.h"

/* The signal that has asked for the trial to end early, or 0. */
extern volatile sig_atomic_t trial_interruption;
void catch_interruptions(void);

/* Which arm goes first in the next pair. */
enum arm draw_first_arm(void);

/* These are in command.c and server.c. */
void trial_of_command(const struct options *request, struct trial_result *result);
void trial_of_server(struct options *request, struct trial_result *result);
