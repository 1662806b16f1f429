#include "cli/shared/launch.h"

#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/shared/fail.h"

void child_exec(char **command)
{
    execvp(command[0], command);
    const int error = errno;
    warn_user("cannot run %s: %s", command[0], strerror(error));
    _exit(error == ENOENT ? 127 : 126);
}

/* The terminal signals the whole group, and so the child too; but a hangup only the leader. */
static bool reached_only_us(const siginfo_t *signal, pid_t child)
{
    if (signal->si_code == SI_KERNEL)
        return signal->si_signo == SIGALRM || (signal->si_signo == SIGHUP && getsid(0) == getpid());
    return signal->si_pid != child;
}

int child_supervise(char **command)
{
    sigset_t awaited;
    sigset_t inherited;
    sigfillset(&awaited);
    /* Job control must stop us along with the child. */
    sigdelset(&awaited, SIGTSTP);
    sigdelset(&awaited, SIGTTIN);
    sigdelset(&awaited, SIGTTOU);
    sigprocmask(SIG_BLOCK, &awaited, &inherited);
    const sighandler_t inherited_reaping = signal(SIGCHLD, SIG_DFL);

    const pid_t child = fork();
    if (child < 0)
        fail("cannot start %s: %s", command[0], strerror(errno));
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL); /* the one signal that cannot be passed on */
        signal(SIGCHLD, inherited_reaping);
        sigprocmask(SIG_SETMASK, &inherited, NULL);
        child_exec(command);
    }
    for (;;) {
        siginfo_t received;
        int status;
        if (sigwaitinfo(&awaited, &received) < 0)
            continue;
        if (received.si_signo != SIGCHLD && reached_only_us(&received, child))
            kill(child, received.si_signo);
        if (waitpid(child, &status, WNOHANG) == child)
            return status;
    }
}

void child_imitate(int wait_status)
{
    if (WIFEXITED(wait_status))
        exit(WEXITSTATUS(wait_status));
    const int fatal = WTERMSIG(wait_status);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0}); /* ours would overwrite the child's */
    signal(fatal, SIG_DFL);
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, fatal);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    raise(fatal);
    exit(128 + fatal);
}
