/* Asks the kernel what an fd is. It never opens or duplicates a file. */
#pragma once

#include "shim/fd/table.h"

/* The kernel's first readahead covers most of a file smaller than this. */
#define SMALL_FILE_BYTES (64 * KIB)

/* What a file is to be taken for. Its path is NULL if that is not to be had. */
typedef enum fd_kind path_filter(const char *path);
void identity_start(path_filter *filter);

/*
 * Whether the fd is a file to fetch for, asking again unless it was asked a moment ago. A file
 * under `least_bytes` that is not yet known is not worth the questions, and stays unknown.
 */
bool identity_confirm(struct fd_entry *entry, int fd, uint64_t least_bytes, uint64_t now_ns);

/* Whether the fd is a regular file, at the cost of one system call at most. */
bool identity_is_file(struct fd_entry *entry, int fd);

/* A guess that costs nothing: a new fd is taken to be like the last that was asked about. */
bool identity_is_likely_file(const struct fd_entry *entry);

/* Asks about some of the files that the host has only sought in so far. */
void identity_confirm_unknown(uint64_t now_ns);

/* A confirmed fd for that part of the series to which `fd` belongs, or -1. */
int identity_find_part(int fd, uint32_t part, uint64_t now_ns);

/* Likewise, of the series whose name is this number. */
int identity_find_named(uint32_t name, uint32_t part, uint64_t now_ns);
