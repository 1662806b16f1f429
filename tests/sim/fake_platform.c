#include "tests/sim/fake_platform.h"

#include <stdlib.h>

#include "include/arithmetic.h"

static void *state(const struct platform *self, uint32_t area, size_t bytes, bool create)
{
    struct fake_platform *fake = (struct fake_platform *)self;
    if (!fake->states[area] && create) {
        fake->states[area] = calloc(1, bytes);
        fake->state_bytes[area] = bytes;
    }
    return fake->states[area];
}

uint64_t fake_device_of(const struct fake_platform *fake, int32_t fd)
{
    return fake->two_devices && fd >= INDEX_FD;
}

static bool find_part(const struct platform *self, int32_t fd, uint32_t part, uint64_t now_ns,
                      struct open_file *found)
{
    (void)now_ns;
    const struct fake_platform *fake = (const struct fake_platform *)self;
    const bool in_series = fake->split && fd < INDEX_FD;
    const int32_t part_fd = in_series ? DATA_FD + (int32_t)(part % 2) : fd;
    *found = (struct open_file){part_fd, (uint64_t)part_fd, fake_device_of(fake, fd),
                                fd == INDEX_FD ? fake->index_bytes
                                : in_series    ? 1024 * MIB
                                               : 2048 * MIB};
    return part == 0 || (part == 1 && in_series && !fake->second_part_closed);
}

static bool runs_program(const struct platform *self, const char *name)
{
    const struct fake_platform *fake = (const struct fake_platform *)self;
    return fake->program && strcmp(fake->program, name) == 0;
}

static bool knows_server(const struct platform *self)
{
    return runs_program(self, "postgres");
}

static int32_t open_memory(const struct platform *self)
{
    struct fake_platform *fake = (struct fake_platform *)self;
    if (fake->memory_is_open)
        abort();
    if (fake->refuses_memory)
        return -1;
    fake->memory_is_open = true;
    if (fake->list)
        fake->stack[FAKE_STACK_WORDS / 2] =
            build_scan((struct image){fake->image, FAKE_IMAGE}, fake->list, fake->current);
    return 0;
}

static bool copy_memory(const struct platform *self, int32_t handle, const struct addresses *from,
                        struct buffer to)
{
    struct fake_platform *fake = (struct fake_platform *)self;
    if (!fake->memory_is_open || handle != 0 || to.length > PAGE_BYTES)
        abort();
    fake->copies++;
    const size_t bytes = to.length / from->count;
    for (uint32_t i = 0; i < from->count; i++) {
        const uint64_t address = from->each[i];
        if (address != FAKE_STACK && address - FAKE_IMAGE > IMAGE_BYTES - bytes)
            return false;
        memcpy(to.start + i * bytes,
               address == FAKE_STACK ? (void *)fake->stack : &fake->image[address - FAKE_IMAGE],
               bytes);
    }
    return true;
}

static void close_memory(const struct platform *self, int32_t handle)
{
    (void)handle;
    ((struct fake_platform *)self)->memory_is_open = false;
}

static enum file_copy refuse_copy(const struct platform *self, int32_t fd, uint64_t offset,
                                  bool due, struct buffer to)
{
    (void)self, (void)fd, (void)offset, (void)due, (void)to;
    return FILE_COPY_REFUSED;
}

static bool has_file(const struct platform *self, const char *name)
{
    const struct fake_platform *fake = (const struct fake_platform *)self;
    return fake->file && strcmp(fake->file, name) == 0;
}

static struct memory_room free_memory(const struct platform *self, int32_t fd, uint64_t held_bytes)
{
    (void)fd, (void)held_bytes;
    return (struct memory_room){.bytes = ((const struct fake_platform *)self)->free_bytes};
}

// NOLINTNEXTLINE(readability-non-const-parameter)
static enum absence find_absent(const struct platform *self, int32_t fd, uint64_t *from,
                                uint64_t *to)
{
    (void)fd;
    const struct fake_platform *fake = (const struct fake_platform *)self;
    if (fake->data_bytes)
        *to = least(*to, *from + fake->data_bytes);
    return fake->absence;
}

static bool readahead_size(const struct platform *self, uint64_t device, uint64_t *bytes)
{
    (void)self;
    *bytes = USUAL_READAHEAD_BYTES;
    return device % 2;
}

static void release_state(const struct platform *self)
{
    fake_platform_free((struct fake_platform *)self);
}

const struct platform fake_platform_functions = {
    state,        release_state, find_part, runs_program, knows_server, open_memory,   copy_memory,
    close_memory, refuse_copy,   has_file,  free_memory,  find_absent,  readahead_size};

void fake_platform_free(struct fake_platform *fake)
{
    for (uint32_t area = 0; area < PLATFORM_AREAS; area++) {
        free(fake->states[area]);
        fake->states[area] = NULL;
    }
}

void show_read(const struct engine *engine, struct reader *reader, const struct read_event *read,
               bool observing, struct outcome *outcome)
{
    engine_handle(engine, reader,
                  &(struct event){EVENT_READ, read->now_ns, observing, .read = read}, outcome);
}

void show_worker_wait(const struct engine *engine, struct reader *reader, uint64_t queue,
                      uint64_t now_ns, struct delegated_reads *reads)
{
    struct outcome outcome;
    engine_handle(engine, reader,
                  &(struct event){EVENT_WORKER_WAIT, now_ns,
                                  .worker_wait = {queue, true, &(bool){false}, reads}},
                  &outcome);
}
