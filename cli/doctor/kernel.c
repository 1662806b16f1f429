/* What the kernel offers: io_uring, and the file system and readahead under a path. */
#include <fcntl.h>
#include <inttypes.h>
#include <linux/btrfs.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/doctor/doctor.h"
#include "cli/doctor/finding.h"
#include "cli/process.h"
#include "cli/text.h"
#include "shim/backend/uring.h"
#include "shim/sandbox/sandbox.h"

/* Puts the library's own back end to work, in a child since a ring lasts as long as its thread. */
static bool ring_carries_advice(void)
{
    enum { BATCHES = 100 }; /* enough for each of the ring's entries to be used again */
    fflush(stdout);
    const pid_t child = fork();
    if (child == 0) {
        uring_forked();
        const int fd = open("/proc/self/exe", O_RDONLY);
        const struct advice advice[] = {{.fd = fd, .length = 1}, {.fd = fd, .length = 1}};
        bool carried = !sandbox_has_filter();
        for (uint32_t batch = 0; carried && batch < BATCHES; batch++)
            carried = uring_advise(advice, 2) == 2;
        _exit(carried ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    int status = 0;
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

static int64_t number_in_file(const char *path)
{
    char text[32];
    FILE *file = fopen(path, "re");
    if (!file)
        return -1;
    const int64_t number = fgets(text, sizeof text, file) ? strtoll(text, NULL, 10) : -1;
    fclose(file);
    return number;
}

static const char *io_uring_obstacle(pid_t pid)
{
    const int64_t disabled = number_in_file("/proc/sys/kernel/io_uring_disabled");
    if (process_field(pid ? pid : getpid(), "status", "Seccomp:", 10) > 0)
        return "under a seccomp filter the library does not try it";
    if (disabled == 1 && pid && geteuid() == 0)
        return "kernel.io_uring_disabled keeps it to root and kernel.io_uring_group";
    if (ring_carries_advice())
        return NULL;
    return disabled > 0 ? "kernel.io_uring_disabled forbids it"
                        : "it takes Linux 6.5, and a build with liburing";
}

void check_io_uring(const struct patient *patient)
{
    const char *obstacle = io_uring_obstacle(patient->pid);
    if (!obstacle)
        found_ok("io_uring is usable");
    else if (patient->settings.backend == BACKEND_IO_URING)
        found_advice("Unset FOREREAD_BACKEND: fadvise is being used in its place.",
                     "io_uring is not usable: %s", obstacle);
    else
        found_ok("io_uring is not usable (%s), and not needed", obstacle);
}

bool is_in_memory(int fd)
{
    struct statfs volume;
    return fstatfs(fd, &volume) == 0 &&
           (volume.f_type == TMPFS_MAGIC || volume.f_type == RAMFS_MAGIC);
}

struct mount {
    char type[64];
    char source[256];
};

static struct mount find_mount(int fd, pid_t viewer)
{
    struct mount mount = {.type = "an unknown file system"};
    char *info = text_format("fdinfo/%d", fd);
    const int64_t id = process_field(getpid(), info, "mnt_id:", 10);
    free(info);
    FILE *table = process_open(viewer, "mountinfo");
    if (!table)
        return mount;
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, table) > 0) {
        const char *tail = strstr(line, " - ");
        if (tail && strtoll(line, NULL, 10) == id)
            sscanf(tail, " - %63s %255s", mount.type, mount.source);
    }
    free(line);
    fclose(table);
    return mount;
}

/* For a disk, a partition, and a network or FUSE file system. */
static int64_t readahead_kib(dev_t device)
{
    static const char *const places[][2] = {
        {"class/bdi", "."}, {"dev/block", "queue"}, {"dev/block", "../queue"}};
    int64_t kib = -1;
    for (size_t i = 0; i < sizeof places / sizeof *places && kib < 0; i++) {
        char *path = text_format("/sys/%s/%u:%u/%s/read_ahead_kb", places[i][0], major(device),
                                 minor(device), places[i][1]);
        kib = number_in_file(path);
        free(path);
    }
    return kib;
}

/* Btrfs has a setting of its own, and pays no heed to those of its disks. */
static int64_t btrfs_readahead_kib(const char *path)
{
    struct btrfs_ioctl_fs_info_args volume = {0};
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -1;
    const bool known = syscall(SYS_ioctl, (long)fd, BTRFS_IOC_FS_INFO, &volume) == 0;
    close(fd);
    const uint8_t *id = volume.fsid;
    char *setting = text_format("/sys/fs/btrfs/%02x%02x%02x%02x-%02x%02x-%02x%02x-%02x%02x-"
                                "%02x%02x%02x%02x%02x%02x/bdi/read_ahead_kb",
                                id[0], id[1], id[2], id[3], id[4], id[5], id[6], id[7], id[8],
                                id[9], id[10], id[11], id[12], id[13], id[14], id[15]);
    const int64_t kib = known ? number_in_file(setting) : -1;
    free(setting);
    return kib;
}

static void check_disk(const char *path, const char *name, const struct mount *mount)
{
    struct stat status;
    const int64_t kib = strcmp(mount->type, "btrfs") == 0 ? btrfs_readahead_kib(path)
                        : stat(path, &status) == 0        ? readahead_kib(status.st_dev)
                                                          : -1;
    if (kib < 0)
        found_ok("%s is on %s, whose readahead is not shown", name, mount->type);
    else
        found_ok("%s is on %s (%s), with %" PRId64 " KiB of readahead", name, mount->type,
                 mount->source, kib);
    if (kib == 0)
        found_advice("Raise the device's read_ahead_kb to 128 or more.",
                     "without readahead, the kernel may cut hints short or drop them");
    if (strcmp(mount->type, "zfs") == 0)
        found_note("Compare runs of `foreread run --report` with --mode on and --mode observe.",
                   "ZFS has a cache of its own, and ignores hints before version 2.2");
    if (strncmp(mount->type, "fuse", 4) == 0 || strcmp(mount->type, "virtiofs") == 0)
        found_note("If stats says no_gain, mount it without direct_io or cache=never.",
                   "this file system may bypass the page cache, and hints are then of no use");
}

void check_storage(const char *path, const char *name, pid_t viewer, bool asked)
{
    const int fd = open(path, O_PATH | O_CLOEXEC);
    if (fd < 0) {
        found_note("Run this as the owner or as root.", "%s cannot be examined: %m", name);
        return;
    }
    const struct mount mount = find_mount(fd, viewer);
    if (is_in_memory(fd) || strcmp(mount.type, "proc") == 0 || strcmp(mount.type, "sysfs") == 0)
        (asked ? found_problem : found_note)("Give the path of data that is on a disk.",
                                             "%s is on %s, in memory: there is nothing to fetch",
                                             name, mount.type);
    else
        check_disk(path, name, &mount);
    close(fd);
}
