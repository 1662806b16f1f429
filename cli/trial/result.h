/* What a trial of either kind has found. */
#pragma once

#include "cli/shared/memory.h"
#include "cli/shared/postgres/statements.h"
#include "cli/shared/snapshot.h"
#include "cli/trial/comparison.h"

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
    bool of_scouts; /* both arms prefetch, and only one has scouts */
    enum measure measure;
    size_t pairs;
    struct comparison comparison;
    struct arm_totals arms[ARMS];
    bool has_percentiles; /* a command has none: without the library, nothing times its reads */
    struct percentile percentiles[POPULATIONS][ARMS];
    size_t query_count;
    struct query_result queries[2 * QUERIES_SHOWN_EACH_WAY]; /* the greatest gain first */
    size_t note_count;
    char **notes;
};

/* The word for what one arm has and the other lacks. */
const char *result_tried(const struct trial_result *result);

/* Takes a sentence that is on the heap, and frees it with the result. */
void result_keep_note(struct trial_result *result, char *note);
#define result_note(result, ...) result_keep_note(result, text_format(__VA_ARGS__))

/* Says so if scouts were asked for and stayed out. `sent` is how many ran in the trial. */
void result_note_scouts(struct trial_result *result, const struct snapshot *snapshot,
                        uint64_t sent);
void result_add_arms(struct trial_result *result, const struct arm_totals arms[ARMS]);
void result_show_progress(const struct trial_result *result, size_t most_pairs);
void result_print(const struct trial_result *result);
void result_print_json(const struct trial_result *result);
void result_free(struct trial_result *result);
