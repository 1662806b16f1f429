/*
 * Starts the user's command so that it behaves as if foreread were not there, and gives it a
 * temporary state file where its figures are wanted.
 */
#include "cli/shared/launch.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/shared/memory.h"
#include "common/settings.h"
#include "common/state_file.h"

void child_exec(char **command)
{
    execvp(command[0], command);
    const int error = errno;
    warn_user("cannot run %s: %s", command[0], strerror(error));
    _exit(error == ENOENT ? 127 : 126);
}

void child_imitate(int wait_status)
{
    if (WIFEXITED(wait_status))
        exit(WEXITSTATUS(wait_status));
    const int fatal = WTERMSIG(wait_status);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0}); /* ours would overwrite the child's */
    signal(fatal, SIG_DFL);
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, fatal);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    raise(fatal);
    exit(128 + fatal);
}

/* ---- The temporary state file ---- */

static char *temporary_directory;
static char *temporary_file;

void temporary_state_remove(void)
{
    if (temporary_file)
        unlink(temporary_file);
    if (temporary_directory)
        rmdir(temporary_directory);
    free(temporary_file);
    free(temporary_directory);
    temporary_file = temporary_directory = NULL;
}

int temporary_state_open(void)
{
    const char *const places[] = {getenv("XDG_RUNTIME_DIR"), "/dev/shm", getenv("TMPDIR"), "/tmp"};
    const char *cause = "no temporary directory can be written";
    atexit(temporary_state_remove);
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        if (!places[i] || places[i][0] != '/')
            continue;
        char *directory = text_format("%s/foreread.XXXXXX", places[i]);
        if (!mkdtemp(directory)) {
            free(directory);
            continue;
        }
        temporary_directory = directory;
        temporary_file = text_format("%s/state", directory);
        const int fd = state_file_open(temporary_file, STATE_AS_HOST, &cause);
        if (fd >= 0) {
            setenv(settings_table[SETTING_STATE].variable, temporary_file, 1);
            return fd;
        }
        temporary_state_remove();
    }
    fail("cannot make a temporary state file: %s; set TMPDIR", cause);
}
