/* What /proc says about processes, with no heap or stdio. */
#pragma once

#include "include/checked.h"

/* The inode of the caller's pid namespace, or 0 if /proc is missing. */
uint64_t proc_own_pid_namespace(void);

/* True if the pid is a zombie's, or that of a process begun after this CLOCK_BOOTTIME. */
bool proc_shows_owner_gone(int32_t pid, uint64_t claimed_ns);

/* What a thread has had of the processors. All 0 if the kernel does not say. */
struct proc_schedule {
    uint64_t ran_ns;
    uint64_t queued_ns;
    uint64_t turns;
};

struct proc_schedule proc_schedule_of(int32_t thread);

/* In pages. All 0 if the kernel does not say. */
struct proc_memory {
    uint64_t mapped;
    uint64_t resident;
    uint64_t shared; /* of those: files and shared memory */
};

struct proc_memory proc_memory_of_self(void);

/* As append_text(). */
void proc_append_number(struct buffer path, size_t *length, uint32_t number);

/* Reads the number that follows any blanks, and moves `*text` past it. False if there is none. */
bool proc_take_number(const char **text, uint64_t *number);

/* As readlink(2), for the file behind one of the caller's fds. 0 if that fails. */
size_t proc_name_of_fd(int32_t fd, struct buffer name);
