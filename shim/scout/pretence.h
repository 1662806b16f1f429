/*
 * Answers the calls that the filter traps, so that the scout goes on as the backend will. A read
 * that would wait is reported, and gets an empty page. Writes seem to succeed. Any call that has no
 * answer here, such as a wait for a lock or for the client, ends the scout.
 *
 * Safety does not rest on any of this.
 */
#pragma once

#include <signal.h>

#include "shim/scout/mission.h"

void pretence_begin(const struct mission *mission);

/* The handler of SIGSYS. */
void pretence_answer(int number, siginfo_t *about, void *context);
