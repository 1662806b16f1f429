/*
 * A scout runs the host's code on false data, so the kernel must keep it from doing harm, whatever
 * that code does. It cannot write to shared memory. A seccomp filter leaves it a few calls that
 * change nothing outside it, and turns any other into a signal. It cannot undo either.
 */
#pragma once

#include "shim/guard/signals.h"
#include "shim/scout/mission.h"

/* The last argument of a read that is to reach the kernel. It guards nothing. */
enum { REAL_READ = 0x5C0075 };

/* To be called in the new process, with all signals blocked. It returns only once it is confined.
 */
void confine(const struct mission *mission, signal_handler *answer_call);
