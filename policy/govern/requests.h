/* Cuts the route ahead into requests, and makes as many as there is room for. */
#pragma once

#include "policy/govern/step.h"

/* `trusted_bytes` is how far ahead of the reader they may reach. False if the rate held one back.
 */
bool requests_fill(const struct step *step, uint64_t trusted_bytes);

/* Takes bytes out of FOREREAD_RATE. False if it is used up. */
bool requests_spend_rate(const struct governor *governor, uint64_t bytes);
