/* The words for the numbers that a state file stores: counters, modes, patterns and reasons. */
#include "cli/shared/names.h"

#include <stdio.h>

const struct counter_name counter_names[COUNTER_KINDS] = {
    [COUNT_READS] = {"reads", "Reads seen", false},
    [COUNT_WAITS] = {"waited_reads", "Reads that waited for the device", false},
    [COUNT_WAIT_NS] = {"wait_seconds", "Time that reads waited for the device", true},
    [COUNT_HINTS] = {"hints", "Requests made of the kernel", false},
    [COUNT_HINTED_BYTES] = {"hinted_bytes", "Bytes asked for ahead of the reader", false},
    [COUNT_USED_BYTES] = {"used_bytes", "Hinted bytes that were then read", false},
    [COUNT_EVICTED_BYTES] = {"estimated_evicted_bytes",
                             "Estimate of hinted bytes evicted before use", false},
    [COUNT_HINT_NS] = {"hint_seconds", "Time spent giving hints", true},
    [COUNT_SAVABLE_NS] =
        {"estimated_savable_seconds",
         "The most that prefetching could have saved of the waiting in observe mode", true},
    [COUNT_LISTED_BYTES] = {"listed_bytes",
                            "Bytes hinted from PostgreSQL's own lists of rows and keys", false},
    [COUNT_SAVED_NS] = {"estimated_saved_seconds",
                        "Estimate of the waiting that prefetching took away, less its own cost",
                        true},
};

struct brief counter_exactly(const uint64_t counts[COUNTER_KINDS], enum counter counter)
{
    struct brief (*const show)(uint64_t) =
        counter_names[counter].is_time ? exact_seconds : exact_count;
    return counter_is_negative(counter, counts[counter]) ? brief_signed(show, counts[counter])
                                                         : show(counts[counter]);
}

const char *mode_name(uint32_t mode)
{
    static const char *const names[] = {
        [MODE_ON] = "on", [MODE_OBSERVE] = "observe", [MODE_OFF] = "off"};
    return mode >= MODE_ON && mode <= MODE_OFF ? names[mode] : "unknown";
}

const char *backend_name(uint32_t backend)
{
    return backend == BACKEND_IO_URING ? "io_uring" : "fadvise";
}

const char *postgres_setting_name(enum postgres_setting setting)
{
    return setting == POSTGRES_ON ? "on" : setting == POSTGRES_PAGES ? "pages" : "off";
}

const char *scout_setting_name(enum scout_setting setting)
{
    return setting == SCOUT_ON ? "on" : setting == SCOUT_SESSION ? "session" : "off";
}

const char *pattern_name(uint32_t pattern)
{
    static const char *const names[PATTERN_KINDS] = {
        [PATTERN_NONE] = "none",          [PATTERN_SEQUENTIAL] = "sequential",
        [PATTERN_BACKWARD] = "backward",  [PATTERN_SPARSE] = "sparse",
        [PATTERN_PERIODIC] = "periodic",  [PATTERN_INDEX_SCAN] = "index",
        [PATTERN_BITMAP_SCAN] = "bitmap", [PATTERN_LEAVES] = "leaves",
        [PATTERN_KEYS] = "keys",          [PATTERN_TREE] = "sqlite",
        [PATTERN_WARM] = "warm",          [PATTERN_QUEUE] = "queue",
        [PATTERN_SCOUT] = "scout",        [PATTERN_VECTOR] = "vector",
    };
    return pattern < PATTERN_KINDS ? names[pattern] : "unknown";
}

struct reason_name reason_name(uint32_t reason)
{
    static const struct reason_name names[REASON_KINDS] = {
        [REASON_NONE] = {"none", "fetching was under way, but the reader caught up"},
        [REASON_CACHED] = {"cached", "the reads around them came from the cache"},
        [REASON_NO_PATTERN] = {"no_pattern", "they followed no pattern"},
        [REASON_UNPROVEN] = {"unproven", "a pattern was forming, or recent ones ended early"},
        [REASON_TOO_THIN] = {"too_thin", "FOREREAD_OVERREAD forbade reading the gaps"},
        [REASON_NO_GAIN] = {"no_gain", "hints did not, or would not, make reads faster"},
        [REASON_CROWDED] = {"crowded", "other scans needed the device's bandwidth"},
        [REASON_RATE] = {"rate", "FOREREAD_RATE was used up"},
        [REASON_MEMORY] = {"memory", "fetched pages were evicted before use"},
        [REASON_MODE] = {"mode", "the mode was observe or off"},
        [REASON_NO_ROOM] = {"no_room", "too little memory was free to warm the file"},
        [REASON_EXCLUDED] = {"excluded", "FOREREAD_INCLUDE or FOREREAD_EXCLUDE left it out"},
        [REASON_SMALL_FILE] = {"small_file", "the files were too small, or too many"},
        [REASON_COPY] = {"copy", "the kernel copied the file, writing included"},
        [REASON_WORKER] = {"worker", "an I/O worker made them for a backend"},
        [REASON_ROW_BY_ROW] = {"row_by_row", "a statement looked up row after row"},
    };
    return reason < REASON_KINDS ? names[reason] : (struct reason_name){"unknown", ""};
}

struct reason_name obstacle_name(enum obstacle obstacle)
{
    static const struct reason_name names[OBSTACLE_KINDS] = {
        [OBSTACLE_NONE] = {"none", ""},
        [OBSTACLE_THREADS] = {"threads", "the backend has more than one thread"},
        [OBSTACLE_OVERCOMMIT] = {"overcommit", "vm.overcommit_memory is 2, or cannot be read"},
        [OBSTACLE_MEMORY] = {"memory", "too little memory is free, or that is not known"},
        [OBSTACLE_LARGE_BACKEND] = {"large_backend", "the backend has over 128 MB of its own"},
        [OBSTACLE_PROCESSES] = {"processes", "a limit on processes is nearly reached"},
        [OBSTACLE_CONFINEMENT] = {"confinement", "the kernel refused a step in confining it"},
        [OBSTACLE_FILTER] = {"filter", "the server's seccomp filter forbids a call that it needs"},
        [OBSTACLE_HUGE_PAGES] = {"huge_pages", "this kernel cannot move huge pages"},
        [OBSTACLE_OTHER_SCOUTS] = {"other_scouts",
                                   "as many were out as may be, or one had yet to end"},
    };
    return names[obstacle];
}

/* The builds that recorded no version were all called 0.1.0. */
struct brief version_name(uint32_t version)
{
    struct brief name = {"0.1.0"};
    if (version != 0)
        snprintf(name.text, sizeof name.text, "%u.%u.%u", version >> 16, version >> 8 & UINT8_MAX,
                 version & UINT8_MAX);
    return name;
}
