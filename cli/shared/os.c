/* For what the command shares with the library. */
#include "include/os.h"

#include <unistd.h>

long os_call(long a, long b, long c, long d, long e, long f, long number)
{
    return syscall(number, a, b, c, d, e, f);
}
