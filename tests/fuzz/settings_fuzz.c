/* Gives the shim's own parsers any text for a setting, and any program for a seccomp filter. */
#include <stdlib.h>
#include <string.h>

#include "common/settings.h"
#include "include/checked.h"
#include "shim/guard/filter.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The input is repeated, so that a short one can go past every limit. */
static char *repeated(const uint8_t *data, size_t size, size_t length)
{
    char *const text = calloc(1, length + 1);
    if (!text)
        abort();
    for (size_t i = 0; i < length; i++)
        text[i] = (char)data[i % size];
    return text;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct settings settings;
    if (size < 2)
        return 0;
    const size_t length = data[0] % 2 ? size - 1 : SETTING_TEXT_BYTES - 2 + (size_t)data[0] / 2 % 4;
    char *const text = repeated(data + 1, size - 1, length);
    settings_set_defaults(&settings);
    FOR_EACH (setting, settings_table)
        settings_apply(&settings, setting, text);
    FOR_EACH (setting, session_settings_table)
        session_setting_apply(&(struct session_choice){0}, setting, text);
    settings_admit_path(&settings, "/var/lib/postgresql/15/main/base/1/1259");
    settings_unknown_name(text);

    /*
     * Random instructions soon jump out of the program, so the first may stand for many branches.
     */
    const struct sock_fprog program = {(uint16_t)(length / sizeof(struct sock_filter)),
                                       (struct sock_filter *)text};
    for (size_t i = 0; data[0] % 4 == 0 && i < program.len / 2U; i++)
        program.filter[i] = (struct sock_filter){BPF_JMP | BPF_JEQ | BPF_X, data[1] % 2, 0, 0};
    sandbox_filter_spares_us(&program);
    free(text);
    return 0;
}
