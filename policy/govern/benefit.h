/* Whether hinting pays: it is held against the reader's own progress without it. */
#pragma once

#include "policy/govern/tactic.h"

/* Time spent in reads, and the bytes that the reader got for it. */
struct record_of_progress {
    uint64_t ns;
    uint64_t bytes;
};

struct benefit {
    struct record_of_progress plain;
    struct record_of_progress hinted; /* with the time of the hints */
    uint64_t plain_wait_ns;           /* the only part of `plain` that hints can save */
    uint64_t plain_waits;
    uint64_t readahead_bytes; /* the most that the kernel has fetched at once by itself */
    uint64_t waits_to_rest;
    uint32_t rests;
    uint32_t crowded_out; /* the reason for the rest */
};

/* Takes a read that had not been hinted. */
void benefit_add_plain_read(struct benefit *benefit, const struct read_event *read,
                            uint64_t latency_ns);
void benefit_add_hinted_read(struct benefit *benefit, const struct read_event *read,
                             const struct plan *plan, uint64_t latency_ns);

/* What the scan waits without hints, in the unit of a plan's cost. */
uint64_t benefit_plain_cost(const struct benefit *benefit);

/* Whether to follow the plan, when `crowd` scans share the device. RESTRAINT_NONE says yes. */
enum restraint benefit_rule(struct benefit *benefit, const struct plan *plan, uint64_t crowd,
                            uint64_t latency_ns, enum tactic in_force);

/* Whether hinting has been clearly the faster. */
bool benefit_is_clear(const struct benefit *benefit);

/* Compares the two records, and starts a rest if hinting is the slower. */
void benefit_review(struct benefit *benefit, const struct read_event *read, const struct plan *plan,
                    uint64_t latency_ns);
