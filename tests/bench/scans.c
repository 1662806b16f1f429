/*
 * scans: many strided scans in one process. Prints a checksum, the resident KiB at the end, and
 * the milliseconds taken.
 *
 *   scans FILE THREADS FDS_PER_THREAD READS_PER_FD STRIDE_BLOCKS
 *
 * Each fd scans its own part of the file. A thread takes its fds one after another, and all stay
 * open to the end.
 */
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "tests/bench/tool.h"

enum { MAX_THREADS = 1024 };

static const char *path;
static int64_t fds_per_thread, reads_per_fd, stride_blocks;
static _Atomic int64_t next_part;
static _Atomic uint64_t total;

static void *scan_parts(void *unused)
{
    uint64_t page[BLOCK_WORDS];
    for (int64_t n = 0; n < fds_per_thread; n++) {
        const int fd = open_to_read(path);
        const int64_t first = next_part++ * reads_per_fd;
        for (int64_t i = first; i < first + reads_per_fd; i++) {
            if (pread(fd, page, BLOCK, i * stride_blocks * BLOCK) != BLOCK)
                errx(1, "%s is too short", path);
            total += add_to_checksum(0, page, BLOCK_WORDS);
        }
    }
    return unused;
}

/* From the page tables, since the counters behind VmRSS are approximate. */
static int64_t resident_kib(void)
{
    char text[4096] = "";
    const int fd = open_to_read("/proc/self/smaps_rollup");
    const char *const field = read(fd, text, sizeof text - 1) > 0 ? strstr(text, "Rss:") : NULL;
    if (!field)
        errx(1, "cannot tell the resident memory");
    return strtoll(field + strlen("Rss:"), NULL, 10);
}

int main(int argc, char **argv)
{
    if (argc != 6)
        errx(2, "usage: scans FILE THREADS FDS_PER_THREAD READS_PER_FD STRIDE_BLOCKS");
    path = argv[1];
    const int64_t thread_count = number_between(argv[2], 1, MAX_THREADS);
    fds_per_thread = number_between(argv[3], 1, INT16_MAX);
    reads_per_fd = number_between(argv[4], 1, 1 << 24);
    stride_blocks = number_between(argv[5], 1, 1 << 10);

    pthread_t threads[MAX_THREADS];
    const int64_t start = now_ns();
    for (int64_t n = 0; n < thread_count; n++)
        if (pthread_create(&threads[n], NULL, scan_parts, NULL) != 0)
            errx(1, "cannot start a thread");
    for (int64_t n = 0; n < thread_count; n++)
        pthread_join(threads[n], NULL);
    const double ms = ms_since(start);
    return printf("%" PRIx64 " %" PRId64 " %f\n", (uint64_t)total, resident_kib(), ms) < 0;
}
