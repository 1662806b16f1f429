/*
 * Which PostgreSQL servers the library knows, and how it refers to the names that they export for
 * their extensions.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Add a version only once the PostgreSQL suites, tests/postgres_layout.bats too, pass on it. */
enum { OLDEST_KNOWN_VERSION = 13, NEWEST_KNOWN_VERSION = 19 };

/* The numbers are stored in state files. */
enum server_verdict {
    SERVER_NOT_JUDGED = 0, /* it is some other program */
    SERVER_KNOWN = 1,
    SERVER_OF_UNKNOWN_VERSION = 2,
    SERVER_OF_UNKNOWN_LAYOUT = 3, /* its pages or segments are not of the default size */
};

struct server {
    uint32_t verdict;
    uint32_t major_version; /* 0 if it does not call itself PostgreSQL */
};

static inline enum server_verdict verdict_on_version(uint32_t major)
{
    return major >= OLDEST_KNOWN_VERSION && major <= NEWEST_KNOWN_VERSION
               ? SERVER_KNOWN
               : SERVER_OF_UNKNOWN_VERSION;
}

/* Whether it is a server, but one that the library stays out of. */
static inline bool is_unknown_server(struct server server)
{
    return server.verdict > SERVER_KNOWN;
}

/* In any other program, or an older server, such a name is missing and its address is NULL. */
#define OF_THE_SERVER extern __attribute__((weak, visibility("default")))

OF_THE_SERVER bool IsLogicalWorker(void); /* replication/logicalworker.h */
