/* Carries the policy's hints to the kernel, through fds that the host has open. */
#pragma once

#include "include/event.h"

/* Adds what it asked for, and the time that took, to the outcome's tally. */
void hints_issue(struct outcome *outcome, uint64_t now_ns);
