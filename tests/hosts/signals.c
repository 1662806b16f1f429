/* Hooks that are interrupted, re-entered and jumped out of. */
#include <setjmp.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/time.h>

#include "tests/hosts/host.h"

static int data_fd;
static volatile sig_atomic_t handled;
static sigjmp_buf escape;

/* One signal at a time, so that a slow handler cannot starve the program. */
static void alarm_in(suseconds_t microseconds)
{
    const struct itimerval once = {.it_value.tv_usec = microseconds};
    CHECK(setitimer(ITIMER_REAL, &once, NULL) == 0);
}

static void handle(void (*handler)(int), int flags)
{
    const struct sigaction action = {.sa_handler = handler, .sa_flags = flags};
    CHECK(sigaction(SIGALRM, &action, NULL) == 0);
}

static void read_in_handler(int signal)
{
    (void)signal;
    const int interrupted_errno = errno;
    read_strided(by_pread, data_fd, DATA_BYTES / 2 + (off_t)(handled++ % 1000) * STRIDE, 1);
    alarm_in(50 + handled % 200);
    errno = interrupted_errno;
}

SCENARIO(reads_in_handlers)
{
    data_fd = open_data();
    handle(read_in_handler, SA_RESTART);
    alarm_in(100);
    while (handled < 500)
        read_strided(by_pread, data_fd, cold_start(data_fd), SCAN_READS);
    handle(SIG_IGN, 0);
    scan("afterwards", data_fd);
}

static void jump_out(int signal)
{
    (void)signal;
    handled++;
    siglongjmp(escape, 1);
}

SCENARIO(jumps_out_of_hooks)
{
    data_fd = open_data();
    handle(jump_out, 0);
    sigsetjmp(escape, 1);
    if (handled < 150) {
        const off_t start = cold_start(data_fd);
        alarm_in(20 + handled * 13);
        read_strided(by_pread, data_fd, start, SCAN_READS);
        for (;;)
            pause();
    }
    /* The shim is now wary of short scans, and believes in hints for pages that were evicted. */
    scan_from("on the same fd", by_pread, data_fd, cold_start(data_fd) + BLOCK);
}

static void do_nothing(int signal)
{
    (void)signal;
}

static int poller, sockets[2];

/* epoll_wait fails with EINTR if a ring finishes a request in the ordinary way. */
static ssize_t read_and_wait(int fd, void *block, off_t offset)
{
    const ssize_t result = by_pread(fd, block, offset);
    struct epoll_event event;
    CHECK(epoll_wait(poller, &event, 1, 1) == 0);
    char text[4];
    const int error = errno;
    CHECK(recv(sockets[0], text, sizeof text, MSG_DONTWAIT) == -1 && errno == EAGAIN);
    errno = error;
    CHECK(send(sockets[1], "ab", 2, 0) == 2 && recv(sockets[0], text, sizeof text, 0) == 2 &&
          text[1] == 'b');
    return result;
}

SCENARIO(waits_and_masks)
{
    sigset_t mask;
    sigemptyset(&mask);
    sigaddset(&mask, SIGUSR1);
    CHECK(sigprocmask(SIG_SETMASK, &mask, NULL) == 0 && raise(SIGUSR1) == 0);

    poller = epoll_create1(0);
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
    scan_with("between waits", read_and_wait, open_data());

    CHECK(sigprocmask(SIG_SETMASK, NULL, &mask) == 0);
    for (int signal = 1; signal < SIGRTMAX; signal++)
        CHECK(sigismember(&mask, signal) == (signal == SIGUSR1));

    /* The host's own signals do interrupt it. */
    int ends[2];
    CHECK(pipe(ends) == 0);
    handle(do_nothing, 0);
    const struct itimerval often = {.it_value.tv_usec = 2000, .it_interval.tv_usec = 2000};
    setitimer(ITIMER_REAL, &often, NULL);
    CHECK(read(ends[0], &mask, 1) == -1 && errno == EINTR);
    alarm_in(0);
}
