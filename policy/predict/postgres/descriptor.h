/*
 * A scan descriptor starts with the addresses of the table, the index and the snapshot, and two
 * counts. Further on it has some flags, and then the address of the access method's own state.
 */
#pragma once

#include "policy/predict/postgres/host_memory.h"

enum { DESCRIPTOR_WORDS = 20 };

static inline bool descriptor_has_state_at(const uint64_t *words, uint32_t place)
{
    enum { FLAGS = 5 };
    const uint8_t *const flags = (const uint8_t *)&words[place - 1];
    for (uint32_t i = 0; i < FLAGS; i++)
        if (flags[i] > 1)
            return false;
    return is_address(words[place], sizeof *words);
}

static inline bool descriptor_is_index_only(const uint64_t *words, uint32_t state_place)
{
    return *(const uint8_t *)&words[state_place - 1];
}
