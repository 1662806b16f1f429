/* What the two kinds of trial have in common. */
#pragma once

#include <signal.h>

#include "cli/shared/fail.h"
#include "cli/shared/postgres/statements.h"
#include "cli/shared/snapshot.h"
#include "cli/shared/source.h"
#include "cli/trial/comparison.h"

struct trial_request {
    double seconds;
    bool of_scouts; /* both arms prefetch, and only one has scouts */
    char **command; /* NULL for a running server */
    char **evicted_paths;
    size_t evicted_count;
    struct source source;
    const char *conninfo;
};

/* Sums over an arm's runs or slices. NAN where a figure is not known. */
struct arm_totals {
    double seconds;
    double device_bytes;
    double reads;
    double waits;
    double wait_seconds;
};

struct query_result {
    struct statement_key key;
    char *text;
    struct comparison comparison;
    enum verdict verdict;
    struct effort totals[ARMS];
};

enum measure { MEASURE_COMMAND, MEASURE_QUERIES, MEASURE_READS };
enum { QUERIES_SHOWN_EACH_WAY = 5 };

struct trial_result {
    bool of_scouts;
    enum measure measure;
    size_t pairs;
    struct comparison comparison;
    struct arm_totals arms[ARMS];
    size_t query_count;
    struct query_result queries[2 * QUERIES_SHOWN_EACH_WAY]; /* the greatest gain first */
    size_t note_count;
    char **notes;
};

/* The signal that has asked for the trial to end early, or 0. */
extern volatile sig_atomic_t trial_interruption;

/* Which arm goes first in the next pair. */
enum arm draw_first_arm(void);

/* command.c and server.c */
void trial_of_command(const struct trial_request *request, struct trial_result *result);
void trial_of_server(struct trial_request *request, struct trial_result *result);

/* result.c */
PRINTF_LIKE(2) void result_note(struct trial_result *result, const char *format, ...);
/* Says so if scouts were asked for and stayed out. `sent` is how many ran in the trial. */
void result_note_scouts(struct trial_result *result, const struct snapshot *snapshot,
                        uint64_t sent);
void result_add_arms(struct trial_result *result, const struct arm_totals arms[ARMS]);
void result_show_progress(const struct trial_result *result, size_t most_pairs);
void result_print(const struct trial_result *result);
void result_print_json(const struct trial_result *result);
void result_free(struct trial_result *result);
