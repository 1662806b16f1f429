/*
 * The trial's side of the lease in state_layout.h. A thread renews the lease until it is given up.
 */
#pragma once

#include <stdbool.h>

#include "include/settings.h"

/* Fails if another trial is running on that state file. */
void lease_take(int state_fd, enum mode mode);

void lease_set_mode(enum mode mode);

/* False once a command such as `foreread off` has ended it. */
bool lease_is_held(void);

void lease_give_up(void);
