/* Parses the few files in /proc that the library and the command both need. */
#include "common/proc.h"

#include <asm/param.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "include/os.h"

enum { PATH_BYTES = 48, FIELDS_FROM_STATE_TO_START = 19 };

void proc_append_number(struct buffer path, size_t *length, uint32_t number)
{
    char digits[12] = {0};
    size_t first = sizeof digits - 1;
    do {
        digits[--first] = (char)('0' + number % 10);
        number /= 10;
    } while (number > 0);
    append_text(path, length, &AT(digits, first));
}

static void numbered_path(struct buffer path, const char *head, int32_t number, const char *tail)
{
    size_t length = 0;
    append_text(path, &length, head);
    proc_append_number(path, &length, (uint32_t)number);
    append_text(path, &length, tail);
}

uint64_t proc_own_pid_namespace(void)
{
    struct stat status;
    if (OS_CALL(newfstatat, AT_FDCWD, "/proc/self/ns/pid", &status, 0) != 0)
        return 0;
    return status.st_ino;
}

bool proc_take_number(const char **text, uint64_t *number)
{
    while (**text == ' ')
        ++*text;
    const char *const start = *text;
    for (*number = 0; **text >= '0' && **text <= '9'; ++*text)
        *number = *number * 10 + (uint64_t)(**text - '0');
    return *text > start;
}

/* Leaves the last byte of `line` alone. */
static void read_line(const char *path, struct buffer line)
{
    const long fd = OS_CALL(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return;
    OS_CALL(read, fd, line.start, line.length - 1);
    OS_CALL(close, fd);
}

static void read_numbered(const char *head, int32_t number, const char *tail, struct buffer line)
{
    char path[PATH_BYTES];
    numbered_path(BUFFER_OF(path), head, number, tail);
    read_line(path, line);
}

bool proc_shows_owner_gone(int32_t pid, uint64_t claimed_ns)
{
    char line[512] = {0};
    read_numbered("/proc/", pid, "/stat", BUFFER_OF(line));
    const char *field = strrchr(line, ')');
    if (!field || !field[1])
        return false;
    field++;
    if (field[1] == 'Z' || field[1] == 'X')
        return true;
    for (int i = 0; field && i < FIELDS_FROM_STATE_TO_START; i++)
        field = strchr(field + 1, ' ');
    uint64_t started_ticks;
    return field && proc_take_number(&field, &started_ticks) &&
           started_ticks * (UINT64_C(1000000000) / HZ) > claimed_ns;
}

struct proc_schedule proc_schedule_of(int32_t thread)
{
    char line[80] = {0};
    read_numbered("/proc/self/task/", thread, "/schedstat", BUFFER_OF(line));
    const char *field = line;
    struct proc_schedule schedule;
    proc_take_number(&field, &schedule.ran_ns);
    proc_take_number(&field, &schedule.queued_ns);
    proc_take_number(&field, &schedule.turns);
    return schedule;
}

struct proc_memory proc_memory_of_self(void)
{
    char line[80] = {0};
    read_line("/proc/self/statm", BUFFER_OF(line));
    const char *field = line;
    struct proc_memory memory;
    proc_take_number(&field, &memory.mapped);
    proc_take_number(&field, &memory.resident);
    proc_take_number(&field, &memory.shared);
    return memory;
}

size_t proc_name_of_fd(int32_t fd, struct buffer name)
{
    char path[PATH_BYTES];
    numbered_path(BUFFER_OF(path), "/proc/self/fd/", fd, "");
    const long length = OS_CALL(readlinkat, AT_FDCWD, path, name.start, name.length);
    return length > 0 ? (size_t)length : 0;
}
