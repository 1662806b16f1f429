#include "cli/shared/temporary_state.h"

#include <stdlib.h>
#include <unistd.h>

#include "cli/shared/text.h"
#include "common/settings.h"
#include "common/state_file.h"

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
    for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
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
