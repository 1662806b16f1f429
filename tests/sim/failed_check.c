/* In a test program, a failed check of the policy's ends the run. */
#include <stdlib.h>

#include "include/checked.h"

void check_failed(void)
{
    abort();
}
