/* A state file that lasts as long as this command, so that it can see what a program does. */
#pragma once

/* Makes it and names it in FOREREAD_STATE. Returns its fd, or fails. */
int temporary_state_open(void);

void temporary_state_remove(void);
