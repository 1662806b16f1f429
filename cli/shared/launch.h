/* What `run` and `trial` need to start the user's command. */
#pragma once

/* Exits with 126 or 127, as a shell does, if the command cannot be run. */
_Noreturn void child_exec(char **command);

/* Ends this process the way that the child ended. */
_Noreturn void child_imitate(int wait_status);

/*
 * Makes a state file that lasts as long as this command, which can then see what a program does.
 * It names the file in FOREREAD_STATE, and returns its fd or fails.
 */
int temporary_state_open(void);

void temporary_state_remove(void);
