#include "shim/guard/own_fd.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "include/os.h"
#include "include/relaxed.h"
#include "shim/guard/signals.h"

static _Atomic bool made_threads;
static PER_THREAD int open_fd_plus_one;

/* The workers of our own rings count too, since nothing tells them from threads that libc made. */
static bool is_alone(void)
{
    enum { LINKS_WITH_ONE_THREAD = 3 };
    struct stat tasks;
    const bool counted = OS_CALL(newfstatat, AT_FDCWD, "/proc/self/task", &tasks, 0) == 0;
    return counted ? tasks.st_nlink == LINKS_WITH_ONE_THREAD : !PEEK(made_threads);
}

bool own_fd_enter(void)
{
    if (!signals_hold())
        return false;
    if (is_alone())
        return true;
    signals_release();
    return false;
}

void own_fd_leave(void)
{
    own_fd_close();
    signals_release();
}

int own_fd_open(const char *path)
{
    const int fd = (int)OS_CALL(openat, AT_FDCWD, path, (O_RDONLY | O_CLOEXEC));
    open_fd_plus_one = fd + 1;
    return fd;
}

void own_fd_close(void)
{
    if (open_fd_plus_one)
        OS_CALL(close, open_fd_plus_one - 1);
    open_fd_plus_one = 0;
}

void own_fd_note_thread(void)
{
    POKE(made_threads, true);
}

bool own_fd_has_seen_thread(void)
{
    return PEEK(made_threads);
}

void own_fd_forked(void)
{
    POKE(made_threads, false);
}
