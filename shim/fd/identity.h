/* Asks the kernel what an fd is. It never opens or duplicates a file. */
#pragma once

#include "shim/fd/table.h"

/*
 * Whether the fd is a file to fetch for, asking again unless it was asked a moment ago. A file
 * under `least_bytes` that is not yet known is not worth the questions, and stays unknown.
 */
bool identity_confirm(struct fd_entry *entry, int fd, uint64_t least_bytes, uint64_t now_ns);

/* Whether the fd is a regular file, at the cost of one system call at most. */
bool identity_is_file(const struct fd_entry *entry, int fd);

/* A confirmed fd for that segment of the table that `fd` is part of, or -1. */
int identity_find_segment(int fd, uint32_t segment, uint64_t now_ns);
