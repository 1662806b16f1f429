/* Hosts that read with little stack to spare. */
#include <limits.h>
#include <signal.h>
#include <sys/time.h>

#include "tests/hosts/index.h"

enum { PAINT = 0xa5, PAINTED_BYTES = 256 << 10 };

static int data_fd;
static struct index index_file;
static bool stride_prefetched, index_prefetched;

static void do_nothing(int signal)
{
    (void)signal;
}

static void scan_both(int signal)
{
    (void)signal;
    static uint64_t block[BLOCK / sizeof(uint64_t)];
    stride_prefetched = read_and_probe(by_pread, data_fd, cold_start(data_fd), block);
    index_prefetched = scan_index(&index_file, block);
}

static size_t paint_gone(const unsigned char *stack)
{
    size_t untouched = 0;
    while (stack[untouched] == PAINT)
        untouched++;
    return PAINTED_BYTES - untouched;
}

/* It lies within the thread's own stack, where nothing but sigaltstack tells of it. */
static size_t used_on_signal_stack(void (*handler)(int))
{
    unsigned char stack[PAINTED_BYTES];
    memset(stack, PAINT, sizeof stack);
    CHECK(sigaltstack(&(const stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL) == 0);
    const struct sigaction action = {.sa_handler = handler, .sa_flags = SA_ONSTACK};
    CHECK(sigaction(SIGALRM, &action, NULL) == 0 && raise(SIGALRM) == 0);
    CHECK(sigaltstack(&(const stack_t){.ss_flags = SS_DISABLE}, NULL) == 0);
    return paint_gone(stack);
}

static void *call(void *function)
{
    (*(void (**)(int))function)(0);
    return NULL;
}

static size_t used_in_large_thread(void (*body)(int))
{
    static _Alignas(4096) unsigned char stack[PAINTED_BYTES];
    memset(stack, PAINT, sizeof stack);
    pthread_attr_t attributes;
    pthread_t thread;
    CHECK(pthread_attr_init(&attributes) == 0 &&
          pthread_attr_setstack(&attributes, stack, sizeof stack) == 0);
    CHECK(pthread_create(&thread, &attributes, call, &body) == 0);
    join_thread(thread);
    return paint_gone(stack);
}

static void measure(const char *place, size_t (*used_by)(void (*body)(int)))
{
    const size_t idle = used_by(do_nothing);
    fprintf(stderr, "bytes of %s: %zu\n", place, used_by(scan_both) - idle);
    report_prefetch("strides", stride_prefetched);
    report_prefetch("an index", index_prefetched);
}

SCENARIO(stack_use)
{
    data_fd = open_data();
    index_file = make_index();
    measure("a signal stack", used_on_signal_stack);
    measure("a large stack", used_in_large_thread);
}

static volatile sig_atomic_t handled;

static void read_in_handler(int signal)
{
    (void)signal;
    static char block[BLOCK];
    const int interrupted_errno = errno;
    CHECK(pread(data_fd, block, BLOCK, DATA_BYTES / 2 + (off_t)(handled++ % 1000) * STRIDE) ==
          BLOCK);
    setitimer(ITIMER_REAL, &(const struct itimerval){.it_value.tv_usec = 20 + handled % 200}, NULL);
    errno = interrupted_errno;
}

static void *scan_on_little_stack(void *with_handler)
{
    static uint64_t block[BLOCK / sizeof(uint64_t)];
    stride_prefetched = read_and_probe(by_pread, data_fd, cold_start(data_fd), block);
    if (!with_handler)
        return NULL;
    CHECK(pthread_sigmask(SIG_UNBLOCK, with_handler, NULL) == 0 && raise(SIGALRM) == 0);
    while (handled < 500)
        read_and_probe(by_pread, data_fd, cold_start(data_fd), block);
    CHECK(signal(SIGALRM, SIG_IGN) != SIG_ERR);
    return NULL;
}

static void scan_in_thread_of(size_t stack_bytes, sigset_t *with_handler)
{
    pthread_attr_t attributes;
    pthread_t thread;
    CHECK(pthread_attr_init(&attributes) == 0 &&
          pthread_attr_setstacksize(&attributes, stack_bytes) == 0);
    CHECK(pthread_create(&thread, &attributes, scan_on_little_stack, with_handler) == 0);
    join_thread(thread);
    report_prefetch("thread", stride_prefetched);
}

SCENARIO(smallest_stack)
{
    data_fd = open_data();
    scan_in_thread_of((size_t)PTHREAD_STACK_MIN, NULL);

    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    const struct sigaction action = {.sa_handler = read_in_handler, .sa_flags = SA_RESTART};
    CHECK(pthread_sigmask(SIG_BLOCK, &alarm, NULL) == 0 && sigaction(SIGALRM, &action, NULL) == 0);
    scan_in_thread_of(PTHREAD_STACK_MIN > 16 << 10 ? (size_t)PTHREAD_STACK_MIN : 16 << 10, &alarm);
}

// NOLINTNEXTLINE(misc-no-recursion)
static size_t recurse(size_t depth)
{
    volatile char frame[256];
    frame[0] = (char)depth;
    return depth == SIZE_MAX ? 0 : recurse(depth + 1) + (size_t)frame[0];
}

static void *use_up_stack(void *unused)
{
    (void)recurse(0);
    return unused;
}

/* The argument says what comes before the crash, and in which thread that is. */
SCENARIO(overflow)
{
    const char *const habit = scenario_arguments[0];
    static char own_stack[PAINTED_BYTES];
    const struct sigaction action = {.sa_handler = do_nothing, .sa_flags = SA_ONSTACK};
    scan("before", open_data());
    if (strcmp(habit, "thread") == 0)
        join_thread(start_thread(use_up_stack, NULL));
    if (strcmp(habit, "handler") == 0)
        CHECK(sigaction(SIGINT, &action, NULL) == 0);
    if (strcmp(habit, "stackless_handler") == 0)
        CHECK(sigaction(SIGSEGV,
                        &(const struct sigaction){.sa_handler = _exit, .sa_flags = SA_ONSTACK},
                        NULL) == 0);
    if (strcmp(habit, "former_stack") == 0)
        CHECK(sigaltstack(&(const stack_t){.ss_sp = own_stack, .ss_size = PAINTED_BYTES}, NULL) ==
                  0 &&
              sigaltstack(&(const stack_t){.ss_flags = SS_DISABLE}, NULL) == 0);
    use_up_stack(NULL);
}

static void *show_signal_stack(void *result)
{
    stack_t stack;
    CHECK(sigaltstack(NULL, &stack) == 0);
    printf("flags %d, bytes %zu, placed %d\n", stack.ss_flags, stack.ss_size, !!stack.ss_sp);
    return result;
}

static void *leave_early(void *result)
{
    pthread_exit(result);
}

static void use_much_stack(int signal)
{
    (void)signal;
    volatile char frame[1 << 20];
    for (size_t at = sizeof frame; at > 0; at -= 1024)
        frame[at - 1] = 1;
}

static void *take_signal(void *unused)
{
    CHECK(raise(SIGUSR1) == 0);
    return unused;
}

static size_t count_mappings(void)
{
    FILE *const maps = fopen("/proc/self/maps", "r");
    size_t lines = 0;
    CHECK(maps);
    for (int character; (character = getc(maps)) != EOF;)
        lines += character == '\n';
    CHECK(fclose(maps) == 0);
    return lines;
}

/* The stacks that the shim keeps for its trap do not show, pile up, or cramp a handler. */
SCENARIO(signal_stacks)
{
    show_signal_stack(NULL);
    CHECK(join_thread(start_thread(show_signal_stack, &data_fd)) == &data_fd);
    CHECK(join_thread(start_thread(leave_early, &data_fd)) == &data_fd);
    const size_t mappings = count_mappings();
    for (int i = 0; i < 100; i++)
        join_thread(start_thread(leave_early, NULL));
    CHECK(count_mappings() <= mappings + 10);

    const struct sigaction action = {.sa_handler = use_much_stack, .sa_flags = SA_ONSTACK};
    CHECK(sigaction(SIGUSR1, &action, NULL) == 0);
    take_signal(NULL);
    pthread_attr_t attributes;
    pthread_t thread;
    CHECK(pthread_attr_init(&attributes) == 0 &&
          pthread_attr_setstacksize(&attributes, 2 << 20) == 0 &&
          pthread_create(&thread, &attributes, take_signal, NULL) == 0);
    join_thread(thread);
    show_signal_stack(NULL);
    scan("afterwards", open_data());
}
