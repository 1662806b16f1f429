/* The policy's surroundings in a test: memory from the heap, and a few files with fixed fds. */
#pragma once

#include "policy/engine.h"
#include "tests/sim/backend_builder.h"

/* The host's memory is one page of stack, and an image. */
#define FAKE_STACK UINT64_C(0x7ffc00000000)
#define FAKE_IMAGE UINT64_C(0x560000000000)
enum { FAKE_STACK_WORDS = 512 };

/* A file's id is its fd. The data is one file of 2 GiB or, if `split`, two parts of a series. */
enum { DATA_FD = 3, SECOND_PART_FD, INDEX_FD, OTHER_FD, FAKE_FDS };

struct fake_platform {
    struct platform platform;
    bool split;
    uint64_t index_bytes;
    bool second_part_closed;
    bool two_devices;              /* the index and the other file then lie on the second */
    const char *program;           /* NULL for no particular one */
    const char *file;              /* in the working directory; NULL for none */
    const struct built_list *list; /* if set, it is laid out whenever memory is opened */
    uint32_t current;
    uint64_t stack[FAKE_STACK_WORDS];
    uint8_t image[IMAGE_BYTES];
    bool refuses_memory;
    bool memory_is_open;
    uint64_t copies;
    uint64_t free_bytes;
    enum absence absence;
    uint64_t data_bytes; /* in each run that is absent; 0 for all that is asked about */
    void *states[PLATFORM_AREAS];
    size_t state_bytes[PLATFORM_AREAS];
};

extern const struct platform fake_platform_functions;

uint64_t fake_device_of(const struct fake_platform *fake, int32_t fd);
void fake_platform_free(struct fake_platform *fake);

/* These hand the engine the two commonest events. */
void show_read(const struct engine *engine, struct reader *reader, const struct read_event *read,
               bool observing, struct outcome *outcome);
void show_worker_wait(const struct engine *engine, struct reader *reader, uint64_t queue,
                      uint64_t now_ns, struct delegated_reads *reads);
