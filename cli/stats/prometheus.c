/*
 * Every sample is labelled with its state file, since the node exporter merges the files of all
 * clusters. There is no label for a pid, and there are only so many files, to bound the series.
 */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cli/shared/names.h"
#include "cli/shared/text.h"
#include "cli/stats/export.h"
#include "include/version.h"

enum { FILES_EXPORTED = 20 };

static const char *state_path;
static char family_name[96];

static void family(const char *prefix, const char *name, bool is_counter, const char *help)
{
    snprintf(family_name, sizeof family_name, "foreread_%s%s%s", prefix, name,
             is_counter ? "_total" : "");
    printf("# HELP %s %s.\n# TYPE %s %s\n", family_name, help, family_name,
           is_counter ? "counter" : "gauge");
}

static void begin_sample(void)
{
    printf("%s{state=\"", family_name);
    text_write(stdout, state_path, TEXT_FOR_PROMETHEUS);
}

static void add_label(const char *label, const char *value)
{
    printf("\",%s=\"", label);
    text_write(stdout, value, TEXT_FOR_PROMETHEUS);
}

static void end_with_number(uint64_t value, bool is_time)
{
    fputs("\"} ", stdout);
    export_number(value, is_time);
    putchar('\n');
}

static void end_with_counter(const uint64_t counts[COUNTER_KINDS], enum counter counter)
{
    fputs("\"} ", stdout);
    export_counter(counts, counter);
    putchar('\n');
}

static void sample(const char *label, const char *label_value, uint64_t value, bool is_time)
{
    begin_sample();
    if (label)
        add_label(label, label_value);
    end_with_number(value, is_time);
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
        begin_sample();
        end_with_counter(totals->counts, i);
    }
    family("", "wasted_bytes", false, "Bytes hinted and not, or not yet, used");
    sample(NULL, NULL, wasted_bytes(totals->counts), false);
    family("pattern_", "hinted_bytes", true, "Bytes hinted, by the pattern that predicted them");
    for (uint32_t i = 0; i < PATTERN_KINDS; i++)
        sample("pattern", pattern_name(i), totals->hinted_bytes_by_pattern[i], false);
    family("held_back_", "reads", true, "Reads that waited, by the reason for not fetching");
    for (uint32_t i = 0; i < REASON_KINDS; i++)
        sample("reason", reason_name(i).key, totals->waits_by_reason[i], false);
    family("", "watch_seconds", true, "Time inside the library, other than hinting");
    sample(NULL, NULL, totals->watch_ns, true);
    family("", "fallback_hints", true, "Hints that went by fadvise though io_uring was asked for");
    sample(NULL, NULL, totals->fallback_hints, false);
    family("", "internal_faults", true,
           "Faults of the library, each of which switched it off in a process");
    sample(NULL, NULL, totals->internal_faults, false);
    family("", "scouts", true, "Copies of a backend that ran ahead of it");
    sample(NULL, NULL, totals->scouts, false);
    family("", "scout_seconds", true, "The part of the time spent hinting that went on scouts");
    sample(NULL, NULL, totals->scout_ns, true);
    family("", "attached_processes", true, "Processes that have used the state");
    sample(NULL, NULL, totals->processes, false);
}

static void write_build(const char *component, uint32_t version)
{
    begin_sample();
    add_label("component", component);
    add_label("version", version_name(version).text);
    end_with_number(1, false);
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
        sample("mode", mode_name(mode), count, false);
    }
    family("", "overridden_processes", false,
           "Live processes whose FOREREAD_MODE is overridden by a command");
    sample(NULL, NULL, snapshot->overridden_count, false);
}

static void write_devices(const struct snapshot *snapshot)
{
    static const struct counter_name figures[] = {
        {"latency_seconds", "Estimate of the time that a lone small read takes", true},
        {"bytes_per_second", "Estimate of the bytes that the device can deliver", false},
        {"requests_per_second", "Estimate of the requests that the device can serve", false},
        {"scans", "Estimate of the scans now being fetched for", false},
    };
    for (size_t f = 0; f < sizeof figures / sizeof *figures; f++) {
        family("device_estimated_", figures[f].key, false, figures[f].meaning);
        for (size_t d = 0; d < snapshot->device_count; d++) {
            const struct device_view *device = &snapshot->devices[d];
            const uint64_t values[] = {device->latency_ns, device->bytes_per_second,
                                       device->requests_per_second, device->scans};
            const bool is_measured = values[f] > 0 || strcmp(figures[f].key, "scans") == 0;
            if (is_measured)
                sample("device", device->name, values[f], figures[f].is_time);
        }
    }
}

/* Two names may be escaped alike, and a repeated series would spoil the whole scrape. */
static bool repeats_a_label(const struct file_view *files, size_t at)
{
    char *label = text_escaped(files[at].name, TEXT_FOR_PROMETHEUS);
    bool repeats = false;
    for (size_t i = 0; i < at && !repeats; i++) {
        char *earlier = text_escaped(files[i].name, TEXT_FOR_PROMETHEUS);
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
    for (size_t c = 0; c < sizeof exported / sizeof *exported; c++) {
        const struct counter_name *name = &counter_names[exported[c]];
        char *help = text_format("%s, summed over the live processes", name->meaning);
        family("file_", name->key, false, help);
        free(help);
        for (size_t i = 0; i < count && i < FILES_EXPORTED; i++)
            if (!repeats_a_label(files, i))
                sample("file", files[i].name, files[i].activity.counts[exported[c]], false);
    }
    free(files);
}

/* A file that loses its row and gets another starts from 0, so it must be another series. */
static void write_file_total(const struct total_view *file, const struct relations *relations,
                             enum counter counter)
{
    begin_sample();
    add_label("file", file->name);
    printf("\",row=\"%" PRIu64, file->serial);
    const struct relation *relation = relations_find(relations, file->name);
    if (relation) {
        add_label("relation", relation->name);
        add_label("kind", relation->kind);
    }
    end_with_counter(file->activity.counts, counter);
}

static void write_file_totals(const struct snapshot *snapshot, const struct relations *relations)
{
    static const enum counter exported[] = {COUNT_READS,        COUNT_WAITS,      COUNT_WAIT_NS,
                                            COUNT_HINTED_BYTES, COUNT_USED_BYTES, COUNT_SAVABLE_NS,
                                            COUNT_SAVED_NS};
    for (size_t c = 0; c < sizeof exported / sizeof *exported; c++) {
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
    sample(NULL, NULL, snapshot->damage != NULL, false);
    if (!snapshot->damage)
        write_totals(&snapshot->totals);
    write_builds(snapshot);
    write_modes(snapshot);
    write_devices(snapshot);
    write_live_files(snapshot);
    if (!snapshot->damage)
        write_file_totals(snapshot, relations);
}
