/* Whether a program will load the library at all. */
#include <elf.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "cli/doctor/checks.h"
#include "cli/doctor/finding.h"
#include "cli/shared/environment.h"
#include "cli/shared/memory.h"

struct image {
    Elf64_Ehdr header;
    char loader[256]; /* empty if it is linked statically */
};

static bool read_image(const char *path, struct image *image)
{
    memset(image, 0, sizeof *image);
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    Elf64_Ehdr *header = &image->header;
    const bool is_elf =
        read(fd, header, sizeof *header) == sizeof *header && !memcmp(header, ELFMAG, SELFMAG);
    for (size_t i = 0; is_elf && i < header->e_phnum; i++) {
        Elf64_Phdr segment;
        if (pread(fd, &segment, sizeof segment, (off_t)(header->e_phoff + i * sizeof segment)) !=
            sizeof segment)
            break;
        if (segment.p_type == PT_INTERP &&
            pread(fd, image->loader, sizeof image->loader - 1, (off_t)segment.p_offset) > 0)
            break;
    }
    close(fd);
    return is_elf;
}

static bool is_native(const struct image *image)
{
    struct image own;
    return !read_image("/proc/self/exe", &own) ||
           (own.header.e_machine == image->header.e_machine &&
            own.header.e_ident[EI_CLASS] == image->header.e_ident[EI_CLASS]);
}

static bool uses_musl(const struct image *image)
{
    return strstr(image->loader, "musl");
}

/* The command and the library are built together. */
static bool has_our_libc(const struct image *image)
{
    struct image own;
    return !read_image("/proc/self/exe", &own) || uses_musl(&own) == uses_musl(image);
}

static const char *privilege_of(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return NULL;
    if (status.st_mode & S_ISUID)
        return "is setuid";
    if ((status.st_mode & S_ISGID) && (status.st_mode & S_IXGRP))
        return "is setgid";
    return getxattr(path, "security.capability", NULL, 0) > 0 ? "has file capabilities" : NULL;
}

bool check_program(const char *path, const char *name)
{
    struct image image;
    const bool is_elf = read_image(path, &image);
    const bool is_script = memcmp(&image.header, "#!", 2) == 0;
    const char *privilege = privilege_of(path);
    if (is_script)
        found_note("Run doctor on the program that does its reading.", "%s is a script", name);
    else if (privilege)
        found_problem("Run a copy without that privilege, as a user who can read the data.",
                      "%s %s, so LD_PRELOAD is ignored", name, privilege);
    else if (!is_elf)
        return false;
    else if (!is_native(&image))
        found_problem("Use a build of it for the architecture of the library.",
                      "%s is for another architecture or word size", name);
    else if (!image.loader[0])
        found_problem("Use a dynamically linked build of it.",
                      "%s is statically linked, so nothing can be preloaded", name);
    else if (!has_our_libc(&image))
        found_problem(uses_musl(&image) ? "Use the library and command that `make musl` builds."
                                        : "Use a build of foreread for glibc.",
                      "%s is linked against %s, and the library is not", name,
                      uses_musl(&image) ? "musl" : "glibc");
    else
        found_ok("%s is dynamically linked and can load the library", name);
    return true;
}

/* The first of the file and its directories that is closed to other users, or NULL. */
static char *closed_part(const char *path)
{
    char *part = text_copy(path);
    mode_t needed = S_IROTH;
    for (char *slash; (slash = strrchr(part, '/')); *slash = '\0', needed = S_IXOTH) {
        struct stat status;
        if (stat(part, &status) == 0 && !(status.st_mode & needed))
            return part;
    }
    free(part);
    return NULL;
}

void check_library(void)
{
    const char *library = library_find();
    struct image image;
    if (!library) {
        found_problem("Run `make`, or install foreread again.",
                      LIBRARY_NAME " is neither beside this command nor in ../lib/foreread");
        return;
    }
    if (!read_image(library, &image) || !is_native(&image)) {
        found_problem("Run `make clean all`, or install foreread again.",
                      "%s is no library for this machine", library);
        return;
    }
    found_ok("the library is %s", library);
    if (strpbrk(library, PRELOAD_SEPARATORS))
        found_note("Install it elsewhere with `make install`.",
                   "LD_PRELOAD cannot hold a path with a space or colon");
    char *closed = closed_part(library);
    if (closed)
        found_note("For a server that runs as another user, use `make install`.",
                   "other users cannot load it, since %s is closed to them", closed);
    free(closed);
}
