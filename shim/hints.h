/* Carries the policy's hints to the back end, and counts them. */
#pragma once

#include "include/hint.h"
#include "include/read.h"

/* Adds what it asked for to the outcome's tally, unless that was of another file than was read. */
void hints_issue(struct outcome *outcome, const struct read_event *read);

/* The share of the thread's last few hints, out of CERTAIN, that had nothing to fetch. */
uint64_t hints_idle_share(void);
