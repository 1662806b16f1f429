#include "shim/settings/complaint.h"

#include <errno.h>
#include <signal.h>
#include <stddef.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { PART_BYTES = 256, KERNEL_SIGSET_BYTES = _NSIG / 8 };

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

/* stderr may be a pipe with no reader, or a file at its size limit. */
static void write_without_signals(const struct line *line)
{
    sigset_t raised;
    sigset_t mask;
    sigset_t pending;
    sigemptyset(&raised);
    sigemptyset(&pending);
    sigaddset(&raised, SIGPIPE);
    sigaddset(&raised, SIGXFSZ);
    if (syscall(SYS_rt_sigprocmask, SIG_BLOCK, &raised, &mask, KERNEL_SIGSET_BYTES) != 0)
        return;
    syscall(SYS_rt_sigpending, &pending, KERNEL_SIGSET_BYTES);
    if (syscall(SYS_write, STDERR_FILENO, line->text, line->length) < 0 &&
        (errno == EPIPE || errno == EFBIG)) {
        const int ours = errno == EPIPE ? SIGPIPE : SIGXFSZ;
        const struct timespec no_wait = {0};
        sigemptyset(&raised);
        sigaddset(&raised, ours);
        if (!sigismember(&pending, ours))
            syscall(SYS_rt_sigtimedwait, &raised, NULL, &no_wait, KERNEL_SIGSET_BYTES);
    }
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, KERNEL_SIGSET_BYTES);
}

void complain(const char *variable, const char *value, const char *lead, const char *cause)
{
    const char *const parts[] = {"foreread: ", variable, "=\"", value,
                                 "\": ",       lead,     cause, "; prefetching is off"};
    struct line line = {.length = 0};
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        add(&line, parts[i]);
    line.text[line.length++] = '\n';
    write_without_signals(&line);
}
