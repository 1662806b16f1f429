/*
 * Makes one run of a trial of a command. It drops the data from the page cache, times the command,
 * and keeps a digest of its output by which runs can be compared.
 */
#include "cli/trial/timed_run.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/shared/clock.h"
#include "cli/shared/environment.h"
#include "cli/shared/launch.h"
#include "cli/shared/text.h"
#include "cli/trial/pairs.h"

/* ---- Starting cold ---- */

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

/* ---- Running the command ---- */

enum stream { OUTPUT, ERRORS, STREAMS };
enum { BLOCK_BYTES = 512 };

/* It must be quick and not depend on how the output is cut up, or the time would be ours. */
struct digest {
    uint64_t hash;
    size_t held_bytes;
    uint64_t words[8192];
};

static void digest_words(struct digest *digest, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        digest->hash = (digest->hash ^ digest->words[i]) * UINT64_C(0x9e3779b97f4a7c15);
        digest->hash ^= digest->hash >> 32;
    }
}

static ssize_t take_output(int fd, struct digest *digest)
{
    char *const bytes = (char *)digest->words;
    const ssize_t got =
        read(fd, bytes + digest->held_bytes, sizeof digest->words - digest->held_bytes);
    if (got <= 0)
        return got;
    const size_t all = digest->held_bytes + (size_t)got;
    digest_words(digest, all / sizeof *digest->words);
    digest->held_bytes = all % sizeof *digest->words;
    memmove(bytes, bytes + all - digest->held_bytes, digest->held_bytes);
    return got;
}

static uint64_t digest_end(struct digest *digest)
{
    memset((char *)digest->words + digest->held_bytes, 0, sizeof *digest->words);
    digest_words(digest, 1);
    return digest->hash + digest->held_bytes;
}

/* Keeps the end of it. */
static ssize_t take_errors(int fd, struct timed_run *run)
{
    char text[sizeof run->complaint + 4096];
    const size_t held = strlen(run->complaint);
    memcpy(text, run->complaint, held);
    const ssize_t got = read(fd, text + held, sizeof text - held - 1);
    if (got <= 0)
        return got;
    const size_t all = held + (size_t)got, kept = least(all, sizeof run->complaint - 1);
    memcpy(run->complaint, text + all - kept, kept);
    run->complaint[kept] = '\0';
    return got;
}

static void keep_last_line(char *text)
{
    for (size_t length = strlen(text); length > 0 && text[length - 1] == '\n';)
        text[--length] = '\0';
    const char *const end_of_earlier = strrchr(text, '\n');
    if (end_of_earlier)
        memmove(text, end_of_earlier + 1, strlen(end_of_earlier));
}

struct watch {
    pid_t child;
    int pipes[STREAMS][2];
    struct digest digest;
    struct timed_run run;
};

/* Returns as read(2) does. */
static ssize_t take(struct watch *watch, enum stream stream)
{
    const int fd = watch->pipes[stream][0];
    return stream == OUTPUT ? take_output(fd, &watch->digest) : take_errors(fd, &watch->run);
}

static bool has_ended(pid_t child)
{
    siginfo_t about = {0};
    return waitid(P_PID, (id_t)child, &about, WEXITED | WNOHANG | WNOWAIT) == 0 && about.si_pid;
}

/* The end of the output is no sign that the command has ended, and the reverse holds too. */
static void take_until_end(struct watch *watch)
{
    sigset_t child_signal, before;
    sigemptyset(&child_signal);
    sigaddset(&child_signal, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child_signal, &before);
    const int signals = signalfd(-1, &child_signal, SFD_CLOEXEC);
    if (signals < 0)
        fail("cannot watch the command: %m");
    struct pollfd ends[STREAMS + 1] = {{watch->pipes[OUTPUT][0], POLLIN, 0},
                                       {watch->pipes[ERRORS][0], POLLIN, 0},
                                       {signals, POLLIN, 0}};
    for (bool ended = has_ended(watch->child); !ended && !trial_interruption;) {
        if (poll(ends, STREAMS + 1, -1) < 0)
            continue;
        for (enum stream stream = 0; stream < STREAMS; stream++)
            if (ends[stream].revents && take(watch, stream) == 0)
                ends[stream].fd = -1;
        struct signalfd_siginfo unused;
        ended = ends[STREAMS].revents && read(signals, &unused, sizeof unused) > 0 &&
                has_ended(watch->child);
    }
    close(signals);
    sigprocmask(SIG_SETMASK, &before, NULL);
}

/* Takes only what is in the pipe by now, since a process in the background may write for ever. */
static void take_the_rest(struct watch *watch, enum stream stream)
{
    struct pollfd end = {watch->pipes[stream][0], POLLIN, 0};
    watch->run.left_processes |= poll(&end, 1, 0) >= 0 && !(end.revents & POLLHUP);
    int left = 0;
    ioctl(end.fd, FIONREAD, &left);
    for (ssize_t got; left > 0 && (got = take(watch, stream)) > 0;)
        left -= (int)got;
    close(end.fd);
}

_Noreturn static void become(char **command, bool with_library, int pipes[STREAMS][2])
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(pipes[OUTPUT][1], STDOUT_FILENO);
    dup2(pipes[ERRORS][1], STDERR_FILENO);
    if (!with_library)
        library_unload();
    child_exec(command);
}

struct timed_run timed_run(char **command, bool with_library)
{
    struct watch watch = {.digest.hash = 1};
    struct timed_run *const run = &watch.run;
    if (pipe2(watch.pipes[OUTPUT], O_CLOEXEC) != 0 || pipe2(watch.pipes[ERRORS], O_CLOEXEC) != 0)
        fail("cannot start %s: %m", command[0]);
    const double started = clock_seconds();
    if ((watch.child = fork()) < 0)
        fail("cannot start %s: %m", command[0]);
    if (watch.child == 0)
        become(command, with_library, watch.pipes);
    for (enum stream stream = 0; stream < STREAMS; stream++)
        close(watch.pipes[stream][1]);
    take_until_end(&watch);
    run->seconds = clock_seconds() - started;
    for (enum stream stream = 0; stream < STREAMS; stream++)
        take_the_rest(&watch, stream);
    struct rusage usage = {0};
    do
        if (trial_interruption)
            kill(watch.child, SIGTERM);
    while (wait4(watch.child, &run->wait_status, 0, &usage) < 0 && errno == EINTR);
    run->device_bytes = (double)usage.ru_inblock * BLOCK_BYTES;
    run->output_hash = digest_end(&watch.digest);
    keep_last_line(run->complaint);
    return *run;
}
