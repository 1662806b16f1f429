/*
 * A scout cannot open a file, since even that can be seen from outside. But a statement over many
 * partitions opens hundreds as it goes. So the scout names a path, and its backend decides whether
 * to open that. The two share one table of fds, so the scout can then read the file.
 *
 * The path may be anything. The backend opens only a regular file whose name begins with a digit,
 * in those folders of its data directory that hold tables, and only for reading. It closes all of
 * them before the host's code goes on, so the host never meets these fds. The server locks no such
 * file with fcntl, so closing one releases nothing.
 *
 * Sharing the table has a second use: a scout that ends closes nothing. On NFS and FUSE, each close
 * would flush the file.
 */
#include "shim/scout/loans.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static bool is_digit(char letter)
{
    return letter >= '0' && letter <= '9';
}

bool loan_path_is_allowed(const char *path)
{
    return strnlen(path, LOAN_PATH_BYTES) < LOAN_PATH_BYTES &&
           (starts_with(path, "base/") || starts_with(path, "global/") ||
            starts_with(path, "pg_tblspc/")) &&
           !strstr(path, "..") && is_digit(*(strrchr(path, '/') + 1));
}

/*
 * The server may be using nearly all the fds that it is allowed, so the limit is raised meanwhile.
 * The table is enlarged now, because once it is shared the kernel takes many milliseconds for that.
 */
bool loans_begin(struct loans *loans)
{
    loans->count = 0;
    if (OS_CALL(prlimit64, 0, RLIMIT_NOFILE, NULL, &loans->limit) != 0)
        return false;
    const uint64_t most_fds = least(loans->limit.rlim_cur + MOST_LOANS, loans->limit.rlim_max);
    OS_CALL(prlimit64, 0, RLIMIT_NOFILE, (&(struct rlimit){most_fds, loans->limit.rlim_max}), NULL);
    loans->lowest_free_fd = own_fd_open("/proc/self/maps");
    const long high_fd = OS_CALL(fcntl, loans->lowest_free_fd, F_DUPFD_CLOEXEC,
                                 least((uint64_t)loans->lowest_free_fd + MOST_LOANS, most_fds - 1));
    if (high_fd >= 0)
        OS_CALL(close, high_fd);
    own_fd_close();
    if (loans->lowest_free_fd < 0)
        loans_end(loans);
    return loans->lowest_free_fd >= 0;
}

int32_t loans_open(struct loans *loans, const char *path, uint64_t device)
{
    struct stat status;
    if (loans->count == MOST_LOANS || !loan_path_is_allowed(path) ||
        OS_CALL(newfstatat, AT_FDCWD, path, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
        !S_ISREG(status.st_mode) || status.st_dev != device)
        return -1;
    const int32_t fd = (int32_t)OS_CALL(
        openat, AT_FDCWD, path, (O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY));
    if (fd >= 0)
        AT(loans->fds, loans->count++) = fd;
    return fd;
}

void loans_end(struct loans *loans)
{
    while (loans->count > 0)
        OS_CALL(close, AT(loans->fds, --loans->count));
    /* A scout opens a file of /proc while it confines itself, and may have been killed just then.
     */
    struct statfs system;
    if (OS_CALL(fstatfs, loans->lowest_free_fd, &system) == 0 && system.f_type == PROC_SUPER_MAGIC)
        OS_CALL(close, loans->lowest_free_fd);
    OS_CALL(prlimit64, 0, RLIMIT_NOFILE, &loans->limit, NULL);
}
