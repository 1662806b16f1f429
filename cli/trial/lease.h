/*
 * The trial's side of the lease in state_layout.h. A thread renews the lease until it is given up.
 */
#pragma once

#include <stdbool.h>

#include "include/settings.h"

/* What a lease asks of the processes that use the state file. */
struct lease_terms {
    enum mode mode;
    bool without_scouts;
};

/* Fails if another trial is running on that state file. */
void lease_take(int state_fd, struct lease_terms first);

void lease_set_terms(struct lease_terms next);

/* False once a command such as `foreread off` has ended it. */
bool lease_is_held(void);

void lease_give_up(void);
