/* One run of the user's command: cold, with no input, and with its output kept from view. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct timed_run {
    int wait_status;
    double seconds;
    double device_bytes;
    uint64_t output_hash;
    bool left_processes; /* that still had its output open when it ended */
    char complaint[400]; /* the last line of its standard error */
};

/* The run ends when the command itself does, or early if the trial is interrupted. */
struct timed_run timed_run(char **command, bool with_library);

/*
 * Drops a file, or all under a directory, from the page cache, and fails if over a hundredth stays.
 * Returns false if the kernel would not say of some file how much of it is cached.
 */
bool evict_path(const char *path);
