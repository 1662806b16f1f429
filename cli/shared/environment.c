/* Reads and changes the variables that give a program the library and its settings. */
#include "cli/shared/environment.h"

#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/shared/memory.h"
#include "cli/shared/text.h"
#include "include/checked.h"

/* ---- FOREREAD_ variables ---- */

const char *environment_value(char *const *environment, const char *variable)
{
    const size_t length = strlen(variable);
    for (; *environment; environment++)
        if (strncmp(*environment, variable, length) == 0 && (*environment)[length] == '=')
            return *environment + length + 1;
    return NULL;
}

const char *environment_nearest_name(const char *typed)
{
    const char *nearest = settings_table[0].variable;
    for (size_t i = 1; i < SETTING_COUNT; i++)
        if (text_distance(typed, settings_table[i].variable) < text_distance(typed, nearest))
            nearest = settings_table[i].variable;
    return nearest;
}

char *environment_unknown_name(const char *entry)
{
    const struct span name = settings_unknown_name(entry);
    return name.length > 0 ? allocated(strndup(name.start, name.length)) : NULL;
}

void environment_warn_of_unknown_names(void)
{
    for (char **entry = environ; *entry; entry++) {
        char *name = environment_unknown_name(*entry);
        if (name)
            warn_user("%s is not a setting and is ignored; the nearest is %s", name,
                      environment_nearest_name(name));
        free(name);
    }
}

struct settings environment_settings(void)
{
    struct settings settings;
    settings_set_defaults(&settings);
    FOR_EACH (setting, settings_table)
        settings_apply(&settings, setting, getenv(setting->variable));
    return settings;
}

/* ---- LD_PRELOAD ---- */

const char *library_find(void)
{
    static const char *const places[] = {".", "../lib/foreread"};
    static char found[PATH_MAX];
    char command[PATH_MAX];
    if (!realpath("/proc/self/exe", command))
        return NULL;
    const char *directory = dirname(command);
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        char *path = text_format("%s/%s/" LIBRARY_NAME, directory, places[i]);
        const bool exists = realpath(path, found) && access(found, R_OK) == 0;
        free(path);
        if (exists)
            return found;
    }
    return NULL;
}

bool library_is_named(const char *path)
{
    const char *slash = strrchr(path, '/');
    return strcmp(slash ? slash + 1 : path, LIBRARY_NAME) == 0;
}

static void append(const char *variable, const char *entry, size_t length)
{
    const char *old = getenv(variable);
    const bool has_old = old && *old;
    char *list =
        text_format("%s%s%.*s", has_old ? old : "", has_old ? ":" : "", (int)length, entry);
    setenv(variable, list, 1);
    free(list);
}

void library_unload(void)
{
    const char *old = getenv("LD_PRELOAD");
    if (!old || !strstr(old, LIBRARY_NAME))
        return;
    char *list = text_copy(old);
    unsetenv("LD_PRELOAD");
    char *rest = list;
    for (const char *entry; (entry = strsep(&rest, PRELOAD_SEPARATORS));)
        if (*entry && !library_is_named(entry))
            append("LD_PRELOAD", entry, strlen(entry));
    free(list);
}

void library_preload(void)
{
    const char *library = library_find();
    if (!library)
        fail("cannot find " LIBRARY_NAME " beside this command or in ../lib/foreread");
    if (strchr(library, ':'))
        fail("%s cannot be preloaded from a path with a colon in it; move it", library);
    /* LD_PRELOAD cannot hold a space, but the search path can. */
    if (strchr(library, ' ')) {
        const char *name = strrchr(library, '/') + 1;
        append("LD_LIBRARY_PATH", library, (size_t)(name - 1 - library));
        library = name;
    }
    library_unload(); /* two copies would both hint, and both count */
    /* Last, since a sanitizer's runtime insists on being first. */
    append("LD_PRELOAD", library, strlen(library));
}
