/*
 * Counts the reasons to think that the host has confined itself. The shim stands aside while
 * there is one.
 *
 * A filter given to prctl can be read. One given to seccomp(2), as libseccomp does, cannot, but
 * PR_SET_NO_NEW_PRIVS comes first. So that call announces an unknown filter, and stays a reason
 * until a filter that we can read follows it in the same thread, with none in between.
 *
 * The child of a vfork confines only itself, but in its parent's memory. Its reason is a word that
 * the kernel clears when the child execs or ends, which is before the parent goes on.
 */
#include "shim/guard/sandbox.h"

#include <linux/seccomp.h>
#include <sys/prctl.h>

#include "include/os.h"
#include "shim/guard/filter.h"

_Atomic bool sandbox_confined;
_Atomic int32_t sandbox_confined_child;

static _Atomic int64_t reasons;
static PER_THREAD bool filter_announced;
static _Atomic bool filter_seen;

static _Atomic int32_t own_pid;
static PER_THREAD int32_t child_on_this_thread;

void sandbox_note_process(void)
{
    POKE(own_pid, (int32_t)OS_CALL(getpid));
}

static bool in_confined_child(void)
{
    return child_on_this_thread != 0 && child_on_this_thread == PEEK(sandbox_confined_child);
}

/*
 * Every program calls set_tid_address as it starts, so a filter that was inherited allows it. A
 * child whose maker has asked for such a word already must keep that one.
 */
static bool confine_child_alone(void)
{
    if (!PEEK(own_pid) || sandbox_forbids_us() || atomic_load(&filter_seen))
        return false;
    const int saved_errno = errno;
    const int32_t pid = (int32_t)OS_CALL(getpid);
    void *cleared_word = &cleared_word;
    int32_t nobody = 0;
    const bool taken = pid > 0 && pid != PEEK(own_pid) &&
                       OS_CALL(prctl, PR_GET_TID_ADDRESS, &cleared_word, 0, 0, 0) == 0 &&
                       !cleared_word &&
                       atomic_compare_exchange_strong(&sandbox_confined_child, &nobody, pid);
    if (taken) {
        child_on_this_thread = pid;
        OS_CALL(set_tid_address, &sandbox_confined_child);
    }
    errno = saved_errno;
    return taken;
}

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
bool sandbox_before_prctl(int option, unsigned long mode)
{
    if (!confines(option, mode) || in_confined_child() || confine_child_alone())
        return false;
    /* The host is calling prctl itself, so an unseen filter allows it. */
    const int saved_errno = errno;
    if (option == PR_SET_SECCOMP && filter_announced && sandbox_has_filter())
        filter_announced = false;
    errno = saved_errno;
    const bool was_at_work = !sandbox_forbids_us();
    add_reason();
    return was_at_work;
}

void sandbox_after_prctl(int option, unsigned long mode, unsigned long argument, bool succeeded)
{
    if (!confines(option, mode) || in_confined_child())
        return;
    if (!succeeded) {
        drop_reason();
    } else if (option == PR_SET_NO_NEW_PRIVS) {
        filter_announced = true;
    } else if (option == PR_SET_SECCOMP && mode == SECCOMP_MODE_FILTER) {
        atomic_store(&filter_seen, true);
        // NOLINTNEXTLINE(performance-no-int-to-ptr)
        if (!sandbox_filter_spares_us((const struct sock_fprog *)argument))
            return;
        if (filter_announced)
            drop_reason();
        filter_announced = false;
        drop_reason();
    }
}

bool sandbox_has_filter(void)
{
    return atomic_load(&filter_seen) ||
           OS_CALL(prctl, PR_GET_SECCOMP, 0, 0, 0, 0) != SECCOMP_MODE_DISABLED;
}

bool sandbox_has_seen_filter(void)
{
    return atomic_load(&filter_seen);
}
