/*
 * Books each query's calls and time from pg_stat_statements to the slice in which they ended, and
 * then finds the queries that gained and lost most.
 */
#include "cli/trial/queries.h"

#include <stdlib.h>
#include <string.h>

#include "cli/shared/memory.h"

/* Among a hundred queries, five would pass a plain 95% interval by chance. */
#define CAUTION_TO_LIST 1.5

/* Twice what pg_stat_statements keeps by default, and 19 MiB. */
enum { MOST_QUERIES = 10000 };

void queries_open(struct queries *queries, struct connection *connection)
{
    *queries = (struct queries){
        .source = statements_open(connection),
        .keys = allocated(calloc(MOST_QUERIES, sizeof *queries->keys)),
        .series = allocated(calloc(MOST_QUERIES, sizeof *queries->series)),
    };
    queries->latest = statements_ask(&queries->source, false);
}

/* NULL if there is no room for another. */
static struct series *series_of(struct queries *queries, struct statement_key key)
{
    size_t at = 0;
    while (at < queries->count && statements_by_key(&queries->keys[at], &key) != 0)
        at++;
    if (at == MOST_QUERIES)
        return NULL;
    queries->keys[at] = key;
    queries->count += at == queries->count;
    return &queries->series[at];
}

/*
 * The sample that ends one pair also begins the next. If it was lost, it is taken again here, so
 * that the loss costs one pair and not two.
 */
void queries_begin_pair(struct queries *queries)
{
    if (queries->latest.failure) {
        statements_free(&queries->latest);
        queries->latest = statements_ask(&queries->source, false);
    }
    queries->pair_is_whole = true;
    for (size_t i = 0; i < queries->count; i++)
        memset(queries->series[i].pairs[queries->pairs], 0, sizeof *queries->series[i].pairs);
}

static void book_slice(struct queries *queries, const struct statements *now, enum arm arm)
{
    struct statements added = statements_since(now, &queries->latest);
    for (size_t i = 0; i < added.count; i++) {
        struct series *series = series_of(queries, added.each[i].key);
        if (series)
            series->pairs[queries->pairs][arm] =
                (struct effort){added.each[i].calls, added.each[i].seconds};
    }
    statements_free(&added);
}

void queries_end_slice(struct queries *queries, enum arm arm)
{
    const struct statements now = statements_ask(&queries->source, false);
    const char *const failure = now.failure ? now.failure : queries->latest.failure;
    if (failure) {
        free(queries->loss);
        queries->loss = text_copy(failure);
        queries->pair_is_whole = false;
    } else {
        book_slice(queries, &now, arm);
    }
    statements_free(&queries->latest);
    queries->latest = now;
}

void queries_end_pair(struct queries *queries)
{
    queries->pairs += queries->pair_is_whole;
}

static double seconds_gained(const struct query_result *query)
{
    return query->comparison.seconds_without * (1 - query->comparison.ratio);
}

static int greater_gain_first(const void *left, const void *right)
{
    const double a = seconds_gained(left), b = seconds_gained(right);
    return ORDER(b, a);
}

static void list_changed(const struct queries *queries, const struct statements *texts,
                         struct trial_result *result)
{
    struct query_result *changed = allocated(calloc(queries->count + 1, sizeof *changed));
    size_t count = 0;
    for (size_t i = 0; i < queries->count; i++) {
        struct query_result *query = &changed[count];
        query->key = queries->keys[i];
        query->comparison = compare_arms(&queries->series[i], 1, queries->pairs);
        query->verdict = verdict_of(&query->comparison, CAUTION_TO_LIST);
        for (enum arm arm = 0; arm < ARMS; arm++)
            query->totals[arm] = series_total(&queries->series[i], arm, queries->pairs);
        count += query->verdict != VERDICT_UNCLEAR;
    }
    qsort(changed, count, sizeof *changed, greater_gain_first);
    for (size_t i = 0; i < count && result->query_count < COUNT_OF(result->queries); i++) {
        if ((changed[i].verdict == VERDICT_FASTER ? i : count - 1 - i) >= QUERIES_SHOWN_EACH_WAY)
            continue;
        const struct statement *statement = statements_find(texts, changed[i].key);
        changed[i].text = text_copy(statement ? statement->text : "");
        result->queries[result->query_count++] = changed[i];
    }
    free(changed);
}

static void compare(struct queries *queries, struct trial_result *result)
{
    struct statements texts = statements_ask(&queries->source, true);
    if (texts.failure)
        result_note(result, "The queries' texts are missing: %s.", texts.failure);
    if (queries->pairs < result->pairs)
        result_note(result, "The figures by query rest on %zu of the %zu pairs: %s.",
                    queries->pairs, result->pairs, queries->loss);
    for (size_t i = 0; i < queries->count; i++) {
        const struct statement *statement = statements_find(&texts, queries->keys[i]);
        if (statement && statement->is_ours)
            queries->series[i] = (struct series){0};
    }
    result->measure = MEASURE_QUERIES;
    result->comparison = compare_arms(queries->series, queries->count, queries->pairs);
    list_changed(queries, &texts, result);
    statements_free(&texts);
    if (result->query_count == 0)
        result_note(result, "No single query was clearly faster or slower.");
    if (queries->count == MOST_QUERIES)
        result_note(result, "Only the first %d different queries were compared.", MOST_QUERIES);
    if (!queries->source.sees_all_roles)
        result_note(result, "Only this role's queries were compared. For all, GRANT "
                            "pg_read_all_stats to it.");
}

void queries_conclude(struct queries *queries, struct trial_result *result)
{
    if (queries->source.absence)
        result_note(result, "There are no figures by query: %s. %s", queries->source.absence,
                    queries->source.remedy);
    else if (queries->pairs < result->pairs && queries->pairs < LEAST_PAIRS)
        result_note(result, "There are no figures by query: %s.", queries->loss);
    else
        compare(queries, result);
    free(queries->loss);
    statements_free(&queries->latest);
    statements_close(&queries->source);
    free(queries->keys);
    free(queries->series);
}
