/*
 * rounds: reads one block from each of many open files in turn, several times round. Prints a
 * checksum and the milliseconds that the reads took.
 *
 *   rounds FOLDER FILES TURNS
 *
 * The files are named 0, 1, 2 and so on. Each turn takes the block two below the last.
 */
#include <limits.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tests/bench/tool.h"

enum { MAX_FILES = 100000, SPARE_FDS = 16 };

int main(int argc, char **argv)
{
    if (argc != 4)
        errx(2, "usage: rounds FOLDER FILES TURNS");
    const int64_t files = number_between(argv[2], 1, MAX_FILES);
    const int64_t turns = number_between(argv[3], 1, 1 << 10);
    const struct rlimit limit = {(rlim_t)files + SPARE_FDS, (rlim_t)files + SPARE_FDS};
    if (setrlimit(RLIMIT_NOFILE, &limit) != 0)
        err(1, "cannot have %" PRId64 " files open", files);

    static int fds[MAX_FILES];
    for (int64_t n = 0; n < files; n++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/%" PRId64, argv[1], n);
        fds[n] = open_to_read(path);
    }
    uint64_t checksum = 0, page[BLOCK_WORDS];
    const int64_t start = now_ns();
    for (int64_t block = 2 * turns - 1; block > 0; block -= 2)
        for (int64_t n = 0; n < files; n++) {
            if (pread(fds[n], page, BLOCK, block * BLOCK) != BLOCK)
                errx(1, "file %" PRId64 " is too short", n);
            checksum = add_to_checksum(checksum, page, BLOCK_WORDS);
        }
    return printf("%" PRIx64 " %f\n", checksum, ms_since(start)) < 0;
}
