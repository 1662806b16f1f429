/* What the FOREREAD_ variables say, once parsed. common/settings.c has their table. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The numbers are stored in state files. */
enum mode { MODE_ON = 1, MODE_OBSERVE = 2, MODE_OFF = 3 };
enum backend { BACKEND_FADVISE = 0, BACKEND_IO_URING = 1 };
enum postgres_setting { POSTGRES_OFF, POSTGRES_PAGES, POSTGRES_ON };
/* As a truth value, this says whether a scout may ever go. */
enum scout_setting { SCOUT_OFF, SCOUT_ON, SCOUT_SESSION };

/*
 * What foreread.mode and foreread.scout say in one process of PostgreSQL. Each is 0 while it is
 * unset, and otherwise an `enum mode`. That of the scout is MODE_ON or MODE_OFF.
 */
struct session_choice {
    uint32_t mode;
    uint32_t scout;
};

enum {
    DEFAULT_DEPTH = 128,
    DEFAULT_WINDOW = 16 << 20,
    DEFAULT_OVERREAD = 16,
    SETTING_TEXT_BYTES = 4096,
};

struct limits {
    uint64_t depth;    /* requests ahead of one stream, at least 1 */
    uint64_t window;   /* bytes ahead of one stream, at least one page */
    uint64_t overread; /* bytes fetched per byte used, at least 1 */
    uint64_t rate;     /* bytes a second for all who share the state; 0 for no cap */
};

/* Texts are copies, because a host may overwrite its environment. Empty means unset. */
struct settings {
    enum mode mode;
    enum backend backend;
    enum postgres_setting postgres;
    bool sqlite;
    bool warm;
    enum scout_setting scout;
    struct limits limits;
    char include[SETTING_TEXT_BYTES];
    char exclude[SETTING_TEXT_BYTES];
    char state[SETTING_TEXT_BYTES];
};
