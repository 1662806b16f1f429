/* How the library refers to the names that a PostgreSQL server exports for its extensions. */
#pragma once

/* In any other program, or an older server, such a name is missing and its address is NULL. */
#define OF_THE_SERVER extern __attribute__((weak, visibility("default")))
