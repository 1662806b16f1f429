/* foreread run --report */
#pragma once

/* With an empty `state_path`, a temporary state file is used. */
_Noreturn void report_on_command(char **command, const char *state_path);
