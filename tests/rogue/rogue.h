/* A host that passes for a backend of PostgreSQL, and whose scouts misbehave. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define MUST(condition) ((condition) ? (void)0 : (perror(#condition), exit(2)))

/* A scout can say something only by wanting a block, so each deed has two. */
enum sign { SIGN_BEGUN, SIGN_GOT_THROUGH, SIGNS };
void give_sign(enum sign sign);

/* belongings.c: all that a scout shares with its backend. */
void acquire_belongings(void);
void attach_more_memory(void);
void attach_huge_pages(void);
void show_belongings(void);

/* Makes one of two sockets that of the client: one with input waiting in it, or an empty one. */
void receive_statement(bool has_more);

/* These run in a scout. The last returns whether all that it has written can be read back. */
struct deed {
    const char *name;
    void (*commit)(void);
};

extern const struct deed meddlings[], borrowings[];
extern const size_t meddling_count, borrowing_count;
bool write_to_shared_memory(void);
