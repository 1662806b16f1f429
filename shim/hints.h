/* Carries the policy's hints to the kernel, through fds that the host has open. */
#pragma once

#include "include/read.h"

/* Adds what it asked for to the outcome's tally, unless that was of another file than was read. */
void hints_issue(struct outcome *outcome, const struct read_event *event);
