/* Turns a snapshot's rows of files into rows of relations. */
#include <string.h>

#include "cli/shared/file_totals.h"
#include "cli/shared/postgres/relations.h"
#include "cli/shared/warm_files.h"

/* Returns the relation's kind, or NULL if the name stays a path. */
static const char *rename_file(const struct relations *relations,
                               char name[static STATE_NAME_BYTES])
{
    const struct relation *relation = relations_find(relations, name);
    if (!relation)
        return NULL;
    memcpy(name, relation->name, STATE_NAME_BYTES);
    return relation->kind;
}

static void rename_totals(const struct relations *relations, struct snapshot *snapshot)
{
    struct total_view *const files = snapshot->files, *end = files;
    for (size_t i = 0; i < snapshot->file_count; i++) {
        struct total_view file = files[i], *same = files;
        file.kind = rename_file(relations, file.name);
        while (same < end &&
               !(file.kind && same->kind == file.kind && strcmp(same->name, file.name) == 0))
            same++;
        if (same < end)
            file_totals_add(same, &file);
        else
            *end++ = file;
    }
    snapshot->file_count = (size_t)(end - files);
    file_totals_sort(snapshot);
}

static void rename_in_process(const struct relations *relations, struct process_view *process)
{
    struct file_view *const files = process->files, *end = files;
    for (size_t i = 0; i < process->file_count; i++) {
        struct file_view file = files[i], *same = files;
        rename_file(relations, file.name);
        while (same < end && strcmp(same->name, file.name) != 0)
            same++;
        if (same < end)
            activity_add(&same->activity, &file.activity);
        else
            *end++ = file;
    }
    process->file_count = (size_t)(end - files);
}

static void rename_warming(const struct relations *relations, struct snapshot *snapshot)
{
    struct warm_view *const files = snapshot->warm_files, *end = files;
    for (size_t i = 0; i < snapshot->warm_count; i++) {
        struct warm_view file = files[i], *same = files;
        rename_file(relations, file.name);
        while (same < end &&
               (same->observed != file.observed || strcmp(same->name, file.name) != 0))
            same++;
        if (same == end) {
            *end++ = file;
            continue;
        }
        file.file_bytes += same->file_bytes;
        warm_files_merge(same, &file);
    }
    snapshot->warm_count = (size_t)(end - files);
    warm_files_settle(snapshot);
}

void relations_rename(const struct relations *relations, struct snapshot *snapshot)
{
    if (relations->count == 0)
        return;
    rename_totals(relations, snapshot);
    rename_warming(relations, snapshot);
    for (size_t i = 0; i < snapshot->process_count; i++)
        rename_in_process(relations, &snapshot->processes[i]);
}
