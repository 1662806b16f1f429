/*
 * Reads /proc to find out about other processes: what they have mapped, what they were started
 * with and what they have used. Any of them may end at any moment, or be closed to this user.
 */
#include "cli/shared/process.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "cli/shared/environment.h"
#include "cli/shared/memory.h"
#include "common/state_layout.h"

struct process_path process_path(pid_t pid, const char *format, ...)
{
    struct process_path path;
    const size_t start = (size_t)snprintf(path.text, sizeof path.text, "/proc/%d/", pid);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path.text + start, sizeof path.text - start, format, arguments);
    va_end(arguments);
    return path;
}

FILE *process_open(pid_t pid, const char *name)
{
    /* The name may lead out of /proc, where a FIFO would keep us waiting. */
    const int fd = open(process_path(pid, "%s", name).text, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    return fd < 0 ? NULL : allocated(fdopen(fd, "r"));
}

bool process_read_link(pid_t pid, const char *name, char target[static PATH_MAX])
{
    const ssize_t length = readlink(process_path(pid, "%s", name).text, target, PATH_MAX - 1);
    target[length > 0 ? length : 0] = '\0';
    return length > 0;
}

static bool has_size(const struct mapping *mapping, uint64_t least_bytes, uint64_t most_bytes)
{
    const uint64_t bytes = mapping->end - mapping->start;
    return least_bytes <= bytes && bytes < most_bytes + (uint64_t)getpagesize();
}

static char *skip_field(char *at)
{
    at += strcspn(at, " ");
    return at + strspn(at, " ");
}

/* A line is: start-end permissions offset device inode path */
static void take_mapping(char *line, struct process_maps *maps)
{
    static const char deleted[] = " (deleted)";
    struct mapping mapping;
    char *at;
    mapping.start = strtoull(line, &at, 16);
    mapping.end = strtoull(at + 1, &at, 16);
    at = skip_field(at);
    const bool is_shared = strncmp(at, "rw-s", 4) == 0;
    const uint32_t device_major = (uint32_t)strtoul(skip_field(skip_field(at)), &at, 16);
    const uint32_t device_minor = (uint32_t)strtoul(at + 1, &at, 16);
    mapping.device = makedev(device_major, device_minor);
    mapping.inode = strtoull(at, &at, 10);
    at = skip_field(at);
    size_t length = strcspn(at, "\n");
    mapping.deleted = length >= strlen(deleted) &&
                      strncmp(at + length - strlen(deleted), deleted, strlen(deleted)) == 0;
    if (mapping.deleted)
        length -= strlen(deleted);
    snprintf(mapping.path, sizeof mapping.path, "%.*s", (int)length, at);

    const bool is_anonymous = strcmp(mapping.path, "/dev/zero") == 0;
    const size_t room = sizeof maps->anonymous_state / sizeof *maps->anonymous_state;
    /* The library may be of another release than the command, with less scratch at the end. */
    const size_t settled_bytes = offsetof(struct anonymous_state, traffic);
    if (library_is_named(mapping.path))
        maps->library = mapping;
    else if (is_shared && !is_anonymous &&
             has_size(&mapping, sizeof(struct state), sizeof(struct state)))
        maps->state_file = mapping;
    else if (is_shared && is_anonymous &&
             has_size(&mapping, settled_bytes, sizeof(struct anonymous_state)) &&
             maps->anonymous_count < room)
        maps->anonymous_state[maps->anonymous_count++] = mapping.start;
}

bool process_read_maps(pid_t pid, struct process_maps *maps)
{
    memset(maps, 0, sizeof *maps);
    FILE *file = process_open(pid, "maps");
    if (!file)
        return false;
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, file) > 0)
        take_mapping(line, maps);
    free(line);
    fclose(file);
    return true;
}

void process_read_maps_or_fail(pid_t pid, struct process_maps *maps)
{
    if (process_read_maps(pid, maps))
        return;
    if (errno == ENOENT || errno == ESRCH)
        fail("there is no process %d", pid);
    const char *cause = strerror(errno);
    /* In a container, root may not trace the processes of others. */
    if (geteuid() == 0)
        fail("cannot look into process %d: %s; run this as its user, as with `docker exec -u %d`",
             pid, cause, (int)process_status(pid, "Uid:"));
    fail("cannot look into process %d: %s; run this as its user or as root", pid, cause);
}

int64_t process_field(pid_t pid, const char *name, const char *label, int base)
{
    FILE *file = process_open(pid, name);
    if (!file)
        return -1;
    int64_t value = -1;
    char line[512];
    while (value < 0 && fgets(line, sizeof line, file)) {
        const char *last = strrchr(line, strchr(line, '\t') ? '\t' : ' ');
        if (last && strncmp(line, label, strlen(label)) == 0)
            value = strtoll(last, NULL, base);
    }
    fclose(file);
    return value;
}

int64_t process_status(pid_t pid, const char *label)
{
    return process_field(pid, "status", label, 10);
}

static uint64_t namespace_of(pid_t pid, const char *kind)
{
    struct stat status;
    return stat(process_path(pid, "ns/%s", kind).text, &status) == 0 ? status.st_ino : 0;
}

uint64_t process_pid_namespace(pid_t pid)
{
    return namespace_of(pid, "pid");
}

bool process_shares_our_mounts(pid_t pid)
{
    return namespace_of(pid, "mnt") == namespace_of(getpid(), "mnt");
}

char **process_environment(pid_t pid)
{
    char **entries = NULL, *entry = NULL;
    size_t count = 0, capacity = 0;
    FILE *file = process_open(pid, "environ");
    while (file && getdelim(&entry, &capacity, '\0', file) > 0)
        if (strchr(entry, '='))
            APPEND(entries, count, text_copy(entry));
    APPEND(entries, count, NULL);
    free(entry);
    if (file)
        fclose(file);
    return entries;
}

bool process_walk_on(struct process_walk *walk)
{
    if (!walk->directory && !(walk->directory = opendir("/proc")))
        return false;
    for (const struct dirent *entry; (entry = readdir(walk->directory));) {
        walk->pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (walk->pid > 0)
            return true;
    }
    closedir(walk->directory);
    return false;
}

void process_first_line(pid_t pid, const char *name, char *line, int capacity)
{
    FILE *file = process_open(pid, name);
    if (!file || !fgets(line, capacity, file))
        line[0] = '\0';
    line[strcspn(line, "\n")] = '\0';
    if (file)
        fclose(file);
}

/* As proc(5) numbers them. */
enum stat_field {
    STAT_NAME = 2,
    STAT_PARENT = 4,
    STAT_MAJOR_FAULTS = 12,
    STAT_USER_TICKS = 14,
    STAT_CHILDREN_SYSTEM_TICKS = 17,
    STAT_LINE_BYTES = 512,
};

static uint64_t stat_number(char *line, enum stat_field field)
{
    char *at = strrchr(line, ')');
    for (enum stat_field passed = STAT_NAME; at && passed < field; passed++)
        at = skip_field(at);
    return at ? strtoull(at, NULL, 10) : 0;
}

uint64_t process_major_faults(pid_t pid)
{
    char line[STAT_LINE_BYTES];
    process_first_line(pid, "stat", line, sizeof line);
    return stat_number(line, STAT_MAJOR_FAULTS);
}

bool process_usage_of(pid_t pid, struct process_usage *usage)
{
    const int64_t bytes = process_field(pid, "io", "read_bytes:", 10);
    char line[STAT_LINE_BYTES];
    process_first_line(pid, "stat", line, sizeof line);
    uint64_t ticks = 0;
    for (enum stat_field field = STAT_USER_TICKS; field <= STAT_CHILDREN_SYSTEM_TICKS; field++)
        ticks += stat_number(line, field);
    *usage = (struct process_usage){pid, (pid_t)stat_number(line, STAT_PARENT),
                                    (double)ticks / (double)sysconf(_SC_CLK_TCK),
                                    bytes < 0 ? NAN : (double)bytes};
    return line[0];
}
