/* Hosts whose surroundings turn against the shim: another library's locks, an operator's slip. */
#include <time.h>

#include "tests/hosts/host.h"

enum { TURNS = 200 };

/* A library that fakes the time reads a file for it, under its lock, on an fd that we knew. */
SCENARIO(time_after_unseen_close)
{
    static char block[BLOCK];
    for (int turn = 0; turn < TURNS; turn++) {
        const int fd = open_data();
        for (off_t i = 0; i < 3; i++)
            CHECK(pread(fd, block, BLOCK, i * STRIDE) == BLOCK);
        CHECK(syscall(SYS_close, fd) == 0);
        CHECK(time(NULL) > 0);
    }
    scan("scan", open_data());
}

SCENARIO(time_after_pclose)
{
    char word[8];
    for (int turn = 0; turn < TURNS / 10; turn++) {
        FILE *const pipe = popen("echo word", "r"); // NOLINT(cert-env33-c)
        CHECK(pipe && fread(word, 1, sizeof word, pipe) == 5 && pclose(pipe) == 0);
        CHECK(time(NULL) > 0);
    }
    scan("scan", open_data());
}

static void read_on(int fd)
{
    read_strided(by_pread, fd, cold_start(fd), 2 * SCAN_READS);
    close(fd);
}

/* The argument is the length to which the state file is cut, if there is one. */
SCENARIO(state_cut_short)
{
    const int fd = open_data();
    const off_t start = cold_start(fd);
    scan_from("before", by_pread, fd, start);
    const char *const state = getenv("FOREREAD_STATE");
    CHECK(!state || truncate(state, strtol(scenario_arguments[0], NULL, 10)) == 0);
    read_strided(by_pread, fd, start + SCAN_BYTES, 2 * SCAN_READS);
    CHECK(in_child(read_on, fd) == 0);
    read_on(open_data());
}
