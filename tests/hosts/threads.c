/* Threads that share fds, come and go, and are cancelled. */
#include <sys/file.h>
#include <threads.h>

#include "tests/hosts/host.h"

static int shared_fd;
static _Atomic bool stop;

static void run_together(void *(*body)(void *), size_t count)
{
    pthread_t threads[count];
    off_t numbers[count];
    for (size_t i = 0; i < count; i++) {
        numbers[i] = (off_t)i;
        threads[i] = start_thread(body, &numbers[i]);
    }
    for (size_t i = 0; i < count; i++)
        join_thread(threads[i]);
}

/* The proof that the shim is at work comes first, since in a crowd it may rightly hold back. */
static void open_and_warm_up(void)
{
    shared_fd = open_data();
    scan("before the crowd", shared_fd);
}

static void *scan_own_region(void *number)
{
    read_strided(by_pread, shared_fd, *(const off_t *)number * REGION_BYTES + STRIDE, 300);
    return NULL;
}

static _Atomic uint64_t sum_of_offsets;

static void *take_turns_reading(void *unused)
{
    uint64_t block[BLOCK / sizeof(uint64_t)];
    while (read(shared_fd, block, BLOCK) == BLOCK) {
        check_data(block, BLOCK, (off_t)block[0]);
        sum_of_offsets += block[0];
    }
    return unused;
}

SCENARIO(threads_share_fd)
{
    open_and_warm_up();
    evict(shared_fd);
    run_together(scan_own_region, REGIONS);

    evict(shared_fd);
    lseek(shared_fd, DATA_BYTES - REGION_BYTES, SEEK_SET);
    run_together(take_turns_reading, 4);
    SHOW(sum_of_offsets);
}

static void *scan_until_stopped(void *unused)
{
    while (!stop) {
        read_strided(by_pread, shared_fd, cold_start(shared_fd), SCAN_READS);
        pthread_testcancel();
    }
    return unused;
}

SCENARIO(threads_replace_fd)
{
    open_and_warm_up();
    const pthread_t readers[] = {start_thread(scan_until_stopped, NULL),
                                 start_thread(scan_until_stopped, NULL)};
    for (int i = 0; i < 100; i++) {
        const int fd = open_data();
        read_strided(by_pread, fd, cold_start(fd), 8);
        CHECK(dup2(fd, shared_fd) == shared_fd && close(fd) == 0);
    }
    stop = true;
    join_thread(readers[0]);
    join_thread(readers[1]);
}

static pthread_barrier_t all_have_scanned;
static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;

static void *scan_and_stay(void *unused)
{
    pthread_mutex_lock(&one_at_a_time);
    const int fd = open_data();
    scan("thread", fd);
    close(fd);
    pthread_mutex_unlock(&one_at_a_time);
    pthread_barrier_wait(&all_have_scanned);
    return unused;
}

/* More threads than there are rings, and then one that needs the ring of a dead thread. */
SCENARIO(many_threads)
{
    enum { THREADS = 20 };
    pthread_barrier_init(&all_have_scanned, NULL, THREADS);
    run_together(scan_and_stay, THREADS);
    scan("main", open_data());
}

static void *look_up_at_random(void *unused)
{
    uint64_t block[BLOCK / sizeof(uint64_t)];
    uint16_t seed[3] = {1};
    evict(shared_fd);
    for (int i = 0; i < 1500; i++)
        CHECK(pread(shared_fd, block, BLOCK, nrand48(seed) % (DATA_BYTES / 4 / BLOCK) * BLOCK) ==
              BLOCK);
    stop = true;
    return unused;
}

static int look_up_unseen(void *unused)
{
    look_up_at_random(unused);
    return 0;
}

/* While one thread's misses make the shim look at free memory, the other alone opens and closes. */
SCENARIO(lowest_fd)
{
    open_and_warm_up();
    const int locked = open_scratch(), lowest = dup(shared_fd);
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", locked);
    CHECK(close(lowest) == 0);
    /* C11's threads do not come through the pthread_create that the shim stands in front of. */
    thrd_t looker;
    if (scenario_arguments[0] && strcmp(scenario_arguments[0], "unseen") == 0) {
        scan("before", shared_fd);
        CHECK(thrd_create(&looker, look_up_unseen, NULL) == thrd_success);
    } else {
        looker = start_thread(look_up_at_random, NULL);
    }
    while (!stop) {
        CHECK(open(path, O_RDONLY) == lowest && flock(lowest, LOCK_EX | LOCK_NB) == 0 &&
              close(lowest) == 0);
        CHECK(dup2(shared_fd, lowest) == lowest && close(lowest) == 0);
    }
    join_thread(looker);
}

static _Atomic int cleanups;

static void count_cleanup(void *unused)
{
    (void)unused;
    cleanups++;
}

static void *block_in_read(void *fd)
{
    static char byte;
    pthread_cleanup_push(count_cleanup, NULL);
    SHOW(read(*(const int *)fd, &byte, 1));
    pthread_cleanup_pop(0);
    return NULL;
}

static _Atomic bool reached_read;

static void *cancel_self(void *unused)
{
    static char block[BLOCK];
    read_strided(by_read, shared_fd, cold_start(shared_fd), SCAN_READS);
    pthread_cancel(pthread_self());
    /* None of these is a cancellation point. */
    lseek(shared_fd, STRIDE, SEEK_SET);
    posix_fadvise(shared_fd, 0, BLOCK, POSIX_FADV_WILLNEED);
    dup2(shared_fd, 100);
    dup3(shared_fd, 100, 0);
    reached_read = true;
    CHECK(read(shared_fd, block, BLOCK) == 0);
    return unused;
}

SCENARIO(cancellation)
{
    shared_fd = open_data();
    int ends[2];
    CHECK(pipe(ends) == 0);
    pthread_t thread = start_thread(block_in_read, &ends[0]);
    usleep(5000);
    pthread_cancel(thread);
    CHECK(join_thread(thread) == PTHREAD_CANCELED && cleanups == 1);

    CHECK(join_thread(start_thread(cancel_self, NULL)) == PTHREAD_CANCELED && reached_read);
    CHECK(lseek(shared_fd, 0, SEEK_CUR) == STRIDE);

    for (useconds_t delay = 0; delay < 4000; delay += 130) {
        thread = start_thread(scan_until_stopped, NULL);
        usleep(delay);
        pthread_cancel(thread);
        CHECK(join_thread(thread) == PTHREAD_CANCELED);
    }
    scan("on the fd of the cancelled", shared_fd);
}

static void scan_briefly(int fd)
{
    read_strided(by_pread, fd, cold_start(fd), 32);
}

/* The child inherits whatever the other thread held at that instant. */
SCENARIO(fork_among_threads)
{
    open_and_warm_up();
    const pthread_t thread = start_thread(scan_until_stopped, NULL);
    for (int i = 0; i < 20; i++)
        CHECK(in_child(scan_briefly, shared_fd) == 0);
    stop = true;
    join_thread(thread);
}
