#pragma once

_Noreturn void help_and_exit(void);
