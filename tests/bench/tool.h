/* What the benchmarks' small C programs have in common. Any failure ends the program. */
#pragma once

#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdint.h>
#include <stdlib.h>
#include <time.h>

enum { BLOCK = 8192, BLOCK_WORDS = BLOCK / sizeof(uint64_t), NS_PER_SECOND = 1000000000 };

static inline int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

static inline double ms_since(int64_t start_ns)
{
    return (double)(now_ns() - start_ns) / 1e6;
}

static inline int64_t number_between(const char *text, int64_t least, int64_t most)
{
    char *end;
    const int64_t number = strtoll(text, &end, 10);
    if (end == text || (*end && *end != '\n') || number < least || number > most)
        errx(2, "'%s' is not a number from %" PRId64 " to %" PRId64, text, least, most);
    return number;
}

static inline int open_to_read(const char *path)
{
    const int fd = open(path, O_RDONLY);
    if (fd < 0)
        err(1, "%s", path);
    return fd;
}

static inline uint64_t add_to_checksum(uint64_t checksum, const uint64_t *words, size_t count)
{
    checksum *= 31;
    for (size_t i = 0; i < count; i++)
        checksum += words[i];
    return checksum;
}
