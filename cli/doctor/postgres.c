/* Whether the library can follow a PostgreSQL server's own lists of rows, and walk its indexes. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/doctor/doctor.h"
#include "cli/doctor/finding.h"
#include "cli/names.h"
#include "cli/process.h"
#include "cli/text.h"

bool is_postgres_server(pid_t pid)
{
    char *path = text_format("/proc/%d/exe", pid);
    char program[PATH_MAX] = {0};
    const ssize_t length = readlink(path, program, sizeof program - 1);
    free(path);
    return length > 0 && (strcmp(basename(program), "postgres") == 0 ||
                          strcmp(basename(program), "postgres (deleted)") == 0);
}

/* The kernel gives the file to root if the process may not dump core. */
static bool can_open_own_memory(pid_t pid)
{
    char *path = text_format("/proc/%d/mem", pid);
    struct stat status;
    const bool exists = stat(path, &status) == 0;
    free(path);
    return exists && status.st_uid == process_field(pid, "status", "Uid:", 10);
}

void check_postgres(const struct patient *patient)
{
    if (!is_postgres_server(patient->pid))
        return;
    if (patient->settings.postgres != POSTGRES_ON)
        found_note("Restart it with this release's library and FOREREAD_POSTGRES=on.",
                   "PostgreSQL's lists of rows are not followed (postgres=%s), so a scan of a hot "
                   "index gains nothing",
                   postgres_setting_name(patient->settings.postgres));
    else if (!can_open_own_memory(patient->pid))
        found_problem("Start it without setuid bits or file capabilities, and with /proc mounted.",
                      "PostgreSQL's lists of rows are not followed: it cannot open /proc/self/mem");
    else
        found_ok("PostgreSQL's lists of rows can be followed, in versions 13 to 18");
    if (patient->settings.postgres != POSTGRES_OFF &&
        process_field(patient->pid, "status", "Seccomp:", 10) > 0)
        found_note("Aged indexes and lists of keys gain only where no filter binds the server.",
                   "PostgreSQL's indexes are not walked ahead: a seccomp filter might kill it for "
                   "preadv2");
}
