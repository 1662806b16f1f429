/*
 * replay: reads a list of 8 KiB blocks from a file, then prints a checksum and milliseconds.
 *
 *   replay FILE MODE READERS < BLOCK_NUMBERS
 *
 * pread, seek  an ordinary reader, by pread or by lseek and read
 * exact        an oracle that knows the list and hints just those blocks
 * range        an oracle that hints everything from the first block to the last
 * overhead     prints, for the milliseconds, the time of libc's pread over the bare system call's
 *
 * With more than one reader, forked children each open the file and read a part of the list.
 */
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/bench/tool.h"

enum { MAX_BLOCKS = 1 << 24, EXACT_AHEAD = 128, RUN_BLOCKS = 16, RANGE_AHEAD = 1024 };
enum reader { PREAD, SEEK, EXACT, RANGE, OVERHEAD, READER_KINDS };
static const char *const reader_names[] = {"pread", "seek", "exact", "range", "overhead"};

static int64_t blocks[MAX_BLOCKS], count;
static uint64_t page[BLOCK_WORDS];

static void hint(int fd, int64_t first, int64_t length)
{
    posix_fadvise(fd, first * BLOCK, length * BLOCK, POSIX_FADV_WILLNEED);
}

static void hint_exact(int fd, int64_t reading)
{
    static int64_t next;
    while (next < count && next < reading + EXACT_AHEAD) {
        int64_t length = 1;
        while (next + length < count && length < RUN_BLOCKS &&
               blocks[next + length] == blocks[next] + length)
            length++;
        hint(fd, blocks[next], length);
        next += length;
    }
}

static void hint_range(int fd, int64_t reading)
{
    static int64_t done;
    const int64_t direction = blocks[count - 1] < blocks[0] ? -1 : 1;
    const int64_t span = (blocks[count - 1] - blocks[0]) * direction;
    const int64_t wanted = (blocks[reading] - blocks[0]) * direction + RANGE_AHEAD;
    for (; done <= span && done < wanted; done += RUN_BLOCKS) {
        const int64_t first = direction > 0 ? blocks[0] + done : blocks[0] - done - RUN_BLOCKS + 1;
        hint(fd, first < 0 ? 0 : first, RUN_BLOCKS);
    }
}

static void need_whole_block(int64_t bytes)
{
    if (bytes != BLOCK)
        errx(1, "a read gave %" PRId64 " bytes", bytes);
}

static int by_value(const void *left, const void *right)
{
    const double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* Short alternating batches in one process, so that a noisy machine slows both sides alike. */
static double overhead(int fd)
{
    enum { PAIRS = 151 };
    double ratios[PAIRS];
    for (size_t pair = 0; pair < PAIRS; pair++) {
        int64_t start = now_ns();
        for (int64_t i = 0; i < count; i++)
            need_whole_block(syscall(SYS_pread64, fd, page, BLOCK, blocks[i] * BLOCK));
        const double bare_ms = ms_since(start);
        start = now_ns();
        for (int64_t i = 0; i < count; i++)
            need_whole_block(pread(fd, page, BLOCK, blocks[i] * BLOCK));
        ratios[pair] = ms_since(start) / bare_ms;
    }
    qsort(ratios, PAIRS, sizeof *ratios, by_value);
    return ratios[PAIRS / 2];
}

static uint64_t read_blocks(int fd, enum reader reader, int64_t from, int64_t to)
{
    uint64_t checksum = 0;
    for (int64_t i = from; i < to; i++) {
        const off_t offset = blocks[i] * BLOCK;
        if (reader == EXACT)
            hint_exact(fd, i);
        if (reader == RANGE)
            hint_range(fd, i);
        if (reader == SEEK && lseek(fd, offset, SEEK_SET) != offset)
            err(1, "lseek");
        need_whole_block(reader == SEEK ? read(fd, page, BLOCK) : pread(fd, page, BLOCK, offset));
        checksum = add_to_checksum(checksum, page, BLOCK_WORDS);
    }
    return checksum;
}

static uint64_t read_in_crowd(const char *path, enum reader reader, int64_t readers)
{
    _Atomic uint64_t *const checksum =
        mmap(NULL, sizeof *checksum, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (checksum == MAP_FAILED)
        err(1, "mmap");
    for (int64_t n = 0; n < readers; n++) {
        const pid_t child = fork();
        if (child < 0)
            err(1, "fork");
        if (child == 0) {
            const int64_t from = n * count / readers, to = (n + 1) * count / readers;
            *checksum += read_blocks(open_to_read(path), reader, from, to);
            exit(0);
        }
    }
    for (int status; wait(&status) > 0;)
        if (status != 0)
            errx(1, "a reader failed");
    return *checksum;
}

static enum reader reader_named(const char *name)
{
    for (enum reader reader = PREAD; reader < READER_KINDS; reader++)
        if (strcmp(name, reader_names[reader]) == 0)
            return reader;
    errx(2, "no mode is called '%s'", name);
}

int main(int argc, char **argv)
{
    if (argc != 4)
        errx(2, "usage: replay FILE pread|seek|exact|range|overhead READERS < BLOCK_NUMBERS");
    const int fd = open_to_read(argv[1]);
    const enum reader reader = reader_named(argv[2]);
    const int64_t readers = number_between(argv[3], 1, 1024);
    for (char line[32]; fgets(line, sizeof line, stdin);) {
        if (count == MAX_BLOCKS)
            errx(2, "too many blocks");
        blocks[count++] = number_between(line, 0, INT64_MAX / BLOCK);
    }
    if (reader == OVERHEAD)
        return printf("0 %f\n", overhead(fd)) < 0;

    const int64_t start = now_ns();
    const uint64_t checksum =
        readers > 1 ? read_in_crowd(argv[1], reader, readers) : read_blocks(fd, reader, 0, count);
    return printf("%" PRIx64 " %f\n", checksum, ms_since(start)) < 0;
}
