#include "cli/shared/environment.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/shared/text.h"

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

void environment_warn_of_unknown_names(void)
{
    for (char **entry = environ; *entry; entry++) {
        const struct span span = settings_unknown_name(*entry);
        if (span.length == 0)
            continue;
        char *name = allocated(strndup(span.start, span.length));
        warn_user("%s is not a setting and is ignored; the nearest is %s", name,
                  environment_nearest_name(name));
        free(name);
    }
}
