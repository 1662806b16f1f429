/*
 * A checked copy of a state file, as capture.h makes it. Every text in it is terminated, but may
 * hold any bytes.
 */
#pragma once

#include <sys/types.h>

#include "common/state_layout.h"

struct activity {
    uint64_t counts[COUNTER_KINDS];
    uint64_t updated_ns;
    uint32_t pattern;
    uint32_t reason;
};

struct file_view {
    char name[sizeof((struct state_file *)0)->name];
    struct activity activity;
};

/* The lasting totals of a file, of all the files of a relation, or of the rest. */
struct total_view {
    char name[STATE_NAME_BYTES];
    uint64_t serial;          /* 0 for the rest */
    const char *kind;         /* of a relation; otherwise NULL */
    struct activity activity; /* its reason is the commonest */
    uint64_t waits_by_reason[REASON_KINDS];
};

struct process_view {
    pid_t pid;
    pid_t own_pid;       /* as the process knows it, which differs in a container */
    uint64_t claimed_ns; /* CLOCK_BOOTTIME, when it took its slot */
    bool live;
    bool faulted; /* so the library is off in it */
    uint32_t claim;
    uint32_t mode;                 /* in force, unless its session allows less */
    struct session_choice session; /* as of its last read that the library looked at closely */
    char name[sizeof((struct state_process *)0)->name];
    struct state_settings settings;
    struct activity activity;
    size_t file_count;
    struct file_view files[STATE_FILES_PER_PROCESS];
};

/* Each figure is an estimate, and 0 until measured. */
struct device_view {
    char name[64];
    uint64_t latency_ns;
    uint64_t bytes_per_second;
    uint64_t requests_per_second;
    uint64_t scans;
};

enum { WARM_FILES_VIEWED = 100 };

struct warm_view {
    char name[sizeof((struct state_file *)0)->name];
    uint64_t id;
    bool observed; /* so nothing was really fetched */
    uint64_t file_bytes;
    uint64_t warmed_bytes;
    uint64_t done_bytes; /* those, and the ones that needed no fetching */
    uint64_t misses;     /* lately */
    uint64_t misses_held_back;
    uint32_t reason;
};

/* A release of the library, and how many live processes have loaded it. */
struct version_view {
    uint32_t version;
    size_t processes;
};

/* As `struct state_waits`. It lacks the waits of libraries before 0.4.0, which the counts have. */
struct wait_histogram {
    uint64_t sum_ns;
    uint64_t buckets[WAIT_BUCKETS];
};

struct totals {
    uint64_t counts[COUNTER_KINDS];
    struct wait_histogram waits;
    uint64_t waits_by_reason[REASON_KINDS];
    uint64_t hinted_bytes_by_pattern[PATTERN_KINDS];
    uint64_t fallback_hints;
    uint64_t internal_faults;
    uint64_t watch_ns;
    uint64_t scouts;
    uint64_t scout_ns;
    enum obstacle scout_obstacle; /* at the last attempt */
    uint64_t processes;
    uint64_t processes_unplaced;
};

struct snapshot {
    uint64_t taken_ns;
    const char *damage;      /* NULL if none; otherwise every figure is withheld, as 0 */
    uint32_t commanded_mode; /* 0 if none */
    uint32_t trial_mode;     /* 0 if no trial is running */
    bool trial_withholds_scouts;
    struct totals totals;
    size_t device_count;
    struct device_view devices[STATE_DEVICES];
    size_t warm_count;
    struct warm_view warm_files[WARM_FILES_VIEWED]; /* the most warmed first */
    size_t file_count;
    struct total_view files[TOTALLED_FILES]; /* the busiest first */
    struct total_view other;                 /* what makes them add up to the totals */
    struct total_view stored_other;          /* the part of it that is sure never to fall */
    size_t overridden_count;  /* live processes whose FOREREAD_MODE is not the commanded mode */
    uint32_t configured_mode; /* theirs, or else that of the latest process; 0 if there was none */
    size_t version_count;
    struct version_view versions[STATE_PROCESSES];
    size_t live_count;
    size_t process_count;
    struct process_view processes[STATE_PROCESSES]; /* the live first, and of those the busy */
};

/* Leaves only what was counted since `then`. */
void totals_subtract(struct totals *now, const struct totals *then);

/* Leaves only what has happened since `earlier`, and the processes that began since. */
void snapshot_subtract(struct snapshot *snapshot, const struct snapshot *earlier);

/*
 * The mode that a trial or a command has set or that all live processes have, or else "mixed" or
 * "unset".
 */
const char *snapshot_mode(const struct snapshot *snapshot);

/* Whether a command overrides FOREREAD_MODE with another mode. */
bool snapshot_has_conflict(const struct snapshot *snapshot);

/* The processes whose settings count come first: the live ones, or all if none is live. */
size_t snapshot_count_current(const struct snapshot *snapshot);

/* The FOREREAD_SCOUT that allows most among those processes. */
enum scout_setting snapshot_scout_setting(const struct snapshot *snapshot);

/* Whether one of those processes is a server whose memory the library stays out of. */
bool snapshot_has_unknown_server(const struct snapshot *snapshot);

/* How many live processes have foreread.mode at observe or off. */
size_t snapshot_count_held_back(const struct snapshot *snapshot);

/* Sums each file over the live processes, the busiest first. The caller frees the list. */
struct file_view *snapshot_live_files(const struct snapshot *snapshot, size_t *count);

/* ---- The figures of a process or a file ---- */

uint64_t wasted_bytes(const uint64_t counts[COUNTER_KINDS]);

/* Whether so few reads waited, for all that was fetched for it, that no reason is worth giving. */
bool activity_was_mostly_fetched(const struct activity *activity, uint64_t waits);

/* Compares as qsort wants it, with the busier first. */
int activity_order(const struct activity *a, const struct activity *b);
void file_views_sort(struct file_view *files, size_t count);

/* Sums the files that have the same name, and returns how many are left. */
size_t file_views_merge(struct file_view *files, size_t count);

uint32_t commonest_reason(const uint64_t waits_by_reason[REASON_KINDS]);

/* Whether a program mostly waits in page faults, which no hook can see. */
bool unseen_faults_matter(uint64_t major_faults, const uint64_t counts[COUNTER_KINDS]);

/* ---- The lasting totals by file ---- */

/* Sets the row's reason from its waits. */
void total_view_find_reason(struct total_view *view);

void file_totals_add(struct total_view *sum, const struct total_view *part);
void file_totals_sort(struct snapshot *snapshot);

/* Works out the row `other`, so that the rows add up to the totals, and sorts them. */
void file_totals_balance(struct snapshot *snapshot);

/* ---- The files that are being warmed ---- */

/* Adds up two parts of a file. Its size is the larger that they give. */
void warm_files_merge(struct warm_view *sum, const struct warm_view *part);

/* Leaves one row for each name, and no reason beside a file that is nearly all fetched. */
void warm_files_settle(struct snapshot *snapshot);
