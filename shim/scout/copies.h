/* Each page of shared memory that a scout writes to is replaced, in the scout alone, by a copy. */
#pragma once

#include "include/checked.h"

/* Takes an access that has faulted. These two end the scout if they fail. */
void copies_take_fault(uintptr_t address);

/* Makes a buffer writable that is about to be filled. That is quicker than letting it fault. */
void copies_make_room(struct buffer contents);
