/* One run of the user's command, with no input and its output kept from the terminal. */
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
