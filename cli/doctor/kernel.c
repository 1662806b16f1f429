/* What the kernel offers: io_uring, and the file system and readahead under a path. */
#include <fcntl.h>
#include <inttypes.h>
#include <linux/btrfs.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <unistd.h>
#ifndef WITHOUT_LIBURING
#include <liburing.h>
#endif

#include "cli/doctor/checks.h"
#include "cli/doctor/finding.h"
#include "cli/shared/memory.h"
#include "cli/shared/process.h"
#include "include/os.h"

/* Asks for a ring as the library does: in memory of its own, and with no fd. */
static bool kernel_gives_a_ring(void)
{
#ifdef WITHOUT_LIBURING
    return false;
#else
    enum { NO_MMAP = 1 << 14, REGISTERED_FD_ONLY = 1 << 15, LARGEST_PAGE_BYTES = 64 << 10 };
    static _Alignas(LARGEST_PAGE_BYTES) uint8_t pages[2][LARGEST_PAGE_BYTES];
    struct io_uring_params params = {.flags = NO_MMAP | REGISTERED_FD_ONLY};
    /* The last field of each, which headers before Linux 6.5 call reserved. */
    const uint64_t addresses[] = {(uintptr_t)pages[0], (uintptr_t)pages[1]};
    memcpy((uint64_t *)(&params.sq_off + 1) - 1, &addresses[0], sizeof *addresses);
    memcpy((uint64_t *)(&params.cq_off + 1) - 1, &addresses[1], sizeof *addresses);
    return OS_CALL(io_uring_setup, 1, &params) >= 0;
#endif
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
    if (process_status(pid ? pid : getpid(), "Seccomp:") > 0)
        return "under a seccomp filter the library does not try it";
    if (disabled == 1 && pid && geteuid() == 0)
        return "kernel.io_uring_disabled keeps it to root and kernel.io_uring_group";
    if (kernel_gives_a_ring())
        return NULL;
    return disabled > 0 ? "kernel.io_uring_disabled forbids it"
                        : "it takes Linux 6.5, and a build with liburing";
}

void check_io_uring(const struct patient *patient)
{
    const char *obstacle = patient->settings.scout ? "its threads would keep scouts out"
                                                   : io_uring_obstacle(patient->pid);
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
    for (size_t i = 0; i < COUNT_OF(places) && kib < 0; i++) {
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
    const bool known = OS_CALL(ioctl, fd, BTRFS_IOC_FS_INFO, &volume) == 0;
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
        found_note("If scans gain little, raise the module's zfs_vdev_async_read_max_active to 32.",
                   "by default, ZFS fetches only three hinted blocks at a time from each disk, and "
                   "none before version 2.2");
    if (strncmp(mount->type, "fuse", 4) == 0 || strcmp(mount->type, "virtiofs") == 0)
        found_note("If stats says no_gain, mount it without direct_io or cache=never.",
                   "this file system may bypass the page cache, and hints are then of no use");
}

void check_storage(const char *path, const char *name, pid_t viewer, bool asked)
{
    const int fd = open(path, O_PATH | O_CLOEXEC);
    if (fd < 0) {
        found_note(remedy_for_denial(), "%s cannot be examined: %m", name);
        return;
    }
    const struct mount mount = find_mount(fd, viewer);
    if (is_in_memory(fd) || strcmp(mount.type, "proc") == 0 || strcmp(mount.type, "sysfs") == 0)
        found(asked ? LEVEL_PROBLEM : LEVEL_NOTE, "Give the path of data that is on a disk.",
              "%s is on %s, in memory: there is nothing to fetch", name, mount.type);
    else if (strcmp(mount.type, "ceph") == 0)
        found(asked ? LEVEL_PROBLEM : LEVEL_NOTE, "Keep the data on an RBD volume instead.",
              "%s is on CephFS, which would widen each hint to megabytes, so nothing is prefetched",
              name);
    else
        check_disk(path, name, &mount);
    close(fd);
}
