#include "shim/hooks/real.h"

#include <dlfcn.h>
#include <stdbool.h>

void *_Atomic real_functions[REAL_FUNCTION_COUNT];

#define REAL_NAME(name) #name,
static const char *const names[REAL_FUNCTION_COUNT] = {REAL_FUNCTIONS(REAL_NAME)};

static _Atomic bool all_sought;
/* dlsym may allocate, and an allocator may read a file, which needs dlsym once more. */
enum { DEEPEST_SEARCH = 2 };
static PER_THREAD volatile uint32_t searches;

void *real_find_early(enum real_function function)
{
    if (searches >= DEEPEST_SEARCH || PEEK(all_sought))
        return PEEK(real_functions[function]);
    const int saved_errno = errno;
    searches++;
    void *const found = dlsym(RTLD_NEXT, names[function]);
    if (!found)
        dlerror(); /* the host must not find our failure there */
    searches--;
    POKE(real_functions[function], found);
    errno = saved_errno;
    return found;
}

void real_find_all(void)
{
    for (enum real_function function = 0; function < REAL_FUNCTION_COUNT; function++)
        real_find(function);
    POKE(all_sought, true);
}
