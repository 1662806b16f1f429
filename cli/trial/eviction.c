#include "cli/trial/eviction.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cli/shared/text.h"
#include "include/arithmetic.h"

enum { PASSES = 20, PAUSE_MICROSECONDS = 50000, PAGES_ASKED = 1 << 16, OPEN_DIRECTORIES = 32 };

/* nftw passes nothing on to its visitor. */
static struct pass {
    bool syncs;
    bool unchecked;
    uint64_t files;
    uint64_t pages;
    uint64_t cached_pages;
    uint64_t most_cached_pages;
    char most_cached[PATH_MAX];
} pass;

/* UINT64_MAX if that cannot be known. */
static uint64_t cached_pages_of(int fd, uint64_t pages)
{
    static unsigned char residency[PAGES_ASKED];
    const uint64_t page_bytes = (uint64_t)getpagesize();
    uint64_t cached = 0;
    for (uint64_t first = 0; first < pages; first += PAGES_ASKED) {
        const uint64_t count = least(pages - first, PAGES_ASKED), bytes = count * page_bytes;
        void *start = mmap(NULL, bytes, PROT_NONE, MAP_SHARED, fd, (off_t)(first * page_bytes));
        if (start == MAP_FAILED)
            return UINT64_MAX;
        const bool known = mincore(start, bytes, residency) == 0;
        munmap(start, bytes);
        if (!known)
            return UINT64_MAX;
        for (uint64_t i = 0; i < count; i++)
            cached += residency[i] & 1;
    }
    return cached;
}

/* To anybody else, mincore says that all is cached. */
static bool may_see_cache(const char *path, const struct stat *status)
{
    return geteuid() == 0 || geteuid() == status->st_uid || access(path, W_OK) == 0;
}

static int visit(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)place;
    if (kind == FTW_DNR)
        fail("--evict: the directory %s cannot be read", path);
    if (kind != FTW_F || !S_ISREG(status->st_mode))
        return 0;
    const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0 && errno == ENOENT)
        return 0;
    if (fd < 0)
        fail("--evict %s: %m", path);
    if (pass.syncs)
        fdatasync(fd);
    posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    const uint64_t page_bytes = (uint64_t)getpagesize();
    const uint64_t pages = ((uint64_t)status->st_size + page_bytes - 1) / page_bytes;
    const uint64_t cached = may_see_cache(path, status) ? cached_pages_of(fd, pages) : UINT64_MAX;
    close(fd);
    pass.files++;
    pass.unchecked |= cached == UINT64_MAX;
    if (cached == UINT64_MAX)
        return 0;
    pass.pages += pages;
    pass.cached_pages += cached;
    if (cached > pass.most_cached_pages) {
        pass.most_cached_pages = cached;
        snprintf(pass.most_cached, sizeof pass.most_cached, "%s", path);
    }
    return 0;
}

/* Pages that are dirty or still being read cannot be dropped, hence the further passes. */
bool evict_path(const char *path)
{
    for (int number = 0; number < PASSES; number++) {
        pass = (struct pass){.syncs = number > 0};
        if (nftw(path, visit, OPEN_DIRECTORIES, 0) != 0)
            fail("--evict %s: %m", path);
        if (pass.files == 0)
            fail("--evict %s: there is no regular file there", path);
        if (pass.cached_pages <= pass.pages / 100 && (number > 0 || !pass.unchecked))
            return !pass.unchecked;
        if (number > 0)
            usleep(PAUSE_MICROSECONDS);
    }
    fail("the runs would not start cold: %s of %s stays cached. It is on a tmpfs, or a process has "
         "it mapped or keeps using it",
         brief_bytes(pass.most_cached_pages * (uint64_t)getpagesize()).text, pass.most_cached);
}
