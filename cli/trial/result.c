/* Gathers what a trial has found, and prints it for people or as JSON. */
#include "cli/trial/result.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/shared/environment.h"
#include "cli/shared/json.h"
#include "cli/shared/names.h"
#include "cli/shared/text.h"

static const char *const verdict_keys[] = {"unclear", "faster", "slower"};
static const char *const arm_keys[ARMS] = {"without", "with"};
static bool progress_is_shown;

const char *result_tried(const struct trial_result *result)
{
    return result->of_scouts ? "scouts" : "foreread";
}

void result_keep_note(struct trial_result *result, char *note)
{
    APPEND(result->notes, result->note_count, note);
}

void result_note_scouts(struct trial_result *result, const struct snapshot *snapshot, uint64_t sent)
{
    const enum obstacle obstacle = snapshot->totals.scout_obstacle;
    const enum scout_setting setting = snapshot_scout_setting(snapshot);
    if (setting == SCOUT_OFF) {
        if (environment_settings().scout != SCOUT_OFF)
            result_note(result, "No scout ran: FOREREAD_SCOUT is on only for this command, and "
                                "counts only where the server is started.");
    } else if (obstacle != OBSTACLE_NONE) {
        result_note(result,
                    "Scouts are switched on and %" PRIu64 " ran, but the last that was due stayed "
                    "out: %s. `foreread doctor --pid` says what to do.",
                    sent, obstacle_name(obstacle).meaning);
    } else if (sent == 0) {
        result_note(result,
                    "Scouts are switched on, but none ran, so the verdict is not on them.%s",
                    setting == SCOUT_SESSION ? " They go only in sessions that have asked for "
                                               "them, as the new ones do after: " ALLOW_SCOUTS_SQL
                                             : "");
    } else if (result->of_scouts && result->measure != MEASURE_COMMAND) {
        result_note(result, "Scouts that ran: %" PRIu64 ".", sent);
    }
}

void result_add_arms(struct trial_result *result, const struct arm_totals arms[ARMS])
{
    for (enum arm arm = 0; arm < ARMS; arm++) {
        struct arm_totals *const sum = &result->arms[arm];
        sum->seconds += arms[arm].seconds;
        sum->device_bytes += arms[arm].device_bytes;
        sum->reads += arms[arm].reads;
        sum->waits += arms[arm].waits;
        sum->wait_seconds += arms[arm].wait_seconds;
    }
    result->pairs++;
}

void result_free(struct trial_result *result)
{
    for (size_t i = 0; i < result->note_count; i++)
        free(result->notes[i]);
    free(result->notes);
    for (size_t i = 0; i < result->query_count; i++)
        free(result->queries[i].text);
}

static struct brief brief_ratio(double ratio)
{
    struct brief brief;
    snprintf(brief.text, sizeof brief.text, "%.*f", ratio < 0.1 ? 3 : 2, fmin(ratio, 1e9));
    return brief;
}

void result_show_progress(const struct trial_result *result, size_t most_pairs)
{
    const struct comparison *so_far = &result->comparison;
    fprintf(stderr, "Pair %zu of %s%zu is done", result->pairs,
            result->measure == MEASURE_COMMAND ? "at most " : "", most_pairs);
    if (!isnan(so_far->ratio))
        fprintf(stderr, ": so far %s to %s times as long", brief_ratio(so_far->low).text,
                brief_ratio(so_far->high).text);
    fputs(".\n", stderr);
    progress_is_shown = true;
}

static void print_queries(const struct trial_result *result, enum verdict verdict)
{
    const char *title = verdict == VERDICT_FASTER ? "Gained most:" : "Lost most:";
    for (size_t i = 0; i < result->query_count; i++) {
        const struct query_result *query =
            &result->queries[verdict == VERDICT_FASTER ? i : result->query_count - 1 - i];
        if (query->verdict != verdict)
            continue;
        if (*title)
            puts(title);
        title = "";
        const struct effort *const totals = query->totals;
        printf("  queryid %" PRId64 ": %s a call without, %s with (%s to %s)\n", query->key.queryid,
               brief_seconds(totals[ARM_WITHOUT].seconds / totals[ARM_WITHOUT].count).text,
               brief_seconds(totals[ARM_WITH].seconds / totals[ARM_WITH].count).text,
               brief_ratio(query->comparison.low).text, brief_ratio(query->comparison.high).text);
        text_print_statement(query->text);
    }
    if (!*title)
        putchar('\n');
}

static struct brief if_known(struct brief (*show)(uint64_t), double figure)
{
    return isnan(figure) ? (struct brief){"-"} : show((uint64_t)figure);
}

static void print_arms(const struct trial_result *result)
{
    const bool of_command = result->measure == MEASURE_COMMAND;
    const double each = of_command ? (double)result->pairs : 1;
    printf("%-16s %6s %8s", "", of_command ? "RUNS" : "SLICES", of_command ? "EACH" : "TIME");
    if (!of_command)
        printf(" %7s %7s %7s", "READS", "WAITS", "WAITED");
    puts("  DEVICE READ");
    for (enum arm arm = 0; arm < ARMS; arm++) {
        const struct arm_totals *totals = &result->arms[arm];
        printf("%-7s %-8s %6zu %8s", arm_keys[arm], result_tried(result), result->pairs,
               brief_seconds(totals->seconds / each).text);
        if (!of_command)
            printf(" %7s %7s %7s", if_known(brief_count, totals->reads).text,
                   if_known(brief_count, totals->waits).text,
                   brief_seconds(totals->wait_seconds).text);
        printf("  %11s\n", if_known(brief_bytes, totals->device_bytes / each).text);
    }
    putchar('\n');
}

/* Each end is the bound of a bucket, and those are round, so printing loses nothing of them. */
static void print_range(const struct percentile *range)
{
    enum { RANGE_COLUMNS = 20 };
    const struct brief low = brief_seconds(range->low_seconds),
                       high = brief_seconds(range->high_seconds);
    const int columns = isnan(range->low_seconds)    ? printf("too few reads")
                        : isinf(range->high_seconds) ? printf("%s or more", low.text)
                        : range->high_seconds == 0   ? printf("no wait")
                                                     : printf("%s to %s", low.text, high.text);
    printf("%*s", RANGE_COLUMNS - columns, "");
}

static void print_percentiles(const struct trial_result *result)
{
    static const char *const titles[POPULATIONS] = {"among all reads", "among those that waited"};
    static const char *const changes[] = {"unclear", "shorter", "longer"};
    printf("%-25s%-20sWITH\n", "99TH PERCENTILE OF WAITS", "WITHOUT");
    for (enum population among = 0; among < POPULATIONS; among++) {
        printf("%-25s", titles[among]);
        for (enum arm arm = 0; arm < ARMS; arm++)
            print_range(&result->percentiles[among][arm]);
        puts(changes[percentile_verdict(result->percentiles[among])]);
    }
    puts("These are single reads, not queries. The second row compares different reads:\n"
         "one that prefetching has spared its wait counts only in the first.\n");
}

static void print_verdict(const struct trial_result *result)
{
    static const char *const openings[] = {"No clear difference", "Faster", "Slower"};
    static const char *const subjects[] = {"the command", "the queries", "the work for each read"};
    const struct comparison *comparison = &result->comparison;
    if (isnan(comparison->ratio)) {
        puts("No clear difference: there was too little to compare.");
        return;
    }
    printf("%s: with %s %s took %s times as long (95%% interval %s to %s)",
           openings[verdict_of(comparison, 1)], result_tried(result), subjects[result->measure],
           brief_ratio(comparison->ratio).text, brief_ratio(comparison->low).text,
           brief_ratio(comparison->high).text);
    const double each = result->measure == MEASURE_COMMAND ? (double)result->pairs : 1;
    const double with = result->arms[ARM_WITH].device_bytes / each;
    const double without = result->arms[ARM_WITHOUT].device_bytes / each;
    if (!isnan(with + without))
        printf(", and the device read %s bytes against %s", if_known(brief_bytes, with).text,
               if_known(brief_bytes, without).text);
    puts(".");
}

void result_print(const struct trial_result *result)
{
    if (progress_is_shown && isatty(STDOUT_FILENO))
        putchar('\n');
    print_queries(result, VERDICT_FASTER);
    print_queries(result, VERDICT_SLOWER);
    if (result->pairs > 0)
        print_arms(result);
    if (result->has_percentiles)
        print_percentiles(result);
    for (size_t i = 0; i < result->note_count; i++) {
        text_write(stdout, result->notes[i], TEXT_FOR_TERMINAL);
        putchar('\n');
    }
    const struct comparison *comparison = &result->comparison;
    if (verdict_of(comparison, 1) == VERDICT_UNCLEAR &&
        (comparison->low > 1 || comparison->high < 1))
        puts("A difference of under 3%, or under 2 ms for a run or a slice, counts as none.");
    print_verdict(result);
}

static void write_comparison(const struct comparison *comparison, enum verdict verdict)
{
    json_string("verdict", verdict_keys[verdict]);
    json_real("time_ratio", comparison->ratio);
    json_begin("time_ratio_interval", '[');
    json_real(NULL, comparison->low);
    json_real(NULL, comparison->high);
    json_end(']');
}

static void write_query(const struct query_result *query)
{
    json_begin(NULL, '{');
    /* Most readers of JSON would round a number of 64 bits. */
    char *queryid = text_format("%" PRId64, query->key.queryid);
    json_string("queryid", queryid);
    free(queryid);
    json_number("dbid", query->key.database);
    json_string("query", query->text);
    write_comparison(&query->comparison, query->verdict);
    for (enum arm arm = 0; arm < ARMS; arm++) {
        json_begin(arm_keys[arm], '{');
        json_real("calls", query->totals[arm].count);
        json_real("seconds", query->totals[arm].seconds);
        json_end('}');
    }
    json_end('}');
}

static void write_percentiles(const struct trial_result *result)
{
    static const char *const keys[POPULATIONS] = {"all_reads", "waited_reads"};
    json_begin("wait_p99", '{');
    for (enum population among = 0; among < POPULATIONS; among++) {
        json_begin(keys[among], '{');
        json_string("verdict", verdict_keys[percentile_verdict(result->percentiles[among])]);
        for (enum arm arm = 0; arm < ARMS; arm++) {
            const struct percentile *const range = &result->percentiles[among][arm];
            json_begin(arm_keys[arm], '{');
            json_real("reads", range->reads);
            json_real("low_seconds", range->low_seconds);
            json_real("high_seconds", range->high_seconds);
            json_end('}');
        }
        json_end('}');
    }
    json_end('}');
}

void result_print_json(const struct trial_result *result)
{
    static const char *const measures[] = {"command", "queries", "reads"};
    text_use_utf8();
    json_begin(NULL, '{');
    write_comparison(&result->comparison, verdict_of(&result->comparison, 1));
    json_string("tried", result_tried(result));
    json_string("measured", measures[result->measure]);
    json_number("pairs", result->pairs);
    for (enum arm arm = 0; arm < ARMS; arm++) {
        const struct arm_totals *totals = &result->arms[arm];
        json_begin(arm_keys[arm], '{');
        json_real("seconds", totals->seconds);
        json_real("device_bytes", totals->device_bytes);
        json_real("reads", totals->reads);
        json_real("waited_reads", totals->waits);
        json_real("wait_seconds", totals->wait_seconds);
        json_end('}');
    }
    if (result->has_percentiles)
        write_percentiles(result);
    else
        json_null("wait_p99");
    json_begin("queries", '[');
    for (size_t i = 0; i < result->query_count; i++)
        write_query(&result->queries[i]);
    json_end(']');
    json_begin("notes", '[');
    for (size_t i = 0; i < result->note_count; i++)
        json_string(NULL, result->notes[i]);
    json_end(']');
    json_end('}');
    putchar('\n');
}
