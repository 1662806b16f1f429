/* Writes a snapshot for `foreread stats --json`. docs/figures.md says what the keys mean. */
#include <stdio.h>

#include "cli/shared/json.h"
#include "cli/shared/names.h"
#include "cli/shared/text.h"
#include "cli/stats/export.h"
#include "include/version.h"

static void number_or_null(const char *key, uint64_t value, struct brief (*show)(uint64_t))
{
    if (value > 0)
        json_literal(key, show(value).text);
    else
        json_null(key);
}

static void write_counts(const uint64_t counts[COUNTER_KINDS])
{
    for (enum counter i = 0; i < COUNTER_KINDS; i++)
        json_literal(counter_names[i].key, counter_exactly(counts, i).text);
    json_number("wasted_bytes", wasted_bytes(counts));
}

static void write_activity(const struct activity *activity)
{
    write_counts(activity->counts);
    json_string("pattern", pattern_name(activity->pattern));
    json_string("held_back", reason_name(activity->reason).key);
}

static void write_histogram(const struct wait_histogram *waits)
{
    uint64_t count = 0;
    json_begin("wait_histogram", '{');
    json_begin("buckets", '[');
    for (uint32_t i = 0; i < WAIT_BUCKETS; i++) {
        json_begin(NULL, '{');
        number_or_null("up_to_seconds", i < WAIT_BOUNDS ? wait_bound_ns(i) : 0, exact_seconds);
        json_number("waited_reads", waits->buckets[i]);
        json_end('}');
        count += waits->buckets[i];
    }
    json_end(']');
    json_number("waited_reads", count);
    json_seconds("wait_seconds", waits->sum_ns);
    json_end('}');
}

static void write_totals(const struct totals *totals)
{
    json_begin("totals", '{');
    write_counts(totals->counts);
    json_seconds("watch_seconds", totals->watch_ns);
    json_number("fallback_hints", totals->fallback_hints);
    json_number("internal_faults", totals->internal_faults);
    json_number("scouts", totals->scouts);
    json_seconds("scout_seconds", totals->scout_ns);
    json_string("scout_obstacle", obstacle_name(totals->scout_obstacle).key);
    json_number("processes", totals->processes);
    json_number("processes_without_slot", totals->processes_unplaced);
    json_begin("hinted_bytes_by_pattern", '{');
    for (uint32_t i = 0; i < PATTERN_KINDS; i++)
        json_number(pattern_name(i), totals->hinted_bytes_by_pattern[i]);
    json_end('}');
    json_begin("waited_reads_by_reason", '{');
    for (uint32_t i = 0; i < REASON_KINDS; i++)
        json_number(reason_name(i).key, totals->waits_by_reason[i]);
    json_end('}');
    write_histogram(&totals->waits);
    json_end('}');
}

static void write_device(const struct device_view *device)
{
    json_begin(NULL, '{');
    json_string("name", device->name);
    number_or_null("estimated_latency_seconds", device->latency_ns, exact_seconds);
    number_or_null("estimated_bytes_per_second", device->bytes_per_second, exact_count);
    number_or_null("estimated_requests_per_second", device->requests_per_second, exact_count);
    json_number("estimated_scans", device->scans);
    json_end('}');
}

static void write_warm_file(const struct warm_view *file)
{
    json_begin(NULL, '{');
    json_string("name", file->name);
    json_number("file_bytes", file->file_bytes);
    json_number("warmed_bytes", file->warmed_bytes);
    json_number("recent_misses", file->misses);
    json_boolean("observed", file->observed);
    json_string("held_back", reason_name(file->reason).key);
    json_end('}');
}

static void write_settings(const struct state_settings *settings)
{
    json_begin("settings", '{');
    json_string("mode", mode_name(settings->mode));
    json_string("backend", backend_name(settings->backend));
    json_boolean("postgres", settings->postgres);
    json_number("depth", settings->limits.depth);
    json_number("window", settings->limits.window);
    json_number("overread", settings->limits.overread);
    number_or_null("rate", settings->limits.rate, exact_count);
    json_string("include", settings->include);
    json_string("exclude", settings->exclude);
    json_string("scout", scout_setting_name(state_scout_setting(settings)));
    json_end('}');
}

static void write_choice(const char *key, uint32_t mode)
{
    if (mode)
        json_string(key, mode_name(mode));
    else
        json_null(key);
}

static void write_session(struct session_choice session)
{
    json_begin("session", '{');
    write_choice("mode", session.mode);
    write_choice("scout", session.scout);
    json_end('}');
}

static void write_file_total(const struct total_view *file)
{
    json_begin(NULL, '{');
    json_string("name", file->name);
    if (file->kind)
        json_string("kind", file->kind);
    write_activity(&file->activity);
    json_end('}');
}

static void write_process(const struct process_view *process)
{
    json_begin(NULL, '{');
    json_number("pid", (uint64_t)process->pid);
    json_string("name", process->name);
    json_boolean("live", process->live);
    json_string("version", version_name(process->settings.version).text);
    write_settings(&process->settings);
    write_session(process->session);
    write_activity(&process->activity);
    json_begin("files", '[');
    for (size_t i = 0; i < process->file_count; i++) {
        json_begin(NULL, '{');
        json_string("name", process->files[i].name);
        write_activity(&process->files[i].activity);
        json_end('}');
    }
    json_end(']');
    json_end('}');
}

void export_json(const struct snapshot *snapshot, const char *path)
{
    json_begin(NULL, '{');
    json_string("state", path);
    json_string("installed_version", version_name(VERSION_NUMBER).text);
    json_begin("loaded_versions", '[');
    for (size_t i = 0; i < snapshot->version_count; i++)
        json_string(NULL, version_name(snapshot->versions[i].version).text);
    json_end(']');
    json_string("mode", snapshot_mode(snapshot));
    json_boolean("mode_by_command", snapshot->commanded_mode);
    json_boolean("mode_conflict", snapshot_has_conflict(snapshot));
    json_boolean("damaged", snapshot->damage);
    write_totals(&snapshot->totals);
    json_begin("files", '[');
    for (size_t i = 0; i < snapshot->file_count; i++)
        write_file_total(&snapshot->files[i]);
    write_file_total(&snapshot->other);
    json_end(']');
    json_begin("devices", '[');
    for (size_t i = 0; i < snapshot->device_count; i++)
        write_device(&snapshot->devices[i]);
    json_end(']');
    json_begin("warming", '[');
    for (size_t i = 0; i < snapshot->warm_count; i++)
        write_warm_file(&snapshot->warm_files[i]);
    json_end(']');
    json_begin("processes", '[');
    for (size_t i = 0; i < snapshot->process_count; i++)
        write_process(&snapshot->processes[i]);
    json_end(']');
    json_end('}');
    putchar('\n');
}
