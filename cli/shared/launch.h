/* Starts the user's command so that it behaves as if foreread were not there. */
#pragma once

/* Exits with 126 or 127, as a shell does, if the command cannot be run. */
_Noreturn void child_exec(char **command);

/* Runs the command and passes signals on to it. Returns its wait status, with signals blocked. */
int child_supervise(char **command);

/* Ends this process the way that the child ended. */
_Noreturn void child_imitate(int wait_status);
