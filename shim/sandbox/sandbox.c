/*
 * Counts the reasons to think that the host has confined itself. The shim stands aside while
 * there is one.
 *
 * A filter given to prctl can be read. One given to seccomp(2), as libseccomp does, cannot, but
 * PR_SET_NO_NEW_PRIVS comes first. So that call announces an unknown filter, and stays a reason
 * until a filter that we can read follows it.
 */
#include "shim/sandbox/sandbox.h"

#include <linux/seccomp.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "shim/sandbox/filter.h"

_Atomic bool sandbox_confined;

static _Atomic int64_t reasons;
static _Atomic bool filter_announced;
static _Atomic bool filter_seen;

static void add_reason(void)
{
    atomic_fetch_add(&reasons, 1);
    atomic_store(&sandbox_confined, true);
}

static void drop_reason(void)
{
    if (atomic_fetch_sub(&reasons, 1) != 1)
        return;
    atomic_store(&sandbox_confined, false);
    /* Another thread may have added one just now. */
    if (atomic_load(&reasons) > 0)
        atomic_store(&sandbox_confined, true);
}

static bool confines(int option, unsigned long mode)
{
    return option == PR_SET_SECCOMP || option == PR_SET_NO_NEW_PRIVS ||
           (option == PR_SET_TSC && mode == PR_TSC_SIGSEGV);
}

/* Beforehand, since a signal handler may read a file the moment that the call returns. */
void sandbox_before_prctl(int option, unsigned long mode)
{
    if (confines(option, mode))
        add_reason();
}

void sandbox_after_prctl(int option, unsigned long mode, unsigned long argument, bool succeeded)
{
    if (!confines(option, mode))
        return;
    if (!succeeded) {
        drop_reason();
    } else if (option == PR_SET_NO_NEW_PRIVS) {
        atomic_store(&filter_announced, true);
    } else if (option == PR_SET_SECCOMP && mode == SECCOMP_MODE_FILTER) {
        atomic_store(&filter_seen, true);
        // NOLINTNEXTLINE(performance-no-int-to-ptr)
        if (!sandbox_filter_spares_us((const struct sock_fprog *)argument))
            return;
        if (atomic_exchange(&filter_announced, false))
            drop_reason();
        drop_reason();
    }
}

bool sandbox_has_filter(void)
{
    return atomic_load(&filter_seen) ||
           syscall(SYS_prctl, (long)PR_GET_SECCOMP, 0L, 0L, 0L, 0L) != SECCOMP_MODE_DISABLED;
}
