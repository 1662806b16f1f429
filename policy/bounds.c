/* Where the compiler's own checks go when they fail, in place of UBSan's runtime. */
#include "include/checked.h"

_Noreturn void __ubsan_handle_out_of_bounds_abort(void *where, void *index);
_Noreturn void __ubsan_handle_divrem_overflow_abort(void *where, void *dividend, void *divisor);

void __ubsan_handle_out_of_bounds_abort(void *where, void *index)
{
    (void)where, (void)index;
    check_failed();
}

void __ubsan_handle_divrem_overflow_abort(void *where, void *dividend, void *divisor)
{
    (void)where, (void)dividend, (void)divisor;
    check_failed();
}
