/*
 * A file is made in place, in three steps: write the signature, allocate, mark it allocated. Each
 * step gives the same result whoever repeats it and whenever, so racing processes need no lock,
 * and the next process finishes what a killed one began.
 */
#include "common/state_file.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "include/os.h"

const struct state_signature state_signature = {
    .magic = STATE_MAGIC, .version = STATE_VERSION, .bytes = STATE_BASE_BYTES};

/* The first bytes of struct state_header. */
struct prologue {
    struct state_signature signature;
    uint32_t allocated;
};

static const char other_owner[] = "it belongs to another user";
static const char not_regular[] = "it is not a regular file";

static uid_t own_user(void)
{
    return (uid_t)OS_CALL(geteuid);
}

/* strerror(3) may allocate. */
static const char *explain(int error)
{
    switch (error) {
    case ENOENT:
    case ENOTDIR:
        return "its directory does not exist";
    case EACCES:
    case EPERM:
        return "permission denied";
    case ELOOP:
        return "it is a symbolic link";
    case EISDIR:
    case ENXIO:
        return not_regular;
    case ENOSPC:
    case EDQUOT:
        return "the file system is full";
    case EROFS:
        return "the file system is read-only";
    case EOPNOTSUPP:
        return "its file system cannot preallocate (use a tmpfs)";
    case EFBIG:
        return "it would exceed the file size limit (ulimit -f)";
    case EMFILE:
    case ENFILE:
        return "too many files are open";
    case ENAMETOOLONG:
        return "its name is too long";
    default:
        return "it cannot be read or written";
    }
}

static const char *explain_open(const char *path, enum state_access access, int error)
{
    struct stat status;
    if (error == ENOENT && access != STATE_AS_HOST)
        return "it does not exist (a program under the library makes it on first use)";
    if (error == EACCES && OS_CALL(newfstatat, AT_FDCWD, path, &status, AT_SYMLINK_NOFOLLOW) == 0) {
        if (S_ISLNK(status.st_mode))
            return explain(ELOOP);
        if (status.st_uid != own_user())
            return other_owner;
    }
    return explain(error);
}

/* On Btrfs, a write to an allocated page would need new space, and SIGBUS follows if none is. */
static void forbid_copy_on_write(int fd)
{
    int flags = 0;
    if (OS_CALL(ioctl, fd, FS_IOC_GETFLAGS, &flags) == 0) {
        flags |= FS_NOCOW_FL;
        OS_CALL(ioctl, fd, FS_IOC_SETFLAGS, &flags);
    }
}

static uint64_t bytes_held(const struct stat *status)
{
    return (uint64_t)status->st_blocks * 512;
}

/* Returns an errno. */
static int allocate(int fd, const struct stat *status, bool is_new)
{
    struct rlimit limit;
    if (OS_CALL(prlimit64, 0, RLIMIT_FSIZE, NULL, &limit) == 0 &&
        limit.rlim_cur < sizeof(struct state))
        return EFBIG; /* going on would raise SIGXFSZ */

    /* A failed fallocate may keep what it got, which would be the last of the space. */
    struct statfs volume;
    if (OS_CALL(fstatfs, fd, &volume) != 0)
        return errno;
    if (volume.f_blocks > 0 &&
        volume.f_bavail * (uint64_t)volume.f_bsize + bytes_held(status) < sizeof(struct state))
        return ENOSPC;

    if (is_new) {
        if (volume.f_type == BTRFS_SUPER_MAGIC)
            forbid_copy_on_write(fd);
        if (OS_CALL(fchmod, fd, 0600) != 0 ||
            OS_CALL(pwrite64, fd, &state_signature, sizeof state_signature, 0) < 0)
            return errno;
    }
    while (OS_CALL(fallocate, fd, 0, 0, sizeof(struct state)) != 0)
        if (errno != EINTR)
            return errno;
    const uint32_t allocated = 1;
    const size_t at = offsetof(struct state_header, allocated);
    return OS_CALL(pwrite64, fd, &allocated, sizeof allocated, at) < 0 ? errno : 0;
}

static const char *check_signature(const struct state_signature *found)
{
    if (!same_bytes(BYTES_OF(found->magic), BYTES_OF(state_signature.magic)))
        return "it is not a foreread state file";
    if (found->version != state_signature.version || found->bytes != state_signature.bytes)
        return "it is from another version of foreread (remove it)";
    return NULL;
}

static const char *prepare(int fd, enum state_access access)
{
    /* Read before the size is taken, so that a file marked allocated is never seen short. */
    struct prologue found = {0};
    const long got = OS_CALL(pread64, fd, &found, sizeof found, 0);
    struct stat status;
    if (OS_CALL(fstat, fd, &status) != 0)
        return explain(errno);
    if (!S_ISREG(status.st_mode))
        return not_regular;
    if (access == STATE_AS_HOST && status.st_uid != own_user())
        return other_owner;

    const bool is_new = got == 0;
    const char *cause = is_new ? NULL : check_signature(&found.signature);
    if (cause)
        return cause;
    if (found.allocated && (uint64_t)status.st_size < STATE_BASE_BYTES)
        return "it has been cut short (remove it)";
    if (access != STATE_AS_HOST)
        return found.allocated ? NULL : "it is empty, or no program has set it up yet";

    if (is_new && status.st_nlink > 1)
        return "it is a hard link to another file";
    if (!is_new && (status.st_mode & (S_IWGRP | S_IWOTH)))
        return "other users can write to it (chmod 600)";
    if (found.allocated && (uint64_t)status.st_size >= sizeof(struct state) &&
        bytes_held(&status) >= sizeof(struct state))
        return NULL;
    const int error = allocate(fd, &status, is_new);
    return error ? explain(error) : NULL;
}

/*
 * A launcher such as runuser or gosu loads the library as root. A file that it left in the server's
 * directory would keep the library off in the server.
 */
static bool would_squat(const char *path)
{
    struct stat status;
    if (own_user() != 0 || OS_CALL(newfstatat, AT_FDCWD, path, &status, AT_SYMLINK_NOFOLLOW) == 0)
        return false;
    char directory[SETTING_TEXT_BYTES];
    const char *slash = strrchr(path, '/');
    const size_t length = slash ? (size_t)(slash + 1 - path) : 0;
    if (length + sizeof "." > sizeof directory)
        return false;
    copy_bytes(BUFFER_OF(directory), text_bytes(path, length));
    copy_bytes(ROOM(directory, length, sizeof "."), BYTES_OF("."));
    return OS_CALL(newfstatat, AT_FDCWD, directory, &status, 0) == 0 && status.st_uid != 0 &&
           !(status.st_mode & S_IWOTH);
}

int state_file_open(const char *path, enum state_access access, const char **cause)
{
    if (access == STATE_AS_HOST && would_squat(path)) {
        *cause = "root does not make it in another user's directory (run this as that user)";
        return -1;
    }
    const int flags = O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY |
                      (access == STATE_TO_READ ? O_RDONLY : O_RDWR) |
                      (access == STATE_AS_HOST ? O_CREAT : 0);
    const int fd = (int)OS_CALL(openat, AT_FDCWD, path, flags, 0600);
    if (fd < 0) {
        *cause = explain_open(path, access, errno);
        return -1;
    }
    *cause = prepare(fd, access);
    if (!*cause)
        return fd;
    OS_CALL(close, fd);
    return -1;
}

/* The kernel loads the last byte, as a path. That byte is 0, so the path names nothing. */
bool state_file_is_whole(const struct state *mapped)
{
    struct stat unused;
    return OS_CALL(newfstatat, -1, (const char *)(mapped + 1) - 1, &unused, 0) == 0 ||
           errno != EFAULT;
}
