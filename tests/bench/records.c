/*
 * records: prints a checksum of the first bytes of each fixed-size record in a file.
 *
 *   records FILE read|stdio RECORD_BYTES RECORDS
 */
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "tests/bench/tool.h"

enum { HEADER_WORDS = 8, HEADER_BYTES = HEADER_WORDS * sizeof(uint64_t) };

static bool next_by_read(int fd, uint64_t *header, off_t body_bytes)
{
    return read(fd, header, HEADER_BYTES) == HEADER_BYTES && lseek(fd, body_bytes, SEEK_CUR) >= 0;
}

static bool next_by_stdio(FILE *file, uint64_t *header, off_t body_bytes)
{
    return fread(header, HEADER_BYTES, 1, file) == 1 && fseeko(file, body_bytes, SEEK_CUR) == 0;
}

int main(int argc, char **argv)
{
    if (argc != 5 || (strcmp(argv[2], "read") != 0 && strcmp(argv[2], "stdio") != 0))
        errx(2, "usage: records FILE read|stdio RECORD_BYTES RECORDS");
    const off_t body_bytes = number_between(argv[3], HEADER_BYTES, INT32_MAX) - HEADER_BYTES;
    const int64_t records = number_between(argv[4], 1, INT32_MAX);
    const bool by_stdio = strcmp(argv[2], "stdio") == 0;
    FILE *const file = fopen(argv[1], "rb");
    if (!file)
        err(1, "%s", argv[1]);

    uint64_t checksum = 0, header[HEADER_WORDS];
    for (int64_t record = 0; record < records; record++) {
        if (!(by_stdio ? next_by_stdio(file, header, body_bytes)
                       : next_by_read(fileno(file), header, body_bytes)))
            errx(1, "cannot read record %" PRId64, record);
        checksum = add_to_checksum(checksum, header, HEADER_WORDS);
    }
    return fclose(file) != 0 || printf("%" PRIx64 "\n", checksum) < 0;
}
