/* A number for the calling thread that no thread of another process has. */
#pragma once

#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Processes may share an address, and those of different pid namespaces an id, but hardly both. */
static inline uint64_t thread_name(const void *thread_local_address)
{
    return ((uint64_t)syscall(SYS_gettid) << 40 ^ (uintptr_t)thread_local_address) | 1;
}
