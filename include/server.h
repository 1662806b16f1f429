/* How the library refers to the names that a PostgreSQL server exports for its extensions. */
#pragma once

#include <stdbool.h>

/* In any other program, or an older server, such a name is missing and its address is NULL. */
#define OF_THE_SERVER extern __attribute__((weak, visibility("default")))

OF_THE_SERVER bool IsLogicalWorker(void); /* replication/logicalworker.h */
