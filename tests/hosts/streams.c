/* stdio streams keep their buffering, locking and position. */
#include <inttypes.h>
#include <stddef.h>
#include <stdio_ext.h>
#include <wchar.h>

#include "tests/hosts/host.h"

static FILE *stream;

static FILE *open_stream(void)
{
    FILE *const opened = fdopen(open_data(), "r");
    CHECK(opened);
    return opened;
}

static ptrdiff_t unread_bytes(void)
{
#ifdef __GLIBC__
    return stream->_IO_read_end - stream->_IO_read_ptr;
#else
    return (ptrdiff_t)__freadahead(stream);
#endif
}

/* Without a call into stdio, which might itself change what is being looked at. */
static void show_stream(void)
{
    printf("fd at %ld, buffer of %zu, %td unread, eof %d, error %d, wide %d\n",
           syscall(SYS_lseek, fileno_unlocked(stream), 0L, SEEK_CUR), __fbufsize(stream),
           unread_bytes(), feof_unlocked(stream), ferror_unlocked(stream), fwide(stream, 0));
}

static ssize_t by_fread(int fd, void *block, off_t offset)
{
    (void)fd;
    CHECK(fseeko(stream, offset, SEEK_SET) == 0);
    const size_t bytes = fread(block, 1, BLOCK, stream);
    show_stream();
    return (ssize_t)bytes;
}

static ssize_t by_relative_fread(int fd, void *block, off_t offset)
{
    (void)fd;
    CHECK(fseek(stream, offset - ftell(stream), SEEK_CUR) == 0);
    const size_t records = (fread_unlocked)(block, 64, BLOCK / 64, stream);
    show_stream();
    return (ssize_t)records * 64;
}

SCENARIO(stream_state)
{
    static char buffer[BLOCK];
    for (int way = 0; way < 3; way++) {
        stream = open_stream();
        if (way > 0)
            setvbuf(stream, way == 1 ? buffer : NULL, way == 1 ? _IOFBF : _IONBF, sizeof buffer);
        scan_with("fseeko and fread", by_fread, fileno(stream));
        scan_with("fseek and fread_unlocked", by_relative_fread, fileno(stream));

        char bytes[16];
        SHOW(ungetc('x', stream));
        SHOW(fread(bytes, 1, 3, stream));
        SHOW(bytes[0]);
        SHOW(ftello(stream));
        SHOW(fread(bytes, 0, 3, stream));
        SHOW(fseeko(stream, -1, SEEK_SET));
        SHOW(fseeko64(stream, -10, SEEK_END));
        SHOW(fread(bytes, 4, 4, stream));
        show_stream();
        SHOW(fclose(stream));
    }
}

#ifdef __GLIBC__
/* It would never end if the shim took the lock that the main thread holds. */
static void *scan_without_lock(void *unused)
{
    scan_with("while another thread holds the lock", by_fread, fileno_unlocked(stream));
    return unused;
}

#endif

static void *try_lock(void *unused)
{
    CHECK(ftrylockfile(stream) == 0);
    funlockfile(stream);
    return unused;
}

static _Atomic uint64_t sum_of_offsets;

static void *take_turns_reading(void *unused)
{
    uint64_t record[100];
    while (fread(record, sizeof record, 1, stream) == 1) {
        check_data(record, sizeof record, (off_t)record[0]);
        sum_of_offsets += record[0];
    }
    return unused;
}

SCENARIO(stream_locking)
{
    stream = open_stream();
    scan_with("locked by stdio", by_fread, fileno(stream));
    join_thread(start_thread(try_lock, NULL));

    evict(fileno(stream));
    fseeko(stream, -REGION_BYTES, SEEK_END);
    const pthread_t rival = start_thread(take_turns_reading, NULL);
    take_turns_reading(NULL);
    join_thread(rival);
    SHOW(sum_of_offsets);

#ifdef __GLIBC__ /* musl locks all the same */
    __fsetlocking(stream, FSETLOCKING_BYCALLER);
    flockfile(stream);
    join_thread(start_thread(scan_without_lock, NULL));
    funlockfile(stream);
#endif
}

static ssize_t read_cookie(void *cookie, char *data, size_t bytes)
{
    printf("read %zu\n", bytes);
    return read(*(const int *)cookie, data, bytes);
}

static int seek_cookie(void *cookie, off64_t *offset, int whence)
{
    printf("seek %" PRId64 " from %d\n", *offset, whence);
    *offset = lseek(*(const int *)cookie, *offset, whence);
    return 0;
}

static ssize_t by_cookie(int fd, void *block, off_t offset)
{
    (void)fd;
    CHECK(fseeko(stream, offset, SEEK_SET) == 0);
    return (ssize_t)fread(block, 1, BLOCK, stream);
}

/* Streams with no fd of their own. Their callbacks show every call that stdio gets. */
SCENARIO(odd_streams)
{
    static char text[] = "some text in memory";
    char bytes[16];
    int fd = open_data();
    stream =
        fopencookie(&fd, "r", (cookie_io_functions_t){.read = read_cookie, .seek = seek_cookie});
    scan_with("under a cookie", by_cookie, fd);
    SHOW(fclose(stream));

    stream = fmemopen(text, sizeof text, "r");
    SHOW(fseek(stream, 5, SEEK_SET));
    SHOW(fread(bytes, 1, sizeof bytes, stream));
    SHOW(fclose(stream));

    int ends[2];
    CHECK(pipe(ends) == 0 && write(ends[1], text, sizeof text) == sizeof text);
    stream = fdopen(ends[0], "r");
    SHOW(fread(bytes, 1, 4, stream));
    SHOW(fseek(stream, 0, SEEK_SET));
    SHOW(fread(bytes, 1, 4, stream));
    close(ends[0]);
    SHOW(fclose(stream));
}

/* glibc leaves such a stream's fd as malloc gave it, so the heap is first filled with ours. */
static ssize_t by_pread_among_memory_streams(int fd, void *block, off_t offset)
{
    for (size_t words = 32; words <= 256; words += 2) {
        volatile int *const used = malloc(words * sizeof *used);
        CHECK(used);
        for (size_t i = 0; i < words; i++)
            used[i] = fd;
        free((void *)used);
    }
    char *text = NULL, bytes[4];
    size_t length = 0;
    FILE *const memory = open_memstream(&text, &length);
    CHECK(memory && fputs("some text", memory) >= 0 && fseek(memory, 5, SEEK_SET) == 0);
    CHECK(fread(bytes, 1, sizeof bytes, memory) <= sizeof bytes && fclose(memory) == 0);
    free(text);
    errno = UNTOUCHED_ERRNO;
    return by_pread(fd, block, offset);
}

SCENARIO(memory_streams)
{
    scan_with("among memory streams", by_pread_among_memory_streams, open_data());
}
