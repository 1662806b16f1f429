/* Ways to ask the kernel for pages. WILLNEED is the only advice that any of them gives. */
#pragma once

#include "include/settings.h"
#include "shim/backend/advice.h"

/*
 * Passes the advice on, by fadvise where the wanted back end cannot. It is no cancellation point,
 * takes no blocking lock and is safe in a signal handler. It may change errno. Returns how many
 * pieces went by fadvise.
 */
uint32_t backend_advise(enum backend wanted, const struct advice *advice, uint32_t count);

/* To be called in the child of a fork. */
void backend_forked(void);
