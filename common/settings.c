/*
 * Parses the FOREREAD_ variables as people really type them, and says in one line what is wrong
 * with a value that cannot be used. The file goes from single values, over lists of globs, to the
 * table of settings. It ends with the two settings that are made inside PostgreSQL.
 */

#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "common/settings.h"
#include "include/checked.h"
#include "include/os.h"

/* Also what a web page or word processor turns blanks and quotes into. */
static const char *const padding[] = {" ",      "\t",     "\r",     "\n",     "\"",    "'",
                                      "\u00a0", "\u2018", "\u2019", "\u201c", "\u201d"};

static struct span skip(struct span value, size_t bytes)
{
    return (struct span){value.start + bytes, value.length - bytes};
}

struct span value_trim(struct span value)
{
    size_t before;
    do {
        before = value.length;
        for (size_t i = 0; i < sizeof padding / sizeof *padding; i++) {
            const size_t bytes = strlen(padding[i]);
            if (value.length >= bytes && memcmp(value.start, padding[i], bytes) == 0)
                value = skip(value, bytes);
            if (value.length >= bytes &&
                memcmp(value.start + value.length - bytes, padding[i], bytes) == 0)
                value.length -= bytes;
        }
    } while (value.length != before);
    return value;
}

/* Drops a " # comment", which systemd and Docker leave in the value. */
static struct span value_without_comment(struct span value)
{
    for (size_t at = 1; at < value.length; at++)
        if (value.start[at] == '#' && (value.start[at - 1] == ' ' || value.start[at - 1] == '\t'))
            return value_trim((struct span){value.start, at});
    return value;
}

static struct span next_word(const char **words)
{
    const struct span word = {*words, strcspn(*words, " ")};
    *words += word.length + ((*words)[word.length] == ' ');
    return word;
}

static bool ends_with(struct span value, struct span word)
{
    if (value.length < word.length)
        return false;
    const char *tail = value.start + value.length - word.length;
    for (size_t i = 0; i < word.length; i++) {
        const int lower = tail[i] >= 'A' && tail[i] <= 'Z' ? tail[i] - 'A' + 'a' : tail[i];
        if (lower != word.start[i])
            return false;
    }
    return true;
}

bool value_is(struct span value, const char *words)
{
    while (*words) {
        const struct span word = next_word(&words);
        if (word.length == value.length && ends_with(value, word))
            return true;
    }
    return false;
}

/* Drops the first of these space-separated endings that the value has. */
static struct span value_without_ending(struct span value, const char *endings)
{
    while (*endings) {
        const struct span ending = next_word(&endings);
        if (ends_with(value, ending))
            return value_trim((struct span){value.start, value.length - ending.length});
    }
    return value;
}

static bool value_to_switch(struct span value, bool *on)
{
    *on = value_is(value, "on true yes y 1 enable enabled");
    return *on || value_is(value, "off false no n 0 disable disabled");
}

/* Consumes leading digits. Fails if there are none, or too many. */
static bool take_digits(struct span *value, uint64_t *number)
{
    const size_t before = value->length;
    for (*number = 0; value->length > 0 && *value->start >= '0' && *value->start <= '9';
         *value = skip(*value, 1))
        if (__builtin_mul_overflow(*number, 10, number) ||
            __builtin_add_overflow(*number, *value->start - '0', number))
            return false;
    return value->length != before;
}

bool value_to_count(struct span value, uint64_t least, uint64_t most, uint64_t *count)
{
    return take_digits(&value, count) && value.length == 0 && *count >= least && *count <= most;
}

static bool unit_of(struct span name, uint64_t *unit)
{
    static const char *const units[] = {"b byte bytes", "k kb ki kib", "m mb mi mib", "g gb gi gib",
                                        "t tb ti tib"};
    *unit = 1;
    for (size_t i = 0; name.length > 0 && i < sizeof units / sizeof *units; i++, *unit <<= 10)
        if (value_is(name, units[i]))
            return true;
    return name.length == 0;
}

/* K, M, G and T are powers of 1024, with or without B or iB. */
static bool value_to_bytes(struct span value, uint64_t least, uint64_t most, uint64_t *bytes)
{
    uint64_t whole;
    uint64_t hundredths = 0;
    uint64_t unit;
    if (!take_digits(&value, &whole))
        return false;
    if (value.length > 0 && *value.start == '.') {
        value = skip(value, 1);
        const size_t before = value.length;
        /* Three places are refused: to half the world, 1.024K has a thousands separator. */
        if (!take_digits(&value, &hundredths) || before - value.length > 2)
            return false;
        if (before - value.length == 1)
            hundredths *= 10;
    }
    return unit_of(value_trim(value), &unit) && !__builtin_mul_overflow(whole, unit, bytes) &&
           !__builtin_add_overflow(*bytes, hundredths * unit / 100, bytes) && *bytes >= least &&
           *bytes <= most;
}

static bool contains(struct span text, const char *part)
{
    return memmem(text.start, text.length, part, strlen(part)) != NULL;
}

/* Paths are matched as the kernel gives them, and no shell has expanded the glob. */
static bool is_mistake(struct span glob)
{
    static const char *const signs[] = {"./", ",/", ", /", ";/", "; /"};
    for (size_t i = 0; i < sizeof signs / sizeof *signs; i++)
        if (contains(glob, signs[i]))
            return true;
    return glob.start[0] == '~' || glob.start[0] == '$' || value_is(glob, ". ..");
}

/* Copies a list without its stray blanks, quotes and slashes. Fails if a glob could never match. */
static bool globs_parse(struct span value, char (*list)[SETTING_TEXT_BYTES])
{
    if (value.length >= SETTING_TEXT_BYTES)
        return false;
    size_t used = 0;
    for (size_t at = 0; at < value.length;) {
        const char *colon = memchr(value.start + at, ':', value.length - at);
        const size_t end = colon ? (size_t)(colon - value.start) : value.length;
        const struct span glob = value_trim((struct span){value.start + at, end - at});
        at = end + 1;
        if (glob.length == 0)
            continue;
        if (is_mistake(glob))
            return false;
        if (used > 0)
            AT(*list, used++) = ':';
        for (size_t i = 0; i < glob.length; i++) {
            const bool repeated = i > 0 && glob.start[i] == '/' && glob.start[i - 1] == '/';
            if (!repeated)
                AT(*list, used++) = glob.start[i];
        }
    }
    AT(*list, used) = '\0';
    return true;
}

struct span globs_next(const char **list)
{
    struct span glob = {*list, strcspn(*list, ":")};
    *list += glob.length + ((*list)[glob.length] == ':');
    if (glob.length > 0 && glob.start[glob.length - 1] == '/')
        glob.length--;
    return glob;
}

/* The end of the set that opens at `at`, or 0 if it never closes and so is a plain bracket. */
static size_t match_set(struct span glob, size_t at, unsigned char letter, bool *matches)
{
    const unsigned char *text = (const unsigned char *)glob.start;
    at++;
    const bool negated = at < glob.length && (text[at] == '!' || text[at] == '^');
    at += negated;
    bool found = false;
    for (const size_t first = at; at < glob.length; at++) {
        if (text[at] == ']' && at > first) {
            *matches = found != negated;
            return at + 1;
        }
        const unsigned char low = text[at];
        if (at + 2 < glob.length && text[at + 1] == '-' && text[at + 2] != ']')
            at += 2;
        found |= letter >= low && letter <= text[at];
    }
    return 0;
}

/* Where the glob goes on if its element at `at` matches the letter, or else 0. */
static size_t match_letter(struct span glob, size_t at, char letter)
{
    if (glob.start[at] == '?')
        return at + 1;
    if (glob.start[at] == '[') {
        bool matches = false;
        const size_t end = match_set(glob, at, (unsigned char)letter, &matches);
        if (end > 0)
            return matches ? end : 0;
    }
    if (glob.start[at] == '\\' && at + 1 < glob.length)
        at++;
    return glob.start[at] == letter ? at + 1 : 0;
}

/* Only the latest star is ever retried, so there is neither recursion nor exponential time. */
static bool match_from(struct span glob, const char *path)
{
    size_t at = 0;
    size_t after_star = 0;
    const char *star_reach = NULL;
    for (;;) {
        if (at == glob.length && (*path == '\0' || *path == '/'))
            return true;
        if (at < glob.length && glob.start[at] == '*') {
            after_star = ++at;
            star_reach = path;
            continue;
        }
        at = at < glob.length && *path ? match_letter(glob, at, *path) : 0;
        if (at > 0) {
            path++;
        } else if (star_reach && *star_reach) {
            at = after_star;
            path = ++star_reach;
        } else {
            return false;
        }
    }
}

static bool match(struct span glob, const char *path)
{
    if (glob.length == 0 || glob.start[0] == '/' || glob.start[0] == '*')
        return match_from(glob, path);
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/'))
        if (match_from(glob, slash + 1))
            return true;
    return false;
}

/*
 * Whether a glob matches this absolute path or a directory above it. `*` crosses `/`, and a glob
 * that does not begin with `/` may begin at any component.
 */
static bool globs_match(const char *list, const char *path)
{
    while (*list)
        if (match(globs_next(&list), path))
            return true;
    return false;
}

enum { PART_BYTES = 256 };

struct line {
    char text[3 * PART_BYTES];
    size_t length;
};

static void add_letter(struct line *line, char letter)
{
    if (line->length < sizeof line->text - 1)
        line->text[line->length++] = letter;
}

static void add(struct line *line, const char *text)
{
    size_t at = 0;
    for (; text[at] && at < PART_BYTES; at++) {
        if ((unsigned char)text[at] < ' ' || text[at] == '\177')
            add_letter(line, '?');
        else
            add_letter(line, text[at]);
    }
    for (int dots = text[at] ? 3 : 0; dots > 0; dots--)
        add_letter(line, '.');
}

/* As the kernel has it. */
static uint64_t set_of(int signal)
{
    return UINT64_C(1) << (signal - 1);
}

/* stderr may be a pipe with no reader, or a file at its size limit. */
static void write_without_signals(const struct line *line)
{
    const uint64_t raised = set_of(SIGPIPE) | set_of(SIGXFSZ);
    uint64_t mask = 0, pending = 0;
    if (OS_CALL(rt_sigprocmask, SIG_BLOCK, &raised, &mask, sizeof mask) != 0)
        return;
    OS_CALL(rt_sigpending, &pending, sizeof pending);
    if (OS_CALL(write, STDERR_FILENO, line->text, line->length) < 0 &&
        (errno == EPIPE || errno == EFBIG)) {
        const uint64_t ours = set_of(errno == EPIPE ? SIGPIPE : SIGXFSZ);
        const struct timespec no_wait = {0};
        if (!(pending & ours))
            OS_CALL(rt_sigtimedwait, &ours, NULL, &no_wait, sizeof ours);
    }
    OS_CALL(rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof mask);
}

static void word_complaint(struct line *line, const char *name, const char *value, const char *lead,
                           const char *cause, const char *result)
{
    const char *const parts[] = {
        "foreread: ", name, "=\"", value, "\": ", lead, cause, "; ", result};
    line->length = 0;
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        add(line, parts[i]);
    line->text[line->length++] = '\n';
}

void complain(const char *variable, const char *value, const char *lead, const char *cause)
{
    struct line line;
    word_complaint(&line, variable, value, lead, cause, "prefetching is off");
    write_without_signals(&line);
}

static bool parse_mode(struct settings *settings, struct span value)
{
    bool on;
    if (value_is(value, "observe"))
        settings->mode = MODE_OBSERVE;
    else if (value_to_switch(value, &on))
        settings->mode = on ? MODE_ON : MODE_OFF;
    else
        return false;
    return true;
}

static bool parse_backend(struct settings *settings, struct span value)
{
    const bool ring = value_is(value, "io_uring io-uring iouring uring");
    settings->backend = ring ? BACKEND_IO_URING : BACKEND_FADVISE;
    return ring || value_is(value, "fadvise posix_fadvise");
}

static bool parse_postgres(struct settings *settings, struct span value)
{
    bool on;
    if (value_is(value, "pages page"))
        settings->postgres = POSTGRES_PAGES;
    else if (value_to_switch(value, &on))
        settings->postgres = on ? POSTGRES_ON : POSTGRES_OFF;
    else
        return false;
    return true;
}

static bool parse_sqlite(struct settings *settings, struct span value)
{
    return value_to_switch(value, &settings->sqlite);
}

static bool parse_warm(struct settings *settings, struct span value)
{
    return value_to_switch(value, &settings->warm);
}

static bool parse_scout(struct settings *settings, struct span value)
{
    bool on;
    if (value_is(value, "session sessions"))
        settings->scout = SCOUT_SESSION;
    else if (value_to_switch(value, &on))
        settings->scout = on ? SCOUT_ON : SCOUT_OFF;
    else
        return false;
    return true;
}

static bool parse_depth(struct settings *settings, struct span value)
{
    return value_to_count(value, 1, 1000, &settings->limits.depth);
}

static bool parse_window(struct settings *settings, struct span value)
{
    return value_to_bytes(value, 4 << 10, 1 << 30, &settings->limits.window);
}

static bool parse_overread(struct settings *settings, struct span value)
{
    return value_to_count(value_without_ending(value, "x \u00d7"), 1, 1000,
                          &settings->limits.overread);
}

static bool parse_rate(struct settings *settings, struct span value)
{
    settings->limits.rate = 0;
    if (value_is(value, "0 none off no false unlimited"))
        return true;
    const struct span before_unit = value_without_ending(value, "s sec second");
    const struct span before_slash = value_without_ending(before_unit, "/");
    const struct span size = before_slash.length < before_unit.length ? before_slash : value;
    return value_to_bytes(size, 4 << 10, UINT64_C(1) << 40, &settings->limits.rate);
}

static bool parse_include(struct settings *settings, struct span value)
{
    return globs_parse(value, &settings->include);
}

static bool parse_exclude(struct settings *settings, struct span value)
{
    return globs_parse(value, &settings->exclude);
}

static bool parse_state(struct settings *settings, struct span value)
{
    bool on;
    const bool is_switch = value_to_switch(value, &on);
    /* Nobody means a file of such a name, and `./off` still names one. */
    if (is_switch ? !on : value_is(value, "none"))
        value.length = 0;
    else if (is_switch || value.length >= sizeof settings->state || *value.start == '~' ||
             *value.start == '$')
        return false;
    copy_bytes(BUFFER_OF(settings->state), text_bytes(value.start, value.length));
    settings->state[value.length] = '\0';
    return true;
}

#define GLOBS_ACCEPTED \
    "path globs separated by colons, without ~, $, ./ or a comment, under 4096 bytes"

const struct setting settings_table[SETTING_COUNT] = {
    [SETTING_MODE] = {"FOREREAD_MODE", "mode", "MODE",
                      "on, observe (predict and count, fetch nothing) or off", "on, observe or off",
                      "on", parse_mode},
    [SETTING_BACKEND] = {"FOREREAD_BACKEND", "backend", "NAME",
                         "how hints reach the kernel: fadvise or io_uring", "fadvise or io_uring",
                         "fadvise", parse_backend},
    [SETTING_POSTGRES] = {"FOREREAD_POSTGRES", "postgres", "on|pages|off",
                          "follow PostgreSQL's scans, or only its index pages", "on, pages or off",
                          "on", parse_postgres},
    [SETTING_SQLITE] = {"FOREREAD_SQLITE", "sqlite", "on|off", "follow scans of SQLite files",
                        "on or off", "on", parse_sqlite},
    [SETTING_WARM] = {"FOREREAD_WARM", "warm", "on|off", "fetch the rest of files read at random",
                      "on or off", "on", parse_warm},
    [SETTING_SCOUT] = {"FOREREAD_SCOUT", "scout", "on|session|off",
                       "run ahead of PostgreSQL's joins in a confined copy", "on, session or off",
                       "off", parse_scout},
    [SETTING_DEPTH] = {"FOREREAD_DEPTH", "depth", "N", "most requests ahead of one stream",
                       "a whole number from 1 to 1000", "128", parse_depth},
    [SETTING_WINDOW] = {"FOREREAD_WINDOW", "window", "SIZE", "most bytes ahead of one stream",
                        "a size from 4K to 1G, such as 8M", "16M", parse_window},
    [SETTING_OVERREAD] = {"FOREREAD_OVERREAD", "overread", "N",
                          "most bytes fetched per byte used; 1 never reads gaps",
                          "a whole number from 1 to 1000", "16", parse_overread},
    [SETTING_RATE] = {"FOREREAD_RATE", "rate", "SIZE",
                      "most bytes a second for all who share the state",
                      "bytes a second from 4K to 1T, such as 100M, or none", "none", parse_rate},
    [SETTING_INCLUDE] = {"FOREREAD_INCLUDE", "include", "GLOBS",
                         "prefetch only these paths (a colon list)", GLOBS_ACCEPTED, "all",
                         parse_include},
    [SETTING_EXCLUDE] = {"FOREREAD_EXCLUDE", "exclude", "GLOBS",
                         "never prefetch these paths (a colon list)", GLOBS_ACCEPTED, "none",
                         parse_exclude},
    [SETTING_STATE] = {"FOREREAD_STATE", "state", "FILE", "keep the shared state in this file",
                       "none, or a path without a leading ~ or $ or a comment, under 4096 bytes",
                       "none", parse_state},
};

void settings_set_defaults(struct settings *settings)
{
    settings->mode = MODE_ON;
    settings->backend = BACKEND_FADVISE;
    settings->postgres = POSTGRES_ON;
    settings->sqlite = settings->warm = true;
    settings->scout = SCOUT_OFF;
    settings->limits = (struct limits){
        .depth = DEFAULT_DEPTH, .window = DEFAULT_WINDOW, .overread = DEFAULT_OVERREAD};
    settings->include[0] = settings->exclude[0] = settings->state[0] = '\0';
}

bool settings_apply(struct settings *settings, const struct setting *setting, const char *value)
{
    if (!value)
        return true;
    const struct span trimmed = value_trim((struct span){value, strlen(value)});
    const struct span bare = value_without_comment(trimmed);
    /* In a path, "# " might be a comment or a name, and a wrong guess would go unnoticed. */
    const bool is_path = setting->parse == parse_include || setting->parse == parse_exclude ||
                         setting->parse == parse_state;
    if (is_path && bare.length < trimmed.length && strstr(bare.start + bare.length, "# "))
        return false;
    return trimmed.length == 0 || setting->parse(settings, is_path ? trimmed : bare);
}

struct span settings_unknown_name(const char *entry)
{
    static const char prefix[] = "foreread_";
    const struct span none = {entry, 0};
    if (!value_is((struct span){entry, strnlen(entry, sizeof prefix - 1)}, prefix))
        return none;
    const struct span name = {entry, strcspn(entry, "=")};
    for (size_t i = 0; i < SETTING_COUNT; i++)
        if (strncmp(entry, settings_table[i].variable, name.length) == 0 &&
            settings_table[i].variable[name.length] == '\0')
            return none;
    return name;
}

bool settings_load(struct settings *settings)
{
    settings_set_defaults(settings);
    for (size_t i = 0; i < SETTING_COUNT; i++) {
        const struct setting *setting = &settings_table[i];
        /* A setuid host takes no orders from its caller's environment. */
        const char *value = secure_getenv(setting->variable);
        if (!settings_apply(settings, setting, value)) {
            complain(setting->variable, value, "expected ", setting->accepted);
            return false;
        }
    }
    return true;
}

bool settings_admit_path(const struct settings *settings, const char *path)
{
    return (!settings->include[0] || globs_match(settings->include, path)) &&
           !globs_match(settings->exclude, path);
}

/* ------------------------------------------------------------
 * The settings inside PostgreSQL.
 */

/* A value is parsed at many reads, so one of this length or more is refused unread. */
enum { SESSION_VALUE_BYTES = 64 };

/*
 * PostgreSQL also takes any beginning of one of its words that is not ambiguous. Off if it fails.
 */
static bool value_to_server_switch(struct span value, uint32_t *mode)
{
    bool on;
    bool known = value_to_switch(value, &on);
    if (!known) {
        on = value_is(value, "t tr tru ye");
        known = on || value_is(value, "f fa fal fals of");
    }
    *mode = on ? MODE_ON : MODE_OFF;
    return known;
}

static bool parse_session_mode(struct session_choice *choice, struct span value)
{
    choice->mode = MODE_OBSERVE;
    return value_is(value, "observe") || value_to_server_switch(value, &choice->mode);
}

static bool parse_session_scout(struct session_choice *choice, struct span value)
{
    return value_to_server_switch(value, &choice->scout);
}

const struct session_setting session_settings_table[SESSION_SETTING_COUNT] = {
    {"foreread.mode", "on, observe or off", parse_session_mode},
    {"foreread.scout", "on or off", parse_session_scout},
};

bool session_setting_apply(struct session_choice *choice, const struct session_setting *setting,
                           const char *value)
{
    if (!value || !*value)
        return true;
    const struct span whole = {value, strnlen(value, SESSION_VALUE_BYTES)};
    /* No word is as long as one that has been cut, so that fails to parse. */
    const struct span word = whole.length < SESSION_VALUE_BYTES ? value_trim(whole) : whole;
    return word.length == 0 || setting->parse(choice, word);
}

/* Out of line, to keep its buffers off the stack of a read that has nothing to report. */
__attribute__((noinline)) void complain_in_server(const struct session_setting *setting,
                                                  const char *value)
{
    /* The user must not be able to end the quotation, or to put invalid characters in the log. */
    char shown[SESSION_VALUE_BYTES + sizeof "..."] = {0};
    size_t at = 0;
    for (; at < SESSION_VALUE_BYTES && value[at]; at++)
        shown[at] = (char)((unsigned char)value[at] > '~' || value[at] == '"' ? '?' : value[at]);
    if (value[at])
        fill_bytes(buffer_part(BUFFER_OF(shown), at, 3), '.');
    struct line line;
    word_complaint(&line, setting->name, shown, "expected ", setting->accepted, "it counts as off");
    /*
     * The server ignores SIGPIPE and SIGXFSZ, and writes its own log with this call. The further
     * calls of write_without_signals() might be ones that its seccomp filter kills for.
     */
    OS_CALL(write, STDERR_FILENO, line.text, line.length);
}
