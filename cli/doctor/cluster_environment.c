/*
 * The `environment` file of a cluster of Debian's. pg_ctlcluster reads it as it does
 * postgresql.conf, and at one line that it does not take, it leaves the server down.
 */
#include <ctype.h>
#include <glob.h>
#include <libgen.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/doctor/checks.h"
#include "cli/doctor/finding.h"
#include "cli/shared/environment.h"
#include "cli/shared/memory.h"

#define BLANKS "[[:space:]]*"
#define ASSIGNMENT "([A-Za-z0-9_.-]+)" BLANKS "[=[:space:]]" BLANKS
#define QUOTED_VALUE "'(([^']|''|\\\\')*)'"
#define BARE_VALUE "(-?[A-Za-z0-9][A-Za-z0-9._:/+-]*)"
#define INCLUSION "(include(_if_exists|(_dir))?)" BLANKS "=?" BLANKS "'([^']+)'"

enum inclusion_group { DIRECTIVE = 1, OF_DIRECTORY = 3, INCLUDED, INCLUSION_GROUPS };
enum group { NAME = 2, QUOTED = 4, BARE = 6, GROUPS };
enum { MOST_FILE_BYTES = 1 << 20, MOST_VARIABLES = 1024, MOST_LINES_SHOWN = 10, MOST_FILES = 100 };

struct reading {
    const char *path; /* of the file being read, which may be an included one */
    size_t files;
    regex_t syntax;
    regex_t inclusion;
    char *variables[MOST_VARIABLES + 1]; /* the last assignment first, since it wins */
    size_t count;
    size_t bad_lines;
};

static char *unquoted(const char *line, regmatch_t place)
{
    char *value = allocated(calloc(1, (size_t)(place.rm_eo - place.rm_so) + 1)), *end = value;
    for (const char *at = line + place.rm_so, *stop = line + place.rm_eo; at < stop; at++) {
        at += at + 1 < stop && (*at == '\\' || (*at == '\'' && at[1] == '\''));
        *end++ = *at;
    }
    return value;
}

static void take_variable(struct reading *reading, const char *line, const regmatch_t *groups)
{
    if (groups[NAME].rm_so < 0 || reading->count == MOST_VARIABLES)
        return;
    char *value = unquoted(line, groups[groups[QUOTED].rm_so >= 0 ? QUOTED : BARE]);
    memmove(reading->variables + 1, reading->variables, reading->count++ * sizeof(char *));
    reading->variables[0] = text_format("%.*s=%s", (int)(groups[NAME].rm_eo - groups[NAME].rm_so),
                                        line + groups[NAME].rm_so, value);
    free(value);
    char *const variable = reading->variables[0];
    const char *const ending = strrchr(reading->path, '.');
    if (!ending || strcmp(ending, ".conf") != 0)
        return;
    if (strncasecmp(variable, "FOREREAD_", strlen("FOREREAD_")) == 0 ||
        strncasecmp(variable, "LD_PRELOAD=", strlen("LD_PRELOAD=")) == 0)
        found_problem(
            "Move it to a file whose name does not end in .conf.",
            "%.*s in %s has no effect: pg_ctlcluster puts that file's names in lower case",
            (int)strcspn(variable, "="), variable, reading->path);
    variable[0] = (char)tolower((unsigned char)variable[0]);
}

static bool read_lines(struct reading *reading);

/* pg_ctlcluster passes over a file that is missing, and says nothing. */
// NOLINTNEXTLINE(misc-no-recursion)
static void include_file(struct reading *reading, const char *path, bool may_be_missing)
{
    const char *const including = reading->path;
    struct stat status;
    if (stat(path, &status) != 0) {
        if (!may_be_missing)
            found_problem("Correct the path.", "%s includes %s, which is passed over: %m",
                          including, path);
    } else if (++reading->files < MOST_FILES) {
        reading->path = path;
        read_lines(reading);
        reading->path = including;
    } else if (reading->files == MOST_FILES) {
        reading->bad_lines++;
        found_problem("Check that no file includes itself, before the next restart.",
                      "%s leads to %d includes or more", including, MOST_FILES);
    }
}

// NOLINTNEXTLINE(misc-no-recursion)
static void take_inclusion(struct reading *reading, const char *line, const regmatch_t *groups)
{
    const char *const name = line + groups[INCLUDED].rm_so;
    const int length = (int)(groups[INCLUDED].rm_eo - groups[INCLUDED].rm_so);
    const int directory_length =
        *name == '/' ? 0 : (int)(strrchr(reading->path, '/') + 1 - reading->path);
    char *path = text_format("%.*s%.*s", directory_length, reading->path, length, name);
    if (groups[OF_DIRECTORY].rm_so < 0) {
        include_file(reading, path,
                     groups[DIRECTIVE].rm_eo - groups[DIRECTIVE].rm_so > (int)strlen("include"));
    } else {
        glob_t files = paths_matching(path, "/*.conf");
        for (size_t i = 0; i < files.gl_pathc; i++)
            include_file(reading, files.gl_pathv[i], true);
        globfree(&files);
    }
    free(path);
}

// NOLINTNEXTLINE(misc-no-recursion)
static void take_line(struct reading *reading, const char *line, size_t length, size_t number)
{
    /* Its Perl sees bytes, whatever our locale is. */
    char *plain = allocated(calloc(1, length + 1));
    for (size_t i = 0; i < length; i++)
        plain[i] = (char)(line[i] && isascii(line[i]) ? line[i] : '~');
    regmatch_t groups[GROUPS];
    const bool includes = regexec(&reading->inclusion, plain, INCLUSION_GROUPS, groups, 0) == 0;
    const bool valid = includes || regexec(&reading->syntax, plain, GROUPS, groups, 0) == 0;
    free(plain);
    if (includes)
        take_inclusion(reading, line, groups);
    else if (valid)
        take_variable(reading, line, groups);
    else if (reading->bad_lines++ < MOST_LINES_SHOWN)
        found_problem(number == 1 && !isascii(line[0])
                          ? "Save the file as UTF-8 without a byte order mark."
                          : "Write NAME='value', with single quotes, before the next restart.",
                      "line %zu of %s would keep the server from starting: %.*s", number,
                      reading->path, (int)least(length, 200), line);
}

// NOLINTNEXTLINE(misc-no-recursion)
static bool read_lines(struct reading *reading)
{
    struct stat status;
    /* Opening a FIFO or a device may wait for ever. */
    if (stat(reading->path, &status) == 0 && !S_ISREG(status.st_mode)) {
        found_problem("Put a plain file in its place before the next restart.",
                      "%s is not a regular file", reading->path);
        return false;
    }
    FILE *file = fopen(reading->path, "re");
    if (!file) {
        found_note(remedy_for_denial(), "%s cannot be read: %m", reading->path);
        return false;
    }
    char *text = allocated(malloc(MOST_FILE_BYTES + 1));
    const size_t bytes = fread(text, 1, MOST_FILE_BYTES + 1, file);
    fclose(file);
    if (bytes > MOST_FILE_BYTES)
        found_problem("Check that it is the right file.", "%s is over 1 MiB", reading->path);
    for (size_t at = 0, number = 1; at < bytes && bytes <= MOST_FILE_BYTES; number++) {
        const char *end = memchr(text + at, '\n', bytes - at);
        const size_t length = end ? (size_t)(end - text) - at : bytes - at;
        take_line(reading, text + at, length, number);
        at += length + 1;
    }
    free(text);
    return bytes <= MOST_FILE_BYTES;
}

/* The server's user owns the cluster's directory of settings. */
static void check_state_directory(const char *environment_path, const char *state_path)
{
    static const char remedy[] = "Put the file in /run/postgresql, or make its directory for the "
                                 "server's user at each boot.";
    if (!check_state_is_absolute(state_path))
        return;
    char *state_copy = text_copy(state_path), *copy = text_copy(environment_path);
    const char *const directory = dirname(state_copy);
    /* pg_ctlcluster makes this one itself. */
    const bool is_usual =
        strcmp(directory, "/run/postgresql") == 0 || strcmp(directory, "/var/run/postgresql") == 0;
    struct stat status, cluster;
    if (stat(directory, &status) != 0 ? !is_usual : !S_ISDIR(status.st_mode))
        found_problem(remedy,
                      "state file %s is in a missing directory, which keeps the library off",
                      state_path);
    else if (!is_usual && stat(dirname(copy), &cluster) == 0 && cluster.st_uid != 0 &&
             status.st_uid != cluster.st_uid && !(status.st_mode & (S_IWGRP | S_IWOTH)) &&
             access(state_path, F_OK) != 0)
        found_problem(remedy,
                      "the server's user cannot make state file %s, which keeps the library off",
                      state_path);
    free(state_copy);
    free(copy);
}

static void check_variables(const struct reading *reading, bool in_full)
{
    const char *preload = environment_value(reading->variables, "LD_PRELOAD");
    const bool loads = preload && strstr(preload, "foreread");
    struct patient next = {.root = ""};
    settings_set_defaults(&next.settings);
    if (reading->bad_lines == 0)
        found_ok("pg_ctlcluster can read %s, which %s the library", reading->path,
                 loads ? "preloads" : "does not preload");
    check_preload(&next, reading->variables);
    if (!check_environment(&next, reading->variables) || reading->bad_lines > 0)
        return;
    if (in_full)
        show_settings(&next);
    if (next.settings.state[0])
        check_state_directory(reading->path, next.settings.state);
    else if (loads)
        found_note("Add FOREREAD_STATE='/run/postgresql/foreread.state'.",
                   "%s names no state file, so there is no off switch but a restart",
                   reading->path);
}

void check_cluster_environment(const char *path, bool in_full)
{
    struct reading reading = {.path = path};
    if (regcomp(&reading.syntax,
                "^" BLANKS "(" ASSIGNMENT "(" QUOTED_VALUE "|" BARE_VALUE "))?" BLANKS "(#.*)?$",
                REG_EXTENDED) != 0 ||
        regcomp(&reading.inclusion, "^" BLANKS INCLUSION BLANKS "(#.*)?$",
                REG_EXTENDED | REG_ICASE) != 0)
        fail("out of memory");
    if (read_lines(&reading))
        check_variables(&reading, in_full);
    for (size_t i = 0; i < reading.count; i++)
        free(reading.variables[i]);
    regfree(&reading.syntax);
    regfree(&reading.inclusion);
}

void check_all_cluster_environments(void)
{
    const char *root = getenv("PG_CLUSTER_CONF_ROOT");
    glob_t files = paths_matching(root ? root : "/etc/postgresql", "/*/*/environment");
    for (size_t i = 0; i < files.gl_pathc; i++)
        check_cluster_environment(files.gl_pathv[i], false);
    globfree(&files);
}
