/* Notices a device on which hints spare the reader nothing, as where reads bypass the cache. */
#pragma once

#include "include/read.h"

enum hint_fate {
    HINT_HELPED,
    HINT_UNTOLD, /* the wait has another explanation */
    HINT_IN_VAIN,
};

/* Takes the fate of the hint for a read. Only one that `counts` brings a rest nearer. */
void futility_note(struct futility *futility, uint64_t device, enum hint_fate fate, bool counts);

/* Whether the last hint whose fate is known was in vain. */
bool futility_doubts(const struct futility *futility, uint64_t device);

/* Takes any read that waited. */
void futility_pass_wait(struct futility *futility, uint64_t device);

bool futility_forbids(const struct futility *futility, uint64_t device);
