/* Copies that the kernel makes, as for cp. Nothing can be fetched for them, but they wait. */
#include "shim/clock.h"
#include "shim/cold_detector.h"
#include "shim/hooks/real.h"
#include "shim/process.h"
#include "shim/report.h"

#define REAL_COPY                                                                               \
    CALL_REAL(copy_file_range,                                                                  \
              syscall(SYS_copy_file_range, (long)from, from_offset, (long)to, to_offset, bytes, \
                      (long)flags),                                                             \
              from, from_offset, to, to_offset, bytes, flags)

HOOK ssize_t copy_file_range(int from, off_t *from_offset, int to, off_t *to_offset, size_t bytes,
                             unsigned int flags)
{
    if (!shim_active() || !shim_reports())
        return REAL_COPY;
    int saved_errno = errno;
    const uint64_t input = cold_detector_input_bytes(), started_ns = clock_now_ns();
    errno = saved_errno;
    const ssize_t result = REAL_COPY;
    if (result <= 0 || !shim_active())
        return result;
    saved_errno = errno;
    const uint64_t duration_ns = excess(clock_now_ns(), started_ns);
    report_copy(from, cold_detector_input_bytes() > input ? duration_ns : 0);
    errno = saved_errno;
    return result;
}
