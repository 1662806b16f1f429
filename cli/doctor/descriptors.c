/* What a process's open files say: reads that the library cannot fetch for, or cannot see. */
#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/doctor/checks.h"
#include "cli/doctor/finding.h"
#include "cli/shared/postgres/file_name.h"
#include "cli/shared/process.h"
#include "cli/shared/text.h"

struct survey {
    char direct_file[PATH_MAX]; /* empty if there is none */
    bool has_ring;
};

static void survey_process(pid_t pid, void *context)
{
    struct survey *survey = context;
    char *path = text_format("/proc/%d/fd", pid);
    DIR *directory = opendir(path);
    free(path);
    if (!directory)
        return;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        char name[PATH_MAX] = {0};
        if (readlinkat(dirfd(directory), entry->d_name, name, sizeof name - 1) <= 0)
            continue;
        survey->has_ring |= strcmp(name, "anon_inode:[io_uring]") == 0;
        /* PostgreSQL opens its log for reading too, but scans do not read it. */
        if (survey->direct_file[0] || name[0] != '/' || is_wal_segment(name))
            continue;
        char *info = text_format("fdinfo/%s", entry->d_name);
        const int64_t flags = process_field(pid, info, "flags:", 8);
        free(info);
        if (flags >= 0 && (flags & O_DIRECT) && (flags & O_ACCMODE) != O_WRONLY)
            memcpy(survey->direct_file, name, sizeof name);
    }
    closedir(directory);
}

void check_descriptors(pid_t pid)
{
    struct survey survey = {0};
    survey_process(pid, &survey);
    /* The postmaster opens no table itself. */
    const bool is_server = is_postgres_server(pid);
    if (is_server)
        process_visit_children(pid, survey_process, &survey);
    if (survey.direct_file[0])
        found_problem(
            is_server ? "Take `data` out of debug_io_direct, and restart the server."
                      : "Switch direct I/O off in the program: it bypasses the page cache.",
            "it reads %s with direct I/O, which cannot be prefetched for", survey.direct_file);
    if (survey.has_ring)
        found_advice(
            "In PostgreSQL 18, the default, io_method = worker, lets the library see all reads.",
            "it uses io_uring, and reads made that way are invisible");
}
