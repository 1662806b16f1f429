/*
 * Writes a snapshot for `foreread stats --prometheus`.
 *
 * Every sample is labelled with its state file, since the node exporter merges the files of all
 * clusters. There is no label for a pid, and there are only so many files, to bound the series.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/shared/memory.h"
#include "cli/shared/names.h"
#include "cli/shared/postgres/relations.h"
#include "cli/shared/text.h"
#include "cli/stats/export.h"
#include "include/version.h"

enum { FILES_EXPORTED = 20 };

static const char *state_path;
static char sample_name[96];

static void name_samples(const char *prefix, const char *name, const char *suffix)
{
    snprintf(sample_name, sizeof sample_name, "foreread_%s%s%s", prefix, name, suffix);
}

static void describe_family(const char *type, const char *help)
{
    printf("# HELP %s %s.\n# TYPE %s %s\n", sample_name, help, sample_name, type);
}

static void family(const char *prefix, const char *name, bool is_counter, const char *help)
{
    name_samples(prefix, name, is_counter ? "_total" : "");
    describe_family(is_counter ? "counter" : "gauge", help);
}

static void begin_sample(void)
{
    printf("%s{state=\"", sample_name);
    text_write(stdout, state_path, TEXT_FOR_PROMETHEUS);
}

static void add_label(const char *label, const char *value)
{
    printf("\",%s=\"", label);
    text_write(stdout, value, TEXT_FOR_PROMETHEUS);
}

static void end_sample(struct brief value)
{
    printf("\"} %s\n", value.text);
}

static void labelled_sample(const char *label, const char *label_value, struct brief value)
{
    begin_sample();
    add_label(label, label_value);
    end_sample(value);
}

static void sample(struct brief value)
{
    begin_sample();
    end_sample(value);
}

static void counter_family(const char *prefix, enum counter counter)
{
    family(prefix, counter_names[counter].key, (int)counter < FIRST_SIGNED_COUNTER,
           counter_names[counter].meaning);
}

static void write_totals(const struct totals *totals)
{
    for (enum counter i = 0; i < COUNTER_KINDS; i++) {
        counter_family("", i);
        sample(counter_exactly(totals->counts, i));
    }
    family("", "wasted_bytes", false, "Bytes hinted and not, or not yet, used");
    sample(exact_count(wasted_bytes(totals->counts)));
    family("pattern_", "hinted_bytes", true, "Bytes hinted, by the pattern that predicted them");
    for (uint32_t i = 0; i < PATTERN_KINDS; i++)
        labelled_sample("pattern", pattern_name(i),
                        exact_count(totals->hinted_bytes_by_pattern[i]));
    family("held_back_", "reads", true, "Reads that waited, by the reason for not fetching");
    for (uint32_t i = 0; i < REASON_KINDS; i++)
        labelled_sample("reason", reason_name(i).key, exact_count(totals->waits_by_reason[i]));
    family("", "watch_seconds", true, "Time inside the library, other than hinting");
    sample(exact_seconds(totals->watch_ns));
    family("", "fallback_hints", true, "Hints that went by fadvise though io_uring was asked for");
    sample(exact_count(totals->fallback_hints));
    family("", "internal_faults", true,
           "Faults of the library, each of which switched it off in a process");
    sample(exact_count(totals->internal_faults));
    family("", "scouts", true, "Copies of a backend that ran ahead of it");
    sample(exact_count(totals->scouts));
    family("", "scout_seconds", true, "The part of the time spent hinting that went on scouts");
    sample(exact_seconds(totals->scout_ns));
    family("", "attached_processes", true, "Processes that have used the state");
    sample(exact_count(totals->processes));
}

/* The count is taken from the buckets, so the two agree even if a report was being added. */
static void write_histogram(const struct wait_histogram *waits)
{
    static const char name[] = "wait_duration_seconds";
    name_samples("", name, "");
    describe_family("histogram", "How long the reads that waited for the device took");
    name_samples("", name, "_bucket");
    uint64_t count = 0;
    for (uint32_t i = 0; i < WAIT_BUCKETS; i++) {
        struct brief bound = {"+Inf"};
        if (i < WAIT_BOUNDS)
            snprintf(bound.text, sizeof bound.text, "%g", (double)wait_bound_ns(i) / SECOND);
        count += waits->buckets[i];
        labelled_sample("le", bound.text, exact_count(count));
    }
    name_samples("", name, "_sum");
    sample(exact_seconds(waits->sum_ns));
    name_samples("", name, "_count");
    sample(exact_count(count));
}

static void write_build(const char *component, uint32_t version)
{
    begin_sample();
    add_label("component", component);
    add_label("version", version_name(version).text);
    end_sample(exact_count(1));
}

static void write_builds(const struct snapshot *snapshot)
{
    family("", "build_info", false,
           "1 for each version of the library that is loaded, and for the installed command's");
    for (size_t i = 0; i < snapshot->version_count; i++)
        write_build("library", snapshot->versions[i].version);
    write_build("command", VERSION_NUMBER);
}

static void write_modes(const struct snapshot *snapshot)
{
    family("", "live_processes", false, "Live processes, by the mode in force");
    for (uint32_t mode = MODE_ON; mode <= MODE_OFF; mode++) {
        uint64_t count = 0;
        for (size_t i = 0; i < snapshot->live_count; i++)
            count += snapshot->processes[i].mode == mode;
        labelled_sample("mode", mode_name(mode), exact_count(count));
    }
    family("", "overridden_processes", false,
           "Live processes whose FOREREAD_MODE is overridden by a command");
    sample(exact_count(snapshot->overridden_count));
}

static void write_devices(const struct snapshot *snapshot)
{
    static const struct counter_name figures[] = {
        {"latency_seconds", "Estimate of the time that a lone small read takes", true},
        {"bytes_per_second", "Estimate of the bytes that the device can deliver", false},
        {"requests_per_second", "Estimate of the requests that the device can serve", false},
        {"scans", "Estimate of the scans now being fetched for", false},
    };
    for (size_t f = 0; f < COUNT_OF(figures); f++) {
        family("device_estimated_", figures[f].key, false, figures[f].meaning);
        for (size_t d = 0; d < snapshot->device_count; d++) {
            const struct device_view *device = &snapshot->devices[d];
            const uint64_t values[] = {device->latency_ns, device->bytes_per_second,
                                       device->requests_per_second, device->scans};
            const bool is_measured = values[f] > 0 || strcmp(figures[f].key, "scans") == 0;
            if (is_measured)
                labelled_sample("device", device->name,
                                (figures[f].is_time ? exact_seconds : exact_count)(values[f]));
        }
    }
}

static char *label_of(const struct file_view *file)
{
    struct draft draft;
    text_write(draft_begin(&draft), file->name, TEXT_FOR_PROMETHEUS);
    return draft_end(&draft);
}

/* Two names may be escaped alike, and a repeated series would spoil the whole scrape. */
static bool repeats_a_label(const struct file_view *files, size_t at)
{
    char *label = label_of(&files[at]);
    bool repeats = false;
    for (size_t i = 0; i < at && !repeats; i++) {
        char *earlier = label_of(&files[i]);
        repeats = strcmp(label, earlier) == 0;
        free(earlier);
    }
    free(label);
    return repeats;
}

static void write_live_files(const struct snapshot *snapshot)
{
    static const enum counter exported[] = {COUNT_READS, COUNT_WAITS, COUNT_HINTED_BYTES,
                                            COUNT_USED_BYTES};
    size_t count;
    struct file_view *files = snapshot_live_files(snapshot, &count);
    for (size_t c = 0; c < COUNT_OF(exported); c++) {
        const struct counter_name *name = &counter_names[exported[c]];
        char *help = text_format("%s, summed over the live processes", name->meaning);
        family("file_", name->key, false, help);
        free(help);
        for (size_t i = 0; i < count && i < FILES_EXPORTED; i++)
            if (!repeats_a_label(files, i))
                labelled_sample("file", files[i].name,
                                exact_count(files[i].activity.counts[exported[c]]));
    }
    free(files);
}

/* A file that loses its row and gets another starts from 0, so it must be another series. */
static void write_file_total(const struct total_view *file, const struct relations *relations,
                             enum counter counter)
{
    begin_sample();
    add_label("file", file->name);
    add_label("row", exact_count(file->serial).text);
    const struct relation *relation = relations_find(relations, file->name);
    if (relation) {
        add_label("relation", relation->name);
        add_label("kind", relation->kind);
    }
    end_sample(counter_exactly(file->activity.counts, counter));
}

static void write_file_totals(const struct snapshot *snapshot, const struct relations *relations)
{
    static const enum counter exported[] = {COUNT_READS,        COUNT_WAITS,      COUNT_WAIT_NS,
                                            COUNT_HINTED_BYTES, COUNT_USED_BYTES, COUNT_SAVABLE_NS,
                                            COUNT_SAVED_NS};
    for (size_t c = 0; c < COUNT_OF(exported); c++) {
        counter_family("file_", exported[c]);
        for (size_t i = 0; i < snapshot->file_count; i++)
            write_file_total(&snapshot->files[i], relations, exported[c]);
        write_file_total(&snapshot->stored_other, relations, exported[c]);
    }
}

void export_prometheus(const struct snapshot *snapshot, const struct relations *relations,
                       const char *path)
{
    state_path = path;
    family("", "state_damaged", false, "1 if the state file is damaged, and its figures withheld");
    sample(exact_count(snapshot->damage != NULL));
    if (!snapshot->damage) {
        write_totals(&snapshot->totals);
        write_histogram(&snapshot->totals.waits);
    }
    write_builds(snapshot);
    write_modes(snapshot);
    write_devices(snapshot);
    write_live_files(snapshot);
    if (!snapshot->damage)
        write_file_totals(snapshot, relations);
}
