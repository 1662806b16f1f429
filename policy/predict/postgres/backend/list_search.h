/* Looks on the stack for the scan that has made a read. */
#pragma once

#include "policy/predict/postgres/backend/host_memory.h"

enum { KNOWN_SLOTS = 4, CALL_PATHS = 16 };

/* One way by which the host comes to a read, known by the depth of its stack. */
struct call_path {
    uint64_t stack;
    uint32_t failures;        /* in a row, to find any scan */
    uint64_t wait_to_pass_ns; /* before it is searched again */
};

struct list_search {
    uint32_t slots[KNOWN_SLOTS]; /* of the stack, in which scans were found; the latest first */
    struct call_path paths[CALL_PATHS];
    struct host_memory memory;
};

/* Says whether a word of the stack leads to the scan, and keeps what it finds there. */
struct scan_finder {
    bool (*try_address)(struct host_memory *memory, uint64_t address, void *context);
    void *context;
};

/* Takes a read that no list has foretold. It looks only if that waited, and there is time. */
bool list_search_run(struct list_search *search, const struct platform *platform,
                     const struct read_event *read, struct scan_finder finder);

/* Says that the last search, of this read, has found nothing to fetch. */
void list_search_was_in_vain(struct list_search *search, const struct read_event *read);

/* For copying more of a list that has been found. The memory must be closed again. */
struct host_memory *list_search_open(struct list_search *search, const struct platform *platform);
