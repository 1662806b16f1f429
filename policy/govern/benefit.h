/* The part of the governor that holds hinting against the reader's progress without it. */
#pragma once

#include "policy/govern/tactic.h"

/* Time in reads and hints, and the bytes that the reader got for it. The past fades. */
struct meter {
    uint64_t ns;
    uint64_t bytes;
    uint64_t waits;
    uint64_t wait_ns; /* the only part that hints can save */
};

struct referee {
    struct meter plain;
    struct meter hinted;
    uint64_t stride_bytes; /* read without hints since the last wait */
    uint64_t longest_stride_bytes;
    uint64_t hint_ns;    /* spent alongside `hinted` */
    uint64_t watched_ns; /* waiting seen without hints */
    uint64_t rounds;
    uint64_t waits_to_rest;
    uint64_t audit_at_ns;
    uint32_t losses;
    uint32_t crowded_out; /* the reason for the rest */
    uint32_t audits;
};

enum read_company { READ_ALONE, READ_BEHIND_HINTS, READ_HINTED };

void referee_time_read(struct referee *referee, const struct read_event *event,
                       enum read_company company, uint64_t latency_ns);

/* What the scan waits without hints, in the unit of a plan's cost. */
uint64_t referee_waiting(const struct referee *referee);

/* Whether to follow the plan, when `scans` share the device. RESTRAINT_NONE says yes. */
enum restraint referee_rule(struct referee *referee, const struct plan *plan, uint64_t scans,
                            bool hinting);

void referee_hinting_began(struct referee *referee, uint64_t latency_ns, uint64_t now_ns);
void referee_round_ended(struct referee *referee, const struct plan *plan, uint64_t now_ns);
