/* What /proc says about another process. */
#pragma once

#include <dirent.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/types.h>

#include "cli/shared/fail.h"

struct mapping {
    uint64_t start; /* 0 if there is none */
    uint64_t end;
    dev_t device;
    uint64_t inode;
    bool deleted;
    char path[PATH_MAX];
};

struct process_maps {
    struct mapping library;
    struct mapping state_file;
    uint64_t anonymous_state[8]; /* addresses of what has the right size for it */
    size_t anonymous_count;
};

/* It is returned by value, to stand in a call. It has room for /proc/PID/root and any path. */
struct process_path {
    char text[PATH_MAX + 32];
};

/* /proc/PID/, and then what the format gives. */
PRINTF_LIKE(2) struct process_path process_path(pid_t pid, const char *format, ...);

/* Where the link /proc/PID/NAME leads. False if it cannot be read. */
bool process_read_link(pid_t pid, const char *name, char target[static PATH_MAX]);

/* Opens /proc/PID/NAME for reading, or returns NULL. */
FILE *process_open(pid_t pid, const char *name);

/* Sets errno on failure. */
bool process_read_maps(pid_t pid, struct process_maps *maps);
void process_read_maps_or_fail(pid_t pid, struct process_maps *maps);

/* The last number on the line of /proc/PID/NAME that begins with `label`, or -1. */
int64_t process_field(pid_t pid, const char *name, const char *label, int base);

/* The same for /proc/PID/status, in decimal. */
int64_t process_status(pid_t pid, const char *label);

uint64_t process_pid_namespace(pid_t pid);
bool process_shares_our_mounts(pid_t pid);

/* The environment that the process began with, unless it has overwritten that. Never NULL. */
char **process_environment(pid_t pid);

/* A walk over all processes. It starts as zeros, and must be taken to its end. */
struct process_walk {
    DIR *directory;
    pid_t pid;
};

/* Steps to the next process. False after the last. */
bool process_walk_on(struct process_walk *walk);

/* Page faults for which the process has waited for a device. */
uint64_t process_major_faults(pid_t pid);

/* What a process has used, with the children that it has reaped. */
struct process_usage {
    pid_t pid;
    pid_t parent;
    double processor_seconds;
    double device_bytes; /* read; NAN if that may not be seen */
};

/* False if it is gone. */
bool process_usage_of(pid_t pid, struct process_usage *usage);

/* The start of /proc/PID/NAME, up to a newline or a terminator. Empty if there is none. */
void process_first_line(pid_t pid, const char *name, char *line, int capacity);
