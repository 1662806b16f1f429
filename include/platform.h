/* All that the policy needs from outside. The shim implements it, and tests fake it. */
#pragma once

#include "include/checked.h"

/* Each source has an area of private memory. The last two are for the queue, and for scratch. */
enum { PLATFORM_AREAS = 10, QUEUE_AREA = PLATFORM_AREAS - 2, SHARED_AREA = PLATFORM_AREAS - 1 };

struct addresses {
    uint32_t count;
    uint64_t each[32];
};

struct open_file {
    int32_t fd;
    uint64_t id; /* as `struct file` has it */
    uint64_t device;
    uint64_t bytes;
};

enum file_copy {
    FILE_COPY_DONE,
    FILE_COPY_NOT_YET, /* before Linux 6.12, asking has not set it on its way */
    FILE_COPY_EMPTY,   /* it lies past the end; on Linux 5.9 and 5.10, or is not cached */
    FILE_COPY_REFUSED, /* for good */
};

enum absence {
    ABSENCE_FOUND,
    ABSENCE_NONE,    /* all is holes, or cached */
    ABSENCE_UNKNOWN, /* there are holes, and no telling where */
};

struct memory_room {
    uint64_t bytes;
    /* Evicted bytes that were read again, so far. It is 0 if the kernel itself tells idle cache. */
    uint64_t refaulted_bytes;
};

/* Any of these may fail. An area's size must be the same in every call. */
struct platform {
    /* Private memory that starts as zeros, also in the child of a fork. */
    void *(*state)(const struct platform *self, uint32_t area, size_t bytes, bool create);
    /*
     * Gives all of that memory back, so that it is zeros again, unless other threads could use it.
     */
    void (*release_state)(const struct platform *self);

    /* Finds that part of the series to which `fd` belongs, among the host's open files. */
    bool (*find_part)(const struct platform *self, int32_t fd, uint32_t part, uint64_t now_ns,
                      struct open_file *found);

    /* Whether the host's executable has this name. */
    bool (*runs_program)(const struct platform *self, const char *name);

    /* Whether the host is a PostgreSQL server of a version and a layout that we know. */
    bool (*knows_server)(const struct platform *self);

    /*
     * Copies of the host's memory, which fail where a load would fault. A handle is not negative,
     * and must be closed before the policy returns. Each address fills an equal part of `to`.
     */
    int32_t (*open_memory)(const struct platform *self);
    bool (*copy_memory)(const struct platform *self, int32_t handle, const struct addresses *from,
                        struct buffer to);
    void (*close_memory)(const struct platform *self, int32_t handle);

    /*
     * Copies from the file of the present read, or another part of its series. Where the kernel may
     * not be asked whether that would wait, it copies only what is `due`: hinted long enough ago to
     * have come.
     */
    enum file_copy (*copy_from_file)(const struct platform *self, int32_t fd, uint64_t offset,
                                     bool due, struct buffer to);

    /* Whether the host's working directory has a file of this name. */
    bool (*has_file)(const struct platform *self, const char *name);

    /*
     * What the cache can take of this file, pushing out only cache that seems idle. `held_bytes` of
     * that are in use all the same, and must stay. There is no room if it is not known.
     */
    struct memory_room (*free_memory)(const struct platform *self, int32_t fd, uint64_t held_bytes);

    /* Narrows a range of pages to its first run that a hint would have to fetch. */
    enum absence (*find_absent)(const struct platform *self, int32_t fd, uint64_t *from,
                                uint64_t *to);

    /* The most that the kernel reads ahead at once on a device. */
    bool (*readahead_size)(const struct platform *self, uint64_t device, uint64_t *bytes);
};
