/*
 * Decides about an offer: a region in which reads keep missing. It is fetched, a few pieces at each
 * further miss, while all of these hold.
 *
 *     bound     FOREREAD_OVERREAD x the bytes that missed  >=  its size, in 32 misses or more
 *     gain      misses x L  >=  4 x its size / B
 *     memory    it fits in free memory, together with all that are missed about as often
 *     device    no scan fills it, and the pace allows (pace.c)
 *
 * Each time that a region is fetched in vain, it needs four times the misses.
 */
#pragma once

#include "include/offer.h"
#include "policy/govern/step.h"

/* Whether the read waited for the device, and nothing foretold it. Ask after the scans. */
bool warming_is_miss(const struct governor *governor);

/* Takes every miss, offered or not. `offer` may be NULL. */
void warming_step(const struct governor *governor, const struct offer *offer);

/* Takes a read of what had been fetched from an offer, or would have been in observe mode. */
void warming_credit(const struct governor *governor, const struct offer_use *use, bool missed);
