/*
 * `foreread on`, `off`, `observe` and `reset` write the mode into the state file, where running
 * processes find it. This is the off switch, so it says whenever a process that the user may have
 * meant was not reached.
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/shared/capture.h"
#include "cli/shared/names.h"
#include "cli/shared/options.h"
#include "cli/shared/text.h"

/* Returns the number of live processes that the file has. It closes the fd. */
static size_t set_mode(int fd, const char *path, uint32_t mode)
{
    const uint64_t no_trial = 0;
    if (pwrite(fd, &mode, sizeof mode, offsetof(struct state_header, commanded_mode)) < 0 ||
        pwrite(fd, &no_trial, sizeof no_trial, offsetof(struct state_header, trial)) < 0)
        fail("state file %s: %s", path, strerror(errno));
    struct snapshot *snapshot = snapshot_take_or_fail(fd);
    const size_t live_count = snapshot->live_count;
    free(snapshot);
    close(fd);
    return live_count;
}

static void report(uint32_t mode, size_t live_count, const char *relation, const char *path)
{
    printf("The mode is now %s for %zu live process%s%s ",
           mode ? mode_name(mode) : "that of FOREREAD_MODE", live_count, text_es(live_count),
           relation);
    text_write(stdout, path, TEXT_FOR_TERMINAL);
    putchar('\n');
}

/* The file that was meant may have been renamed, or the name may be that of another cluster's. */
static void name_other_files(void)
{
    struct found_source *list;
    const size_t count = source_find_all(STATE_TO_COMMAND, &list);
    for (size_t i = 0; i < count; i++)
        if (!list[i].mapping.deleted)
            warn_user("process %d was not switched, since it uses %s; for that, give --pid %d",
                      list[i].pid, list[i].mapping.path, list[i].pid);
    free(list);
}

static void switch_file(struct source *source, uint32_t mode)
{
    const int fd = source_open(source, STATE_TO_COMMAND);
    const size_t live_count = set_mode(fd, source->path, mode);
    report(mode, live_count, ", and for any that later use", source->path);
    if (live_count == 0)
        name_other_files();
}

/*
 * A server keeps the file that it began with, even if that is removed and another takes its name.
 * Whoever gives the name means that server too.
 */
static void switch_by_name(struct source *source, uint32_t mode)
{
    struct found_source *removed;
    const size_t count = source_find_removed(source->path, &removed);
    pid_t out_of_reach = 0;
    for (size_t i = 0; i < count; i++) {
        const char *cause;
        const int fd =
            source_open_mapped(removed[i].pid, &removed[i].mapping, STATE_TO_COMMAND, &cause);
        if (fd < 0)
            out_of_reach = removed[i].pid;
        else
            report(mode, set_mode(fd, source->path, mode), " with a removed file", source->path);
    }
    free(removed);
    if (count == 0 || access(source->path, F_OK) == 0)
        switch_file(source, mode);
    if (out_of_reach)
        source_fail_as_out_of_reach(out_of_reach, source->path);
}

int mode_command(int argc, char **argv)
{

    uint32_t mode = MODE_OFF;
    while (mode > 0 && strcmp(argv[0], mode_name(mode)) != 0)
        mode--;
    struct options options = options_parse(argc, argv, "", OPERANDS_NONE);
    source_locate(&options.source, STATE_TO_COMMAND);
    (options.source.pid ? switch_file : switch_by_name)(&options.source, mode);
    options_free(&options);
    return EXIT_SUCCESS;
}
